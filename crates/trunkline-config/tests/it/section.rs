//! The `trunkline` section.

use crate::home::*;

fn with_section(section: &str) -> String {
    format!(
        "{{\"mcpServers\": {{\"git\": {{\"command\": \"x\"}}, \"b\": {{\"command\": \"x\"}}}},\n{section}}}"
    )
}

#[test]
fn mistakes_are_errors_that_name_the_nearest() {
    for (section, parts) in [
        (r#""trunkline": {"serach": true}"#, ["`trunkline.serach`", "`search`?"]),
        (
            r#""trunkline": {"servers": {"git": {"prefx": ""}}}"#,
            ["`trunkline.servers.git.prefx`", "`prefix`?"],
        ),
        (r#""trunkline": {"servers": {"git": {"instance": "per-usr"}}}"#, ["git.instance`", "`per-user`?"]),
        (r#""trunkline": {"servers": {"gti": {}}}"#, ["no server is named `gti`", "`git`?"]),
        (r#""trunkline": {"profiles": {"p": ["b", "gi"]}}"#, ["`trunkline.profiles.p.1`", "`git`?"]),
        (r#""trunkline": {"search": 3}"#, ["`trunkline.search`", "boolean"]),
        (r#""trunkline": {"search": true, "search": false}"#, ["`trunkline.search`", "twice"]),
        (r#""trunkline": {"pinned": ["${UNSET}"]}"#, ["`trunkline.pinned.0`", "UNSET"]),
        (r#""trunkline": {"serach": null}"#, ["`trunkline.serach`", "`search`?"]),
        (r#""trunkline": []"#, ["`trunkline`", "object"]),
        (r#""Trunklin": {}"#, ["`Trunklin`", "`trunkline`?"]),
        (r#""search": true"#, ["`search`", "inside `trunkline`"]),
    ] {
        let error = Home::new().config(&with_section(section)).unwrap_err();
        assert_says(&error, &parts);
        assert_says(&error, &["mcp.json, line 2"]);
    }
}

#[test]
fn settings_reach_their_server_with_variables_filled() {
    let section =
        r#""trunkline": {"search": true, "servers": {"git": {"prefix": "${P}"}, "b": {"prefix": "${Q}"}}}"#;
    let config = Home::new().with("P", "g").config(&with_section(section)).unwrap();
    assert!(config.settings.search);
    assert_eq!(config.servers[0].settings.prefix.as_deref(), Some("g"));
    assert_says(broken(&config.servers[1]), &["trunkline.servers.b.prefix", "Q is not set"]);
}

#[test]
fn a_number_or_boolean_may_be_text_or_a_variable() {
    let section = r#""trunkline": {"search": "true", "maxResultBytes": "${MAX}", "limits": {"pageSize": 50.0},
        "servers": {"git": {"prefix": "1"}}}"#;
    let settings = Home::new().with("MAX", "9000").config(&with_section(section)).unwrap().settings;
    assert_eq!(
        (settings.search, settings.max_result_bytes, settings.limits.page_size),
        (true, Some(9000), 50)
    );
    assert_eq!(settings.servers["git"].prefix.as_deref(), Some("1"));
    assert!(Home::new().config(&with_section(r#""trunkline": {"maxResultBytes": 0.5}"#)).is_err());
}

#[test]
fn a_remote_server_cannot_have_a_sandbox() {
    let text = r#"{"mcpServers": {"s": {"url": "http://a.example"}}, "trunkline": {"servers": {"s": {"sandbox": {}}}}}"#;
    assert_says(broken(&Home::new().config(text).unwrap().servers[0]), &["sandbox"]);
}

#[test]
fn a_slip_in_a_value_is_refused_in_plain_words() {
    for (section, words) in [
        (r#"{"rules": [{"who": "ada ", "action": "deny"}]}"#, ["trunkline.rules.0.who", "white space"]),
        (r#"{"rules": [{"resources": ["a:*", ""], "action": "deny"}]}"#, ["rules.0.resources", "empty"]),
        (r#"{"limits": {"maxDepth": "n/a"}}"#, ["limits.maxDepth", "expected a whole number"]),
        (r#"{"limits": {"maxCallSeconds": NaN}}"#, ["line 1", "Put text in quotes"]),
    ] {
        assert_says(Home::new().config(&format!(r#"{{"trunkline": {section}}}"#)).unwrap_err(), &words);
    }
}
