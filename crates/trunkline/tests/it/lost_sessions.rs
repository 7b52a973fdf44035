//! The client, with a legacy HTTP server that loses its session, or seems to. No call may be sent twice, and
//! no answer may go astray.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::{Notify, mpsc};
use trunkline::prelude::*;
use trunkline::types::{ElicitResult, Elicitation, Filter};
use trunkline::{BoxFuture, ClientBuilder, Credentials, Revision, RpcError};
use trunkline_proto::Fault;

use crate::faulty_http_servers::{json_response, mock};
use crate::lines::{initialized, reply, request, text_result};
use crate::server::fixture;
use crate::way::{answering, eventually, recorder, refused, said, soon};
use crate::web::{Relay, Web, serve_axum};

/// `respond` gets each call and answer, with its session's number. Only the first `sessions` can be opened.
async fn connect(
    client: ClientBuilder,
    sessions: usize,
    respond: impl Fn(usize, Value) -> Response + Clone + Send + Sync + 'static,
) -> Client {
    let opened = Arc::new(AtomicUsize::new(0));
    let server = mock(move |headers, message| match message["method"].as_str() {
        Some("initialize") => match opened.fetch_add(1, SeqCst) {
            number if number < sessions => {
                let opening = json_response(initialized(&message, "2025-06-18"));
                ([("mcp-session-id", number.to_string())], opening).into_response()
            }
            _ => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        },
        Some("ping" | "resources/subscribe") => json_response(reply(&message, json!({}))),
        Some("tools/call") | None => {
            respond(headers["mcp-session-id"].to_str().unwrap().parse().unwrap(), message)
        }
        Some(_) => StatusCode::ACCEPTED.into_response(),
    });
    client.revision(Revision::V2025_06_18).connect(&serve_axum(server).await).await.unwrap()
}

/// A stream with these messages, that then stays open.
fn open_stream(messages: &[Value]) -> Response {
    let events: String = messages.iter().map(|message| format!("data: {message}\n\n")).collect();
    let body = stream::iter([Ok::<_, std::io::Error>(events + ":\n\n")]).chain(stream::pending());
    ([("content-type", "text/event-stream")], Body::from_stream(body)).into_response()
}

fn question(about: &Value) -> Value {
    let form = json!({ "type": "object", "properties": {} });
    request(0, "elicitation/create", json!({ "message": about, "requestedSchema": form }))
}

#[tokio::test]
async fn a_running_call_is_not_called_unsent_when_no_new_session_opens() {
    let begun = Arc::new(Notify::new());
    let has_begun = begun.clone();
    let client = connect(Client::builder(), 1, move |_, call| match call["params"]["name"] == "pay" {
        true => {
            begun.notify_one();
            open_stream(&[])
        }
        false => StatusCode::NOT_FOUND.into_response(),
    })
    .await;
    let later = async {
        has_begun.notified().await;
        client.call("other", ()).await
    };
    let (running, later) = soon(async { tokio::join!(client.call("pay", ()), later) }).await;
    assert_eq!(
        [running, later].map(|call| call.unwrap_err().fault),
        [Some(Fault::Lost), Some(Fault::NotSent)]
    );
}

#[tokio::test]
async fn what_was_followed_may_have_changed_between_two_sessions() {
    let client = connect(Client::builder(), 2, |session, call| match session {
        0 => StatusCode::NOT_FOUND.into_response(),
        _ => json_response(reply(&call, text_result("done"))),
    })
    .await;
    let mut notices = client.listen(Filter::resources(["note://a"])).await.unwrap();
    assert_eq!(said(&client, "any", json!({})).await, "done");
    assert_eq!(soon(notices.next()).await.unwrap().params.get_str("uri").unwrap(), "note://a");
}

#[tokio::test]
async fn a_tools_own_error_about_a_session_is_not_a_lost_session() {
    let (note, calls) = recorder();
    let client = connect(Client::builder(), 2, move |session, call| {
        note(session);
        let error = json!({ "code": -32000, "message": "charged, but the checkout session has expired" });
        let failure = json!({ "jsonrpc": "2.0", "id": call["id"], "error": error });
        (StatusCode::BAD_REQUEST, json_response(failure)).into_response()
    })
    .await;
    assert!(refused(&client, "pay", json!({})).await.contains("charged"));
    assert_eq!(*calls.lock().unwrap(), [0]);
}

#[tokio::test]
async fn a_question_is_withdrawn_with_its_session() {
    let (show, mut shown) = mpsc::unbounded_channel();
    let person = Client::builder().on_elicit(move |form| {
        let (answer, answered) = tokio::sync::oneshot::channel::<()>();
        let Elicitation::Form { message, .. } = form else { panic!("it is a form") };
        show.send(answer).unwrap();
        async move { Ok(answered.await.map(|()| ElicitResult::accept(json!({ "for": message })))?) }
    });
    let (note, answers) = recorder();
    let client = connect(person, 2, move |session, message| match message["params"]["name"].as_str() {
        Some("second") if session == 0 => StatusCode::NOT_FOUND.into_response(),
        Some(_) => open_stream(&[question(&message["params"]["name"])]),
        None => {
            note(message["result"]["content"]["for"].clone());
            StatusCode::ACCEPTED.into_response()
        }
    })
    .await;
    let mut ask = async |tool| {
        let client = client.clone();
        tokio::spawn(async move { client.call(tool, ()).await });
        soon(shown.recv()).await.unwrap()
    };
    let (mut first, second) = (ask("first").await, ask("second").await);
    soon(first.closed()).await;
    second.send(()).unwrap();
    eventually(async || !answers.lock().unwrap().is_empty()).await;
    assert_eq!(*answers.lock().unwrap(), ["second"]);
}

#[tokio::test]
async fn an_answer_is_sent_again_while_that_may_help_and_then_fails_its_call() {
    let (note, tries) = recorder();
    let statuses =
        Arc::new(std::sync::Mutex::new(vec![StatusCode::FORBIDDEN, StatusCode::SERVICE_UNAVAILABLE]));
    let client = connect(answering(), 1, move |_, message| match message["params"]["name"].as_str() {
        Some("ask") => open_stream(&[question(&json!("sure?"))]),
        Some(_) => json_response(reply(&message, text_result("fine"))),
        None => {
            note(message["id"].clone());
            statuses.lock().unwrap().pop().unwrap().into_response()
        }
    })
    .await;
    assert!(soon(refused(&client, "ask", json!({}))).await.contains("did not reach it: HTTP 403"));
    assert_eq!(*tries.lock().unwrap(), [0, 0]);
    assert_eq!(said(&client, "other", json!({})).await, "fine");
}

/// Tokens in a store that fails this many times more.
#[derive(Default)]
struct ShakyStore(AtomicUsize);

impl Credentials for ShakyStore {
    fn bearer(&self) -> BoxFuture<'_, Result<Option<Arc<str>>, RpcError>> {
        let fails = self.0.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
        Box::pin(ready(if fails { Err(RpcError::internal("away").with_status(503)) } else { Ok(None) }))
    }

    fn refused<'a>(
        &'a self,
        _: Option<&'a str>,
        _: u16,
        _: Option<&'a str>,
    ) -> BoxFuture<'a, Result<bool, RpcError>> {
        Box::pin(ready(Ok(false)))
    }
}

#[tokio::test]
async fn notices_go_on_after_the_store_of_tokens_was_away() {
    let (server, store) = (fixture(), Arc::<ShakyStore>::default());
    let relay = Relay::to(&Web::of(server.clone()).await).await;
    let client = Client::builder().revision(Revision::V2025_06_18).credentials(store.clone());
    let client = client.connect(&relay.url).await.unwrap();
    let mut notices = client.listen(Filter::lists()).await.unwrap();
    store.0.store(1, SeqCst);
    relay.cut.notify_waiters();
    eventually(async || store.0.load(SeqCst) == 0).await;
    server.resources_changed();
    assert_eq!(soon(notices.next()).await.unwrap().method.as_str(), "notifications/resources/list_changed");
}
