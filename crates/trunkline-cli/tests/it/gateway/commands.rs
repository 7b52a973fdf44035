use trunkline_testkit::{example, repository};

use super::*;

#[test]
fn the_readmes_config_lists_and_reads_its_note() {
    let (place, config) = (Place::new(json!({}), json!({})), repository().join("examples/mcp.json"));
    let config = config.to_str().unwrap();
    assert!(place.run(&["list", config]).1.contains("notes__read_file"));
    let note = std::fs::read_to_string(repository().join("examples/notes/hello.md")).unwrap();
    assert_eq!(place.run(&["call", config, "notes__read_file", "path=hello.md"]), (0, note, String::new()));
    assert_eq!(place.run(&["call", config, "notes__read_file", "path=../mcp.json"]).0, 1);
}

#[test]
fn values_are_typed_by_the_schema() {
    let kinds = json!({ "s": { "type": "string" }, "n": { "type": "integer" }, "b": { "anyOf": [{ "type": "boolean" }, { "type": "null" }] }, "l": { "type": "array" } });
    let tool = json!({ "name": "typed", "inputSchema": { "type": "object", "properties": kinds } });
    let place = Place::new(json!({ "a": mock(json!({ "definitions": [tool] })) }), json!({}));
    let call = [
        "call",
        "mcp.json",
        "a__typed",
        "s=007",
        "n=9007199254740993",
        "b=true",
        "l=[1]",
        "free=a=b",
        "--args",
        r#"{"o":{}}"#,
        "--json",
    ];
    let result: Value = serde_json::from_str(&place.run(&call).1).unwrap();
    assert_eq!(
        result["structuredContent"]["arguments"],
        json!({ "o": {}, "s": "007", "n": 9007199254740993u64, "b": true, "l": [1], "free": "a=b" })
    );
    let (status, _, error) = place.run(&["call", "mcp.json", "a__typed", "n=many"]);
    assert!(status == 2 && error.contains("`n` must be of type integer"), "{error}");
}

#[test]
fn each_kind_of_failure_has_its_exit_status() {
    let place = Place::new(
        json!({ "w": { "command": example("weather") }, "gone": { "command": "no-such-program" } }),
        json!({}),
    );
    let cases: [(&[&str], _); 8] = [
        (&["call", "mcp.json", "w__get_weather", "city=Lima"], 0),
        (&["list", "mcp.json"], 0),
        (&["call", "mcp.json", "w__get_weather", "city=Atlantis"], 1),
        (&["read", "mcp.json", "weather://Atlantis/current"], 1),
        (&["call", "mcp.json", "w__nothing"], 2),
        (&["list", "absent.json"], 2),
        (&["call", "mcp.json", "gone__any"], 3),
        (&["list", "no-such-program"], 3),
    ];
    for (args, status) in cases {
        assert_eq!(place.run(args).0, status, "{args:?}");
    }
    assert_eq!(place.run(&["read", "mcp.json", "weather://Lima/current"]).1, "24.5 °C");
    assert!(
        place
            .run(&["prompt", "mcp.json", "w__what_to_wear", "city=Lima"])
            .1
            .starts_with("user: Look up the weather in Lima")
    );
}

#[test]
fn output_gets_chunks_and_binary_but_no_progress_text() {
    let place = Place::new(
        json!({ "t": { "command": example("long_task") }, "c": { "command": example("conformance_server") } }),
        json!({}),
    );
    std::fs::write(place.path("out"), "an earlier, longer content").unwrap();
    assert_eq!(place.run(&["call", "mcp.json", "t__count", "to=0", "--output", "out"]).0, 1);
    assert_eq!(place.read("out"), "an earlier, longer content");
    assert_eq!(
        place.run(&["call", "mcp.json", "t__count", "to=3", "--output", "out"]),
        (0, String::new(), String::new())
    );
    assert_eq!(place.read("out"), "1\n2\n3\n");
    place.run(&["call", "mcp.json", "c__test_image_content", "--output", "out"]);
    assert!(std::fs::read(place.path("out")).unwrap().starts_with(b"\x89PNG\r\n"));
}

#[tokio::test]
async fn chunks_arrive_early_and_ctrl_c_cancels() {
    let place = Place::new(json!({ "t": { "command": example("long_task") } }), json!({}));
    let mut call =
        place.command(&["call", "mcp.json", "t__count", "to=1000", "--output", "out"]).spawn().unwrap();
    eventually("the first lines are written", async || place.read("out").starts_with("1\n2\n")).await;
    Command::new("kill").args(["-INT", &call.id().to_string()]).status().unwrap();
    assert_eq!(call.wait().unwrap().code(), Some(130));
}

#[test]
fn questions_are_answered_from_the_terminal() {
    let place = Place::new(json!({ "n": { "command": example("confirm") } }), json!({}));
    for (typed, printed) in
        [("maybe\ny\n", "Deleted 2 notes."), ("n\n", "Nothing deleted."), ("\n", "Nothing deleted.")]
    {
        std::fs::write(place.path("typed"), typed).unwrap();
        let mut call = place.command(&["call", "mcp.json", "n__delete_notes"]);
        let output = call.stdin(std::fs::File::open(place.path("typed")).unwrap()).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), printed);
    }
}

#[test]
fn check_finds_a_rule_that_matches_nothing_once_the_catalogue_is_cached() {
    let rules = json!([{ "tools": "a__pdi", "action": "deny" }]);
    let place = Place::new(json!({ "a": mock(json!({})) }), json!({ "rules": rules }));
    assert_eq!(place.run(&["check", "mcp.json"]).0, 0);
    place.run(&["list", "mcp.json"]);
    let (status, _, error) = place.run(&["check", "mcp.json"]);
    assert!(status == 1 && error.contains("a__pdi"), "{error}");
}
