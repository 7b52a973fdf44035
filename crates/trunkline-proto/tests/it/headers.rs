use proptest::prelude::*;
use serde_json::{Value, json};
use trunkline_proto::headers::{Mirrored, decode, encode};
use trunkline_proto::{Json, code};

use crate::support::{seeded, text};

fn marked(kind: &str, header: &str) -> Value {
    json!({ "type": kind, "x-mcp-header": header })
}

fn mirrored(properties: Value) -> Result<Mirrored, String> {
    Mirrored::from_schema(&json!({ "type": "object", "properties": properties }).into())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_value_travels_as_visible_ascii(inner in text(), imitates: bool) {
        let value = if imitates { format!("=?base64?{inner}?=") } else { inner };
        let header = encode(&value);
        prop_assert!(header.bytes().all(|byte| (0x20..0x7f).contains(&byte)) && header.trim() == header);
        prop_assert_eq!(decode(header.as_bytes()).unwrap(), &*value);
    }
}

#[test]
fn only_what_needs_it_is_encoded() {
    assert_eq!(encode("file:///a b"), "file:///a b");
    assert_eq!(encode("é"), "=?base64?w6k=?=");
    for malformed in ["é", "=?base64?w6k?=", "=?base64?/w==?="] {
        assert_eq!(decode(malformed.as_bytes()), None, "{malformed}");
    }
}

#[test]
fn headers_must_say_what_the_arguments_say() {
    let nested = json!({ "properties": { "n": marked("integer", "N") } });
    let marks =
        mirrored(json!({ "zone": marked("string", "Zone"), "dry": marked("boolean", "Dry"), "in": nested }))
            .unwrap();
    let arguments = Json::from(json!({ "zone": "é", "dry": null, "in": { "n": 42 } }));
    let (zone, n) = (("mcp-param-zone", "=?base64?w6k=?="), ("mcp-param-n", "42"));
    assert_eq!(marks.headers(Some(&arguments)), [zone, n].map(|(name, value)| (name.into(), value.into())));

    let check = |sent: &[(&str, &str)]| {
        let sent: Vec<_> = sent.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        marks.check(Some(&arguments), &sent).map_err(|error| error.code)
    };
    assert_eq!(check(&[zone, ("mcp-param-n", "42.0"), ("mcp-param-other", "x")]), Ok(()));
    for wrong in
        [&[zone][..], &[zone, ("mcp-param-n", "43")], &[zone, n, n], &[zone, n, ("mcp-param-dry", "true")]]
    {
        assert_eq!(check(wrong), Err(code::HEADER_MISMATCH), "{wrong:?}");
    }
}

#[test]
fn a_mark_that_breaks_the_rules_is_named() {
    for (properties, cause) in [
        (json!({ "a": marked("string", "") }), "not a header name"),
        (json!({ "a": marked("string", "a b") }), "not a header name"),
        (json!({ "a": marked("number", "A") }), "not on a string"),
        (json!({ "a": marked("string", "A"), "b": marked("string", "a") }), "twice"),
        (json!({ "a": { "items": marked("string", "A") } }), "plain property"),
        (json!({ "a": { "anyOf": [{ "properties": { "b": marked("string", "B") } }] } }), "plain property"),
    ] {
        assert!(mirrored(properties).unwrap_err().contains(cause), "{cause}");
    }
    assert!(mirrored(json!({ "x-mcp-header": { "default": marked("number", "") } })).unwrap().is_empty());
}
