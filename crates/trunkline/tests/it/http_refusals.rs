//! What an HTTP server refuses, and with which status.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use trunkline::http::server::{Guard, Options};
use trunkline::{Authenticator, BoxFuture, Limits, RpcError, User, code};
use trunkline_proto::{MessageLimits, keys};

use crate::lines::*;
use crate::server::fixture;
use crate::way::eventually;
use crate::web::{Headers, Web};

/// Each of its two users has their name for a token.
struct Names;

impl Authenticator for Names {
    fn authenticate<'a>(&'a self, bearer: Option<&'a str>) -> BoxFuture<'a, Result<Arc<User>, RpcError>> {
        let user =
            bearer.filter(|name| ["ada", "bob"].contains(name)).map(|name| Arc::new(User::named(name)));
        Box::pin(async {
            user.ok_or_else(|| RpcError::denied("who?").with_status(401).with_challenge("Bearer"))
        })
    }
}

const ADA: (&str, &str) = ("authorization", "Bearer ada");

async fn guarded() -> Web {
    let (hosts, origins) = (vec!["mcp.example".into()], vec!["https://app.example".into()]);
    let guard = Guard { authenticator: Some(Arc::new(Names)), hosts, origins, any_address: false };
    let limits = Limits { message: MessageLimits { max_bytes: 2000, max_depth: 8 }, ..Limits::default() };
    Web::with(fixture().limits(limits), Options { guard, max_sessions: 2, ..Options::default() }).await
}

#[tokio::test]
async fn headers_decide_who_gets_in() {
    let web = guarded().await;
    for (header, status) in [
        (("authorization", "bearer bob"), 200),
        (("authorization", ""), 401),
        (("authorization", "Bearer eve"), 401),
        (("authorization", "Basic ada"), 401),
        (("host", "MCP.example:443"), 200),
        (("host", "[::1]:80"), 200),
        (("host", "other.example"), 403),
        (("host", "localhost.other.example"), 403),
        (("origin", "http://localhost:3000"), 200),
        (("origin", "https://app.example"), 200),
        (("origin", "https://app.example.other.example"), 403),
        (("origin", "null"), 403),
        (("content-type", "application/json; charset=utf-8"), 200),
        (("content-type", "text/plain"), 415),
        (("content-type", ""), 415),
        (("mcp-name", "=?base64?ZWNobw==?="), 200),
        (("mcp-name", "crash"), 400),
        (("mcp-name", ""), 400),
        (("mcp-method", "tools/list"), 400),
        (("mcp-protocol-version", "2025-11-25"), 400),
        (("mcp-session-id", "ignored"), 200),
    ] {
        let answer = web.post(&[ADA, header], &modern(echo(1, "in"))).await;
        assert_eq!(answer.status, status, "{header:?}");
        assert_eq!(answer.header("www-authenticate"), if status == 401 { "Bearer" } else { "" });
        match (status, answer.json().await) {
            (200, reply) => assert_eq!(text_of(&reply), "in"),
            (400, reply) => assert_eq!(reply["error"]["code"], code::HEADER_MISMATCH),
            (_, reply) => assert!(reply["error"]["message"].is_string()),
        }
    }
}

#[tokio::test]
async fn each_faulty_body_has_its_status() {
    let web = guarded().await;
    let mut future = modern(echo(1, "a"));
    future["params"]["_meta"][keys::PROTOCOL_VERSION] = "2099-01-01".into();
    for (message, status, words) in [
        (modern(echo(1, &"x".repeat(2000))), 413, "maxMessageBytes"),
        (modern(call(1, "echo", json!([[[[[[[[]]]]]]]]))), 400, "maxDepth"),
        (json!("text"), 400, "not a JSON-RPC message"),
        (future, 400, "2099-01-01 is not supported"),
        (modern(request(1, "novel", json!({}))), 404, "method not found"),
        (modern(call(1, "order", json!({}))), 400, "`elicitation`"),
        (modern(call(1, "in_zone", json!({ "zone": "a" }))), 400, "mcp-param-zone"),
        (modern(call(1, "nothing", json!({}))), 200, "unknown tool"),
        (echo(1, "a"), 400, "send `initialize` first"),
    ] {
        let answer = web.post(&[ADA], &message).await;
        assert_eq!(answer.status, status, "{words}");
        assert_refusal(&answer.json().await, words);
    }
}

#[tokio::test]
async fn only_health_is_open() {
    let web = guarded().await;
    let cases: [(&str, &str, Headers, u16); 9] = [
        ("GET", "/healthz", &[], 200),
        ("GET", "/readyz", &[], 200),
        ("GET", "/healthz", &[("host", "other.example")], 403),
        ("GET", "/sse", &[], 401),
        ("POST", "/sse?sessionId=x", &[], 401),
        ("GET", "/mcp", &[ADA], 405),
        ("DELETE", "/mcp", &[ADA], 405),
        ("POST", "/mcp/", &[ADA], 200),
        ("POST", "/other", &[ADA], 404),
    ];
    for (method, path, headers, status) in cases {
        assert_eq!(
            web.send(method, path, headers, initialize("2025-11-25").to_string()).await.status,
            status,
            "{method} {path}"
        );
    }
    let preflight = web.send("OPTIONS", "/mcp", &[("origin", "https://app.example")], String::new()).await;
    assert_eq!(
        (preflight.status, preflight.header("access-control-allow-origin")),
        (204, "https://app.example")
    );
}

#[tokio::test]
async fn a_session_is_its_users_alone_until_it_is_deleted() {
    let web = guarded().await;
    let id = web.open_session(&[ADA], "2025-11-25").await;
    let session = ("mcp-session-id", &*id);
    let status = async |headers: Headers<'_>| web.post(headers, &echo(1, "a")).await.status;
    assert_eq!(status(&[ADA, session]).await, 200);
    assert_eq!(status(&[ADA, session, ("mcp-protocol-version", "1999-01-01")]).await, 400);
    assert_eq!(status(&[ADA, ("mcp-session-id", "unknown")]).await, 404);
    assert_eq!(status(&[("authorization", "Bearer bob"), session]).await, 404);

    web.open_session(&[ADA], "2025-11-25").await;
    let third = web.post(&[ADA], &initialize("2025-11-25")).await;
    assert_eq!((third.status, third.header("retry-after")), (429, "1"));
    assert_eq!(web.send("DELETE", "/mcp", &[ADA, session], String::new()).await.status, 200);
    assert_eq!(status(&[ADA, session]).await, 404);
    assert_eq!(web.post(&[ADA], &initialize("2025-11-25")).await.status, 200);
}

#[tokio::test]
async fn an_abandoned_session_expires_and_frees_its_place() {
    let options = Options { session_idle: Duration::from_millis(50), max_sessions: 1, ..Options::default() };
    let web = Web::with(fixture(), options).await;
    let id = web.open_session(&[], "2025-11-25").await;
    eventually(async || web.post(&[], &initialize("2025-11-25")).await.status == 200).await;
    assert_eq!(web.post(&[("mcp-session-id", &id)], &echo(1, "a")).await.status, 404);
}
