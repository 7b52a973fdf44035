//! Each application's format, as each editor saves it.

use std::time::Duration;

use trunkline_config::{Launch, Off, load_in};

use crate::home::*;

const ENTRY: &str = r#"{"command": "uvx", "args": ["笔记", 8], "env": {"PORT": 80, "ON": true},}"#;

fn encodings(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    vec![text.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

#[test]
fn every_format_in_every_encoding_gives_the_same_server() {
    let json =
        |map: &str, entry: &str| format!("// Mine\n{{\n\"{map}\": {{\n\"我的 notes\": {entry},\n}},\n}}\n");
    let nested = format!("{{\"command\": {}}}", ENTRY.replace("command", "path"));
    let toml = "# Mine\nmodel = 'x'\n\n[mcp_servers.\"我的 notes\"]\ncommand = 'uvx'\nargs = ['笔记', 8]\nenv = { PORT = 80, ON = true }\n";
    let cases = [
        ("@claude-desktop", desktop("Claude/claude_desktop_config.json"), json("mcpServers", ENTRY)),
        ("@claude-code", ".claude.json".into(), json("mcpServers", ENTRY)),
        ("@claude-code", "project/.mcp.json".into(), json("mcpServers", ENTRY)),
        ("@cursor", ".cursor/mcp.json".into(), json("mcpServers", ENTRY)),
        ("@vscode", desktop("Code/User/mcp.json"), json("servers", ENTRY)),
        ("@vscode", "project/.vscode/mcp.json".into(), json("servers", ENTRY)),
        ("@codex", ".codex/config.toml".into(), toml.into()),
        ("@gemini", ".gemini/settings.json".into(), json("mcpServers", ENTRY)),
        ("@windsurf", ".codeium/windsurf/mcp_config.json".into(), json("mcpServers", ENTRY)),
        ("@zed", "project/.zed/settings.json".into(), json("context_servers", ENTRY)),
        ("@zed", "project/.zed/settings.json".into(), json("context_servers", &nested)),
    ];
    for (app, file, text) in cases {
        for bytes in encodings(&text) {
            let home = Home::new();
            let path = home.write(&file, bytes);
            for config in [home.load(app), home.load(&path)] {
                assert_eq!(names(&config), ["我的 notes"], "{file}");
                assert_eq!(words(&config.servers[0]), ["uvx", "笔记", "8"]);
                assert_eq!(pairs(&config.servers[0]), ["PORT=80", "ON=true"]);
                assert_eq!(cwd(&config.servers[0]), home.root.join("project"), "{file}");
                assert_says(&config.servers[0].place, &["line 4"]);
                assert_eq!(config.warnings, [""; 0]);
            }
        }
    }
}

#[test]
fn remote_servers_in_every_spelling() {
    let url = "https://a.example/mcp";
    for (keys, sse) in [
        (r#""url""#, false),
        (r#""httpUrl""#, false),
        (r#""serverUrl""#, false),
        (r#""type": "streamableHttp", "command": "", "baseUrl""#, false),
        (r#""type": "streamable-http", "url""#, false),
        (r#""type": "sse", "url""#, true),
    ] {
        let launch = Home::new().entry(&format!("{{{keys}: \"{url}\"}}")).launch;
        assert_eq!(launch, Ok(Launch::Url { url: url.into(), headers: vec![], sse }));
    }
}

#[test]
fn codex_names_its_variables_with_keys() {
    let home = Home::new().with("T", "tok-1234").with("ORG", "acme");
    home.write(
        ".codex/config.toml",
        "[mcp_servers.a]\nurl = 'https://a.example'\nbearer_token_env_var = 'T'\nhttp_headers = { A = 'b' }\n\
         env_http_headers = { Org = 'ORG' }\nstartup_timeout_sec = 2.5\ntool_timeout_sec = 7\n\
         [mcp_servers.b]\ncommand = 'x'\nenv_vars = ['ORG', 'UNSET', { name = 'T' }]\n\
         [mcp_servers.c]\ncommand = 'x'\n[mcp_servers.c.tools.push]\napproval_mode = 'prompt'\n",
    );
    let servers = home.load("@codex").servers;
    assert_eq!(pairs(&servers[0]), ["A=b", "Org=acme", "Authorization=Bearer tok-1234"]);
    assert_eq!(servers[0].start_timeout, Some(Duration::from_millis(2500)));
    assert_eq!(servers[0].call_timeout, Some(Duration::from_secs(7)));
    assert_eq!(pairs(&servers[1]), ["ORG=acme", "T=tok-1234"]);
    assert_says(broken(&servers[2]), &["config.toml, line 14", "mcp_servers.c.tools.push.approval_mode"]);
}

#[test]
fn timeout_has_its_applications_unit() {
    for (file, map, extra, timeout, millis) in [
        ("project/.mcp.json", "mcpServers", "", 500, 500),
        (".gemini/settings.json", "mcpServers", "", 500, 500),
        ("zed.json", "context_servers", "", 1800, 1_800_000),
        ("cherry.json", "mcpServers", r#""isActive": true,"#, 1800, 1_800_000),
        ("any.json", "mcpServers", "", 60, 60_000),
        ("any.json", "mcpServers", "", 30_000, 30_000),
    ] {
        let home = Home::new();
        let path = home.write(
            file,
            format!(r#"{{"{map}": {{"s": {{"command": "x", {extra} "timeout": {timeout}}}}}}}"#),
        );
        assert_eq!(home.load(&path).servers[0].call_timeout, Some(Duration::from_millis(millis)), "{file}");
    }
}

#[test]
fn gemini_lists_turn_servers_off() {
    let home = Home::new();
    home.write(".gemini/settings.json", r#"{"mcp": {"allowed": ["a", "b"], "excluded": ["b"]}}"#);
    let servers = r#"{"mcpServers": {"a": {"command": "x"}, "b": {"command": "x"}, "c": {"command": "x"}}}"#;
    home.write("project/.gemini/settings.json", servers);
    let config = home.load("@gemini");
    assert_eq!(names(&config), ["a"]);
    assert_eq!(config.servers[2].launch, Err(Off::Disabled));
}

#[test]
fn claude_code_has_three_scopes() {
    let home = Home::new();
    let entry = |program: &str| serde_json::json!({ "command": program });
    let user = serde_json::json!({
        "mcpServers": { "a": entry("user"), "b": entry("user"), "off": entry("user") },
        "projects": {
            "/elsewhere": { "mcpServers": { "other": entry("x") } },
            home.environment.cwd.to_str().unwrap(): { "mcpServers": { "c": entry("local") }, "disabledMcpServers": ["off"] },
        },
    });
    home.write(".claude.json", user.to_string());
    let shared = serde_json::json!({ "mcpServers": { "b": entry("shared"), "c": entry("shared") } });
    home.write("project/.mcp.json", shared.to_string());
    let config = home.load("@claude-code");
    assert_eq!(names(&config), ["a", "b", "c"]);
    assert_eq!([0, 1, 3].map(|index| words(&config.servers[index])[0]), ["user", "shared", "local"]);
}

#[test]
fn denials_elsewhere_in_an_applications_settings_hold() {
    let home = Home::new();
    let servers =
        r#""mcpServers": {"git": {"command": "x"}, "db": {"command": "x"}, "web": {"command": "x"}}"#;
    home.write("project/.mcp.json", format!("{{{servers}}}"));
    home.write(
        ".claude/settings.json",
        r#"{"permissions": {"deny": ["Bash(rm:*)", "mcp__git__reset", "mcp__db"]}}"#,
    );
    home.write("project/.claude/settings.local.json", r#"{"disabledMcpjsonServers": ["web"]}"#);
    let config = home.load("@claude-code");
    assert_eq!(names(&config), ["git"]);
    assert_eq!(config.servers[0].settings.exclude, ["reset"]);

    home.write(
        ".gemini/settings.json",
        format!(r#"{{"tools": {{"exclude": ["git__a", "mcp_git_b", "shell"]}}, {servers}}}"#),
    );
    assert_eq!(home.load("@gemini").servers[0].settings.exclude, ["a", "b"]);
}

#[test]
fn a_file_that_cannot_be_parsed_is_refused_by_line() {
    let home = Home::new();
    let cases: [(&str, &[u8], &[&str]); 12] = [
        (
            "a.json",
            b"{\n\"mcpServers\": {\n\"a\": {\"env\": {\"K\": \"hunter2\" \"B\": 1}}}}",
            &["a.json, line 3"],
        ),
        ("a.json", b"{\n\"mcpServers\": {\"a\": {\"command\": \"C:\\Users\"}}}", &["line 2", "`\\\\`"]),
        ("a.json", b"{\n\"mcpServers\": {\"caf\xe9\": {}}}", &["line 2", "UTF-8"]),
        ("a.json", b"{\"mcpServers\": {},\n\"mcpServers\": {}}", &["line 2", "twice"]),
        ("a.json", b"{\"mcpservers\": {}}", &["Did you mean `mcpServers`"]),
        ("a.json", b"{\"git\": {\"command\": \"x\"}}", &["under `mcpServers`"]),
        ("a.json", b" \r\n", &["the file is empty"]),
        ("a.json", b"```json\n{}\n```", &["line 1", "Markdown fence"]),
        ("a.json", "{\n“mcpServers”: {}}".as_bytes(), &["line 2", "typographic"]),
        ("a.toml", "a\u{a0}= 1".as_bytes(), &["line 1", "no-break space"]),
        ("a.json", b"[]", &["expected an object"]),
        ("a.toml", b"[mcp_servers.a]\ncommand = hunter2\n", &["a.toml, line 2"]),
    ];
    for (file, bytes, parts) in cases {
        let error = load_in(&home.write(file, bytes), &home.environment).unwrap_err().to_string();
        assert_says(&error, parts);
        assert!(!error.contains("hunter2"));
    }
    assert!(home.config(&"[".repeat(100_000)).is_err());
}
