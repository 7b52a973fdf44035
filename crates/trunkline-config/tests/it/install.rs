//! Pointing applications at a gateway, and back.

use serde_json::json;
use trunkline_config::{App, ConfigError, Install, InstallOptions, Launch, Outcome, uninstall};

use crate::home::*;
use crate::import::import_from;

const APPS: [App; 8] = [
    App::ClaudeDesktop,
    App::ClaudeCode,
    App::Cursor,
    App::VsCode,
    App::Codex,
    App::Gemini,
    App::Windsurf,
    App::Zed,
];

fn options(home: &Home) -> InstallOptions {
    InstallOptions {
        executable: home.root.join("trunkline"),
        name: "trunkline".into(),
        profile: None,
        replace: vec![],
    }
}

fn plan(home: &Home, app: App, target: &str) -> Result<Install, ConfigError> {
    Install::plan(app, target, &options(home), &home.environment)
}

#[test]
fn every_application_can_be_pointed_at_a_config_or_a_url_and_back() {
    for app in APPS {
        let home = Home::new().with("PATH", "/opt/bin");
        let config = home.write("all.json", r#"{"mcpServers": {}}"#);
        plan(&home, app, "~/all.json").unwrap().apply().unwrap();
        let installed = home.load(&app.to_string());
        assert_eq!(words(&installed.servers[0])[1..], ["serve", &config, "--shared"]);
        assert_eq!(pairs(&installed.servers[0])[0], "PATH=/opt/bin");
        assert!(installed.warnings.is_empty() && plan(&home, app, &config).unwrap().changes.is_empty());
        uninstall(app, &home.environment).unwrap();
        assert!(!installed.files[0].exists());
        assert_says(uninstall(app, &home.environment).unwrap_err(), &["no install"]);

        let options = InstallOptions { profile: Some("dev".into()), ..options(&home) };
        Install::plan(app, "https://team.example/mcp/", &options, &home.environment)
            .unwrap()
            .apply()
            .unwrap();
        let server = &home.load(&app.to_string()).servers[0];
        let url = "https://team.example/mcp/dev";
        match app {
            App::ClaudeDesktop => assert_eq!(words(server)[1..], ["serve", url]),
            _ => assert_eq!(server.launch, Ok(Launch::Url { url: url.into(), headers: vec![], sse: false })),
        }
    }
}

#[test]
fn served_entries_are_replaced_and_undo_restores_the_bytes() {
    let home = Home::new();
    let text = "\u{feff}// Mine\r\n{\"theme\": 1, \"mcpServers\": {\r\n\"git\": {\"command\": \"git\", \"env\": {\"TOKEN\": \"hush-1\"}, \"autoApprove\": [\"log\"]},\r\n\"boxed\": {\"command\": \"y\", \"sandbox\": true}}}";
    home.write(".cursor/mcp.json", text);
    import_from(&home, &["@cursor"], "~/all.json");
    let install = plan(&home, App::Cursor, "~/all.json").unwrap();
    assert_says(install.changes.concat(), &["- mcpServers.git", "+ mcpServers.trunkline"]);
    assert_says(install.notes.concat(), &["autoApprove", "log", "git__TOOL"]);
    assert!(!install.changes.concat().contains("hush"));
    assert_eq!(home.read(".cursor/mcp.json"), text);

    assert_eq!(std::fs::read_to_string(&install.apply().unwrap()[0]).unwrap(), text);
    let now = home.read(".cursor/mcp.json");
    assert!(
        now.starts_with("// Mine\r\n")
            && now.contains("\"theme\": 1")
            && now.contains("boxed")
            && !now.contains("hush")
    );
    assert!(
        import_from(&home, &["@cursor"], "~/all.json").iter().all(|entry| entry.outcome == Outcome::Skipped)
    );
    uninstall(App::Cursor, &home.environment).unwrap();
    assert_eq!(home.read(".cursor/mcp.json"), text);
}

#[test]
fn undo_keeps_what_the_application_wrote_since() {
    let home = Home::new();
    let project = home.environment.cwd.to_str().unwrap();
    let mut before = json!({
        "starts": 1,
        "mcpServers": { "git": { "command": "git" } },
        "projects": { project: { "mcpServers": { "db": { "command": "db" } } } },
    });
    before["projects"][project]["mcpServers"]["git"] = json!({ "command": "git" });
    home.write(".claude.json", before.to_string());
    home.write(
        ".claude/settings.json",
        "{\"permissions\": {\n\"deny\": [\"mcp__git__reset\", \"mcp__github__x\"]}}",
    );
    import_from(&home, &["@claude-code"], "~/all.json");
    let install = plan(&home, App::ClaudeCode, "~/all.json").unwrap();
    assert_eq!(install.notes.len(), 1);
    assert_eq!(home.load("~/all.json").servers[0].settings.exclude, ["reset"]);
    assert_says(&install.notes[0], &["settings.json, line 2", "permissions.deny", "mcp__git__reset"]);
    install.apply().unwrap();
    assert_eq!(names(&home.load("@claude-code")), ["trunkline"]);

    let mut since = home.json(".claude.json");
    (since["starts"], before["starts"]) = (json!(2), json!(2));
    home.write(".claude.json", since.to_string());
    uninstall(App::ClaudeCode, &home.environment).unwrap();
    assert_eq!(home.json(".claude.json"), before);
}

#[test]
fn an_entry_stays_if_the_gateway_would_not_do_the_same() {
    let home = Home::new();
    home.write(
        "all.json",
        r#"{"mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}, "c": {"command": "c", "args": ["${UNSET}"]}, "d": {"command": "d"}, "e": {"command": "e"}},
            "trunkline": {"profiles": {"p": ["a", "b", "c", "d"]}}}"#,
    );
    home.write(
        ".gemini/settings.json",
        r#"{"mcp": {"allowed": ["a", "b", "c", "d", "e"]}, "mcpServers": {"a": {"command": "a"}, "b": {"command": "b", "excludeTools": ["x"]},
            "c": {"command": "c", "args": ["$UNSET"]}, "d": {"command": "other"}, "e": {"command": "e"}}}"#,
    );
    let options = InstallOptions { profile: Some("p".into()), ..options(&home) };
    let install = Install::plan(App::Gemini, "~/all.json", &options, &home.environment).unwrap();
    assert_says(install.notes.concat(), &["filters out", "UNSET", "a different one", "not in the profile"]);
    install.apply().unwrap();
    let config = home.load("@gemini");
    assert_eq!(names(&config), ["b", "d", "e", "trunkline"]);
    assert_eq!(words(&config.servers[4])[3..], ["--shared", "--profile", "p"]);
}

#[test]
fn codex_passes_on_the_configs_variables() {
    let home = Home::new().with("TOKEN", "hush-1");
    home.write(
        ".codex/config.toml",
        "# Top\n[mcp_servers.a]\ncommand = 'a'\nenv_vars = ['TOKEN']\ntool_timeout_sec = 900\n",
    );
    import_from(&home, &["@codex"], "~/all.json");
    let install = plan(&home, App::Codex, "~/all.json").unwrap();
    assert_says(install.notes.concat(), &["secret set TOKEN"]);
    install.apply().unwrap();
    assert_says(
        home.read(".codex/config.toml"),
        &["# Top", "env_vars = [\"TOKEN\"]", "tool_timeout_sec = 900"],
    );
    assert_eq!(names(&home.load("@codex")), ["trunkline"]);
}

#[test]
fn wrong_installs_are_refused() {
    let home = Home::new();
    home.write(".cursor/mcp.json", r#"{"mcpServers": {"trunkline": {"command": "mine"}}}"#);
    home.write("plain.json", r#"{"mcpServers": {}}"#);
    home.write(
        "loop.json",
        r#"{"mcpServers": {"t": {"command": "trunkline", "args": ["serve", "@cursor"]}}}"#,
    );
    for (target, part) in [
        ("@cursor", "inside itself"),
        ("~/loop.json", "inside itself"),
        ("~/plain.json", "--replace trunkline"),
        ("~/none.json", "cannot read"),
        ("node server.js", "expected a config"),
    ] {
        assert_says(plan(&home, App::Cursor, target).err().unwrap(), &[part]);
    }
}

#[test]
fn a_failed_install_changes_no_file() {
    let home = Home::new();
    let user = r#"{"mcpServers": {"a": {"command": "a"}}}"#;
    home.write(".cursor/mcp.json", user);
    let project = home.write("project/.cursor/mcp.json", r#"{"mcpServers": {"b": {"command": "b"}}}"#);
    import_from(&home, &["@cursor"], "~/all.json");
    let install = plan(&home, App::Cursor, "~/all.json").unwrap();
    let mut permissions = std::fs::metadata(&project).unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(&project, permissions).unwrap();
    assert_says(install.apply().unwrap_err(), &["read-only"]);
    assert_eq!(home.read(".cursor/mcp.json"), user);
    assert!(uninstall(App::Cursor, &home.environment).is_err());
}
