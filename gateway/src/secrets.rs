//! The values of `secret` fields, which must not appear in logs, errors, replies or tool results.
//!
//! They are known to the whole process, like the log, so that an error cannot be made without them
//! being hidden. A value is learnt before any plugin is given it, and stays hidden once replaced.

use std::{borrow::Cow, collections::BTreeSet, mem::take, sync::Arc};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use percent_encoding::percent_encode_byte;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::swap::Swapper;

const HIDDEN: &str = "[hidden]";
/// Hiding anything shorter would garble ordinary text.
const SHORTEST: usize = 4;
const SHORTEST_LINE: usize = 16;
/// The marks that each common encoder of URLs leaves alone, and how it spells a space.
const URL_STYLES: [(&[u8], &str); 5] =
    [(b"-_.~", "%20"), (b"-_.~/", "%20"), (b"-_.~!*'()", "%20"), (b"-_.~", "+"), (b"-_.*", "+")];

static SPELLINGS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static HIDER: ArcSwapOption<Swapper> = ArcSwapOption::const_empty();

/// One that nobody can guess, in hex.
pub fn fresh() -> String {
    format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

/// What is stored in place of a secret, and what content is known by.
pub fn hash_of(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}

/// Hides `value` from now on, also as it is spelt in JSON, by Python, in a URL, and line by line.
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
    let json = in_json(secret);
    let in_python = json.replace("\\\"", "\"").replace('\'', "\\'");
    known.extend([secret.into(), in_json(&json), in_ascii(&json), json.replace('/', "\\/"), in_python, json]);
    known.extend(URL_STYLES.map(|style| in_url(secret, style)));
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

/// In keys too.
pub fn hide_in(value: &mut Value) {
    match value {
        Value::String(text) => *text = hidden(take(text)),
        Value::Array(items) => items.iter_mut().for_each(hide_in),
        Value::Object(fields) => {
            fields.values_mut().for_each(hide_in);
            *fields = take(fields).into_iter().map(|(key, field)| (hidden(key), field)).collect();
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// Only where a schema shows values. A secret could be a word that the schema itself is made of.
pub fn hide_in_schema(schema: &mut Map<String, Value>) {
    for (key, value) in schema {
        match value {
            Value::Object(inner) => hide_in_schema(inner),
            _ if ["description", "title", "default", "examples", "enum", "const"].contains(&key.as_str()) => {
                hide_in(value)
            }
            Value::Array(items) => items.iter_mut().filter_map(Value::as_object_mut).for_each(hide_in_schema),
            _ => {}
        }
    }
}

/// Takes from a stream's `pending` text all that cannot be the start of a secret.
pub fn hide_settled(pending: &mut String) -> String {
    match &*HIDER.load() {
        Some(hider) => hider.swap_settled(pending),
        None => take(pending),
    }
}

fn in_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// As Python writes JSON by default.
fn in_ascii(json: &str) -> String {
    let spell = |unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(spell).collect()
}

fn in_url(text: &str, (unescaped, space): (&[u8], &str)) -> String {
    let spell = |byte: u8| match byte {
        b' ' => space.to_owned(),
        _ if byte.is_ascii_alphanumeric() || unescaped.contains(&byte) => char::from(byte).into(),
        _ => percent_encode_byte(byte).into(),
    };
    text.bytes().map(spell).collect()
}
