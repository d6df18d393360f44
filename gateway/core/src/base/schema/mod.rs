//! Tools' JSON Schemas: normalises the dialects that real software writes, and repairs a model's arguments.
//!
//! A schema is rewritten once, when its tool is announced (`normalise.rs`). All later code handles only draft
//! 2020-12, with references that are pointers into the same schema.
//!
//! Start with `normalise.rs`.

mod budget;
mod checker;
mod normalise;
mod patterns;
mod quirks;
mod repair;
#[cfg(test)]
mod tests;

use serde_json::Value;

use super::secrets::hash_of;

pub use self::{
    checker::{Checker, Verdict},
    normalise::{modernise, normalise},
    repair::{repair, restore_names},
};

const MAX_NAME_BYTES: usize = 64;
/// The keywords whose value is one subschema.
const HOLD_ONE_SCHEMA: [&str; 11] = [
    "items",
    "contains",
    "additionalProperties",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
    "not",
    "if",
    "then",
    "else",
    "contentSchema",
];

/// What the `$ref` of a normalised schema points to.
pub fn resolve_ref<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    let pointer = schema.get("$ref")?.as_str()?.strip_prefix('#')?;
    root.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8().ok()?)
}

/// The members of a keyword that holds a list.
pub fn listed<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The narrowest `type` that a value has.
pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|it| it.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The alias shown to a model for an argument whose real name, such as `$filter` or `ids[]`, Anthropic rejects.
pub fn alias_of(name: &str) -> Option<String> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_.-".contains(character);
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_plain) {
        return None;
    }
    let digest = &hash_of(name)[..6];
    let stem: String =
        name.chars().filter(|it| is_plain(*it)).take(MAX_NAME_BYTES - 1 - digest.len()).collect();
    Some(format!("{stem}_{digest}"))
}
