//! How the cases describe a message. A pattern is the exact value, except where it says otherwise:
//!
//! | Pattern | Matches |
//! |---|---|
//! | `{"...": true, "a": 1}` | An object with other fields too |
//! | `{"$contains": "boom"}` | A string that holds this one |
//! | `{"$json": pattern}` | A string of JSON that matches |
//! | `{"$repeat": ["x", 3]}` | `"xxx"`, in what is sent as well |

use serde_json::Value;

/// Writes out every `$repeat`.
pub fn expand(value: Value) -> Value {
    if let (Some(text), Some(count)) = (value["$repeat"][0].as_str(), value["$repeat"][1].as_u64()) {
        return text.repeat(count as usize).into();
    }
    match value {
        Value::Array(items) => items.into_iter().map(expand).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, expand(field))).collect(),
        other => other,
    }
}

pub fn matches(pattern: &Value, actual: &Value) -> bool {
    match (pattern, actual) {
        (Value::Object(pattern), Value::String(text)) => match pattern.iter().next() {
            Some((key, Value::String(part))) if key == "$contains" => text.contains(part),
            Some((key, inner)) if key == "$json" => {
                serde_json::from_str(text).is_ok_and(|parsed| matches(inner, &parsed))
            }
            _ => false,
        },
        (Value::Object(pattern), Value::Object(fields)) => {
            let mut wanted = pattern.iter().filter(|(key, _)| *key != "...");
            // On the wire, `null` means absent.
            let mut present = fields.iter().filter(|(_, field)| !field.is_null());
            wanted.all(|(key, inner)| matches(inner, &actual[key]))
                && (pattern.contains_key("...") || present.all(|(key, _)| pattern.contains_key(key)))
        }
        (Value::Array(patterns), Value::Array(items)) => {
            patterns.len() == items.len()
                && patterns.iter().zip(items).all(|(inner, item)| matches(inner, item))
        }
        _ => pattern == actual,
    }
}

#[test]
fn a_pattern_is_exact_unless_it_says_otherwise() {
    use serde_json::json;

    let actual = json!({"text": "[1, 2]", "list": [1], "absent": null});
    for (pattern, expected) in [
        (json!({"text": "[1, 2]", "list": [1]}), true),
        (json!({"text": "[1, 2]"}), false),
        (json!({"...": true, "list": []}), false),
        (json!({"...": true, "other": 1}), false),
        (json!({"...": true, "text": {"$contains": "2"}}), true),
        (json!({"...": true, "text": {"$contains": "3"}}), false),
        (json!({"...": true, "text": {"$json": [1, 2]}}), true),
        (json!({"...": true, "text": {"$json": [1, 3]}}), false),
    ] {
        assert_eq!(matches(&pattern, &actual), expected, "{pattern}");
    }
}
