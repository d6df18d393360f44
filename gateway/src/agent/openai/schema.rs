use gateway_protocol::messages::Object;
use serde_json::{Value, json};

/// Loosens a tool's schema into one that providers accept. The gate still holds calls to the real one.
pub fn adapt(schema: &mut Object) {
    let mut properties = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for keyword in ["anyOf", "oneOf", "allOf", "enum", "not"] {
        let Some(Value::Array(branches)) = schema.shift_remove(keyword) else { continue };
        for (name, property) in
            branches.iter().filter_map(|branch| branch["properties"].as_object()).flatten()
        {
            let known = properties.entry(name).or_insert_with(|| property.clone());
            if known != property {
                *known = json!({"anyOf": [known, property]});
            }
        }
    }
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    schema.values_mut().for_each(give_arrays_items);
}

fn give_arrays_items(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            let names_array = |kind: &Value| {
                kind == "array" || kind.as_array().is_some_and(|all| all.contains(&json!("array")))
            };
            if fields.get("type").is_some_and(names_array) {
                fields.entry("items").or_insert(json!({}));
            }
            fields.values_mut().for_each(give_arrays_items);
        }
        Value::Array(branches) => branches.iter_mut().for_each(give_arrays_items),
        _ => {}
    }
}
