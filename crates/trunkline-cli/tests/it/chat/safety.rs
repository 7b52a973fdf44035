//! What a model may do when nobody is there to ask.

use std::fs;

use serde_json::{Value, json};
use trunkline_testkit::stdout_of;

use super::provider::Step::Say;
use super::provider::{call, calls};
use super::{Rig, Run, assert_has};

const TEA: &str = r#"{"item": "tea"}"#;

#[test]
fn a_write_is_declined_unless_it_is_allowed() {
    for (flags, runs) in [(&[][..], false), (&["--allow", "price"], false), (&["--allow", "ord*"], true)] {
        let rig = Rig::new([call("order", TEA), Say("Done.")]);
        rig.ask("hi", flags).answered("Done.");
        assert_eq!(rig.shop.orders().len(), usize::from(runs));
        assert_has(&rig.results()[0], if runs { "ordered tea" } else { "declined" });
    }
}

#[test]
fn rules_come_before_the_flag() {
    let rule = |action: &str, item: &str| json!({ "tools": "shop__order", "when": format!("args.item == '{item}'"), "action": action });
    let settings = json!({ "rules": [rule("allow", "tea"), rule("deny", "gin"), rule("ask", "rum")] });
    let items = ["tea", "gin", "rum", "jam"].map(|item| json!({ "item": item }).to_string());
    let script = [calls(&items.each_ref().map(|item| ("shop__order", item.as_str()))), Say("Done.")];
    for (flags, ordered) in [(&[][..], &["tea"][..]), (&["--allow", "shop__*"], &["tea", "jam"])] {
        let rig = Rig::new(script.clone()).with_settings(settings.clone());
        rig.ask("hi", flags).answered("Done.");
        assert_eq!(rig.shop.orders(), ordered);
        let audit = Run::of(rig.trunkline().args(["audit", "--json"]));
        assert_eq!(audit.stdout.matches(r#""outcome":"ok""#).count(), ordered.len(), "{audit:?}");
        let denied = audit.stdout.matches(r#""outcome":"denied""#).count();
        assert_eq!(denied, items.len() - ordered.len(), "{audit:?}");
        assert_has(&audit.stdout, "denied by rule rules[1]");
        assert_has(&audit.stdout, "the user declined");
        assert_eq!(audit.stdout.contains("nobody is there to confirm"), flags.is_empty(), "{audit:?}");
    }
}

#[test]
fn a_models_write_can_be_undone() {
    let write = call("notes__write_file", r#"{"path": "a.md", "content": "new"}"#);
    let rig = Rig::new([write, Say("Done.")]).with_settings(json!({}));
    let note = rig.home.path().join("notes/a.md");
    fs::create_dir(rig.home.path().join("notes")).unwrap();
    fs::write(&note, "old").unwrap();
    let config = json!({
        "mcpServers": { "notes": { "command": "trunkline", "args": ["files", "notes", "--write"] } },
        "trunkline": { "servers": { "notes": { "undo": ["notes"] } } },
    });
    fs::write(&rig.target, config.to_string()).unwrap();
    rig.ask("hi", &["--allow", "*"]).answered("Done.");
    assert_eq!(fs::read_to_string(&note).unwrap(), "new");

    let audited: Value = serde_json::from_str(&stdout_of(rig.trunkline().args(["audit", "--json"]))).unwrap();
    stdout_of(rig.trunkline().args(["undo", audited["id"].as_str().unwrap(), "--yes"]));
    assert_eq!(fs::read_to_string(&note).unwrap(), "old");
}

#[test]
fn an_untrusted_servers_read_only_mark_is_not_believed() {
    let settings = json!({ "servers": { "shop": { "trust": false } } });
    let rig = Rig::new([call("shop__price", TEA), Say("Done.")]).with_settings(settings);
    rig.ask("hi", &[]).answered("Done.");
    assert_has(&rig.results()[0], "declined");
}

#[test]
fn many_tools_turn_search_on_and_it_is_no_way_round_consent() {
    let through = |tool: &str| json!({ "name": tool, "arguments": { "item": "tea" } }).to_string();
    let found = calls(&[("call_tool", &through("price")), ("call_tool", &through("order"))]);
    let rig = Rig::new([call("search_tools", r#"{"query": "price of an item"}"#), found, Say("Done.")]);
    (0..200).for_each(|number| rig.shop.add_mirror(&format!("filler{number}"), json!({ "type": "object" })));
    rig.ask("hi", &[]).answered("Done.");
    assert!(rig.provider.requests()[0]["tools"].as_array().unwrap().len() < 10);
    for (result, words) in
        rig.results().iter().zip(["The price of an item.", "tea costs 7 coins", "declined"])
    {
        assert_has(result, words);
    }
    assert!(rig.shop.orders().is_empty());
}

#[test]
fn results_are_fenced_and_a_large_one_is_paged() {
    let rig = Rig::new([calls(&[("price", TEA), ("ledger", "{}")]), Say("Done.")]);
    rig.ask("hi", &[]).answered("Done.");
    let [small, large] = &rig.results()[..] else { panic!("not two results") };
    let lines: Vec<_> = small.lines().collect();
    assert!(lines[1..lines.len() - 1].contains(&"tea costs 7 coins"), "{small}");
    assert!(large.len() < 40_000, "{}", large.len());
    assert_has(large, "entry 0\n");
    assert_has(large, "call read_result");
    assert_has(&rig.provider.requests()[1]["tools"], "read_result");
}

#[test]
fn a_servers_question_is_declined() {
    let rig = Rig::new([call("close_books", "{}"), Say("Done.")]);
    rig.ask("hi", &["--allow", "*"]).answered("Done.");
    assert_has(&rig.results()[0], "books left open");
}

#[test]
fn roots_are_offered_only_when_given() {
    let rig =
        Rig::new([call("shop__workplace", "{}"), Say("Done."), call("shop__workplace", "{}"), Say("Done.")]);
    let rig = rig.with_settings(json!({}));
    rig.ask("hi", &["--root", "."]).answered("Done.");
    assert_has(&rig.results()[0], "file:///");
    rig.ask("hi", &[]).answered("Done.");
    assert!(rig.results()[0].starts_with("Error: "));
}

#[test]
fn sampling_needs_consent_and_sees_nothing_of_the_conversation() {
    let rig = Rig::new([call("slogan", "{}"), Say("Done.")]);
    rig.ask("hi", &["--allow", "*"]).answered("Done.");
    assert_eq!(rig.provider.requests().len(), 2);
    assert_has(&rig.results()[0], "declined");

    let rig = Rig::new([call("slogan", "{}"), Say("Tea for all"), Say("Done.")]);
    rig.ask("hi", &["--allow-sampling"]).answered("Done.");
    let sampled = &rig.provider.requests()[1];
    assert_eq!(sampled["messages"], json!([{ "role": "user", "content": "Write a slogan." }]));
    assert_eq!((&sampled["max_tokens"], &sampled["tools"]), (&json!(50), &Value::Null));
    assert_has(&rig.results()[0], "Tea for all");
}
