//! Sessions that several processes share, with a directory that is slow or away.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::http::request::Parts;
use serde_json::{Value, json};
use trunkline::CancellationToken;
use trunkline::http::server::{Directory, Found, Options};
use trunkline_core::BoxFuture;
use trunkline_proto::{Json, RpcError};

use crate::lines::*;
use crate::server::fixture;
use crate::way::{eventually, soon};
use crate::web::Web;

type Done<'a> = BoxFuture<'a, Result<(), RpcError>>;

/// Knows of one session.
#[derive(Default)]
struct Book {
    state: Mutex<Option<Json>>,
    steps: Mutex<Vec<&'static str>>,
    is_away: AtomicBool,
    is_slow_to_enter: bool,
    entering_has_begun: CancellationToken,
    release_has_begun: CancellationToken,
    /// How long each claim takes, last first. Beyond these, the session is unknown.
    claim_times: Mutex<Vec<Duration>>,
    /// The other processes need this one while it is locked.
    needed: tokio::sync::Mutex<()>,
}

impl Book {
    fn note(&self, step: &'static str, state: Option<Json>) -> Done<'_> {
        Box::pin(async move {
            if self.is_away.load(Relaxed) {
                return Err(RpcError::internal("away"));
            }
            self.steps.lock().unwrap().push(step);
            *self.state.lock().unwrap() = state;
            Ok(())
        })
    }

    fn holds(&self, text: &str) -> bool {
        self.state.lock().unwrap().as_ref().is_some_and(|state| state.text().contains(text))
    }
}

impl Directory for Book {
    fn enter<'a>(&'a self, _: &'a str, state: Option<Json>) -> Done<'a> {
        Box::pin(async {
            self.entering_has_begun.cancel();
            if self.is_slow_to_enter {
                tokio::time::sleep(Duration::from_millis(400)).await;
            }
            self.note("entered", state).await
        })
    }

    fn save<'a>(&'a self, _: &'a str, state: Option<Json>) -> Done<'a> {
        self.note("saved", state)
    }

    fn forget<'a>(&'a self, _: &'a str) -> Done<'a> {
        self.note("forgotten", None)
    }

    fn release<'a>(&'a self, _: &'a str, state: Option<Json>) -> Done<'a> {
        Box::pin(async {
            self.release_has_begun.cancel();
            tokio::time::sleep(Duration::from_millis(200)).await;
            self.note("released", state).await
        })
    }

    fn find<'a>(&'a self, _: &'a str, _: &'a Parts, _: Bytes) -> BoxFuture<'a, Result<Found, RpcError>> {
        self.steps.lock().unwrap().push("looked for");
        let time = self.claim_times.lock().unwrap().pop();
        Box::pin(async move {
            let Some(time) = time else { return Ok(Found::Unknown) };
            tokio::time::sleep(time).await;
            self.steps.lock().unwrap().push("claimed");
            Ok(Found::Ours { state: self.state.lock().unwrap().clone().unwrap(), moves: 1 })
        })
    }

    fn tenure(&self) -> CancellationToken {
        CancellationToken::new()
    }

    fn catch_up(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    fn leave(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { drop(self.needed.lock().await) })
    }
}

async fn serve(options: Options) -> (Arc<Book>, Web, String) {
    let book = Arc::<Book>::default();
    let web = Web::with(fixture(), Options { directory: Some(book.clone()), ..options }).await;
    let session = web.open_session(&[], "2025-11-25").await;
    (book, web, session)
}

#[tokio::test]
async fn a_change_that_could_not_be_saved_is_saved_with_the_next_request() {
    let (book, web, id) = serve(Options::default()).await;
    let session = [("mcp-session-id", &*id)];
    book.is_away.store(true, Relaxed);
    let change = request(1, "logging/setLevel", json!({ "level": "critical" }));
    assert_eq!(web.post(&session, &change).await.json().await["result"], json!({}));
    assert!(!book.holds("critical"));
    book.is_away.store(false, Relaxed);
    web.post(&session, &echo(2, "a")).await.json().await;
    assert!(book.holds("critical"));
}

#[tokio::test]
async fn a_change_that_could_not_be_saved_is_saved_without_another_request() {
    let (book, web, id) = serve(Options { session_idle: Duration::from_secs(2), ..Options::default() }).await;
    let session = [("mcp-session-id", &*id)];
    let _keeps_it_alive = web.get("/mcp", &session).await;
    book.is_away.store(true, Relaxed);
    web.post(&session, &request(1, "logging/setLevel", json!({ "level": "critical" }))).await.json().await;
    book.is_away.store(false, Relaxed);
    eventually(async || book.holds("critical")).await;
}

/// Waits until a session's release has begun. The listener has closed by then, so this gives a way to send
/// it a message as another process does.
async fn drain(book: &Arc<Book>) -> (Web, impl AsyncFn(Value) -> u16) {
    let endpoint =
        fixture().into_endpoint(Options { directory: Some(book.clone()), ..Options::default() }).unwrap();
    let web = Web::at(trunkline::http::server::Site::new(endpoint.clone())).await;
    let id = web.open_session(&[], "2025-11-25").await;
    web.stop.cancel();
    soon(book.release_has_begun.cancelled()).await;
    (web, async move |message: Value| {
        let request = axum::http::Request::post("http://localhost/mcp")
            .header("content-type", "application/json")
            .header("mcp-session-id", &id);
        soon(endpoint.handle(request.body(message.to_string()).unwrap())).await.status().as_u16()
    })
}

#[tokio::test]
async fn a_draining_process_claims_no_session_whose_release_is_on_its_way() {
    let book = Arc::<Book>::default();
    let (_web, post) = drain(&book).await;
    post(echo(1, "a")).await;
    assert_eq!(book.steps.lock().unwrap()[1..], ["released", "looked for"]);
}

#[tokio::test]
async fn a_draining_process_releases_no_session_whose_claim_is_on_its_way() {
    let claim_times = [400, 10].map(Duration::from_millis).to_vec().into();
    let book = Arc::new(Book { claim_times, ..Book::default() });
    let _needed = book.needed.lock().await;
    let (_web, post) = drain(&book).await;
    assert_eq!(tokio::join!(post(echo(1, "a")), post(echo(2, "b"))), (200, 200));
    eventually(async || book.steps.lock().unwrap().len() == 7).await;
    assert_eq!(book.steps.lock().unwrap()[4..], ["claimed", "claimed", "released"]);
}

#[tokio::test]
async fn a_draining_process_releases_no_session_before_it_is_entered() {
    let book = Arc::new(Book { is_slow_to_enter: true, ..Book::default() });
    let web = Web::with(fixture(), Options { directory: Some(book.clone()), ..Options::default() }).await;
    let stopping = async {
        book.entering_has_begun.cancelled().await;
        web.stop.cancel();
    };
    let opening = initialize("2025-11-25");
    tokio::join!(web.post(&[], &opening), stopping);
    soon(web.serving).await.unwrap();
    assert_eq!(*book.steps.lock().unwrap(), ["entered", "released"]);
}
