//! `lint`, `lock`, `bench` and the page, against real servers and a scripted one.

mod commands;
mod page;

use std::process::Command;

use serde_json::{Value, json};
use trunkline_testkit::{output_of, peers};

/// A folder with a config, a state folder, and the script of the scripted server.
struct Project(tempfile::TempDir);

impl Project {
    fn new(config: Value) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("mcp.json", config);
        project
    }

    /// The scripted server, as `s`.
    fn scripted(script: Value) -> Self {
        let mut server = peer("node", &[&script_path("inspector/scripted-server"), "script.json"]);
        server["env"]["API_KEY"] = SECRET.into();
        let project = Self::new(json!({ "mcpServers": { "s": server } }));
        project.write("script.json", script);
        project
    }

    /// In one step, since a server or a gateway may be watching.
    fn write(&self, name: &str, content: Value) {
        let draft = self.0.path().join("draft");
        std::fs::write(&draft, format!("{content:#}")).unwrap();
        std::fs::rename(draft, self.0.path().join(name)).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    /// `trunkline` with these words.
    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
        command.args(words.split(' ')).current_dir(&self.0);
        command
            .env("TRUNKLINE_HOME", self.0.path().join("home"))
            .env("TRUNKLINE_TOKEN", CALLERS_TOKEN)
            .env("TRUNKLINE_ADMIN_TOKEN", TOKEN);
        command
    }

    /// What it prints, on both streams, having exited with `status`.
    #[track_caller]
    fn run(&self, words: &str, status: i32) -> (String, String) {
        let output = output_of(&mut self.command(words));
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{words}\n{out}\n{errors}");
        (out, errors)
    }

    #[track_caller]
    fn json(&self, words: &str, status: i32) -> Value {
        serde_json::from_str(&self.run(words, status).0).unwrap()
    }
}

const TOKEN: &str = "a-token-for-these-tests";
const CALLERS_TOKEN: &str = "the-token-of-an-agent";
const SECRET: &str = "sk-0123456789abcdefghij";

fn script_path(name: &str) -> String {
    format!("{}/tests/it/{name}.mjs", env!("CARGO_MANIFEST_DIR"))
}

/// A config's entry for one of the peers.
fn peer(program: &str, args: &[&str]) -> Value {
    let env: Value = peers::environment().into_iter().collect();
    json!({ "command": peers::program(program), "args": args, "env": env })
}

/// A definition that lints clean.
fn tool(name: &str) -> Value {
    json!({
        "name": name,
        "description": "Use it in tests.",
        "inputSchema": { "type": "object" },
        "annotations": { "readOnlyHint": true },
    })
}

/// `tool` with one field set.
fn tool_with(name: &str, field: &str, value: Value) -> Value {
    let mut tool = tool(name);
    tool[field] = value;
    tool
}
