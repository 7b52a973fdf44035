//! The official Python and TypeScript clients use four published servers through one gateway.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use trunkline_testkit::{Server, peers, required_program, stdout_of};

const TRUNKLINE: &str = env!("CARGO_BIN_EXE_trunkline");
const TOKEN: &str = "interop-0123456789abcdef0123456789abcdef";
const LEGACY: &str = "2025-11-25";
const MODERN: &str = "2026-07-28";

/// An official client library, and the revision that it must end up speaking.
#[derive(Clone, Copy, Debug)]
struct Client {
    library: &'static str,
    revision: &'static str,
}

const MODERN_PYTHON: Client = Client { library: "mcp", revision: MODERN };
const LEGACY_PYTHON: Client = Client { library: "mcp", revision: LEGACY };
const CLIENTS: [Client; 5] = [
    MODERN_PYTHON,
    LEGACY_PYTHON,
    Client { library: "@modelcontextprotocol/client", revision: MODERN },
    Client { library: "@modelcontextprotocol/client", revision: LEGACY },
    Client { library: "@modelcontextprotocol/sdk", revision: LEGACY },
];

impl Client {
    /// Connects to `target`, takes the steps in order, and gives their results.
    fn take<const N: usize>(self, target: &Value, steps: [Value; N]) -> [Value; N] {
        println!("{self:?}");
        let (runtime, script) =
            if self.library == "mcp" { ("python", "client.py") } else { ("node", "client.mjs") };
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/interop").join(script);
        let modern = self.revision == MODERN;
        let order =
            json!({ "library": self.library, "modern": modern, "target": target, "steps": steps[..] });
        let printed = stdout_of(peers::command(runtime).arg(script).arg(order.to_string()));
        let seen: Value = serde_json::from_str(&printed).unwrap();
        assert_eq!(seen["revision"], self.revision);
        std::array::from_fn(|index| seen["results"][index].clone())
    }
}

/// A git repository, and a config that puts the published servers to work on it.
struct Project {
    folder: TempDir,
}

impl Project {
    fn new(servers: &[&str]) -> Option<Self> {
        let git = required_program("git", "git")?;
        let project = Self { folder: tempfile::tempdir().unwrap() };
        stdout_of(Command::new(git).arg("init").arg(project.path("repo")));
        let entry = |name: &str| {
            let args = match name {
                "filesystem" => json!([project.path("repo")]),
                "git" => json!(["--repository", project.path("repo")]),
                _ => json!([]),
            };
            let program = peers::program(&format!("mcp-server-{name}"));
            json!({ "command": program, "args": args, "env": BTreeMap::from(peers::environment()) })
        };
        let entries: BTreeMap<_, _> = servers.iter().map(|name| (name, entry(name))).collect();
        fs::write(project.path("mcp.json"), json!({ "mcpServers": entries }).to_string()).unwrap();
        Some(project)
    }

    fn with_four_servers() -> Option<Self> {
        Self::new(&["everything", "filesystem", "git", "time"])
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A target that the client starts for itself.
    fn on_stdio(&self) -> Value {
        let env = json!({ "TRUNKLINE_HOME": self.path("home") });
        json!({ "command": TRUNKLINE, "args": ["serve", self.path("mcp.json")], "env": env })
    }

    /// A running gateway, and the target that reaches it.
    fn over_http(&self) -> (Server, Value) {
        let mut serve = Command::new(TRUNKLINE);
        serve.arg("serve").arg(self.path("mcp.json")).args(["--listen", "127.0.0.1:0"]);
        let gateway =
            Server::start(serve.env("TRUNKLINE_HOME", self.path("home")).env("TRUNKLINE_TOKEN", TOKEN));
        let target = json!({ "url": gateway.url(), "token": TOKEN });
        (gateway, target)
    }

    fn is_used_by_every_client(&self, target: &Value) {
        for (index, client) in CLIENTS.into_iter().enumerate() {
            let (name, content) = (format!("note-{index}.txt"), format!("\"{client:?}\"\n北京\n"));
            let (repo, file) = (self.path("repo"), self.path("repo").join(&name));
            let noon = json!({ "source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo" });
            let [written, status, time, prompt, resource, listed] = client.take(
                target,
                [
                    json!({ "tool": "filesystem__write_file", "arguments": { "path": file, "content": content } }),
                    json!({ "tool": "git__git_status", "arguments": { "repo_path": repo } }),
                    json!({ "tool": "time__convert_time", "arguments": noon }),
                    json!({ "prompt": "everything__args-prompt", "arguments": { "city": "Lagos" } }),
                    json!({ "resource": "demo://resource/dynamic/text/7" }),
                    // Last, because a call waits for a server that is slow to start, and a list does not.
                    json!({ "list": "tools" }),
                ],
            );
            let names: Vec<_> =
                listed["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
            for tool in
                ["everything__echo", "filesystem__write_file", "git__git_status", "time__convert_time"]
            {
                assert!(names.contains(&&json!(tool)), "{tool} is not in {names:?}");
            }
            assert_says(&written, &name);
            assert_eq!(fs::read_to_string(&file).unwrap(), content);
            assert_says(&status, &name);
            assert_says(&time, "T21:00:00+09:00");
            assert!(
                resource["contents"][0]["text"].as_str().unwrap().starts_with("Resource 7:"),
                "{resource}"
            );
            assert_eq!(prompt["messages"][0]["content"]["text"], "What's weather in Lagos?");
        }
    }
}

#[track_caller]
fn assert_says(result: &Value, wanted: &str) {
    let mut texts = result["content"].as_array().unwrap().iter().filter_map(|block| block["text"].as_str());
    assert!(
        result["isError"] != true && texts.any(|text| text.contains(wanted)),
        "no `{wanted}` in {result}"
    );
}

#[test]
fn official_clients_use_four_servers_over_http() {
    let Some(project) = Project::with_four_servers() else { return };
    let (_gateway, target) = project.over_http();
    project.is_used_by_every_client(&target);
}

#[test]
fn official_clients_use_four_servers_on_stdio() {
    let Some(project) = Project::with_four_servers() else { return };
    project.is_used_by_every_client(&project.on_stdio());
}

/// server-everything asks in mid-call. For a modern client, the gateway must park the call and resume it.
#[test]
fn python_client_answers_a_legacy_servers_questions() {
    let Some(project) = Project::new(&["everything"]) else { return };
    let (_gateway, over_http) = project.over_http();
    for target in [over_http, project.on_stdio()] {
        for client in [MODERN_PYTHON, LEGACY_PYTHON] {
            let [sampled, elicited] = client.take(
                &target,
                [
                    json!({ "tool": "everything__trigger-sampling-request", "arguments": { "prompt": "say this" } }),
                    json!({ "tool": "everything__trigger-elicitation-request", "arguments": {} }),
                ],
            );
            assert_says(&sampled, "SAY THIS");
            assert_says(&elicited, "Name: Ada");
        }
    }
}
