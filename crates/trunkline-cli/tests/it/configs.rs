//! Reading, editing and moving configs, through the binary.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
#[cfg(unix)]
use std::{io::BufRead, io::BufReader, process::Child};

use serde_json::{Value, json};
use trunkline_testkit::{output_of, stdout_of};

const TRUNKLINE: &str = env!("CARGO_BIN_EXE_trunkline");

/// A person's home folder, with a project that holds `notes/a.txt`.
struct Person(tempfile::TempDir);

impl Person {
    fn new() -> Self {
        let person = Self(tempfile::tempdir().unwrap());
        person.write("project/notes/a.txt", "hello");
        person
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), content).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_default()
    }

    /// A program with none of the variables that would lead it to the real user's files.
    fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for name in [
            "XDG_CONFIG_HOME",
            "XDG_DATA_HOME",
            "APPDATA",
            "CODEX_HOME",
            "CLAUDE_CONFIG_DIR",
            "TRUNKLINE_HOME",
        ] {
            command.env_remove(name);
        }
        command.env("HOME", self.0.path()).env("USERPROFILE", self.0.path());
        command
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(TRUNKLINE);
        command.args(args).env("TRUNKLINE_HOME", self.path("state")).current_dir(self.path("project"));
        command
    }

    fn run(&self, args: &[&str]) -> String {
        stdout_of(&mut self.command(args))
    }

    #[track_caller]
    fn fails(&self, args: &[&str], status: i32) -> String {
        let Output { status: actual, stderr, .. } = output_of(&mut self.command(args));
        let stderr = String::from_utf8(stderr).unwrap();
        assert_eq!(actual.code(), Some(status), "{stderr}");
        stderr
    }
}

fn desktop(file: &str) -> String {
    let folders =
        [(cfg!(windows), "AppData/Roaming"), (cfg!(target_os = "macos"), "Library/Application Support")];
    format!("{}/{file}", folders.iter().find(|(here, _)| *here).map_or(".config", |(_, folder)| folder))
}

#[test]
fn one_server_lists_the_same_tools_in_every_format_and_encoding() {
    let entry = r#"{"command": "trunkline", "args": ["files", "notes"],}"#;
    let json = |map: &str| format!("// Mine\n{{\n  \"{map}\": {{\"notes\": {entry},}},\n}}\n");
    let cherry =
        json("mcpServers").replace("\"command\"", "\"isActive\": true, \"baseUrl\": \"\", \"command\"");
    let toml = "# Mine\n[mcp_servers.notes]\ncommand = 'trunkline'\nargs = ['files', 'notes',]\n";
    let formats = [
        ("@claude-desktop", desktop("Claude/claude_desktop_config.json"), json("mcpServers")),
        ("@claude-code", ".claude.json".into(), json("mcpServers")),
        ("@cursor", "project/.cursor/mcp.json".into(), json("mcpServers")),
        ("@vscode", "project/.vscode/mcp.json".into(), json("servers")),
        ("@codex", ".codex/config.toml".into(), toml.into()),
        ("@gemini", ".gemini/settings.json".into(), json("mcpServers")),
        ("@windsurf", ".codeium/windsurf/mcp_config.json".into(), json("mcpServers")),
        ("@zed", "project/.zed/settings.json".into(), json("context_servers")),
        ("cherry.json", "project/cherry.json".into(), cherry),
    ];
    let person = Person::new();
    person.write(
        "project/plain.json",
        json!({ "mcpServers": { "notes": { "command": "trunkline", "args": ["files", "notes"] } } })
            .to_string(),
    );
    let expected = person.run(&["list", "plain.json", "--json"]);
    assert!(expected.contains("notes__read_file"), "{expected}");
    for (target, file, text) in formats {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for bytes in
            [text.into_bytes(), marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
        {
            person.write(&file, bytes);
            assert_eq!(person.run(&["list", target, "--json"]), expected, "{target}");
        }
    }
}

#[test]
fn add_saves_only_a_server_that_answers() {
    let person = Person::new();
    assert!(
        person.fails(&["add", "~/mcp.json", "bad", "no-such-program --x"], 3).contains("no-such-program")
    );
    assert!(!person.path("mcp.json").exists());
    person.fails(&["add", "~/mcp.json", "bad", "x", "--header", "A: b"], 2);

    person.run(&[
        "add",
        "~/mcp.json",
        "notes",
        "--env",
        "API_KEY=hush-1",
        "--",
        "trunkline",
        "files",
        "notes",
    ]);
    assert!(!person.read("mcp.json").contains("hush"));
    assert_eq!(person.run(&["secret", "list"]), "notes.API_KEY\n");
    assert!(person.run(&["call", "~/mcp.json", "notes__read_file", "path=a.txt"]).contains("hello"));
    assert!(person.fails(&["add", "~/mcp.json", "notes", "x"], 2).contains("taken"));

    person.run(&["add", "~/mcp.json", "later", "no-such-program", "--no-check"]);
    assert!(person.fails(&["remove", "~/mcp.json", "note"], 2).contains("`notes`?"));
    person.run(&["remove", "~/mcp.json", "notes"]);
    assert_eq!(person.run(&["check", "~/mcp.json"]).split_whitespace().collect::<Vec<_>>(), ["ok", "later"]);
}

#[test]
fn check_names_a_missing_secret_until_it_is_set() {
    let person = Person::new();
    person.write(
        "project/m.json",
        "{\"mcpServers\": {\"s\": {\"command\": \"x\",\n\"env\": {\"K\": \"${secret:k}\"}}}}",
    );
    let message = person.fails(&["check", "m.json"], 2);
    assert!(
        ["m.json, line 2", "mcpServers.s.env.K", "secret set k"].iter().all(|part| message.contains(part)),
        "{message}"
    );
    person.fails(&["check", "m.jsn"], 2);
    person.fails(&["secret", "set", "k"], 2);

    let mut set = person.command(&["secret", "set", "k"]).stdin(Stdio::piped()).spawn().unwrap();
    set.stdin.take().unwrap().write_all(b"hush-1\r\n").unwrap();
    assert!(set.wait().unwrap().success());
    assert!(person.read("state/secrets.json").contains("\"hush-1\""));
    let report: Value = serde_json::from_str(&person.run(&["check", "m.json", "--json"])).unwrap();
    assert_eq!(report["servers"][0]["state"], "ok");
    person.run(&["secret", "remove", "k"]);
    person.fails(&["check", "m.json"], 2);
}

#[test]
fn the_schema_is_printed() {
    let schema: Value = serde_json::from_str(&Person::new().run(&["schema"])).unwrap();
    assert_eq!(schema["definitions"]["Settings"]["properties"]["search"]["type"], "boolean");
}

/// An application that has started the one entry of its config, as a legacy client.
#[cfg(unix)]
struct Application(Child);

#[cfg(unix)]
impl Application {
    fn start(person: &Person, app: &str) -> Self {
        let vars = [("HOME".into(), person.0.path().display().to_string())].into();
        let environment = trunkline_config::Environment { vars, cwd: person.path("project") };
        let mut servers = trunkline_config::load_in(app, &environment).unwrap().servers;
        assert_eq!(servers.len(), 1, "{app}");
        let Ok(trunkline_config::Launch::Command { program, args, env, .. }) = servers.remove(0).launch
        else {
            panic!("{app} has no command")
        };
        // As from the Dock: no PATH, and no dependable working folder.
        let mut command = person.program(&program);
        command.args(args).env_remove("PATH").envs(env).current_dir("/");
        let mut this = Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let client = json!({ "name": app, "version": "1" });
        this.ask(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        );
        this.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        this
    }

    fn send(&mut self, message: Value) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params }));
        // One byte at a time, so that nothing after the answer is lost with the reader.
        let lines = BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).lines();
        let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["id"] == method).expect("an answer")
    }
}

#[cfg(unix)]
impl Drop for Application {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        self.0.wait().unwrap();
    }
}

#[cfg(unix)]
#[test]
fn three_applications_move_in_share_their_servers_and_move_out() {
    let person = Person::new();
    let args = |name: &str| {
        let script = "echo \"$1\" >> \"$2\"; exec \"$3\" files \"$4\"";
        json!(["-c", script, "sh", name, person.path("starts"), TRUNKLINE, person.path("project/notes")])
    };
    let entry = |name| json!({ "command": "sh", "args": args(name) });
    let files = [
        (
            "@claude-desktop",
            desktop("Claude/claude_desktop_config.json"),
            format!("\u{feff}{:#}", json!({ "mcpServers": { "a": entry("a"), "b": entry("b") } })),
        ),
        (
            "@cursor",
            ".cursor/mcp.json".into(),
            format!("// Mine\r\n{}\r\n", json!({ "mcpServers": { "a": entry("a") } })),
        ),
        (
            "@codex",
            ".codex/config.toml".into(),
            format!("# Mine\n[mcp_servers.same-as-b]\ncommand = 'sh'\nargs = {}\n", args("b")),
        ),
    ];
    files.iter().for_each(|(_, file, text)| person.write(file, text));

    let report = person.run(&["import", "@claude-desktop", "@cursor", "@codex", "~/mcp.json"]);
    assert_eq!((report.matches("added").count(), report.matches("duplicate").count()), (2, 2), "{report}");
    for (app, file, text) in &files {
        assert!(person.run(&["install", app, "~/mcp.json", "--dry-run"]).contains("+ mcp"));
        assert_eq!(person.read(file), *text);
        person.run(&["install", app, "~/mcp.json"]);
        assert_eq!(person.read(file).contains("Mine"), text.contains("Mine"));
    }

    person.write("starts", "");
    let mut applications = files.each_ref().map(|(app, ..)| Application::start(&person, app));
    for application in &mut applications {
        for tool in ["a__read_file", "b__read_file"] {
            let answer =
                application.ask("tools/call", json!({ "name": tool, "arguments": { "path": "a.txt" } }));
            assert!(
                answer["result"]["content"][0]["text"].as_str().is_some_and(|text| text.contains("hello")),
                "{answer}"
            );
        }
    }
    let mut starts: Vec<_> = person.read("starts").lines().map(String::from).collect();
    starts.sort();
    assert_eq!(starts, ["a", "b"]);
    drop(applications);

    for (app, file, text) in &files {
        person.run(&["install", app, "--undo"]);
        assert_eq!(person.read(file), *text);
    }
}

#[cfg(unix)]
#[test]
fn install_fills_the_catalogue_cache() {
    let person = Person::new();
    let script = "test -e broken && exec cat > /dev/null; exec \"$0\" files notes";
    let server = json!({ "command": "sh", "args": ["-c", script, TRUNKLINE] });
    person.write("project/m.json", json!({ "mcpServers": { "notes": server } }).to_string());
    person.run(&["install", "@cursor", "m.json"]);
    person.write("project/broken", "");
    let answer = Application::start(&person, "@cursor").ask("tools/list", json!({}));
    assert!(answer.to_string().contains("notes__read_file"), "{answer}");
}

#[test]
fn check_refuses_a_rule_that_the_gateway_would_refuse() {
    let person = Person::new();
    let rules = json!([{ "tools": "*", "when": "args.path ==", "action": "deny" }]);
    person.write("project/m.json", json!({ "mcpServers": {}, "trunkline": { "rules": rules } }).to_string());
    assert!(person.fails(&["check", "m.json"], 2).contains("rule"));
}
