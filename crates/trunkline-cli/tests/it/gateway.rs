//! The gateway over servers that misbehave to order.

mod catalogue;
mod commands;
pub mod operating;
mod supervision;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use serde_json::{Value, json};
use trunkline::Client;
use trunkline_testkit::{Server, output_of, peers};

const TRUNKLINE: &str = env!("CARGO_BIN_EXE_trunkline");

/// An entry for `gateway/server.py`.
pub fn mock(settings: Value) -> Value {
    script("server.py", settings)
}

/// An entry for `gateway/modern.py`.
pub fn modern_mock() -> Value {
    script("modern.py", json!({}))
}

fn script(name: &str, settings: Value) -> Value {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/gateway").join(name);
    json!({ "command": peers::program("python"), "args": ["-S", script, settings.to_string()] })
}

/// A folder with a config and a state folder of its own.
pub struct Place(tempfile::TempDir);

impl Place {
    pub fn new(servers: Value, settings: Value) -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        place.configure(servers, settings);
        place
    }

    pub fn configure(&self, servers: Value, settings: Value) {
        std::fs::write(
            self.path("mcp.json"),
            json!({ "mcpServers": servers, "trunkline": settings }).to_string(),
        )
        .unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(TRUNKLINE);
        command
            .args(args)
            .current_dir(self.0.path())
            .env("TRUNKLINE_HOME", self.path("home"))
            .env_remove("TRUNKLINE_TOKEN")
            .env_remove("TRUNKLINE_ADMIN_TOKEN");
        command
    }

    pub fn run(&self, args: &[&str]) -> (i32, String, String) {
        let Output { status, stdout, stderr } = output_of(&mut self.command(args));
        (status.code().unwrap(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
    }

    pub fn listen(&self) -> Command {
        self.command(&["serve", "mcp.json", "--listen", "127.0.0.1:0", "--no-auth"])
    }

    pub async fn serve(&self) -> (Server, Client) {
        let gateway = Server::start(&mut self.listen());
        let client = Client::connect(gateway.url()).await.unwrap();
        (gateway, client)
    }
}

pub async fn names(client: &Client) -> Vec<String> {
    client.tools().await.unwrap().into_iter().map(|tool| tool.name).collect()
}

pub async fn text(client: &Client, tool: &str, arguments: Value) -> String {
    client.call(tool, arguments).await.unwrap().text()
}

/// Waits for something that is sure to happen, but not at a known moment.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..1200 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("still waiting until {what}");
}

/// A zombie has ended too: only its parent has yet to notice.
fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    !state.trim_ascii().is_empty() && !state.trim_ascii().starts_with(b"Z")
}
