//! Several nodes on one PostgreSQL. `cargo xtask chaos` does the same under load and faults.
#![cfg(unix)]

mod draining;
mod mistakes;
mod sessions;
mod state;

use std::time::Duration;

use reqwest::StatusCode;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use trunkline::{Client, ClientBuilder, Revision};
use trunkline_testkit::{FLEET_TOKEN, Postgres, Server, Site, example};

use crate::gateway::operating::http;
use crate::gateway::{eventually, mock, modern_mock, text};

const TRUNKLINE: &str = env!("CARGO_BIN_EXE_trunkline");

/// `None` where PostgreSQL is missing.
pub fn site(servers: Value, mut settings: Value) -> Option<Site> {
    settings["store"] = "${DATABASE_URL}".into();
    let config = json!({ "mcpServers": servers, "trunkline": settings });
    Some(Site::new(TRUNKLINE, &config.to_string(), Postgres::shared()?.new_database()))
}

/// A node that wants no token, and stops without notice.
pub fn open_node(site: &Site, name: &str) -> Server {
    let arguments = ["serve", "mcp.json", "--listen", "127.0.0.1:0", "--no-auth", "--drain-notice", "0"];
    Server::start(site.command(name).args(arguments))
}

fn nodes<const N: usize>(site: &Site) -> [Server; N] {
    std::array::from_fn(|number| Server::start(&mut site.node(&format!("node{number}"), 0, 0)))
}

/// A new user, whose copy of a server will live on the first node that they call it through.
fn key(site: &Site, name: &str) -> String {
    let mut add = site.command("node0");
    trunkline_testkit::stdout_of(add.args(["keys", "add", name, "--config", "mcp.json"])).trim().into()
}

fn bearing(token: &str) -> ClientBuilder {
    Client::builder().header("Authorization", format!("Bearer {token}"))
}

async fn client(node: &Server, token: &str) -> Client {
    bearing(token).connect(node.url()).await.unwrap()
}

pub fn signal(node: &Server, signal: Signal) {
    kill_process(Pid::from_raw(node.id() as i32).unwrap(), signal).unwrap();
}

/// Has `request` wait in the socket of a paused node, so that it is the first thing that the node sees.
async fn as_it_resumes<T>(node: &Server, request: impl Future<Output = T>) -> T {
    let resuming = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        signal(node, Signal::CONT);
    };
    tokio::join!(request, resuming).0
}

fn legacy_fixture() -> Value {
    json!({ "command": example("fixture"), "env": { "REVISION": Revision::LATEST_LEGACY.as_str() } })
}

/// HTTP by hand, so that each request can go to another node.
struct Raw {
    token: String,
    session: Option<String>,
}

impl Raw {
    fn new(token: &str) -> Self {
        Self { token: token.into(), session: None }
    }

    async fn with_session(node: &Server) -> Self {
        Self::new(FLEET_TOKEN).initialize(node, "2025-11-25").await.unwrap()
    }

    async fn initialize(mut self, node: &Server, revision: &str) -> Result<Self, StatusCode> {
        let params = json!({
            "protocolVersion": revision,
            "capabilities": { "sampling": {} },
            "clientInfo": { "name": "raw", "version": "1" },
        });
        let opened = self.post(node, request("initialize", params)).await;
        let id = opened.headers().get("mcp-session-id").ok_or(opened.status())?;
        self.session = Some(id.to_str().unwrap().into());
        Ok(self)
    }

    fn begin(&self, method: reqwest::Method, url: &str) -> reqwest::RequestBuilder {
        let request = http().request(method, url).timeout(Duration::from_secs(60)).bearer_auth(&self.token);
        let request = request.header("Accept", "application/json, text/event-stream");
        self.session.iter().fold(request, |request, id| request.header("Mcp-Session-Id", id))
    }

    async fn post(&self, node: &Server, message: Value) -> reqwest::Response {
        self.begin(reqwest::Method::POST, node.url()).json(&message).send().await.unwrap()
    }

    /// A modern call, which may be a later round of one.
    async fn call(&self, node: &Server, mut params: Value) -> Value {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": { "sampling": {}, "elicitation": { "form": {} } },
        });
        let headers = [("Mcp-Method", "tools/call"), ("Mcp-Name", params["name"].as_str().unwrap())];
        let post = self.begin(reqwest::Method::POST, node.url()).header("Mcp-Protocol-Version", "2026-07-28");
        let post = headers.into_iter().fold(post, |post, (name, value)| post.header(name, value));
        post.json(&request("tools/call", params.clone())).send().await.unwrap().json().await.unwrap()
    }
}

fn request(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

/// The call `params` again, with `answer` to each question of `asking`.
fn answered(mut params: Value, asking: &Value, answer: Value) -> Value {
    let questions = asking["result"]["inputRequests"].as_object().unwrap_or_else(|| panic!("{asking}"));
    params["inputResponses"] = questions.keys().map(|key| (key.clone(), answer.clone())).collect();
    params["requestState"] = asking["result"]["requestState"].clone();
    params
}

fn sampled(text: &str) -> Value {
    json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": text } })
}

/// The data of an event stream, one event at a time.
struct Events(reqwest::Response, String);

impl Events {
    fn of(response: reqwest::Response) -> Self {
        assert_eq!(response.status(), StatusCode::OK);
        Self(response, String::new())
    }

    async fn next(&mut self) -> Option<String> {
        loop {
            while let Some(end) = self.1.find('\n') {
                let line: String = self.1.drain(..=end).collect();
                if let Some(data) = line.strip_prefix("data:").map(str::trim).filter(|data| !data.is_empty())
                {
                    return Some(data.into());
                }
            }
            self.1 += str::from_utf8(&self.0.chunk().await.unwrap()?).unwrap();
        }
    }

    async fn until(&mut self, words: &str) -> Value {
        loop {
            let data = self.next().await.unwrap_or_else(|| panic!("the stream ended before {words:?}"));
            if data.contains(words) {
                return serde_json::from_str(&data).unwrap();
            }
        }
    }
}
