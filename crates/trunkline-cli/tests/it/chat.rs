//! `trunkline chat`, between a scripted provider and a small real server, and then with a real model.

mod conversation;
mod faults;
pub mod provider;
#[cfg(target_os = "linux")]
mod real_model;
mod safety;
mod shop;
#[cfg(unix)]
mod terminal;

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;
use trunkline_testkit::output_of;

use self::provider::{Provider, Step};
use self::shop::Shop;

/// A model's name for each wire that a base URL can lead to.
const MODELS: [&str; 3] = ["local", "claude-test", "gemini-test"];

struct Rig {
    home: TempDir,
    provider: Provider,
    shop: Shop,
    target: String,
}

impl Rig {
    fn new(script: impl IntoIterator<Item = Step>) -> Self {
        let shop = Shop::open();
        Self {
            home: TempDir::new().unwrap(),
            provider: Provider::start(script),
            target: shop.url.clone(),
            shop,
        }
    }

    /// Makes the target a config, in which the server is `shop` and these are the settings.
    fn with_settings(mut self, settings: Value) -> Self {
        let config = json!({ "mcpServers": { "shop": { "url": self.shop.url } }, "trunkline": settings });
        let path = self.home.path().join("mcp.json");
        std::fs::write(&path, config.to_string()).unwrap();
        self.target = path.display().to_string();
        self
    }

    fn trunkline(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
        command.env_clear().env("TRUNKLINE_HOME", self.state()).current_dir(self.home.path());
        command
    }

    fn state(&self) -> PathBuf {
        self.home.path().join("state")
    }

    fn chat(&self) -> Command {
        let mut command = self.trunkline();
        command.args(["chat", &self.target, "--base-url", &self.provider.url]);
        command
    }

    /// Sends one message, with no terminal.
    fn ask(&self, message: &str, flags: &[&str]) -> Run {
        Run::of(self.chat().args(["-p", message]).args(flags))
    }

    /// The results in the last request to the model, on the OpenAI wire.
    fn results(&self) -> Vec<String> {
        let request = self.provider.requests().pop().unwrap();
        let results = request["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "tool");
        results.map(|result| result["content"].as_str().unwrap().to_owned()).collect()
    }
}

#[derive(Debug)]
struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = output_of(command);
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: status.code(), stdout: text(stdout), stderr: text(stderr) }
    }

    #[track_caller]
    fn answered(&self, answer: &str) {
        assert_eq!((self.code, self.stdout.trim_end()), (Some(0), answer), "{}", self.stderr);
    }

    #[track_caller]
    fn failed(&self, code: i32, words: &str) {
        assert!(self.code == Some(code) && self.stderr.contains(words), "{self:?}");
    }

    /// The `--json` events of one type.
    fn events(&self, kind: &str) -> Vec<Value> {
        let events = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["type"] == kind).collect()
    }
}

#[track_caller]
fn assert_has(text: &impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text}");
}
