//! A peer that the test plays by hand, a line at a time.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use trunkline::{CancellationToken, Revision, Server, User};
use trunkline_core::accept::serve_stream;
use trunkline_proto::keys;

use crate::way::soon;

pub struct Peer(pub BufReader<DuplexStream>);

impl Peer {
    /// The peer, and the other end of its stream.
    pub fn new() -> (Self, DuplexStream) {
        let (ours, theirs) = duplex(4096);
        (Self(BufReader::new(ours)), theirs)
    }

    pub fn client_of(server: Server) -> Self {
        let (peer, stream) = Self::new();
        let (host, (reader, writer)) = (Arc::new(server.into_host().unwrap()), tokio::io::split(stream));
        tokio::spawn(async {
            serve_stream(host, User::local(), reader, writer, &CancellationToken::new()).await
        });
        peer
    }

    pub async fn in_session(server: Server, revision: Revision) -> Self {
        let mut peer = Self::client_of(server);
        assert_eq!(
            peer.ask(initialize(revision.as_str())).await["result"]["protocolVersion"],
            revision.as_str()
        );
        peer.send(notification("notifications/initialized", json!({}))).await;
        peer
    }

    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
    }

    pub async fn send(&mut self, message: Value) {
        self.write(format!("{message}\n")).await;
    }

    /// The next message, or `null` at the end of the stream.
    pub async fn next(&mut self) -> Value {
        let mut line = String::new();
        soon(self.0.read_line(&mut line)).await.unwrap();
        if line.is_empty() { Value::Null } else { serde_json::from_str(&line).unwrap() }
    }

    pub async fn ask(&mut self, message: Value) -> Value {
        self.send(message).await;
        self.next().await
    }

    /// The next message, which must have this method.
    pub async fn expect(&mut self, method: &str) -> Value {
        let message = self.next().await;
        assert_eq!(message["method"], method, "{message}");
        message
    }
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

/// A call that asks for progress, under its own id as the token.
pub fn call(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    let id = id.into();
    request(
        id.clone(),
        "tools/call",
        json!({ "name": tool, "arguments": arguments, "_meta": { "progressToken": id } }),
    )
}

pub fn echo(id: impl Into<Value>, message: &str) -> Value {
    call(id, "echo", json!({ "message": message }))
}

pub fn modern(mut request: Value) -> Value {
    request["params"]["_meta"][keys::PROTOCOL_VERSION] = Revision::LATEST.as_str().into();
    request["params"]["_meta"][keys::CLIENT_CAPABILITIES] = json!({ "sampling": {} });
    request
}

pub fn initialize(revision: &str) -> Value {
    let client = json!({ "name": "test", "version": "1" });
    request(
        "open",
        "initialize",
        json!({ "protocolVersion": revision, "capabilities": { "sampling": {} }, "clientInfo": client }),
    )
}

pub fn reply(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

pub fn error(request: &Value, code: i64, data: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": code, "message": "no", "data": data } })
}

pub fn initialized(request: &Value, revision: &str) -> Value {
    reply(
        request,
        json!({ "protocolVersion": revision, "capabilities": {}, "serverInfo": { "name": "mock", "version": "1" } }),
    )
}

pub fn discovered(request: &Value) -> Value {
    reply(request, json!({ "supportedVersions": ["2026-07-28"], "capabilities": {} }))
}

pub fn text_result(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

pub fn text_of(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {reply}"))
}

/// Checks that a reply is an error whose message holds `words`.
#[track_caller]
pub fn assert_refusal(reply: &Value, words: &str) {
    assert!(reply["error"]["message"].as_str().is_some_and(|message| message.contains(words)), "{reply}");
}
