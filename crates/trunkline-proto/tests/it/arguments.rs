use serde_json::{Value, json};
use trunkline_proto::arguments::{from_text, unquote};

fn schema() -> Value {
    json!({
        "properties": {
            "text": { "type": "string" },
            "count": { "type": ["integer", "null"] },
            "flag": { "anyOf": [{ "type": "boolean" }, { "type": "null" }] },
            "filter": { "$ref": "#/definitions/filter" },
            "either": { "type": ["object", "string"] },
            "loop": { "$ref": "#/properties/loop" },
        },
        "definitions": { "filter": { "type": "object" } },
    })
}

#[test]
fn text_takes_the_type_that_the_schema_wants() {
    for (name, text, meant) in [
        ("text", "007", Some(r#""007""#)),
        ("text", "true", Some(r#""true""#)),
        ("count", "9007199254740993", Some("9007199254740993")),
        ("count", "1.5", None),
        ("count", "12 apples", None),
        ("flag", "true", Some("true")),
        ("flag", "yes", None),
        ("filter", r#"{"a":1}"#, Some(r#"{"a":1}"#)),
        ("loop", "[1]", Some("[1]")),
        ("unknown", "plain", Some(r#""plain""#)),
    ] {
        assert_eq!(
            from_text(&schema(), name, text).ok().map(|json| json.to_string()).as_deref(),
            meant,
            "{name}={text}"
        );
    }
}

#[test]
fn quoted_structures_are_parsed_once_where_no_string_is_allowed() {
    for (given, meant) in [
        (
            json!({ "filter": "{\"a\":\"{}\"}", "text": "{}" }),
            Some(json!({ "filter": { "a": "{}" }, "text": "{}" })),
        ),
        (json!("{\"count\":1}"), Some(json!({ "count": 1 }))),
        (json!({ "either": "{}", "unknown": "{}", "filter": "\"{}\"" }), None),
    ] {
        assert_eq!(unquote(&schema(), &given.into()).map(|json| json.to_value()), meant);
    }
}

#[test]
fn quoting_is_no_way_round_the_depth_limit() {
    let deep = format!("{}1{}", r#"{"a":"#.repeat(129), "}".repeat(129));
    assert_eq!(unquote(&schema(), &json!({ "filter": deep }).into()), None);
    assert!(from_text(&schema(), "filter", &deep).is_err());
}

#[test]
fn a_reference_may_be_percent_encoded() {
    let reference = serde_json::json!({ "$ref": "#/$defs/%E5%9F%8E%E5%B8%82" });
    let schema = serde_json::json!({ "properties": { "city": reference }, "$defs": { "城市": { "type": "integer" } } });
    assert_eq!(trunkline_proto::arguments::types_of(&schema, "city"), ["integer"]);
}
