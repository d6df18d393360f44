//! A session's reversible map between real values and the tokens that the model sees.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    ops::Bound,
    sync::OnceLock,
};

use aho_corasick::{AhoCorasick, MatchKind};
use gateway_protocol::messages::{HookResult, Replacement};
use serde_json::Value;

#[derive(Default)]
pub struct Redactions {
    entries: Vec<Replacement>,
    real_by_token: BTreeMap<String, String>,
    restorer: OnceLock<Swapper>,
    masker: OnceLock<Swapper>,
}

impl Redactions {
    pub fn new(entries: Vec<Replacement>) -> Self {
        let real_by_token = entries.iter().map(|entry| (entry.fake.clone(), entry.real.clone())).collect();
        Self { entries, real_by_token, ..Self::default() }
    }

    pub fn entries(&self) -> &[Replacement] {
        &self.entries
    }

    pub fn restore(&self, text: &str) -> String {
        self.restorer().swap(text)
    }

    pub fn restore_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.restore(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.restore_in(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.restore_in(field)),
            _ => {}
        }
    }

    /// Puts the tokens back, for a tool that was given the real values and repeats them.
    pub fn mask(&self, text: &str) -> String {
        // A token stands for itself, so that no value is found inside one.
        let pairs =
            || self.entries.iter().flat_map(|Replacement { fake, real }| [(fake, fake), (real, fake)]);
        self.masker.get_or_init(|| Swapper::new(pairs())).swap(text)
    }

    /// How much of a streamed text can be restored now. The rest may be the start of a token.
    pub fn settled_len(&self, text: &str) -> usize {
        let restorer = self.restorer();
        let could_grow = |tail: &str| {
            let next = self.real_by_token.range::<str, _>((Bound::Excluded(tail), Bound::Unbounded)).next();
            next.is_some_and(|(token, _)| token.starts_with(tail))
        };
        let earliest = text.len().saturating_sub(restorer.finder.max_pattern_len());
        let Some(cut) = (earliest..text.len()).find(|&at| text.get(at..).is_some_and(could_grow)) else {
            return text.len();
        };
        restorer
            .finder
            .find_iter(text)
            .find(|token| token.range().contains(&cut))
            .map_or(cut, |token| token.start())
    }

    /// Keeps only what is new in a hook's answer to `input`. A hook that counts from 1 each time reuses
    /// tokens for other values; those get fresh tokens, in the map and in the text.
    pub fn admit(&self, input: &str, HookResult { text, map }: HookResult) -> HookResult {
        let (mut added, mut renamed) = (BTreeMap::<String, String>::new(), Vec::new());
        let mut admitted = Vec::new();
        for Replacement { fake, real } in
            map.into_iter().filter(|it| !it.fake.is_empty() && !it.real.is_empty())
        {
            let holder = |token: &String| self.real_by_token.get(token).or(added.get(token));
            let mut tokens = std::iter::once(fake.clone()).chain((2..).map(|count| variant(&fake, count)));
            let token =
                tokens.find(|token| holder(token).is_none_or(|held| *held == real)).expect("it is endless");
            if holder(&token).is_none() {
                added.insert(token.clone(), real.clone());
                admitted.push(Replacement { fake: token.clone(), real: real.clone() });
            }
            renamed.push(Renamed { real, old: fake, new: token });
        }
        let has_clash = renamed.iter().any(|token| token.old != token.new);
        HookResult { text: if has_clash { self.rename(input, &text, &renamed) } else { text }, map: admitted }
    }

    /// In `output`, one token may stand both for a value and for itself, as it was in `input` already.
    /// Its occurrences are told apart by their order.
    fn rename(&self, input: &str, output: &str, renamed: &[Renamed]) -> String {
        let known = || self.real_by_token.keys();
        // What to look for in the input, what the hook wrote for it, and what that should be.
        let sources: Vec<_> = (known().map(|token| (token, token, token)))
            .chain(renamed.iter().map(|Renamed { real, old, new }| (real, old, new)))
            .collect();
        let mut meanings = HashMap::<&str, VecDeque<&str>>::new();
        for found in finder(sources.iter().map(|(source, ..)| *source)).find_iter(input) {
            let (_, written, meant) = sources[found.pattern()];
            meanings.entry(written).or_default().push_back(meant);
        }

        let pairs = renamed.iter().map(|token| (&token.old, &token.new));
        let tokens = Swapper::new(pairs.chain(known().map(|token| (token, token))));
        let mut text = String::new();
        tokens.finder.replace_all_with(output, &mut text, |found, written, text| {
            let meant = meanings.get_mut(written).and_then(VecDeque::pop_front);
            text.push_str(meant.unwrap_or(&tokens.replacements[found.pattern()]));
            true
        });
        text
    }

    fn restorer(&self) -> &Swapper {
        self.restorer.get_or_init(|| Swapper::new(self.real_by_token.iter()))
    }
}

/// The token that a hook chose for a value, and the one that the value gets.
struct Renamed {
    real: String,
    old: String,
    new: String,
}

/// `[EMAIL_1]` becomes `[EMAIL_1_2]`.
fn variant(token: &str, count: u32) -> String {
    let (stem, closing) = token.split_at(token.trim_end_matches(|c: char| !c.is_alphanumeric()).len());
    format!("{stem}_{count}{closing}")
}

/// Replaces many strings in one pass, the longest first.
struct Swapper {
    finder: AhoCorasick,
    replacements: Vec<String>,
}

impl Swapper {
    fn new<'a>(pairs: impl Iterator<Item = (&'a String, &'a String)>) -> Self {
        let (patterns, replacements): (Vec<_>, _) = pairs.map(|(from, to)| (from, to.clone())).unzip();
        Self { finder: finder(patterns), replacements }
    }

    fn swap(&self, text: &str) -> String {
        self.finder.replace_all(text, &self.replacements)
    }
}

fn finder<'a>(patterns: impl IntoIterator<Item = &'a String>) -> AhoCorasick {
    let mut builder = AhoCorasick::builder();
    // A DFA would take memory far beyond the size of a long value.
    builder
        .match_kind(MatchKind::LeftmostLongest)
        .kind(Some(aho_corasick::AhoCorasickKind::NoncontiguousNFA));
    builder.build(patterns).expect("the map's size is limited")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replacements(pairs: &[(&str, &str)]) -> Vec<Replacement> {
        pairs.iter().map(|&(fake, real)| Replacement { fake: fake.into(), real: real.into() }).collect()
    }

    #[test]
    fn a_stream_restores_like_the_whole_wherever_it_is_cut() {
        let map = Redactions::new(replacements(&[("N1", "Ada"), ("N10", "Bo"), ("[É]", "N1"), ("1x", "?")]));
        let text = "N10 é N1x [É][ N1";
        for (cut, _) in text.char_indices() {
            let (now, later) = text.split_at(map.settled_len(&text[..cut]));
            assert_eq!(map.restore(now) + &map.restore(later), "Bo é Adax N1[ Ada", "cut at {cut}");
        }
        assert_eq!(map.settled_len("plain [É]"), "plain [É]".len());
    }

    #[test]
    fn a_token_reused_for_another_value_is_renamed() {
        let map = Redactions::new(replacements(&[("[E_1]", "a@x")]));
        let answer = |real| HookResult { text: "to [E_1]".into(), map: replacements(&[("[E_1]", real)]) };
        assert_eq!(map.admit("to a@x", answer("a@x")), HookResult { text: "to [E_1]".into(), map: vec![] });
        let renamed = HookResult { text: "to [E_1_2]".into(), map: replacements(&[("[E_1_2]", "b@x")]) };
        assert_eq!(map.admit("to b@x", answer("b@x")), renamed);
    }

    #[test]
    fn one_token_for_several_values_is_told_apart_by_order() {
        let map = replacements(&[("[E]", "a@x"), ("[E]", "b@x")]);
        let answer = HookResult { text: "[E] [E] [E]".into(), map };
        assert_eq!(Redactions::default().admit("b@x a@x b@x", answer).text, "[E_2] [E] [E_2]");
    }

    #[test]
    fn masking_leaves_tokens_whole() {
        let map = Redactions::new(replacements(&[("[N_1]", "1")]));
        assert_eq!(map.mask("1 [N_1]"), "[N_1] [N_1]");
    }
}
