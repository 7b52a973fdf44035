//! The client, with servers on a byte stream that misbehave as real ones do. The clock is simulated.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::Value;
use trunkline::prelude::*;
use trunkline::types::Filter;
use trunkline::{ClientBuilder, Context, Limits, Method, Object, Request, Revision, RpcError, Service, code};
use trunkline_core::connect::{Connection, Options, over_stream};
use trunkline_core::{Answerer, BoxFuture, CancellationToken};
use trunkline_proto::{Fault, Reply};

use crate::lines::*;
use crate::server::fixture;
use crate::way::{answering, refused, said, soon};

/// Connects while `opening` plays the server.
async fn connect(
    builder: ClientBuilder,
    opening: impl AsyncFnOnce(&mut Peer),
) -> (Result<Client, RpcError>, Peer) {
    let (mut server, stream) = Peer::new();
    let dial = over_stream(stream);
    (tokio::join!(builder.dial(&dial), opening(&mut server)).0, server)
}

async fn shake_hands(server: &mut Peer, revision: &str) {
    let asked = server.expect("initialize").await;
    server.send(initialized(&asked, revision)).await;
}

async fn legacy_connection() -> (Connection, Peer) {
    let (mut server, stream) = Peer::new();
    let (dial, options) = (over_stream(stream), Options { expect_legacy: true, ..Options::default() });
    let connection =
        tokio::join!(Connection::open(&dial, options), shake_hands(&mut server, "2025-11-25")).0.unwrap();
    server.expect("notifications/initialized").await;
    (connection, server)
}

async fn legacy() -> (Client, Peer) {
    let (connection, server) = legacy_connection().await;
    (answering().attach(connection), server)
}

#[tokio::test(start_paused = true)]
async fn an_error_silence_or_an_empty_result_leads_to_the_handshake() {
    let meetings: [fn(&Value) -> Value; 4] = [
        |probe| error(probe, -32601, json!(null)),
        |probe| error(probe, -32022, json!({ "supported": ["2025-06-18"] })),
        |probe| reply(probe, json!({})),
        |_| json!("silence"),
    ];
    for meet in meetings {
        let (client, _server) = connect(Client::builder(), async |server| {
            let probe = server.expect("server/discover").await;
            server.send(meet(&probe)).await;
            shake_hands(server, "2025-06-18").await;
        })
        .await;
        assert_eq!(client.unwrap().revision(), Revision::V2025_06_18);
    }
}

#[tokio::test(start_paused = true)]
async fn a_modern_error_leads_to_no_handshake() {
    for code in -32022..=-32020 {
        let (client, mut server) = connect(Client::builder(), async |server| {
            let probe = server.expect("server/discover").await;
            server.send(error(&probe, code, json!({ "supported": ["2099-01-01"] }))).await;
        })
        .await;
        assert_eq!((client.err().unwrap().code, server.next().await), (code, Value::Null));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_starter_that_refuses_the_handshake_is_modern() {
    let (client, _server) = connect(Client::builder(), async |server| {
        let (probe, handshake) = (server.expect("server/discover").await, server.expect("initialize").await);
        server.send(discovered(&probe)).await;
        let again = server.ask(error(&handshake, -32022, json!({ "supported": ["2026-07-28"] }))).await;
        server.send(discovered(&again)).await;
    })
    .await;
    assert_eq!(client.unwrap().revision(), Revision::LATEST);
}

#[tokio::test(start_paused = true)]
async fn a_later_revision_than_was_asked_for_is_taken_if_we_speak_it() {
    let asking = || Client::builder().revision(Revision::V2025_03_26);
    let (client, _) = connect(asking(), async |server| shake_hands(server, "2025-11-25").await).await;
    assert_eq!(client.unwrap().revision(), Revision::V2025_11_25);
    let error =
        connect(asking(), async |server| shake_hands(server, "2099-01-01").await).await.0.err().unwrap();
    assert!(error.message.contains("2025-03-26") && error.message.contains("2099-01-01"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn noise_is_skipped_and_no_reply_leaves_its_caller_hanging() {
    let (client, mut server) = legacy().await;
    let cases: [(&[u8], &str); 5] = [
        (br#""result":{"content":[{"type":"text","text":"cut \ud83d"}]}"#, "cut \u{fffd}"),
        (b"\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"caf\xe9\"}]}", "caf\u{fffd}"),
        (br#""result":{"content":[],"n":NaN}"#, "the server's reply cannot be read"),
        (br#""result":{"content":7}"#, "the server's result has the wrong shape"),
        (br#""error":"plain words""#, "plain words"),
    ];
    for (body, meant) in cases {
        let (outcome, ()) = tokio::join!(client.call("t", ()), async {
            let id = server.expect("tools/call").await["id"].clone();
            server.write("server v1.2\n{\"level\":\"info\"}\n[1]\n{\"id\":999,\"result\":{}}\n").await;
            server.write([format!("{{\"id\":\"{id}\",").as_bytes(), body, b"}\r\n"].concat()).await;
        });
        let words = outcome.map_or_else(|error| error.message, |result| result.text());
        assert!(words.starts_with(meant), "{words}");
    }
}

#[tokio::test(start_paused = true)]
async fn null_from_a_legacy_server_is_no_structured_content() {
    let (client, mut server) = legacy().await;
    let (result, ()) = tokio::join!(client.call("t", ()), async {
        let asked = server.next().await;
        server
            .send(reply(&asked, json!({ "content": null, "structuredContent": null, "isError": null })))
            .await;
    });
    assert_eq!(result, Ok(Default::default()));
}

#[tokio::test(start_paused = true)]
async fn a_bad_tool_or_a_circle_of_cursors_costs_only_itself() {
    let (client, mut server) = legacy().await;
    let (tools, ()) = tokio::join!(client.tools(), async {
        for tools in [json!([{ "name": "a" }, { "nameless": true }]), json!([7, { "name": "b" }])] {
            let asked = server.expect("tools/list").await;
            server.send(reply(&asked, json!({ "tools": tools, "nextCursor": "same" }))).await;
        }
    });
    assert_eq!(tools.unwrap().iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_can_know_of_an_item_that_cannot_be_read() {
    let (client, mut server) = legacy().await;
    let (items, ()) = tokio::join!(client.list_each::<trunkline::types::Tool>("tools/list".into()), async {
        let asked = server.expect("tools/list").await;
        server.send(reply(&asked, json!({ "tools": [{ "name": "a" }, { "name": 7 }] }))).await;
    });
    let [good, bad] = items.unwrap().try_into().unwrap();
    assert_eq!(good.unwrap().name, "a");
    assert_eq!(bad.unwrap_err().data.unwrap().to_string(), r#"{"name":7}"#);
}

#[tokio::test(start_paused = true)]
async fn a_refused_ping_is_a_sign_of_life_and_silence_is_not() {
    let (connection, mut server) = legacy_connection().await;
    let patience = Duration::from_secs(1);
    let (is_alive, ()) = tokio::join!(connection.is_responsive(patience), async {
        let ping = server.expect("ping").await;
        server.send(error(&ping, -32601, json!(null))).await;
    });
    assert!(is_alive);
    assert_eq!(server.ask(request("p", "ping", json!({}))).await, reply(&json!({ "id": "p" }), json!({})));
    assert!(!connection.is_responsive(patience).await);
}

#[tokio::test(start_paused = true)]
async fn progress_extends_the_timeout_up_to_the_maximum() {
    let limits = Limits {
        call_timeout: Duration::from_secs(10),
        max_call_time: Duration::from_secs(100),
        ..Limits::default()
    };
    let stream = Peer::client_of(fixture()).0.into_inner();
    let deaf = Client::builder().limits(limits).dial(&over_stream(stream)).await.unwrap();
    let (hearing, count) = (deaf.on_progress(|_| {}), |to| json!({ "to": to, "pause_ms": 9000 }));
    assert_eq!(said(&hearing, "count", count(5)).await, "12345");
    assert!(refused(&hearing, "count", count(50)).await.contains("maxCallSeconds"));
    assert!(refused(&hearing, "hang", json!({})).await.contains("callTimeoutSeconds"));
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(said(&deaf, "cancellations", json!({})).await, "1");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_asks_for_ever_is_stopped_in_either_era() {
    let question = json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": "a" } }], "maxTokens": 1 });
    let (client, mut server) = legacy().await;
    let (words, ()) = tokio::join!(refused(&client, "t", json!({})), async {
        server.expect("tools/call").await;
        while server.ask(request(1, "sampling/createMessage", question.clone())).await.get("result").is_some()
        {
        }
    });
    assert!(words.contains("after 10 rounds"), "{words}");

    let (client, mut server) = connect(answering(), async |server| {
        let probe = server.next().await;
        server.send(discovered(&probe)).await;
    })
    .await;
    tokio::spawn(async move {
        loop {
            let asked = server.next().await;
            server
                .send(reply(&asked, json!({ "resultType": "input_required", "requestState": "more" })))
                .await;
        }
    });
    assert!(refused(&client.unwrap(), "t", json!({})).await.contains("after 10 rounds"));
}

#[tokio::test(start_paused = true)]
async fn a_refused_resource_does_not_cost_a_listener_the_others() {
    let (client, mut server) = legacy().await;
    let (notices, ()) = tokio::join!(client.listen(Filter::resources(["x:gone", "x:here"])), async {
        let gone = server.expect("resources/subscribe").await;
        let here = server.ask(error(&gone, -32002, json!(null))).await;
        server.send(reply(&here, json!({}))).await;
    });
    assert_eq!(notices.unwrap().agreed, Filter::resources(["x:here"]));
    assert_eq!(server.expect("resources/unsubscribe").await["params"]["uri"], "x:here");
}

#[tokio::test(start_paused = true)]
async fn the_questions_of_many_calls_do_not_use_up_the_rounds_of_one() {
    let question = json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": "a" } }], "maxTokens": 1 });
    let (client, mut server) = legacy().await;
    let calls = futures_util::future::join_all((0..20).map(|_| said(&client, "t", json!({}))));
    let (results, ()) = tokio::join!(calls, async {
        let mut waiting = Vec::new();
        while waiting.len() < 20 {
            waiting.push(server.expect("tools/call").await);
        }
        for id in 0..20 {
            let answer = server.ask(request(id, "sampling/createMessage", question.clone())).await;
            assert!(answer.get("result").is_some(), "{answer}");
        }
        for call in &waiting {
            server.send(reply(call, text_result("done"))).await;
        }
    });
    assert_eq!(results, ["done"; 20]);
}

#[tokio::test(start_paused = true)]
async fn a_question_outlives_the_call_that_it_was_wrongly_given_to() {
    let (connection, mut server) = legacy_connection().await;
    let mut cx = Context::default();
    cx.capabilities = Object::of(&json!({ "sampling": {} })).into();
    let call =
        || connection.call(Request::new(Method::CallTool, Object::new().with("name", "t")), cx.clone());
    let (quick, asking, ()) = tokio::join!(biased; call(), soon(call()), async {
        let (quick, _) = (server.next().await, server.next().await);
        server.write(format!("{}\n{}\n", request(1, "sampling/createMessage", json!({})), reply(&quick, json!({})))).await;
    });
    assert_eq!((quick.unwrap(), asking.unwrap().get_object("inputRequests").len()), (Object::complete(), 1));
}

/// Never answers, and says that its caller has gone a little after `0` fires.
struct Leaving(CancellationToken, Arc<AtomicUsize>);

impl Answerer for Leaving {
    fn answer(&self, _: Request) -> BoxFuture<'_, Reply> {
        self.1.fetch_add(1, SeqCst);
        Box::pin(async {
            self.0.cancelled().await;
            tokio::time::sleep(Duration::from_millis(1)).await;
            Err(RpcError::fault(Fault::Lost, "gone"))
        })
    }
}

#[tokio::test(start_paused = true)]
async fn the_question_of_a_cancelled_call_goes_to_another_only_if_they_may_have_been_swapped() {
    for (are_sent_together, questions_in_all) in [(false, 2), (true, 3)] {
        let ((connection, mut server), asked) = (legacy_connection().await, Arc::new(AtomicUsize::new(0)));
        let pause = || tokio::time::sleep(Duration::from_millis(10));
        let call = async |server: &mut Peer| {
            let (mut cx, connection) = (Context::default(), connection.clone());
            cx.capabilities = Object::of(&json!({ "sampling": {} })).into();
            cx.answerer = Some(Arc::new(Leaving(cx.cancel.clone(), asked.clone())));
            let (cancel, call) =
                (cx.cancel.clone(), Request::new(Method::CallTool, Object::new().with("name", "t")));
            tokio::spawn(async move { connection.call(call, cx).await });
            server.expect("tools/call").await;
            cancel
        };
        let mut questions = [1, 2].map(|id| request(id, "sampling/createMessage", json!({}))).into_iter();
        call(&mut server).await;
        if !are_sent_together {
            server.send(questions.next().unwrap()).await;
            pause().await;
        }
        let second = call(&mut server).await;
        for question in questions {
            server.send(question).await;
        }
        pause().await;
        second.cancel();
        pause().await;
        assert_eq!(asked.load(SeqCst), questions_in_all);
    }
}

#[tokio::test(start_paused = true)]
async fn the_retired_demand_for_a_visit_becomes_a_question() {
    let (connection, mut server) = legacy_connection().await;
    let mut cx = Context::new(Arc::new(User::named("ada")));
    cx.capabilities = Object::of(&json!({ "elicitation": { "url": {} } })).into();
    let page =
        json!({ "mode": "url", "url": "https://example.com", "message": "Sign in.", "elicitationId": "e" });
    let call = Request::new(Method::CallTool, Object::new().with("name", "t"));
    let (result, ()) = tokio::join!(connection.call(call, cx), async {
        let asked = server.expect("tools/call").await;
        server.send(error(&asked, code::URL_REQUIRED, json!({ "elicitations": [page] }))).await;
    });
    let question = &result.unwrap().to_json().to_value()["inputRequests"]["visit-0"]["params"];
    assert_eq!(*question, json!({ "mode": "url", "url": "https://example.com", "message": "Sign in." }));
}
