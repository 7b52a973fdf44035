//! A server on a byte stream, with a client that writes whatever it likes.

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use trunkline::Revision::{V2025_03_26, V2025_06_18, V2025_11_25};
use trunkline::{Limits, Revision, code};
use trunkline_proto::{MessageLimits, keys};

use crate::lines::*;
use crate::server::fixture;

#[tokio::test]
async fn bad_lines_cost_only_themselves_and_no_error_is_answered() {
    let mut client = Peer::client_of(fixture());
    client.write(format!("\u{feff}{}\r\n\r\n\n", modern(echo(1, "first")))).await;
    assert_eq!(text_of(&client.next().await), "first");
    for broken in [&b"{\"jsonrpc\":\n"[..], b"\xff\xfe\n"] {
        client.write(broken).await;
        let refusal = client.next().await;
        assert_eq!(refusal["error"]["code"], code::PARSE);
        client.send(refusal).await;
    }
    client.write("{\"id\":5,\"error\":{broken\n").await;
    assert_eq!(text_of(&client.ask(modern(echo(2, "last"))).await), "last");
}

#[tokio::test]
async fn a_message_past_a_limit_is_refused_under_its_id() {
    let limits = Limits { message: MessageLimits { max_bytes: 2000, max_depth: 8 }, ..Limits::default() };
    let mut client = Peer::client_of(fixture().limits(limits));
    let deep = call(1, "echo", json!([[[[[[[[]]]]]]]]));
    for (message, setting) in [(echo(1, &"x".repeat(100_000)), "maxMessageBytes"), (deep, "maxDepth")] {
        let refusal = client.ask(modern(message)).await;
        assert_refusal(&refusal, setting);
        assert_eq!(refusal["id"], 1);
    }
    assert_eq!(text_of(&client.ask(modern(echo(2, "fits"))).await), "fits");
}

#[tokio::test]
async fn half_a_request_is_kept_while_a_large_reply_goes_out() {
    let (mut client, large) = (Peer::client_of(fixture()), "x".repeat(1 << 20));
    let second = format!("{}\n", modern(echo(2, "second")));
    client.write(format!("{}\n{}", modern(echo(1, &large)), &second[..40])).await;
    assert_eq!(text_of(&client.next().await), large);
    client.write(&second[40..]).await;
    assert_eq!(text_of(&client.next().await), "second");
}

#[tokio::test]
async fn an_id_of_zero_can_be_cancelled_and_then_nothing_more_is_said_of_it() {
    for (mut client, era) in [
        (Peer::client_of(fixture()), modern as fn(Value) -> Value),
        (Peer::in_session(fixture(), V2025_11_25).await, |request| request),
    ] {
        for id in [json!(0), json!("0")] {
            assert_eq!(
                client.ask(era(call(id.clone(), "hang", json!({})))).await["params"]["progressToken"],
                id
            );
        }
        assert_refusal(&client.ask(era(echo(0, "again"))).await, "still in progress");
        client.send(notification("notifications/cancelled", json!({ "requestId": 0 }))).await;
        let counted = client.ask(era(call("1", "cancellations", json!({})))).await;
        assert_eq!((&counted["id"], text_of(&counted)), (&json!("1"), "1"));
    }
}

#[tokio::test]
async fn calls_past_the_limit_are_refused() {
    let mut client = Peer::client_of(fixture().limits(Limits { max_calls: 1, ..Limits::default() }));
    client.ask(modern(call(1, "hang", json!({})))).await;
    assert_refusal(&client.ask(modern(echo(2, "more"))).await, "maxCalls");
}

#[tokio::test]
async fn only_one_revision_has_batches() {
    let batch = json!([
        echo(1, "a"),
        notification("notifications/novel", json!({})),
        7,
        request(2, "ping", json!({}))
    ]);
    let replies = Peer::in_session(fixture(), V2025_03_26).await.ask(batch.clone()).await;
    assert_eq!(
        (text_of(&replies[0]), &replies[1]["error"]["code"], &replies[2]["id"]),
        ("a", &json!(-32600), &json!(2))
    );
    assert_refusal(&Peer::in_session(fixture(), V2025_06_18).await.ask(batch).await, "2025-03-26 only");
}

#[tokio::test]
async fn each_opening_gets_the_revision_or_the_refusal_that_fits() {
    let mut future = modern(echo(1, "a"));
    future["params"]["_meta"][keys::PROTOCOL_VERSION] = "2099-01-01".into();
    let (all, only_modern) = (&Revision::ALL[..], &[Revision::LATEST][..]);
    for (offered, message, place, meant) in [
        (all, initialize("1999-01-01"), "/result/protocolVersion", json!("2025-11-25")),
        (&[V2025_03_26], initialize("2025-11-25"), "/result/protocolVersion", json!("2025-03-26")),
        (only_modern, initialize("2025-11-25"), "/error/data/supported", json!(["2026-07-28"])),
        (all, future, "/error/code", json!(code::UNSUPPORTED_VERSION)),
        (all, echo(1, "a"), "/error/code", json!(code::INVALID_PARAMS)),
        (all, request(1, "ping", json!({})), "/result", json!({})),
        (all, modern(request(1, "ping", json!({}))), "/error/code", json!(code::METHOD_NOT_FOUND)),
    ] {
        let reply = Peer::client_of(fixture().revisions(offered)).ask(message).await;
        assert_eq!(reply.pointer(place), Some(&meant), "{reply}");
    }
}

#[tokio::test]
async fn when_the_input_ends_calls_finish_and_listeners_are_closed() {
    let mut client = Peer::client_of(fixture());
    client.ask(modern(request("l", "subscriptions/listen", json!({ "notifications": {} })))).await;
    client
        .send(modern(request(
            1,
            "tools/call",
            json!({ "name": "count", "arguments": { "to": 2, "pause_ms": 20 } }),
        )))
        .await;
    client.0.shutdown().await.unwrap();
    assert_eq!(client.next().await["result"]["_meta"][keys::SUBSCRIPTION_ID], "l");
    assert_eq!(text_of(&client.next().await), "12");
    assert_eq!(client.next().await, Value::Null);
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_slows_its_call_and_loses_nothing() {
    let mut client =
        Peer::client_of(fixture().limits(Limits { max_queue_bytes: 10_000, ..Limits::default() }));
    client.send(modern(call(1, "count", json!({ "to": 500 })))).await;
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    for _ in 0..1000 {
        client.expect("notifications/progress").await;
    }
    assert!(text_of(&client.next().await).ends_with("499500"));
}

#[tokio::test]
async fn a_listener_that_does_not_read_is_cut_off() {
    let server = fixture().limits(Limits { max_queue_bytes: 10_000, ..Limits::default() });
    let mut client = Peer::client_of(server.clone());
    client
        .ask(modern(request(
            1,
            "subscriptions/listen",
            json!({ "notifications": { "resourcesListChanged": true } }),
        )))
        .await;
    (0..1000).for_each(|_| server.resources_changed());
    let mut received = 0;
    while !client.next().await.is_null() {
        received += 1;
    }
    assert!(received < 100, "{received}");
}
