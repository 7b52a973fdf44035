//! The client, with HTTP servers that redirect, restart, refuse and answer in odd places.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, get, post};
use serde_json::Value;
use trunkline::prelude::*;
use trunkline::{BoxFuture, Credentials, Revision, RpcError};
use trunkline_core::connect::{Connection, Options};
use trunkline_http::client::Remote;
use trunkline_http::server::Endpoint;

use crate::lines::{discovered, initialized, reply, text_result};
use crate::server::fixture;
use crate::way::{recorder, refused, said, soon};
use crate::web::{Relay, Web, serve_axum};

fn endpoint(server: Server) -> Endpoint {
    server.into_endpoint(Default::default()).unwrap()
}

/// A server that takes only POSTs, and gives each to `respond`.
pub fn mock(respond: impl Fn(&HeaderMap, Value) -> Response + Clone + Send + Sync + 'static) -> Router {
    Router::new().route(
        "/",
        post(async move |headers: HeaderMap, body: String| {
            respond(&headers, serde_json::from_str(&body).unwrap())
        }),
    )
}

pub fn json_response(message: Value) -> Response {
    ([("content-type", "application/json")], message.to_string()).into_response()
}

/// A real server that can be exchanged for another at the same URL. It counts the sessions that it opens.
async fn replaceable(server: Server) -> (String, Arc<Mutex<Endpoint>>, Arc<AtomicUsize>) {
    let (current, sessions) = (Arc::new(Mutex::new(endpoint(server))), Arc::new(AtomicUsize::new(0)));
    let (serving, opened) = (current.clone(), sessions.clone());
    let handle = async move |request: Request| {
        let endpoint = serving.lock().unwrap().clone();
        let response = endpoint.handle(request).await;
        opened.fetch_add(response.headers().contains_key("mcp-session-id").into(), Ordering::SeqCst);
        response
    };
    (serve_axum(Router::new().fallback(handle)).await, current, sessions)
}

#[tokio::test]
async fn the_probe_finds_each_revision_and_the_old_transport() {
    for revision in Revision::ALL {
        let web = Web::of(fixture().revisions(&[revision])).await;
        assert_eq!(Client::connect(&web.url).await.unwrap().revision(), revision);
    }
    let relay = Relay::old_sse_only(&Web::of(fixture()).await).await;
    assert_eq!(
        said(&Client::connect(&relay.url).await.unwrap(), "echo", json!({ "message": "old" })).await,
        "old"
    );
}

#[tokio::test]
async fn a_refusal_of_entry_or_a_sick_server_decides_nothing() {
    for status in [401, 403, 429, 500, 503] {
        let (note, methods) = recorder();
        let url = serve_axum(mock(move |_, message| {
            note(message["method"].clone());
            StatusCode::from_u16(status).unwrap().into_response()
        }))
        .await;
        assert!(Client::connect(&url).await.err().unwrap().message.starts_with(&format!("HTTP {status}")));
        assert_eq!(*methods.lock().unwrap(), ["server/discover"]);
    }
}

#[tokio::test]
async fn after_a_restart_many_calls_share_one_new_session() {
    let (url, current, sessions) = replaceable(fixture()).await;
    let client = Client::builder().revision(Revision::LATEST_LEGACY).connect(&url).await.unwrap();
    *current.lock().unwrap() = endpoint(fixture());
    let calls = (0..8).map(|_| said(&client, "echo", json!({ "message": "again" })));
    assert_eq!(soon(futures_util::future::join_all(calls)).await, ["again"; 8]);
    assert_eq!(sessions.load(Ordering::SeqCst), 2);
}

#[tokio::test]
async fn a_change_of_era_ends_the_connection_so_that_its_owner_probes_again() {
    for (before, after) in
        [(Revision::LATEST, Revision::LATEST_LEGACY), (Revision::LATEST_LEGACY, Revision::LATEST)]
    {
        let (url, current, _) = replaceable(fixture().revisions(&[before])).await;
        let (remote, expect_legacy) = (Remote::new(url), !before.is_modern());
        let connection = Connection::open(&remote, Options::default()).await.unwrap();
        *current.lock().unwrap() = endpoint(fixture().revisions(&[after]));
        refused(&Client::new(connection.clone()), "echo", json!({ "message": "a" })).await;
        assert!(connection.is_closed());
        assert_eq!(
            Connection::open(&remote, Options { expect_legacy, ..Options::default() })
                .await
                .unwrap()
                .revision(),
            after
        );
    }
}

#[tokio::test]
async fn a_reply_may_come_on_the_sessions_stream_and_a_notification_may_get_an_empty_200() {
    let (events, _) = tokio::sync::broadcast::channel::<String>(8);
    let sender = events.clone();
    let posts = mock(move |_, message| match message["method"].as_str() {
        Some("initialize") => json_response(initialized(&message, "2025-06-18")),
        Some("tools/call") => {
            sender.send(format!("data: {}\r\n\r\n", reply(&message, text_result("later")))).unwrap();
            StatusCode::ACCEPTED.into_response()
        }
        _ => StatusCode::OK.into_response(),
    });
    let waiting = Arc::new(Mutex::new(Some(events.subscribe())));
    let stream = async move || {
        let receiver = waiting.lock().unwrap().take().unwrap();
        let events = futures_util::stream::unfold(receiver, async |mut receiver| {
            Some((receiver.recv().await, receiver))
        });
        ([("content-type", "text/event-stream")], Body::from_stream(events))
    };
    let client = Client::connect(&serve_axum(posts.route("/", get(stream))).await).await.unwrap();
    assert_eq!(soon(said(&client, "t", json!({}))).await, "later");
}

#[tokio::test]
async fn a_response_that_holds_no_reply_fails_its_call() {
    for (kind, body, meant) in [
        ("text/html", "<h1>Log in</h1>", "not an MCP reply: <h1>Log in</h1>"),
        ("text/event-stream", ":\n\n", "ended before the reply"),
    ] {
        let url = serve_axum(mock(move |_, message| match message["method"] == "server/discover" {
            true => json_response(discovered(&message)),
            false => ([("content-type", kind)], body).into_response(),
        }))
        .await;
        assert!(refused(&Client::connect(&url).await.unwrap(), "t", json!({})).await.contains(meant));
    }
}

#[tokio::test]
async fn redirects_are_followed_within_the_origin_only() {
    let elsewhere = Web::of(fixture()).await.url;
    let application = Router::new()
        .route("/mcp", any(async || Redirect::temporary("/mcp/")))
        .route_service("/mcp/", endpoint(fixture()))
        .route("/away", any(async move || Redirect::permanent(&elsewhere)))
        .route("/circle", any(async || Redirect::permanent("/circle")));
    let origin = serve_axum(application).await;
    let connect = async |path| Client::connect(&format!("{origin}{path}")).await;
    assert_eq!(said(&connect("/mcp").await.unwrap(), "echo", json!({ "message": "moved" })).await, "moved");
    assert!(connect("/away").await.err().unwrap().message.contains("another origin"));
    assert!(connect("/circle").await.err().unwrap().message.contains("more than 5 times"));
}

#[tokio::test(start_paused = true)]
async fn a_tls_handshake_that_is_never_answered_is_given_up() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let failure = Client::connect(&format!("https://{}", silent.local_addr().unwrap())).await.err().unwrap();
    assert!(failure.message.contains("no answer within 10s"), "{failure}");
}

#[tokio::test]
async fn connections_are_reused_until_they_are_closed_or_idle() {
    use axum::serve::ListenerExt;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, opened) = (listener.local_addr().unwrap().to_string(), Arc::new(AtomicUsize::new(0)));
    let (host, count) = (address.clone(), opened.clone());
    let application = mock(move |headers, message| {
        assert_eq!(headers["host"], host);
        let keep = if message["params"]["name"] == "close" { "close" } else { "keep-alive" };
        let is_opening = message["method"] == "server/discover";
        let answer = if is_opening { discovered(&message) } else { reply(&message, text_result("ok")) };
        ([("connection", keep)], json_response(answer)).into_response()
    });
    let listener = listener.tap_io(move |_| _ = count.fetch_add(1, Ordering::SeqCst));
    tokio::spawn(async { axum::serve(listener, application).await });

    let client = Client::connect(&format!("http://{address}")).await.unwrap();
    for (idle_seconds, tool, total) in [(0, "t", 1), (0, "close", 1), (0, "t", 2), (1, "t", 2), (5, "t", 3)] {
        tokio::time::pause();
        tokio::time::advance(std::time::Duration::from_secs(idle_seconds)).await;
        tokio::time::resume();
        assert_eq!(said(&client, tool, json!({})).await, "ok");
        assert_eq!(opened.load(Ordering::SeqCst), total, "{tool} after {idle_seconds} s");
    }
}

#[tokio::test]
async fn a_cookie_goes_back_on_the_connection_that_got_it() {
    let url = serve_axum(mock(|headers, message| match message["method"] == "server/discover" {
        true => (
            [("set-cookie", format!("node={}; Path=/", headers["x-user"].to_str().unwrap()))],
            json_response(discovered(&message)),
        )
            .into_response(),
        false => json_response(reply(&message, text_result(headers["cookie"].to_str().unwrap()))),
    }))
    .await;
    let connect = async |user| Client::builder().header("x-user", user).connect(&url).await.unwrap();
    let (ada, bob) = (connect("ada").await, connect("bob").await);
    assert_eq!(
        [said(&ada, "t", json!({})).await, said(&bob, "t", json!({})).await],
        ["node=ada", "node=bob"]
    );
}

/// Signing in goes on until the probe has run out of time and the handshake has been refused too.
#[derive(Default)]
struct SlowSignIn {
    begun: AtomicUsize,
    second_refusal: tokio::sync::Notify,
    token: tokio::sync::OnceCell<Arc<str>>,
}

impl Credentials for SlowSignIn {
    fn bearer(&self) -> BoxFuture<'_, Result<Option<Arc<str>>, RpcError>> {
        Box::pin(async { Ok(self.token.get().cloned()) })
    }

    fn refused<'a>(
        &'a self,
        _: Option<&'a str>,
        _: u16,
        _: Option<&'a str>,
    ) -> BoxFuture<'a, Result<bool, RpcError>> {
        if self.begun.load(Ordering::SeqCst) > 0 {
            self.second_refusal.notify_one();
        }
        let sign_in = async || {
            self.begun.fetch_add(1, Ordering::SeqCst);
            self.second_refusal.notified().await;
            Arc::from("token")
        };
        Box::pin(async move { Ok(!self.token.get_or_init(sign_in).await.is_empty()) })
    }
}

#[tokio::test]
async fn a_sign_in_that_outlasts_the_probe_is_not_begun_again() {
    let url = serve_axum(mock(|headers, message| match message["method"].as_str() {
        _ if !headers.contains_key("authorization") => StatusCode::UNAUTHORIZED.into_response(),
        Some("server/discover") => json_response(discovered(&message)),
        _ => json_response(initialized(&message, "2025-11-25")),
    }))
    .await;
    let credentials = Arc::new(SlowSignIn::default());
    soon(Client::builder().credentials(credentials.clone()).connect(&url)).await.unwrap();
    assert_eq!(credentials.begun.load(Ordering::SeqCst), 1);
}
