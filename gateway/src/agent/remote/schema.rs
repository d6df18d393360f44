use std::collections::{HashSet, VecDeque};

use gateway_protocol::messages::Object;
use serde_json::{Value, json};

const BRANCHING: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// Loosens a tool's schema into one that providers accept. The gate still holds calls to the real one.
pub fn adapt(schema: &mut Object) {
    let properties = properties_of(&Value::Object(schema.clone()));
    for keyword in BRANCHING.into_iter().chain(["$ref", "enum", "not"]) {
        schema.shift_remove(keyword);
    }
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    schema.values_mut().for_each(give_arrays_items);
}

/// The properties of the root, of its branches, and of whatever those refer to.
fn properties_of(root: &Value) -> Object {
    let (mut properties, mut followed, mut branches) =
        (Object::new(), HashSet::new(), VecDeque::from([root]));
    while let Some(branch) = branches.pop_front() {
        for (name, property) in branch["properties"].as_object().into_iter().flatten() {
            let known = properties.entry(name).or_insert_with(|| property.clone());
            if known != property {
                *known = json!({"anyOf": [known, property]});
            }
        }
        let reference = branch["$ref"].as_str().filter(|reference| followed.insert(*reference));
        branches.extend(reference.and_then(|reference| root.pointer(reference.strip_prefix('#')?)));
        branches.extend(BRANCHING.iter().filter_map(|keyword| branch[keyword].as_array()).flatten());
    }
    properties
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
