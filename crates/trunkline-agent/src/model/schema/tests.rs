use super::*;

fn adapted(schema: Value) -> Value {
    adapt(&schema, Wire::OpenAiChat).unwrap()
}

#[test]
fn a_root_without_a_type_is_an_object() {
    for schema in [json!(null), json!(true), json!({}), json!({"type": ["object", "null"], "required": null})]
    {
        assert_eq!(adapted(schema), json!({"type": "object", "properties": {}}));
    }
}

#[test]
fn a_plain_schema_is_unchanged_even_where_its_names_and_data_look_like_keywords() {
    let schema = json!({"type": "object", "required": ["id"], "additionalProperties": false, "properties": {
        "id": {"type": "string"},
        "definitions": {"type": "object", "default": {"$ref": "#/nowhere", "$id": 1}},
    }});
    assert_eq!(adapted(schema.clone()), schema);
}

#[test]
fn recursion_is_written_out_once() {
    let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}});
    let schema = json!({"$defs": {"Node": node}, "properties": {
        "head": {"$ref": "#/$defs/Node", "description": "The first."},
        "again": {"$ref": "#"},
    }});
    let next = json!({"type": "object", "description": "Shaped like the enclosing Node."});
    let expected = json!({"type": "object", "properties": {
        "head": {"type": "object", "description": "The first.", "properties": {"next": next}},
        "again": {"description": "Shaped like the enclosing arguments."},
    }});
    assert_eq!(adapted(schema), expected);
}

#[test]
fn the_branches_of_a_root_become_one_object() {
    let branch = |kind: &str, field: &str| json!({"properties": {"kind": {"const": kind}, field: {"type": "string"}}, "required": ["kind", field]});
    let schema = json!({
        "anyOf": [branch("file", "path"), {"$ref": "#/definitions/web%20page"}, {"type": "null"}],
        "allOf": [{"required": ["why"], "properties": {"why": {}}}],
        "definitions": {"web page": branch("page", "url")},
    });
    let expected = json!({"type": "object", "required": ["why", "kind"], "properties": {
        "why": {},
        "kind": {"anyOf": [{"const": "file"}, {"const": "page"}]},
        "path": {"type": "string"},
        "url": {"type": "string"},
    }});
    assert_eq!(adapted(schema), expected);
}

#[test]
fn older_drafts_are_brought_up_to_date() {
    let schema = json!({"$schema": "http://json-schema.org/draft-04/schema#", "properties": {
        "pair": {"type": "array", "items": [{"type": "string"}], "additionalItems": false},
        "list": {"type": "array", "required": true},
        "size": {"minimum": 0, "exclusiveMinimum": true, "maximum": 9, "exclusiveMaximum": false},
    }});
    let expected = json!({"type": "object", "properties": {
        "pair": {"type": "array", "prefixItems": [{"type": "string"}], "items": false},
        "list": {"type": "array", "items": {}},
        "size": {"exclusiveMinimum": 0, "maximum": 9},
    }});
    assert_eq!(adapted(schema), expected);
}

#[test]
fn what_cannot_be_adapted_is_refused_with_a_reason() {
    let doubling = (0..40).map(|level| {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        (level.to_string(), json!({"anyOf": [next, next, next, next]}))
    });
    let bracketed = json!({"properties": {"filter[name]": {}}});
    for (schema, reason) in [
        (json!({"type": "string"}), "not an object"),
        (json!({"properties": {"a": {"$ref": "https://example.com/a"}}}), "which is not in it"),
        (json!({"properties": {"a": {"type": "text"}}}), "not valid at `/properties/a/type`"),
        (json!({"$ref": "#/$defs/0", "$defs": doubling.collect::<Map>()}), "over 256 KiB"),
        (bracketed.clone(), "refuses the argument name"),
    ] {
        let refusal = adapt(&schema, Wire::Anthropic).unwrap_err();
        assert!(refusal.contains(reason), "{refusal}");
    }
    assert!(adapt(&bracketed, Wire::Gemini).is_ok());
}
