//! One entry: faults, switches and restrictions.

use trunkline_config::Off;

use crate::home::*;

#[test]
fn a_bad_entry_turns_off_only_itself_and_says_where() {
    for (entry, part) in [
        ("[]", "expected an object"),
        ("{}", "`command` or a `url`"),
        (r#"{"command": "x", "args": "a b"}"#, "`mcpServers.s.args`: expected a list"),
        (r#"{"command": "x", "args": [{}]}"#, "`mcpServers.s.args.0`"),
        (r#"{"command": "x", "url": "http://a.example"}"#, "Keep one"),
        (r#"{"command": "x", "timeout": -1}"#, "s.timeout"),
        (r#"{"command": "x", "envFile": "none.env"}"#, "none.env"),
        (r#"{"command": "x", "disabled": "maybe"}"#, "true or false"),
        (r#"{"command": "x", "excludeTools": ["a"], "excludeTools": []}"#, "twice"),
        (r#"{"command": "x", "excludeTools": "a"}"#, "expected a list"),
        (r#"{"command": "x", "exclude_tools": ["a"]}"#, "Did you mean `excludeTools`"),
        (r#"{"command": "x", "disable": true}"#, "Did you mean `disabled`"),
        (r#"{"command": "x", "include": ["a"]}"#, "trunkline.servers"),
        (r#"{"command": "x", "sandboxEnabled": true}"#, "sandbox"),
        (r#"{"command": "x", "sandbox": {"network": false}}"#, "sandbox"),
        (r#"{"command": "x", "default_tools_approval_mode": "prompt"}"#, "approval"),
        (r#"{"url": "localhost:80"}"#, "http://"),
        (r#"{"url": "http://a.example", "type": "ws"}"#, "unknown transport"),
        (r#"{"url": "http://a.example", "headers": {"A": "b\r\nC: d"}}"#, "line break"),
    ] {
        assert_says(broken(&Home::new().entry(entry)), &["mcp.json, line 3", part]);
    }
}

#[test]
fn off_has_three_spellings_and_hides_other_faults() {
    for switch in [r#""disabled": true"#, r#""enabled": false"#, r#""isActive": "False""#] {
        let server = Home::new().entry(&format!(r#"{{"command": "${{UNSET}}", {switch}}}"#));
        assert_eq!(server.launch, Err(Off::Disabled));
    }
    assert!(
        Home::new().entry(r#"{"command": "x", "disabled": false, "sandboxEnabled": false}"#).launch.is_ok()
    );
}

#[test]
fn filters_only_ever_narrow() {
    let config = Home::new().config(
        r#"{"mcpServers": {"s": {"command": "x", "includeTools": ["read_a", "write_a", "list"], "disabledTools": ["b"]}},
            "trunkline": {"servers": {"s": {"include": ["read_*", "list", "other"], "exclude": ["a"]}}}}"#,
    );
    let settings = &config.unwrap().servers[0].settings;
    assert_eq!(settings.include.as_deref().unwrap(), ["list", "read_a"]);
    assert_eq!(settings.exclude, ["a", "b"]);
}

#[test]
fn a_harmless_unknown_key_is_a_warning() {
    let config = Home::new().config(r#"{"mcpServers": {"s": {"command": "x", "arg": []}}}"#).unwrap();
    assert_eq!(names(&config), ["s"]);
    assert_says(&config.warnings[0], &["s.arg", "Did you mean `args`"]);
}

#[test]
fn paths_start_at_the_files_folder_or_the_home() {
    let home = Home::new();
    let server = home.entry(r#"{"command": "./run", "args": ["~/notes", "a~"], "cwd": "sub"}"#);
    let folder = home.root.join("configs").join("sub");
    assert_eq!(cwd(&server), folder);
    assert_eq!(
        words(&server),
        [folder.join("run").to_str().unwrap(), &format!("{}/notes", home.root.display()), "a~"]
    );
}

#[test]
fn a_whole_command_line_is_split_but_a_path_with_spaces_is_not() {
    let home = Home::new();
    assert_eq!(words(&home.entry(r#"{"command": "npx -y @a/b 'c d'"}"#)), ["npx", "-y", "@a/b", "c d"]);
    home.write("configs/my tools/run", "");
    assert_eq!(words(&home.entry(r#"{"command": "./my tools/run"}"#)).len(), 1);
}

#[test]
fn long_numbers_keep_their_digits() {
    let server = Home::new()
        .entry(r#"{"command": "x", "env": {"ID": 123456789012345678901234, "V": 3.10, "N": null}}"#);
    assert_eq!(pairs(&server), ["ID=123456789012345678901234", "V=3.10"]);
}

#[test]
fn a_gateway_inside_itself_is_caught() {
    let home = Home::new();
    assert_says(
        broken(&home.entry(r#"{"command": "trunkline", "args": ["serve", "mcp.json"]}"#)),
        &["inside itself"],
    );
    let shell = r#"{"command": "sh", "args": ["-c", "/bin/trunkline serve --profile a ./mcp.json"]}"#;
    assert_says(broken(&home.entry(shell)), &["inside itself"]);

    let through = r#"{"command": "trunkline", "args": ["serve", "@cursor"]}"#;
    home.write(".cursor/mcp.json", r#"{"mcpServers": {"x": {"command": "x"}}}"#);
    assert!(home.entry(through).launch.is_ok());
    home.write(
        ".cursor/mcp.json",
        r#"{"mcpServers": {"t": {"command": "trunkline", "args": ["serve", "~/configs/mcp.json"]}}}"#,
    );
    assert_says(broken(&home.entry(through)), &["inside itself", ".cursor", "which serves"]);
}
