//! A gateway in front of `server.py`, and a client plain enough to send anything.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use trunkline_testkit::{Server, peers, stdout_of};

/// The size of an input that is far over a limit. Holding it would show in the peak memory.
pub const FAR: usize = 96 << 20;
/// It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);
const OWNER: &str = "the-token-of-the-gateway-in-these-tests";
const MODERN: &str = "2026-07-28";

/// The program, with a state folder of its own.
pub fn trunkline(folder: &TempDir, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
    command.args(args).current_dir(folder.path());
    command.env("TRUNKLINE_HOME", folder.path().join("home")).env("TRUNKLINE_TOKEN", OWNER);
    command
}

/// A folder whose `mcp.json` has the one server `s`, with unprefixed names.
pub fn configured(server: Value, mut settings: Value) -> TempDir {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/limits/server.py");
    let entry = json!({ "command": peers::program("python"), "args": ["-S", script, server.to_string()] });
    settings["servers"]["s"]["prefix"] = json!("");
    let (folder, config) =
        (TempDir::new().unwrap(), json!({ "mcpServers": { "s": entry }, "trunkline": settings }));
    std::fs::write(folder.path().join("mcp.json"), config.to_string()).unwrap();
    folder
}

pub struct Rig {
    pub gateway: Server,
    pub folder: TempDir,
}

impl Rig {
    pub fn start(server: Value, settings: Value) -> Self {
        let folder = configured(server, settings);
        let gateway = Server::start(&mut trunkline(&folder, &["serve", "mcp.json", "--listen=127.0.0.1:0"]));
        Self { gateway, folder }
    }

    pub fn with_limits(limits: Value) -> Self {
        Self::start(json!({}), json!({ "limits": limits }))
    }

    pub fn owner(&self) -> Caller<'_> {
        Caller { rig: self, token: OWNER.into(), session: None }
    }

    /// A new user, whose key the gateway has seen.
    pub fn user(&self, name: &str) -> Caller<'_> {
        let token = stdout_of(&mut trunkline(&self.folder, &["keys", "add", name])).trim().into();
        let user = Caller { rig: self, token, session: None };
        eventually("the key works", || !user.ask("server/discover", json!({})).starts_with("HTTP/1.1 401"));
        user
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.gateway.address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).and(stream.set_write_timeout(Some(PATIENCE))).unwrap();
        stream
    }

    /// Lets every call of `hold` finish.
    pub fn release(&self) {
        std::fs::write(self.folder.path().join("released"), "").unwrap();
    }

    /// Runs `overstep` while a call of the same user waits at the same server. That call and another
    /// user's must succeed, and the gateway's memory must stay well below [`FAR`].
    pub fn unharmed(&self, overstep: impl FnOnce(&Caller)) {
        let (owner, other) = (self.owner(), self.user("other"));
        let waiting = owner.hold();
        let before = peak_bytes(self.gateway.id());
        overstep(&owner);
        let growth = peak_bytes(self.gateway.id()) - before;
        assert!(growth < FAR / 2, "the peak memory grew by {growth} bytes");
        assert_says(&other.call("echo", json!({})), DONE);
        self.release();
        assert_says(&response(waiting), DONE);
    }
}

/// A user: modern, or in a legacy session.
pub struct Caller<'a> {
    rig: &'a Rig,
    token: String,
    session: Option<String>,
}

impl Caller<'_> {
    /// The same user in a new legacy session, or the refusal.
    pub fn in_session(&self) -> Result<Self, String> {
        let params = json!({ "protocolVersion": "2025-03-26", "capabilities": {} });
        let opening = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params });
        let answer = self.post("", &opening.to_string());
        let session = answer.lines().find_map(|line| line.strip_prefix("mcp-session-id: "));
        let session = Some(session.ok_or_else(|| answer.clone())?.into());
        Ok(Self { rig: self.rig, token: self.token.clone(), session })
    }

    /// Sends the head of a POST.
    pub fn begin(&self, headers: &str) -> TcpStream {
        let session = self.session.as_ref().map(|id| format!("Mcp-Session-Id: {id}\r\n")).unwrap_or_default();
        let (mut stream, token) = (self.rig.connect(), &self.token);
        let head = format!(
            "POST /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nAuthorization: Bearer {token}\r\n\
             Content-Type: application/json\r\n{session}{headers}\r\n"
        );
        offer(&mut stream, head.as_bytes());
        stream
    }

    /// Sends a POST, and does not wait for its response.
    pub fn send(&self, headers: &str, body: &str) -> TcpStream {
        let mut stream = self.begin(&format!("{headers}Content-Length: {}\r\n", body.len()));
        offer(&mut stream, body.as_bytes());
        stream
    }

    pub fn post(&self, headers: &str, body: &str) -> String {
        response(self.send(headers, body))
    }

    /// The headers and the body of a request.
    pub fn request(&self, method: &str, mut params: Value) -> (String, String) {
        let mut headers = String::new();
        params["_meta"] = json!({ "progressToken": 1 });
        if self.session.is_none() {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!(MODERN);
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({ "elicitation": {} });
            let name = params["name"].as_str().unwrap_or("none");
            headers =
                format!("Mcp-Protocol-Version: {MODERN}\r\nMcp-Method: {method}\r\nMcp-Name: {name}\r\n");
        }
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Ordering::Relaxed);
        (headers, json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string())
    }

    pub fn ask(&self, method: &str, params: Value) -> String {
        let (headers, body) = self.request(method, params);
        self.post(&headers, &body)
    }

    pub fn begin_call(&self, tool: &str, arguments: Value) -> TcpStream {
        let (headers, body) = self.request("tools/call", json!({ "name": tool, "arguments": arguments }));
        self.send(&headers, &body)
    }

    pub fn call(&self, tool: &str, arguments: Value) -> String {
        response(self.begin_call(tool, arguments))
    }

    /// Calls `echo` with text that need not be JSON, in the place of the value of its one argument.
    pub fn echo_raw(&self, value: &str) -> String {
        let (headers, body) =
            self.request("tools/call", json!({ "name": "echo", "arguments": { "a": "HERE" } }));
        self.post(&headers, &body.replace("\"HERE\"", value))
    }

    /// Accepts the question in a result of `ask`.
    pub fn answer(&self, asked: &Value) -> String {
        let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
        let (answers, state) =
            (json!({ key: { "action": "accept", "content": {} } }), &asked["requestState"]);
        let params =
            json!({ "name": "ask", "arguments": {}, "inputResponses": answers, "requestState": state });
        self.ask("tools/call", params)
    }

    /// A call that has reached the server, and stays there until [`Rig::release`].
    pub fn hold(&self) -> TcpStream {
        self.hold_with(json!({}))
    }

    pub fn hold_with(&self, arguments: Value) -> TcpStream {
        let held = || self.rig.folder.path().join("held").metadata().map_or(0, |file| file.len());
        let (before, stream) = (held(), self.begin_call("hold", arguments));
        eventually("the server has the call", || held() > before);
        stream
    }
}

/// Writes as much as is taken: a refusal may close the connection first.
pub fn offer(stream: &mut impl Write, bytes: &[u8]) -> bool {
    stream.write_all(bytes).is_ok()
}

/// All that comes until the connection ends, which may be by a reset.
pub fn response(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    let error = stream.read_to_end(&mut bytes).err().map(|error| error.kind());
    assert!(!matches!(error, Some(std::io::ErrorKind::WouldBlock | std::io::ErrorKind::TimedOut)), "no end");
    String::from_utf8_lossy(&bytes).into()
}

/// The result in a response that is not a stream.
pub fn result(response: &str) -> Value {
    let body = response.split_once("\r\n\r\n").map_or("", |(_, body)| body);
    serde_json::from_str::<Value>(body).unwrap_or_else(|_| panic!("no JSON in {response}"))["result"].take()
}

/// What `server.py` answers when it has done as it was told.
pub const DONE: &str = "\"done\"";

#[track_caller]
pub fn assert_says(answer: &str, words: &str) {
    assert!(answer.contains(words), "`{words}` is not in: {answer:.2000}");
}

/// Waits for something that is sure to happen, but not at a known moment.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let (pause, began) = (Duration::from_millis(20), std::time::Instant::now());
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "still waiting until {what}");
        std::thread::sleep(pause);
    }
}

/// The most memory that a process has held.
fn peak_bytes(process: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    kibibytes.unwrap().trim().parse::<usize>().unwrap() << 10
}
