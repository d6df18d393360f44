//! Estimates what it costs to match a schema's pattern.

use regex_syntax::hir::{Hir, HirKind};

/// How many states one byte of text can keep busy. `None` if the pattern may backtrack, or only JavaScript reads it.
pub fn size_of(pattern: &str) -> Option<usize> {
    (!can_backtrack(pattern)).then(|| regex_syntax::parse(pattern).ok()).flatten().as_ref().map(states_in)
}

/// Whether it may read the rest of the text again from every position.
pub fn rescans(pattern: &str) -> bool {
    !pattern.starts_with('^')
        && ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|lookaround| pattern.contains(lookaround))
}

fn states_in(pattern: &Hir) -> usize {
    match pattern.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(it) => {
            states_in(&it.sub).saturating_mul(it.max.unwrap_or(it.min).max(1) as usize)
        }
        other => other.subs().iter().map(states_in).fold(0, usize::saturating_add).max(1),
    }
}

/// Whether the pattern needs more than a regular language.
fn can_backtrack(pattern: &str) -> bool {
    let is_special =
        |escaped: &str| escaped.starts_with(|it: char| it.is_ascii_digit() || "kgbBKG".contains(it));
    pattern.split("(?").skip(1).any(|group| !group.starts_with(':'))
        || pattern.split('\\').skip(1).any(is_special)
        || ["++", "*+", "?+", "}+"].iter().any(|possessive| pattern.contains(possessive))
}
