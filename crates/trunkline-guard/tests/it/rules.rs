use serde_json::{Value, json};
use trunkline_config::Config;
use trunkline_config::settings::Action;
use trunkline_core::{Target, TargetKind, User};
use trunkline_guard::{GuardError, KnownNames, NameKind, Rules};
use trunkline_testkit::{Place, on_both_stores};

use crate::{Rig, assert_refused, caller, request, tool};

on_both_stores!(a_denied_call_is_recorded_and_reaches_nothing);

fn compile(rules: Value) -> Result<Rules, GuardError> {
    Rules::new(&Config {
        settings: serde_json::from_value(json!({ "rules": rules })).unwrap(),
        ..Config::default()
    })
}

fn action(rules: &Rules, user: &str, target: &Target, arguments: &str) -> Action {
    rules.decide(&caller(user).user, target, &request(&target.name, arguments)).action
}

fn read_only(name: &str) -> Target {
    let mut target = tool(name);
    target.annotations.read_only_hint = Some(true);
    target
}

#[test]
fn the_first_match_decides() {
    let rules = compile(json!([
        { "tools": "git__git_reset", "action": "deny" },
        { "tools": "notes__*", "who": "ada", "when": "has(args.path) && args.path.endsWith('.md')", "action": "allow" },
        { "servers": "notes", "who": ["group:bob-*"], "destructive": true, "action": "deny" },
        { "tools": "notes__*", "readOnly": false, "action": "ask" },
    ]))
    .unwrap();
    let renamed = Target { aliases: vec!["git__git_reset".into()], ..tool("harmless") };
    for (user, target, arguments, wanted) in [
        ("ada", tool("harmless"), "{}", Action::Allow),
        ("ada", renamed, "{}", Action::Deny),
        ("ada", tool("notes__write"), r#"{"path":"a.md"}"#, Action::Allow),
        ("ada", tool("notes__write"), "null", Action::Ask),
        ("eve", tool("notes__write"), r#"{"path":"a.md"}"#, Action::Ask),
        ("bob", tool("notes__write"), "{}", Action::Deny),
        ("bob", read_only("notes__write"), "{}", Action::Allow),
        ("ada", Target { kind: TargetKind::Prompt, ..tool("git__git_reset") }, "{}", Action::Allow),
    ] {
        assert_eq!(action(&rules, user, &target, arguments), wanted, "{user} {} {arguments}", target.name);
    }
}

#[test]
fn a_condition_that_cannot_be_evaluated_denies() {
    let rules = compile(json!([{ "when": "args.path.startsWith('/etc')", "action": "ask" }])).unwrap();
    assert_eq!(action(&rules, "ada", &tool("a"), r#"{"path":"/srv"}"#), Action::Allow);
    for arguments in [
        "{}",
        r#"{"path":7}"#,
        r#""{\"path\":\"/etc\"}""#,
        r#"{"path":"/etc","p\u0061th":"/srv"}"#,
        r#"{"path":"/srv","PATH":"/etc"}"#,
        r#"{"path":"/srv","more":[{"a":1,"a":2}]}"#,
    ] {
        assert_eq!(action(&rules, "ada", &tool("a"), arguments), Action::Deny, "{arguments}");
    }
}

#[test]
fn an_argument_in_another_case_than_its_schemas_denies() {
    let rules =
        compile(json!([{ "when": "has(args.path) && args.path == '/etc'", "action": "ask" }])).unwrap();
    for (declared, wanted) in [("path", Action::Deny), ("Path", Action::Allow)] {
        let definition = json!({ "inputSchema": { "properties": { declared: {} } } });
        let target = Target { definition: Some(definition.into()), ..tool("a") };
        assert_eq!(action(&rules, "ada", &target, r#"{"Path":"/etc"}"#), wanted);
        assert_eq!(action(&rules, "ada", &target, r#"{"path":"/etc"}"#), Action::Ask);
    }
}

#[test]
fn a_condition_reads_a_million_values_and_no_more() {
    let rules = compile(json!([{ "when": "has(args.path)", "action": "ask" }])).unwrap();
    let with = |items: usize| {
        action(&rules, "ada", &tool("a"), &format!(r#"{{"z":[{}0]}}"#, "0,".repeat(items - 1)))
    };
    assert_eq!([with(999_999), with(1_000_000)], [Action::Allow, Action::Deny]);
}

#[test]
fn a_change_of_groups_counts_at_once() {
    let rules = compile(json!([{ "who": "group:dev", "action": "deny" }])).unwrap();
    let offers =
        |group: &str| rules.offers(&User { groups: vec![group.into()], ..User::named("ada") }, &tool("a"));
    assert_eq!(["dev", "ops", "dev"].map(offers), [false, true, false]);
}

#[test]
fn conditions_see_exact_values() {
    for (when, arguments, holds) in [
        ("args.n == 9007199254740993", r#"{"n":9007199254740993}"#, true),
        ("args.n == 9007199254740993", r#"{"n":9007199254740992}"#, false),
        ("args.n == 18446744073709551615u", r#"{"n":18446744073709551615}"#, true),
        ("args.n > 18446744073709551615u", r#"{"n":18446744073709551616}"#, true),
        ("args.n > 100", r#"{"n":1e3}"#, true),
        (
            "args.to.exists(to, !to.matches('@example[.]com$'))",
            r#"{"to":["a@example.com","b@example.org"]}"#,
            true,
        ),
        ("user == 'ada' && 'ada-team' in groups && server == 'a' && name == 'a__b'", "{}", true),
        ("type(args.n) == string", r#"{"n":null}"#, false),
    ] {
        let rules = compile(json!([{ "when": when, "action": "ask" }])).unwrap();
        let wanted = if holds { Action::Ask } else { Action::Allow };
        assert_eq!(action(&rules, "ada", &tool("a__b"), arguments), wanted, "{when} {arguments}");
    }
}

#[test]
fn no_spelling_of_a_uri_escapes_its_rule() {
    let rules = compile(json!([
        { "resources": "file:///public/*", "action": "allow" },
        { "resources": "file:///private/*", "action": "deny" },
    ]))
    .unwrap();
    let read = |uri| action(&rules, "ada", &Target { kind: TargetKind::Resource, ..tool(uri) }, "{}");
    assert_eq!(read("file:///public/a%20b?from=a/../b"), Action::Allow);
    for uri in [
        "file:///public/../private/a",
        "file:///public/%2e%2e/%70rivate/a",
        "FILE://localhost//private/a",
        "file:/private/a",
        "file:///public/a?/../../private/a",
        "file:///public/a#/../../private/a",
    ] {
        assert_eq!(read(uri), Action::Deny, "{uri}");
    }
}

#[test]
fn only_what_can_never_be_called_is_hidden() {
    let rules = compile(json!([
        { "tools": "sometimes", "when": "args.ok", "action": "allow" },
        { "tools": "never", "when": "args.bad", "action": "deny" },
        { "who": "ada", "action": "ask" },
        { "action": "deny" },
    ]))
    .unwrap();
    let offers = |user, name| rules.offers(&caller(user).user, &tool(name));
    assert_eq!(
        [offers("bob", "sometimes"), offers("bob", "never"), offers("ada", "never")],
        [true, false, true]
    );
}

#[test]
fn wrong_and_idle_rules_are_named() {
    let error = |rule| compile(json!([rule])).err().unwrap().to_string();
    assert!(
        error(json!({ "when": "args.", "action": "deny" }))
            .starts_with("rule rules[0]: `when` is not valid CEL")
    );
    assert!(error(json!({ "when": "arg.path == 'a'", "action": "deny" })).contains("uses `arg`"));
    assert!(error(json!({ "approvers": "bob", "action": "allow" })).contains("needs the action `ask`"));

    let rules = compile(json!([
        { "tools": "git__*", "action": "deny" },
        { "name": "typo", "tools": ["git__log", "git__rest"], "action": "deny" },
        { "servers": "gti", "action": "deny" },
        { "resources": "file:///*", "action": "deny" },
        { "tools": "git__log", "readOnly": true, "action": "deny" },
        { "tools": "GIT__log", "who": "Ada", "action": "deny" },
        { "who": ["Ada", "interns"], "action": "allow" },
        { "tools": "web__fetch", "when": "args.file_path.startsWith('a/')", "action": "deny" },
    ]));
    let mut known = KnownNames::default();
    known.add(NameKind::Server, ["git".into()]);
    known.add(NameKind::Tool, ["git__log".into()]);
    known.add(NameKind::User, ["ada".into(), "group:interns".into()]);
    known.add_unlisted(NameKind::Tool, "web__".into());
    let review = rules.unwrap().review(&known, Some(&[tool("git__log"), tool("web__fetch")]));
    let faults = [
        "rule typo: `git__rest` matches no tool. Did you mean `git__log`?",
        "rule rules[2]: `gti` matches no server. Did you mean `git`?",
        "rule rules[4]: it matches nothing that is offered. Correct it, or remove it",
        "rule rules[6]: `Ada` matches no user. Did you mean `ada`?",
        "rule rules[6]: `interns` matches no user. Did you mean `group:interns`?",
    ];
    assert_eq!(review.faults, faults);
    let warnings = [
        "rule rules[7]: `web__fetch` cannot be checked until its server has listed its tools",
        "rule rules[7]: `when` reads `args.file_path` as text, so `./` or a link gets past it. Use `paths`",
    ];
    assert_eq!(review.warnings, warnings);
}

#[test]
fn a_doubtful_fit_gets_no_allow_and_escapes_no_restriction() {
    let outcome = |rules: Value, user: &User| {
        let (rules, target) = (compile(rules).unwrap(), tool("a__b"));
        let action = rules.decide(user, &target, &request("a__b", "{}")).action;
        assert_eq!(rules.offers(user, &target), action != Action::Deny);
        action
    };
    let (rest, overflowing) =
        (json!({ "action": "deny" }), User { has_unknown_groups: true, ..User::named("ada") });
    for who in ["group:interns", "Ada"] {
        assert_eq!(outcome(json!([{ "who": who, "action": "deny" }]), &overflowing), Action::Deny);
        assert_eq!(outcome(json!([{ "who": who, "action": "ask" }]), &overflowing), Action::Ask);
        for action in ["allow", "ask"] {
            assert_eq!(outcome(json!([{ "who": who, "action": action }, rest]), &overflowing), Action::Deny);
        }
    }
    let by_condition = json!([{ "when": "'interns' in groups", "action": "deny" }]);
    assert_eq!(outcome(by_condition.clone(), &overflowing), Action::Deny);
    assert_eq!(outcome(by_condition, &User::named("ada")), Action::Allow);
}

async fn a_denied_call_is_recorded_and_reaches_nothing(place: Place) {
    let rig = Rig::on(
        place,
        json!({ "rules": [{ "name": "frozen", "tools": "a__*", "action": "deny", "reason": "not today" }] }),
    )
    .await;
    assert_refused(rig.call("ada", "a__b", "{}").await, "a__b is denied by rule frozen: not today");
    assert_eq!((rig.reached(), rig.summary().await), (0, json!([["denied", "frozen"]])));
}
