use serde_json::{Value, json};
use trunkline_gateway::Listing;
use trunkline_gateway::lock::{Lock, Pins};
use trunkline_inspector::changes::changes;
use trunkline_proto::Json;

fn lock(tools: &[Value]) -> Lock {
    let listing = Listing { tools: tools.iter().map(Json::of).collect(), ..Listing::default() };
    Lock { servers: [("s".into(), Pins::of(&listing))].into() }
}

fn described(old: &[Value], new: &[Value]) -> String {
    changes(&lock(old), &lock(new)).iter().map(ToString::to_string).collect()
}

fn breaks(field: &str, old: &Value, new: &Value) -> bool {
    let [old, new] = [old, new].map(|value| lock(&[json!({ "name": "t", field: value })]));
    changes(&old, &new)[0].breaking
}

#[test]
fn it_tells_added_removed_renamed_and_changed_apart() {
    let tool = |name, description| json!({ "name": name, "description": description });
    let old = [tool("a", "Same"), tool("b", "Moves"), tool("c", "Goes"), tool("d", "Before")];
    let new = [tool("d", "After"), tool("e", "Moves"), tool("f", "Comes"), tool("a", "Same")];
    let expected = "s: removed tool c (breaks callers)\n\
        s: changed tool d\n  description was \"Before\", and is now \"After\"\n\
        s: renamed tool b to e (breaks callers)\n\
        s: added tool f\n";
    assert_eq!(described(&old, &new), expected);
}

#[test]
fn the_order_of_keys_is_no_change() {
    let (old, new) = (json!({ "name": "t", "title": "T" }), json!({ "title": "T", "name": "t" }));
    assert_eq!(described(&[old], &[new]), "");
}

#[test]
fn narrower_arguments_and_wider_results_break_callers() {
    let wide_and_narrow = [
        (json!({ "type": "number" }), json!({ "type": "integer" })),
        (json!({ "type": ["string", "null"] }), json!({ "type": "string" })),
        (json!({ "enum": [1, 2] }), json!({ "enum": [2] })),
        (json!({ "maximum": 9 }), json!({ "maximum": 5 })),
        (json!({ "minLength": 1 }), json!({ "minLength": 2 })),
        (json!({}), json!({ "pattern": "^a" })),
        (json!({}), json!({ "required": ["a"] })),
        (json!({}), json!({ "additionalProperties": false })),
        (json!({ "items": {} }), json!({ "items": { "type": "string" } })),
        (json!({ "$defs": { "a": {} } }), json!({ "$defs": { "a": { "const": 1 } } })),
    ];
    for (wide, narrow) in wide_and_narrow {
        let [wide, narrow] = [wide, narrow].map(|schema| json!({ "properties": { "x": schema } }));
        assert!(breaks("inputSchema", &wide, &narrow) && !breaks("inputSchema", &narrow, &wide), "{narrow}");
        assert!(
            breaks("outputSchema", &narrow, &wide) && !breaks("outputSchema", &wide, &narrow),
            "{narrow}"
        );
    }
}

#[test]
fn taking_away_a_member_or_a_promise_breaks_callers_and_adding_one_does_not() {
    let member = json!({ "properties": { "x": {} } });
    for (field, with) in [
        ("inputSchema", &member),
        ("outputSchema", &member),
        ("annotations", &json!({ "readOnlyHint": true })),
    ] {
        assert!(breaks(field, with, &json!({})) && !breaks(field, &json!({}), with), "{field}");
    }
    assert!(breaks("outputSchema", &member, &Value::Null) && !breaks("outputSchema", &Value::Null, &member));
}
