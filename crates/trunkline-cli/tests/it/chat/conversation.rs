//! What works when nothing goes wrong.

use std::collections::HashSet;
use std::fs;

use serde_json::json;

use super::provider::Step::Say;
use super::provider::{call, calls};
use super::{MODELS, Rig, assert_has};

#[test]
fn a_call_and_its_result_cross_each_wire() {
    for model in MODELS {
        let rig = Rig::new([call("price", r#"{"item": "tea"}"#), Say("Seven coins.")]);
        rig.ask("How much is tea?", &["--model", model]).answered("Seven coins.");
        let [first, second] = &rig.provider.requests()[..] else { panic!("not two requests") };
        for words in ["How much is tea?", "The price of an item.", "Prices are in coins."] {
            assert_has(first, words);
        }
        assert_has(second, "tea costs 7 coins");
        assert_eq!(second.to_string().contains("signed-thought"), model != "local", "{second}");
    }
}

#[test]
fn json_events_tell_the_whole_run() {
    let rig = Rig::new([call("price", r#"{"item": "tea"}"#), Say("Seven.")]);
    let usage = r#"{"type":"usage","inputTokens":100,"outputTokens":10}"#;
    let expected = [
        usage,
        r#"{"type":"tool_call","id":"c0","name":"price","arguments":{"item": "tea"}}"#,
        r#"{"type":"tool_result","id":"c0","name":"price","isError":false,"text":"tea costs 7 coins"}"#,
        r#"{"type":"text","text":"Seven."}"#,
        usage,
        r#"{"type":"done","stop":"answered","text":"Seven.","usage":{"inputTokens":200,"outputTokens":20}}"#,
    ];
    rig.ask("hi", &["--json"]).answered(&expected.join("\n"));
    assert_eq!(rig.provider.requests()[0]["model"], "the-only-one");
}

#[test]
fn reads_run_together_and_writes_in_order() {
    let order = |item| ("order", item);
    let items = [r#"{"item": "a"}"#, r#"{"item": "b"}"#, r#"{"item": "c"}"#].map(order);
    let rig = Rig::new([calls(&[("meet", ""), ("meet", "{}")]), calls(&items), Say("Done.")]);
    rig.ask("hi", &["--allow", "order"]).answered("Done.");
    assert_eq!(rig.shop.orders(), ["a", "b", "c"]);
    assert_has(&rig.results()[1], "met");
    let messages = rig.provider.requests()[2]["messages"].as_array().unwrap().clone();
    let ids: HashSet<_> = messages.iter().filter_map(|message| message["tool_call_id"].as_str()).collect();
    assert_eq!(ids.len(), 5, "an id that the provider repeats is replaced");
}

#[test]
fn odd_tools_are_adapted_or_left_out_and_the_others_work() {
    let digits = r#"{"n":123456789012345678901234567890}"#;
    let rig = Rig::new([call("either", digits), Say("Done.")]);
    rig.shop.add_mirror("either", json!({ "anyOf": [{ "required": ["n"] }, { "required": ["m"] }] }));
    rig.shop.add_mirror("tree.walk", json!({ "type": "object", "properties": { "child": { "$ref": "#" } } }));
    rig.shop
        .add_mirror("broken", json!({ "type": "object", "properties": { "a": { "$ref": "#/$defs/gone" } } }));
    let run = rig.ask("hi", &[]);
    run.answered("Done.");
    assert_eq!(run.stderr.matches("the tool `broken` is left out").count(), 1, "{run:?}");
    let offered = rig.provider.requests()[0]["tools"].to_string();
    assert!(["anyOf\":[{\"required", "$ref", "broken"].iter().all(|it| !offered.contains(it)), "{offered}");
    assert_has(&offered, "tree_walk_");
    assert_has(&rig.results()[0], digits);
}

#[test]
fn an_image_reaches_the_model_whole_or_as_a_note() {
    for (flags, images) in [(&[][..], 0), (&["--images"], 1)] {
        let rig = Rig::new([call("photo", "{}"), Say("Done.")]);
        rig.ask("hi", flags).answered("Done.");
        let (result, request) = (&rig.results()[0], rig.provider.requests()[1].to_string());
        assert!(result.contains("[image/png data]") && !result.contains("AAAA"), "{result}");
        assert_eq!(request.matches(&format!("base64,{}==", "A".repeat(133_334))).count(), images);
    }
}

#[test]
fn prompts_are_commands_and_resources_attach() {
    let rig = Rig::new([Say("Fine.")]);
    let sent = |line| {
        rig.ask(line, &[]).answered("Fine.");
        rig.provider.requests().pop().unwrap()["messages"][1]["content"].to_string()
    };
    assert_eq!(sent("/haggle limit=5 'green tea'"), r#""Haggle for green tea up to 5.""#);
    assert_eq!(sent("/etc/hosts is for @ada"), r#""/etc/hosts is for @ada""#);
    assert_eq!(sent("Look at @hours, or @shop://hours.").matches("nine to five").count(), 1);
    rig.ask("/haggle", &[]).failed(2, "`item` is missing. Use /haggle item=... [limit=...]");
    rig.ask("/hagle", &[]).failed(2, "there is no prompt or command /hagle");
    rig.ask("@shop://nothing", &[]).failed(2, "@shop://nothing: ");
}

#[test]
fn a_session_resumes_even_with_another_provider() {
    let rig = Rig::new([call("price", r#"{"item": "tea"}"#), Say("Seven."), Say("As I said.")]);
    rig.ask("How much is tea?", &["--session", "tea", "--model", "gemini-test"]).answered("Seven.");
    rig.ask("Again?", &["--session", "tea", "--model", "claude-test"]).answered("As I said.");
    let request = rig.provider.requests().pop().unwrap();
    let messages = request["messages"].as_array().unwrap();
    let roles: Vec<_> = messages.iter().map(|message| message["role"].as_str().unwrap()).collect();
    assert_eq!(roles, ["user", "assistant", "user", "assistant", "user"]);
    assert_eq!(messages[1]["content"][0]["id"], messages[2]["content"][0]["tool_use_id"]);
    assert!(!request.to_string().contains("signed-thought"));
}

#[test]
fn a_session_that_cannot_be_read_is_left_alone() {
    let rig = Rig::new([Say("Unused.")]);
    let path = rig.state().join("chats/new.json");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, r#"{"version": 2}"#).unwrap();
    rig.ask("hi", &["--session", "new"]).failed(2, "it has version 2");
    assert_eq!(fs::read_to_string(path).unwrap(), r#"{"version": 2}"#);
    rig.ask("hi", &["--session", "../out"]).failed(2, "cannot name a session");
}
