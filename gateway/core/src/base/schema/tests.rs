use gateway_protocol::messages::Object;
use serde_json::{Value, json};

use super::*;

fn object(value: Value) -> Object {
    serde_json::from_value(value).unwrap()
}

/// The arguments after the repair of `{"x": sent}`.
fn repaired(schema: &Value, sent: &Value) -> Value {
    let definitions = json!({"Count": {"type": "integer"}});
    let mut schema = object(json!({"properties": {"x": schema}, "definitions": definitions}));
    assert_eq!(normalise(&mut schema), [""; 0]);
    let mut args = object(json!({"x": sent}));
    repair(&mut args, &schema.into());
    args.into()
}

#[test]
fn a_slip_is_repaired_wherever_it_is() {
    let count = json!({"$ref": "#/definitions/Count"});
    let tagged = |tag: &str, id: &str| json!({"properties": {"kind": {"const": tag}, "id": {"type": id}}});
    let pets = json!({"oneOf": [tagged("cat", "integer"), tagged("dog", "string")]});
    let cases = [
        (json!({"type": "number"}), json!(" -1.50 "), json!(-1.5)),
        (json!({"type": "boolean"}), json!("False"), json!(false)),
        (json!({"enum": [1, 2]}), json!("2"), json!(2)),
        (json!({"anyOf": [count, {"type": "null"}]}), json!("3"), json!(3)),
        (json!({"anyOf": [count, {"type": "null"}]}), json!("null"), json!(null)),
        (json!({"type": "array", "items": count}), json!(r#"["1", 2]"#), json!([1, 2])),
        (json!({"items": [{"type": "string"}, count]}), json!(["1", "1", "1"]), json!(["1", 1, "1"])),
        (json!({"type": "object", "additionalProperties": count}), json!(r#"{"a": "1"}"#), json!({"a": 1})),
        (
            json!({"items": {"properties": {"a": count}}}),
            json!([{"a": null, "b": null}]),
            json!([{"b": null}]),
        ),
        (
            json!({"allOf": [{"properties": {"a": count}}], "nullable": true}),
            json!({"a": "1"}),
            json!({"a": 1}),
        ),
        (pets.clone(), json!({"kind": "cat", "id": "7"}), json!({"kind": "cat", "id": 7})),
        (pets, json!({"kind": "dog", "id": "7"}), json!({"kind": "dog", "id": "7"})),
    ];
    for (schema, sent, meant) in cases {
        assert_eq!(repaired(&schema, &sent), json!({"x": meant}), "{schema}");
    }
    assert_eq!(repaired(&count, &Value::Null), json!({}));
}

#[test]
fn what_is_in_doubt_stays() {
    let integer = json!({"type": "integer"});
    let cases = [
        (json!({"type": ["string", "integer"]}), json!("3")),
        (json!({"anyOf": [integer, {"enum": ["all"]}]}), json!("3")),
        (json!({}), json!("3")),
        (json!({"type": "string"}), json!(3)),
        (json!({"type": "array"}), json!("3")),
        (json!({"type": "boolean"}), json!("1")),
        (integer.clone(), json!("3.5")),
        (integer.clone(), json!("007")),
        (integer.clone(), json!("")),
        (integer.clone(), json!("123456789012345678901234567890")),
        (json!({"type": ["integer", "null"]}), json!(null)),
        (json!({"items": integer}), json!([null])),
        (json!({"properties": {"a": integer}, "required": ["a"]}), json!({"a": null})),
    ];
    for (schema, sent) in cases {
        assert_eq!(repaired(&schema, &sent), json!({"x": sent}), "{schema}");
    }
}

#[test]
fn references_follow_what_has_moved_and_data_is_left_alone() {
    let data = json!({"id": "a", "nullable": true, "items": [1]});
    let mut schema = object(json!({
        "id": "https://example.com/root.json",
        "properties": {
            "id": {"items": [{"id": "#first", "type": "int"}], "default": data},
            "nullable": {"$ref": "#/properties/id/items/0"},
            "definitions": {"$ref": "#first"},
            "required": {"$ref": "root.json#/definitions/a~1b"},
        },
        "definitions": {"a/b": {"const": data}},
    }));
    let expected = object(json!({
        "properties": {
            "id": {"prefixItems": [{"type": "integer"}], "default": data},
            "nullable": {"$ref": "#/properties/id/prefixItems/0"},
            "definitions": {"$ref": "#/properties/id/prefixItems/0"},
            "required": {"$ref": "#/$defs/a~1b"},
        },
        "$defs": {"a/b": {"const": data}},
    }));
    // A second pass changes nothing.
    for _ in 0..2 {
        assert_eq!(normalise(&mut schema), [""; 0]);
        assert_eq!(schema, expected);
    }
    assert!(matches!(Checker::new(&schema).unwrap().check(&json!({"definitions": "a"})), Verdict::Unfit(_)));
}
