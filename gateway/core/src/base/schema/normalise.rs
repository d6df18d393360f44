//! Rewrites a schema of any draft, or of OpenAPI, as draft 2020-12.
//!
//! Renaming a keyword moves the subschemas below it. So the walk records the old and new location of each, and
//! references are updated afterwards.

use std::collections::HashMap;

use gateway_protocol::messages::Object;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use super::quirks;
use crate::base::text::clip;

const IN_FRAGMENT: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'$').remove(b'_').remove(b'-').remove(b'.').remove(b'~');

/// Returns a warning for each constraint that had to be dropped, and so is not validated.
pub fn normalise(schema: &mut Object) -> Vec<String> {
    rewrite(schema, |pattern| {
        super::Checker::new(&Object::from_iter([("pattern".into(), pattern.into())])).is_ok()
    })
}

/// Like [`normalise`], for a schema that is only shown to a model, so its patterns need not compile.
pub fn modernise(schema: &mut Object) {
    rewrite(schema, |_| true);
}

fn rewrite(schema: &mut Object, compiles: fn(&str) -> bool) -> Vec<String> {
    // Arguments are never `null` as a whole.
    schema.retain(|keyword, _| !keyword.ends_with("nullable"));
    let original = Value::Object(std::mem::take(schema));
    let mut walk = Walk {
        compiles,
        moved: HashMap::new(),
        named: HashMap::new(),
        references: Vec::new(),
        warnings: Vec::new(),
    };
    let mut root = walk.subschema(&original, &Location::default());
    while let Some((location, reference)) = walk.references.pop() {
        let target = walk.follow(&reference, &location, &original, &mut root);
        let Some(holder) = root.pointer_mut(&location.new).and_then(Value::as_object_mut) else { continue };
        if let Some(target) = target {
            holder.insert("$ref".into(), format!("#{}", utf8_percent_encode(&target, IN_FRAGMENT)).into());
        } else {
            holder.shift_remove("$ref");
            walk.warn(&location, &format!("refers to `{}`, which it does not hold", clip(&reference, 100)));
        }
    }
    if let Value::Object(root) = root {
        *schema = root;
    }
    walk.warnings
}

/// Where a subschema is in the original schema and in the rewritten one. Each field is a JSON Pointer.
#[derive(Clone, Default)]
struct Location {
    old: String,
    new: String,
    /// The old location of the nearest subschema with an `$id`. References within it are relative to that.
    base: String,
}

impl Location {
    fn child(&self, old: &str, new: &str) -> Self {
        let step = |from: &str, name: &str| format!("{from}/{}", name.replace('~', "~0").replace('/', "~1"));
        Self { old: step(&self.old, old), new: step(&self.new, new), base: self.base.clone() }
    }
}

struct Walk {
    compiles: fn(&str) -> bool,
    /// Maps each subschema's old location to its new one.
    moved: HashMap<String, String>,
    /// Maps each id or `#anchor` to the old location of its subschema.
    named: HashMap<String, String>,
    references: Vec<(Location, String)>,
    warnings: Vec<String>,
}

impl Walk {
    fn subschema(&mut self, original: &Value, location: &Location) -> Value {
        self.moved.insert(location.old.clone(), location.new.clone());
        let mut fields = match original {
            Value::Object(fields) => fields.clone(),
            Value::String(name) => Object::from_iter([("type".into(), name.as_str().into())]),
            Value::Null => return json!({}),
            Value::Array(members) if members.is_empty() => return json!({}),
            other => return other.clone(),
        };
        let mut location = location.clone();
        quirks::fix_keywords(&mut fields);
        let needs_null_branch = quirks::take_nullable(&mut fields);
        if needs_null_branch {
            location.new += "/anyOf/0";
        }
        self.take_names(&mut fields, &mut location);
        self.drop_broken_patterns(&mut fields, &location);
        let schema = self.keywords(fields, &location).into();
        if needs_null_branch { json!({"anyOf": [schema, {"type": "null"}]}) } else { schema }
    }

    fn keywords(&mut self, fields: Object, location: &Location) -> Object {
        let is_tuple = fields.get("items").is_some_and(Value::is_array);
        let has_defs = fields.contains_key("$defs");
        let mut schema = Object::new();
        for (old, value) in fields {
            let new = match old.as_str() {
                "items" if is_tuple => "prefixItems",
                "additionalItems" if is_tuple => "items",
                "additionalItems" => continue,
                "definitions" if !has_defs => "$defs",
                "dependencies" => "dependentSchemas",
                "$recursiveRef" | "$dynamicRef" => "$ref",
                same => same,
            };
            let child = || location.child(&old, new);
            let value = match (new, value) {
                ("$ref", Value::String(reference)) => {
                    self.references.push((location.clone(), reference.clone()));
                    reference.into()
                }
                ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(members)) => {
                    let (list, members) = (child(), members.iter().enumerate());
                    let at = |index: usize| list.child(&index.to_string(), &index.to_string());
                    members.map(|(index, member)| self.subschema(member, &at(index))).collect()
                }
                ("dependentSchemas", Value::Object(members)) => {
                    let (schemas, mut names): (Object, Object) =
                        members.into_iter().partition(|(_, it)| it.is_object() || it.is_boolean());
                    names.values_mut().filter(|it| it.is_string()).for_each(|name| *name = json!([name]));
                    if !names.is_empty() {
                        schema.insert("dependentRequired".into(), names.into());
                    }
                    self.members(&schemas, &child())
                }
                ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(members)) => {
                    self.members(&members, &child())
                }
                (keyword, value) if super::HOLD_ONE_SCHEMA.contains(&keyword) => {
                    self.subschema(&value, &child())
                }
                (_, value) => value,
            };
            schema.insert(new.into(), value);
        }
        schema
    }

    fn members(&mut self, members: &Object, location: &Location) -> Value {
        members
            .iter()
            .map(|(name, it)| (name.clone(), self.subschema(it, &location.child(name, name))))
            .collect()
    }

    /// Records and removes ids and anchors. References become pointers, so none is needed later or ever fetched.
    fn take_names(&mut self, fields: &mut Object, location: &mut Location) {
        for keyword in ["$id", "id", "$anchor", "$dynamicAnchor"] {
            let Some(Value::String(name)) = fields.shift_remove(keyword) else { continue };
            let name = if keyword.ends_with("nchor") { format!("#{name}") } else { name };
            if !name.starts_with('#') {
                location.base.clone_from(&location.old);
            }
            self.named.entry(last_segment(&name).into()).or_insert_with(|| location.old.clone());
            self.named.insert(name.trim_end_matches('#').into(), location.old.clone());
        }
        fields
            .retain(|keyword, _| !["$schema", "$vocabulary", "$recursiveAnchor"].contains(&keyword.as_str()));
    }

    fn drop_broken_patterns(&mut self, fields: &mut Object, location: &Location) {
        let compiles = self.compiles;
        if fields.get("pattern").and_then(Value::as_str).is_some_and(|pattern| !compiles(pattern)) {
            fields.shift_remove("pattern");
            self.warn(location, "has a `pattern` that cannot be compiled");
        }
        let Some(Value::Object(patterns)) = fields.get_mut("patternProperties") else { return };
        let count = patterns.len();
        patterns.retain(|pattern, _| compiles(pattern));
        if patterns.len() < count {
            // Otherwise the properties that the dropped pattern matched would be rejected.
            fields.shift_remove("additionalProperties");
            fields.shift_remove("unevaluatedProperties");
            self.warn(location, "has `patternProperties` that cannot be compiled");
        }
    }

    /// The new location of a reference's target. A target outside the known keywords, as in OpenAPI's `components`,
    /// is copied to `$defs`.
    fn follow(
        &mut self,
        reference: &str,
        from: &Location,
        original: &Value,
        root: &mut Value,
    ) -> Option<String> {
        let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let base = match document {
            "" => &from.base,
            id => self.named.get(id).or_else(|| self.named.get(last_segment(id)))?,
        };
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        let old = if fragment.is_empty() || fragment.starts_with('/') {
            [format!("{base}{fragment}"), fragment.into()]
                .into_iter()
                .find(|it| original.pointer(it).is_some())?
        } else {
            self.named.get(&format!("#{fragment}"))?.clone()
        };
        if let Some(new) = self.moved.get(&old) {
            return Some(new.clone());
        }
        let target = original.pointer(&old).filter(|it| it.is_object() || it.is_boolean())?;
        let definitions = root.as_object_mut()?.entry("$defs").or_insert(json!({})).as_object_mut()?;
        let name = format!("moved-{}", &crate::base::secrets::hash_of(&old)[..16]);
        let location = Location { old, new: format!("/$defs/{name}"), base: String::new() };
        definitions.insert(name, self.subschema(target, &location));
        Some(location.new)
    }

    fn warn(&mut self, location: &Location, what: &str) {
        self.warnings.push(format!("`#{}` {what}", clip(&location.old, 200)));
    }
}

/// An id may be absolute where the references to it are relative, or the other way round.
fn last_segment(id: &str) -> &str {
    id.trim_end_matches('#').rsplit('/').next().unwrap_or(id)
}
