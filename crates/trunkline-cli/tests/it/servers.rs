//! The built-in servers, as programs. Their tools are tested in `trunkline-servers`.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use trunkline_testkit::{free_port, output_of, stdout_of};

const PROGRAM: &str = env!("CARGO_BIN_EXE_trunkline");

fn trunkline(folder: &Path) -> Command {
    let mut command = Command::new(PROGRAM);
    command.current_dir(folder).env("TRUNKLINE_HOME", folder.join(".home"));
    command
}

fn call(folder: &Path, server: &str, arguments: &[&str]) -> Command {
    let mut command = trunkline(folder);
    command.args(["call", &format!("{PROGRAM:?} {server}")]).args(arguments);
    command
}

#[test]
fn files_and_sql_change_nothing_without_write() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for (server, change, read, expected) in [
        ("files .", &["write_file", "path=a", "content=hello"][..], ["read_file", "path=a"], "hello"),
        (
            "sql sqlite:shop.db --max-rows 1",
            &["execute", "sql=CREATE TABLE t AS VALUES (1), (2)"],
            ["query", "sql=SELECT * FROM t"],
            r#""rows":[[1]],"truncated""#,
        ),
    ] {
        stdout_of(&mut call(folder, &format!("{server} --write"), change));
        let refusal = output_of(&mut call(folder, server, change));
        assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains(change[0]));
        assert!(stdout_of(&mut call(folder, server, &read)).contains(expected));
    }
}

#[test]
fn a_server_that_cannot_start_says_why_and_shows_no_password() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("old.yaml"), "swagger: '2.0'").unwrap();
    let closed = format!("127.0.0.1:{}", free_port());
    for (arguments, status, words) in [
        (["files", "nowhere"], 2, "nowhere"),
        (["sql", "sqlite:old.yaml"], 2, "not a database"),
        (["sql", "mysql://ada:hunter2@localhost/shop"], 2, "sqlite:PATH"),
        (["sql", &format!("postgres://ada:hunter2@{closed}/shop")], 3, "cannot connect"),
        (["openapi", "old.yaml"], 2, "Swagger 2.0"),
        (["openapi", &format!("http://{closed}/openapi.json?key=hunter2")], 3, "/openapi.json"),
    ] {
        let output = output_of(trunkline(folder.path()).args(arguments));
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{said}");
        assert!(said.contains(words) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn openapi_names_what_it_skips() {
    let folder = tempfile::tempdir().unwrap();
    let description = json!({ "openapi": "3.1.0", "paths": { "/a": { "get": {}, "trace": {} } } });
    std::fs::write(folder.path().join("api.json"), description.to_string()).unwrap();
    let output =
        output_of(trunkline(folder.path()).args(["openapi", "api.json", "--base-url=http://127.0.0.1"]));
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("skipped TRACE /a"));
}

/// `trunkline files`, spoken to line by line, in a folder with the files `a/1` and `b/2`.
struct Wire {
    child: Child,
    replies: BufReader<ChildStdout>,
    folder: tempfile::TempDir,
}

impl Wire {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, file) in [("a", "a/1"), ("b", "b/2")] {
            std::fs::create_dir(folder.path().join(name)).unwrap();
            std::fs::write(folder.path().join(file), "").unwrap();
        }
        let mut command = trunkline(folder.path());
        let mut child =
            command.args(["files", "."]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { replies: BufReader::new(child.stdout.take().unwrap()), child, folder }
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn exchange(&mut self, message: Value) -> Value {
        self.send(message);
        serde_json::from_str(&(&mut self.replies).lines().next().unwrap().unwrap()).unwrap()
    }

    fn roots(&self, name: &str) -> Value {
        json!({ "roots": [{ "uri": url::Url::from_file_path(self.folder.path().join(name)).unwrap().as_str() }] })
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

fn find_all() -> Value {
    json!({ "id": 1, "method": "tools/call", "params": { "name": "find_files", "arguments": { "pattern": "*" } } })
}

fn found(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}"))
}

#[test]
fn a_legacy_client_is_asked_for_its_roots_once_for_each_change() {
    let mut wire = Wire::start();
    let client = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-11-25", "capabilities": { "roots": {} }, "clientInfo": client });
    wire.exchange(json!({ "id": 0, "method": "initialize", "params": params }));
    wire.send(json!({ "method": "notifications/initialized" }));
    for (key, answer, expected) in [
        ("result", wire.roots("a"), "a/1"),
        ("result", wire.roots("b"), "b/2"),
        ("error", json!({ "code": -32601, "message": "no" }), "a/1\nb/2"),
    ] {
        let question = wire.exchange(find_all());
        assert_eq!(question["method"], "roots/list");
        assert_eq!(found(&wire.exchange(json!({ "id": question["id"], key: answer }))), expected);
        assert_eq!(found(&wire.exchange(find_all())), expected);
        wire.send(json!({ "method": "notifications/roots/list_changed" }));
    }
}

#[test]
fn a_modern_client_may_come_back_with_roots_or_without() {
    let mut wire = Wire::start();
    for (answers, expected) in [(json!({ "roots": wire.roots("b") }), "b/2"), (json!({}), "a/1\nb/2")] {
        let mut request = find_all();
        request["params"]["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": { "roots": {} },
        });
        let asked = wire.exchange(request.clone());
        request["params"]["requestState"] = asked["result"]["requestState"].clone();
        request["params"]["inputResponses"] = answers;
        assert_eq!(found(&wire.exchange(request)), expected);
    }
}
