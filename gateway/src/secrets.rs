//! The values of `secret` fields, which must not appear in logs, errors, replies or tool results.
//!
//! They are known to the whole process, like the log, so that an error cannot be made without them
//! being hidden. A value is learnt before any plugin is given it, and stays hidden once replaced.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::swap::Swapper;

const HIDDEN: &str = "[hidden]";
/// Hiding anything shorter would garble ordinary text.
const SHORTEST: usize = 4;
const SHORTEST_LINE: usize = 16;
const IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

static SPELLINGS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static HIDER: ArcSwapOption<Swapper> = ArcSwapOption::const_empty();

/// Hides `value` from now on, also as it is spelt in JSON, in a URL, and line by line.
pub fn learn(value: &Value) {
    let secret = match value {
        Value::String(text) => text.trim(),
        Value::Number(number) => &number.to_string(),
        Value::Array(items) => return items.iter().for_each(learn),
        Value::Object(fields) => return fields.values().for_each(learn),
        Value::Null | Value::Bool(_) => return,
    };
    let mut known = SPELLINGS.lock();
    if secret.len() < SHORTEST || known.contains(secret) {
        return;
    }
    let json = Value::from(secret).to_string();
    let in_url = utf8_percent_encode(secret, IN_URLS).to_string();
    let in_form = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    known.extend([
        secret.into(),
        json[1..json.len() - 1].into(),
        in_url.replace("%2F", "/"),
        in_url,
        in_form,
    ]);
    known.extend(secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE).map(Into::into));
    HIDER.store(Some(Arc::new(Swapper::new(known.iter().map(|spelling| (spelling, HIDDEN))))));
}

pub fn hide(text: &str) -> Cow<'_, str> {
    HIDER.load().as_ref().map_or(text.into(), |hider| hider.swap(text))
}

pub fn hidden(text: String) -> String {
    match hide(&text) {
        Cow::Owned(changed) => changed,
        Cow::Borrowed(_) => text,
    }
}

pub fn hide_in(value: &mut Value) {
    HIDER.load().iter().for_each(|hider| hider.swap_in(value));
}

/// Takes from a stream's `pending` text all that cannot be the start of a secret.
pub fn hide_settled(pending: &mut String) -> String {
    match &*HIDER.load() {
        Some(hider) => hider.swap_settled(pending),
        None => std::mem::take(pending),
    }
}
