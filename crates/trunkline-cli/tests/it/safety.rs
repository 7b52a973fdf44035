//! What holds with no option set: no leak, no guard that fails open, and no lost data.
#![cfg(unix)]

mod edits;
mod guards;
mod leaks;
mod questions;
mod routes;

use std::path::Path;

use serde_json::{Value, json};
use trunkline::{Client, ClientBuilder};
use trunkline_testkit::{Server, peers};

use crate::gateway::Place;

/// An entry for `safety/server.py`.
fn mock(name: &str) -> Value {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/safety/server.py");
    json!({ "command": peers::program("python"), "args": ["-S", script, name] })
}

fn with_env(mut entry: Value, env: Value) -> Value {
    entry["env"] = env;
    entry
}

impl Place {
    fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// The status, and all that the command printed.
    fn try_line(&self, line: &str) -> (i32, String) {
        let (status, stdout, stderr) =
            self.run(&shlex::split(line).unwrap().iter().map(|it| &**it).collect::<Vec<_>>());
        (status, stdout + &stderr)
    }

    #[track_caller]
    fn succeed(&self, line: &str) -> String {
        let (status, output) = self.try_line(line);
        assert_eq!(status, 0, "{line}: {output}");
        output
    }

    #[track_caller]
    fn refuse(&self, line: &str, why: &str) {
        let (status, output) = self.try_line(line);
        assert!(status != 0 && output.contains(why), "{line}: wanted `{why}`, got {status}: {output}");
    }

    /// Runs a command with `input` on its standard input.
    fn feed(&self, line: &str, input: &str) {
        self.write("input", input);
        let mut command = self.command(&line.split(' ').collect::<Vec<_>>());
        assert!(command.stdin(std::fs::File::open(self.path("input")).unwrap()).status().unwrap().success());
        std::fs::remove_file(self.path("input")).unwrap();
    }

    fn key(&self, arguments: &str) -> String {
        self.succeed(&format!("keys add {arguments}")).trim().into()
    }

    fn serve_with_tokens(&self, options: &[&str]) -> Server {
        Server::start(self.command(&["serve", "mcp.json", "--listen", "127.0.0.1:0"]).args(options))
    }

    fn audit(&self) -> Vec<Value> {
        self.run(&["audit", "--json"]).1.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The methods of the requests that have reached a server.
    fn reached(&self, server: &str) -> Vec<String> {
        let ledger = self.read(&format!("{server}.ledger"));
        let requests = ledger.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        requests.map(|request| request["method"].as_str().unwrap().into()).collect()
    }

    fn calls(&self, server: &str) -> usize {
        self.reached(server).iter().filter(|method| *method == "tools/call").count()
    }
}

fn bearer(token: &str) -> ClientBuilder {
    Client::builder().header("Authorization", format!("Bearer {}", token.trim()))
}

/// A client for plain HTTP requests.
fn web() -> reqwest::Client {
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().build().unwrap()
}
