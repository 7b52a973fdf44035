//! Merging applications' configs.

use std::time::Duration;

use trunkline_config::Outcome::{self, *};
use trunkline_config::{Imported, import};

use crate::home::*;

pub fn import_from(home: &Home, apps: &[&str], config: &str) -> Vec<Imported> {
    import(&apps.iter().map(|app| (*app).into()).collect::<Vec<_>>(), config, &home.environment).unwrap()
}

fn outcomes(report: &[Imported]) -> Vec<Outcome> {
    report.iter().map(|entry| entry.outcome).collect()
}

#[test]
fn an_entry_means_the_same_after_it_has_moved() {
    let cases = [
        (
            "@gemini",
            ".gemini/settings.json".into(),
            r#"{"mcpServers": {"s": {"command": "x", "args": ["$A", "${B:-b}"], "timeout": 500, "includeTools": []}}}"#,
        ),
        (
            "@claude-desktop",
            desktop("Claude/claude_desktop_config.json"),
            r#"{"mcpServers": {"s": {"command": "x", "args": ["${A}", "$${A}", "$A"], "env": {"TOKEN": "pa$$word"}}}}"#,
        ),
        (
            "@vscode",
            "project/.vscode/mcp.json".into(),
            r#"{"inputs": [{"id": "i", "default": "d"}], "servers": {"s": {"command": "./x", "args": ["${workspaceFolder}", "${input:i}", "${file:.env}"], "envFile": ".env"}}}"#,
        ),
        (
            "@claude-code",
            "project/.mcp.json".into(),
            r#"{"mcpServers": {"s": {"command": "${HOME}/x", "cwd": "${HOME}/y"}}}"#,
        ),
        (
            "@windsurf",
            ".codeium/windsurf/mcp_config.json".into(),
            r#"{"mcpServers": {"s": {"serverUrl": "${URL}", "headers": {"Authorization": "Bearer hush-1"}, "disabledTools": ["t"]}}}"#,
        ),
        (
            "@codex",
            ".codex/config.toml".into(),
            "[mcp_servers.s]\nurl = 'http://a.example'\nbearer_token_env_var = 'A'\nstartup_timeout_sec = 3",
        ),
    ];
    for (app, file, text) in cases {
        for target in ["~/configs/all.json", "~/configs/all.toml"] {
            let home = Home::new().with("A", "a").with("URL", "http://a.example");
            home.write("project/.env", "E=1");
            home.write(&file, text);
            assert_eq!(outcomes(&import_from(&home, &[app], target)), [Added], "{app}");
            let (mut before, mut after) =
                (home.load(app).servers.remove(0), home.load(target).servers.remove(0));
            after.place = before.place.clone();
            if let Ok(trunkline_config::Launch::Command { cwd, .. }) = &mut before.launch
                && !file.starts_with("project")
            {
                *cwd = home.root.join("configs");
            }
            let written = home.read(&target[2..]);
            assert!(before.launch.is_ok() && before == after, "{app}: {written}");
            assert!(!written.contains("hush") && !written.contains("word"));

            assert_eq!(outcomes(&import_from(&home, &[app], target)), [Duplicate], "{app}");
            assert_eq!(home.read(&target[2..]), written);
        }
    }
}

#[test]
fn duplicates_merge_and_conflicts_lose_nothing() {
    let home = Home::new();
    home.write("all.json", "// Mine\n{\"mcpServers\": {\"old\": {\"command\": \"old\"}}}");
    home.write(".cursor/mcp.json", r#"{"mcpServers": {"git": {"command": "git", "env": {"A": "${env:HOME}", "B": 1}}, "db": {"command": "db"}}}"#);
    home.write(
        ".gemini/settings.json",
        r#"{"mcpServers": {"vcs": {"command": "git", "env": {"B": "1", "A": "$HOME"}, "timeout": 9000}, "db": {"command": "other"},
            "old": {"command": "old", "excludeTools": ["drop"]}, "boxed": {"command": "y", "sandbox": true}, "off": {"command": "z", "disabled": true}}}"#,
    );
    let report = import_from(&home, &["@cursor", "@gemini"], "~/all.json");
    assert_eq!(outcomes(&report), [Added, Added, Duplicate, Conflict, Conflict, Skipped, Added]);
    let config = home.load("~/all.json");
    assert_eq!(names(&config), ["old", "git", "db", "db-gemini"]);
    assert_eq!(config.servers[0].settings.exclude, ["drop"]);
    assert_eq!(config.servers[1].call_timeout, Some(Duration::from_secs(9)));
    assert!(home.read("all.json").starts_with("// Mine"));
}

#[test]
fn a_dot_never_comes_to_mean_the_home_folder() {
    let mut home = Home::new();
    home.write(".claude.json", r#"{"mcpServers": {"fs": {"command": "server-filesystem", "args": ["."]}}}"#);
    assert_says(&import_from(&home, &["@claude-code"], "~/all.json")[0].notes[0], &["project"]);
    assert_eq!(cwd(&home.load("~/all.json").servers[0]), home.root.join("project"));

    home.environment.cwd = home.root.clone();
    assert_eq!(outcomes(&import_from(&home, &["@claude-code"], "~/other.json")), [Skipped]);
    assert!(home.load("~/other.json").servers.is_empty());
}

#[test]
fn nothing_is_written_if_a_source_is_wrong() {
    let home = Home::new();
    home.write(".cursor/mcp.json", r#"{"mcpServers": {"s": {"command": "x"}}}"#);
    assert!(import(&["@cursor".into(), "@zed".into()], "~/all.json", &home.environment).is_err());
    assert!(!home.root.join("all.json").exists());
    assert!(import(&["@cursor".into()], "~/.claude.json", &home.environment).is_err());
}
