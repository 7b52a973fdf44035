//! An HTTP server's streams: heartbeats, resumption, hanging up, slow readers and shutdown.

use std::time::Duration;

use serde_json::Value;
use trunkline::http::server::{Options, Site};
use trunkline::prelude::*;
use trunkline::{CancellationToken, Limits, Revision};
use trunkline_proto::keys;

use crate::lines::*;
use crate::server::fixture;
use crate::way::{eventually, recorder, refused, said, soon};
use crate::web::{Answer, Relay, Web};

fn listen() -> Value {
    modern(request("l", "subscriptions/listen", json!({ "notifications": { "resourcesListChanged": true } })))
}

fn sampled(question: &Value) -> Value {
    reply(
        question,
        json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "answered" } }),
    )
}

async fn cancellations(web: &Web) -> String {
    text_of(&web.post(&[], &modern(call(9, "cancellations", json!({})))).await.json().await).into()
}

async fn last_of(mut stream: Answer) -> Value {
    let mut last = Value::Null;
    while let event @ Value::Object(_) = stream.next().await {
        last = event;
    }
    last
}

#[tokio::test]
async fn silent_streams_have_heartbeats() {
    let web =
        Web::with(fixture(), Options { heartbeat: Duration::from_millis(10), ..Options::default() }).await;
    let session = [("mcp-session-id", &*web.open_session(&[], "2025-06-18").await)];
    let silent = request(1, "tools/call", json!({ "name": "hang" }));
    for mut stream in [
        web.post(&[], &modern(silent.clone())).await,
        web.post(&session, &silent).await,
        web.get("/mcp", &session).await,
    ] {
        assert_eq!(
            (stream.header("content-type"), stream.header("x-accel-buffering")),
            ("text/event-stream", "no")
        );
        for _ in 0..2 {
            assert!(stream.next_bytes().await.unwrap().starts_with(b":\n\n"));
        }
    }
}

#[tokio::test]
async fn hanging_up_cancels_a_modern_call_and_no_legacy_one() {
    let web = Web::of(fixture()).await;
    let session = [("mcp-session-id", &*web.open_session(&[], "2025-11-25").await)];
    drop(web.post(&session, &call(1, "hang", json!({}))).await);
    drop(web.post(&[], &modern(call(1, "hang", json!({})))).await);
    eventually(async || cancellations(&web).await != "0").await;
    assert_refusal(&web.post(&session, &echo(1, "a")).await.json().await, "still in progress");
    let notice = notification("notifications/cancelled", json!({ "requestId": 1 }));
    assert_eq!(web.post(&session, &notice).await.status, 202);
    eventually(async || cancellations(&web).await == "2").await;
}

#[tokio::test]
async fn a_stream_resumes_after_the_event_that_is_named() {
    let web = Web::of(fixture()).await;
    let session = ("mcp-session-id", &*web.open_session(&[], "2025-11-25").await);
    let mut first = web.post(&[session], &call(1, "count", json!({ "to": 2, "pause_ms": 5 }))).await;
    assert_eq!(first.next().await["params"]["progress"], 1.0);
    let last_id = first.events.last_id.take().unwrap();
    drop(first);
    let mut resumed = web.get("/mcp", &[session, ("last-event-id", &last_id)]).await;
    assert_eq!(resumed.next().await["params"]["_meta"][keys::CHUNK]["text"], "1");
    assert_eq!(text_of(&last_of(resumed).await), "12");
    assert_eq!(web.get("/mcp", &[session, ("last-event-id", "99-1")]).await.status, 400);
}

#[tokio::test]
async fn a_reply_that_is_no_longer_kept_is_refused_and_not_waited_for() {
    let web = Web::with(fixture(), Options { replay_bytes: 10, ..Options::default() }).await;
    let session = ("mcp-session-id", &*web.open_session(&[], "2025-11-25").await);
    assert_eq!(
        text_of(&last_of(web.post(&[session], &call(1, "count", json!({ "to": 1 }))).await).await),
        "1"
    );
    assert_refusal(
        &web.get("/mcp", &[session, ("last-event-id", "2-1")]).await.json().await,
        "no longer be resumed",
    );
}

#[tokio::test]
async fn of_many_streams_that_end_together_only_the_newest_are_kept() {
    let web = Web::of(fixture()).await;
    let (session, mut streams) =
        (("mcp-session-id", &*web.open_session(&[], "2025-11-25").await), Vec::new());
    for id in 1..=33 {
        let mut stream = web.post(&[session], &call(id, "hang", json!({}))).await;
        stream.next().await;
        streams.push((id, stream.events.last_id.clone().unwrap(), stream));
    }
    let mut resumable = Vec::new();
    for (id, place, stream) in streams {
        let cancel =
            json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } });
        web.post(&[session], &cancel).await;
        last_of(stream).await;
        resumable.push(place);
    }
    for (place, status) in resumable.iter().zip([400, 200]) {
        assert_eq!(web.get("/mcp", &[session, ("last-event-id", place)]).await.status, status);
    }
}

#[tokio::test]
async fn a_stranger_who_stalls_in_mid_request_is_cut_off() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let (begun, site) =
        (CancellationToken::new(), Site::new(fixture().into_endpoint(Options::default()).unwrap()));
    let has_begun = begun.clone();
    let web = Web::at(site.with_pages(move |_| {
        begun.cancel();
        Box::pin(std::future::pending())
    }))
    .await;
    let mut stranger = tokio::net::TcpStream::connect(&web.address).await.unwrap();
    stranger
        .write_all(b"POST /form HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf")
        .await
        .unwrap();
    soon(has_begun.cancelled()).await;
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(226)).await;
    tokio::time::resume();
    assert_eq!(soon(stranger.read(&mut [0])).await.unwrap(), 0);
}

#[tokio::test]
async fn our_client_picks_up_a_broken_legacy_stream_and_fails_a_modern_one() {
    let relay = Relay::to(&Web::of(fixture()).await).await;
    let breaking = async |revision| {
        let (client, cut) =
            (Client::builder().revision(revision).connect(&relay.url).await.unwrap(), relay.cut.clone());
        client.on_progress(move |report| {
            if [0.0, 1.0].contains(&report.progress) {
                cut.notify_waiters()
            }
        })
    };
    let (take, chunks) = recorder();
    let legacy = breaking(Revision::LATEST_LEGACY).await.on_chunk(take);
    assert_eq!(soon(said(&legacy, "count", json!({ "to": 3, "pause_ms": 20 }))).await, "123");
    assert_eq!(*chunks.lock().unwrap(), ["1", "2", "3"].map(Content::text));
    assert!(
        soon(refused(&breaking(Revision::LATEST).await, "hang", json!({})))
            .await
            .contains("ended before the reply")
    );
}

#[tokio::test]
async fn a_batch_gets_one_array() {
    let web = Web::of(fixture()).await;
    let session = [("mcp-session-id", &*web.open_session(&[], "2025-03-26").await)];
    let replies = web.post(&session, &json!([echo(1, "a"), echo(2, "b")])).await.json().await;
    assert_eq!([text_of(&replies[0]), text_of(&replies[1])], ["a", "b"]);
    assert_eq!(
        web.post(&session, &json!([notification("notifications/initialized", json!({}))])).await.status,
        202
    );
}

#[tokio::test]
async fn the_old_transport_has_one_stream_and_its_session_ends_with_it() {
    let web = Web::of(fixture()).await;
    let mut stream = web.get("/sse", &[]).await;
    let path = stream.next().await;
    let post = async |message: Value| {
        web.send("POST", path.as_str().unwrap(), &[], message.to_string()).await.status
    };
    assert_eq!(post(initialize("2024-11-05")).await, 202);
    assert_eq!(stream.next().await["result"]["protocolVersion"], "2024-11-05");
    drop(stream);
    eventually(async || post(echo(1, "a")).await == 404).await;
}

#[tokio::test]
async fn a_client_that_takes_no_streams_is_never_waited_for() {
    let web = Web::of(fixture().limits(Limits { max_queue_bytes: 500, ..Limits::default() })).await;
    let only_json = ("accept", "application/json");
    let counted = web.post(&[only_json], &modern(call(1, "count", json!({ "to": 9 })))).await.json().await;
    assert_eq!(text_of(&counted), "123456789");
    assert_eq!(web.post(&[only_json], &listen()).await.status, 406);

    let session = [("mcp-session-id", &*web.open_session(&[], "2025-11-25").await), only_json];
    let (mut own_stream, asking) =
        (web.get("/mcp", &session[..1]).await, call(1, "sample", json!({ "prompt": "a" })));
    let (answer, _) = tokio::join!(web.post(&session, &asking), async {
        web.post(&session, &sampled(&own_stream.next().await)).await
    });
    assert_eq!(text_of(&answer.json().await), "answered");
}

#[tokio::test]
async fn our_client_says_when_notices_were_left_unread_for_too_long() {
    let server = fixture();
    let mut notices = Client::new(server.clone()).listen(trunkline::types::Filter::lists()).await.unwrap();
    (0..4096).for_each(|_| server.resources_changed());
    assert!(!notices.is_overrun());
    server.resources_changed();
    while soon(notices.next()).await.is_some() {}
    assert!(notices.is_overrun());
}

#[tokio::test]
async fn a_listener_that_falls_behind_is_cut_off_and_delays_nobody() {
    let server = fixture().limits(Limits { max_queue_bytes: 10_000, ..Limits::default() });
    let web = Web::of(server.clone()).await;
    let mut stream = web.post(&[], &listen()).await;
    stream.next().await;
    (0..1000).for_each(|_| server.resources_changed());
    assert_eq!(text_of(&web.post(&[], &modern(echo(1, "served"))).await.json().await), "served");
    assert_eq!(stream.next().await, Value::Null);
}

#[tool]
async fn chatter(log: Log, cancel: Cancel, stopped: State<CancellationToken>) {
    while !cancel.is_cancelled() {
        log.info("more");
        tokio::task::yield_now().await;
    }
    stopped.cancel();
}

#[tokio::test]
async fn a_call_whose_stream_is_never_read_is_cancelled() {
    let (stopped, limits) =
        (CancellationToken::new(), Limits { max_queue_bytes: 10_000, ..Limits::default() });
    let server = Server::new("s").state(stopped.clone()).tool(chatter).limits(limits);
    let mut message = modern(call(1, "chatter", json!({})));
    message["params"]["_meta"][keys::LOG_LEVEL] = "info".into();
    let request = axum::http::Request::post("http://localhost/mcp")
        .header("content-type", "application/json")
        .header("mcp-protocol-version", Revision::LATEST.as_str())
        .header("mcp-method", "tools/call")
        .header("mcp-name", "chatter");
    let endpoint = server.into_endpoint(Options::default()).unwrap();
    let unread = endpoint.handle(request.body(message.to_string()).unwrap()).await;
    assert_eq!(unread.status(), 200);
    soon(stopped.cancelled()).await;
}

#[tokio::test]
async fn shutdown_ends_idle_streams_and_lets_calls_finish() {
    let web = Web::of(fixture()).await;
    let session = [("mcp-session-id", &*web.open_session(&[], "2025-11-25").await)];
    let slow = call(1, "count", json!({ "to": 5, "pause_ms": 30 }));
    let (listener, own_stream, old_stream) =
        (web.post(&[], &listen()).await, web.get("/mcp", &session).await, web.get("/sse", &[]).await);
    let calls = [web.post(&[], &modern(slow.clone())).await, web.post(&session, &slow).await];
    web.stop.cancel();
    assert_eq!(last_of(listener).await["result"]["_meta"][keys::SUBSCRIPTION_ID], "l");
    assert_eq!(last_of(own_stream).await, Value::Null);
    for call in calls {
        assert_eq!(text_of(&last_of(call).await), "12345");
    }
    soon(web.serving).await.unwrap();
    drop(old_stream);
    assert!(tokio::net::TcpStream::connect(&web.address).await.is_err());
}

#[tokio::test]
async fn shutdown_cancels_what_outlasts_the_time_to_drain() {
    let server = fixture();
    let web =
        Web::with(server.clone(), Options { drain_time: Duration::from_millis(10), ..Options::default() })
            .await;
    let session = [("mcp-session-id", &*web.open_session(&[], "2025-11-25").await)];
    let hang = call(1, "hang", json!({}));
    let open = [web.post(&[], &modern(hang.clone())).await, web.post(&session, &hang).await];
    web.stop.cancel();
    for stream in open {
        assert_eq!(text_of(&last_of(stream).await), "Stopped.");
    }
    soon(web.serving).await.unwrap();
    assert_eq!(said(&Client::new(server), "cancellations", json!({})).await, "2");
}

#[tokio::test]
async fn a_mounted_endpoint_lets_its_application_shut_down() {
    let endpoint = fixture().into_endpoint(Options::default()).unwrap();
    let url = crate::web::serve_axum(axum::Router::new().route_service("/", endpoint.clone())).await;
    let mut notices = Client::connect(&url).await.unwrap().listen(Default::default()).await.unwrap();
    endpoint.drain();
    assert_eq!(soon(notices.next()).await, None);
}
