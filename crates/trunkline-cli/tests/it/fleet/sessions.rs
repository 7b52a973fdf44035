//! A legacy session is served by any node, and outlives the one that opened it.

use reqwest::Method;

use super::*;

async fn stream(raw: &Raw, node: &Server) -> Events {
    Events::of(raw.begin(Method::GET, node.url()).send().await.unwrap())
}

fn call(name: &str, arguments: Value) -> Value {
    request("tools/call", json!({ "name": name, "arguments": arguments }))
}

/// Only the session then depends on its node.
fn site_with_a_child_for_each_session() -> Option<Site> {
    site(json!({ "f": legacy_fixture() }), json!({ "servers": { "f": { "instance": "per-client" } } }))
}

#[tokio::test]
async fn each_message_of_a_call_may_come_to_another_node() {
    let Some(site) = site(json!({ "f": legacy_fixture() }), json!({})) else { return };
    let [a, b, c] = nodes(&site);
    let raw = Raw::with_session(&a).await;
    let mut events = Events::of(raw.post(&b, call("f__sample", json!({ "prompt": "hi" }))).await);
    let question = events.until("sampling/createMessage").await;
    let answer = json!({ "jsonrpc": "2.0", "id": question["id"], "result": sampled("heard") });
    assert_eq!(raw.post(&c, answer).await.status(), StatusCode::ACCEPTED);
    assert_eq!(events.until("result").await["result"]["content"][0]["text"], "heard");

    let ping = || request("ping", json!({}));
    let stranger = Raw { token: key(&site, "eve"), session: raw.session.clone() };
    assert_eq!(stranger.post(&b, ping()).await.status(), StatusCode::NOT_FOUND);
    assert_eq!(raw.begin(Method::DELETE, c.url()).send().await.unwrap().status(), StatusCode::OK);
    for node in [&a, &b, &c] {
        assert_eq!(raw.post(node, ping()).await.status(), StatusCode::NOT_FOUND);
    }
}

#[tokio::test]
async fn a_session_keeps_its_subscriptions_when_its_node_is_killed() {
    let Some(site) = site(json!({ "m": mock(json!({ "uris": ["note://1"] })) }), json!({})) else { return };
    let [a, b, c] = nodes(&site);
    let raw = Raw::with_session(&a).await;
    raw.post(&b, request("resources/subscribe", json!({ "uri": "note://1" })))
        .await
        .error_for_status()
        .unwrap();
    let mut before = stream(&raw, &c).await;
    raw.post(&b, call("m__update", json!({ "uri": "note://1" }))).await;
    before.until("resources/updated").await;

    signal(&a, Signal::KILL);
    while before.next().await.is_some() {}
    let mut after = stream(&raw, &c).await;
    assert_eq!(after.until("resources/updated").await["params"]["uri"], "note://1", "it may have missed one");
    raw.post(&b, call("m__update", json!({ "uri": "note://1/part" }))).await;
    after.until("note://1/part").await;
}

#[tokio::test]
async fn a_call_whose_session_dies_with_its_node_gets_an_error() {
    let Some(site) = site(json!({ "f": legacy_fixture() }), json!({})) else { return };
    let [a, b] = nodes(&site);
    let raw = Raw::with_session(&a).await;
    let mut events = Events::of(raw.post(&b, call("f__sample", json!({ "prompt": "hi" }))).await);
    events.until("sampling/createMessage").await;
    signal(&a, Signal::KILL);
    let reply = events.until("error").await;
    assert_eq!(reply["id"], 1);
    assert_eq!(reply["error"]["message"], "the node that held this session is gone: the call may have run");
}

#[tokio::test]
async fn an_answer_that_waited_at_a_paused_holder_reaches_the_next_one() {
    let Some(site) = site_with_a_child_for_each_session() else { return };
    let [a, b] = nodes(&site);
    let raw = Raw::with_session(&a).await;
    signal(&a, Signal::STOP);
    let mut events = Events::of(raw.post(&b, call("f__sample", json!({ "prompt": "hi" }))).await);
    let question = events.until("sampling/createMessage").await;
    let answer = json!({ "jsonrpc": "2.0", "id": question["id"], "result": sampled("heard") });
    assert_eq!(as_it_resumes(&a, raw.post(&a, answer)).await.status(), StatusCode::ACCEPTED);
    assert_eq!(events.until("result").await["result"]["content"][0]["text"], "heard");
}

#[tokio::test]
async fn an_answer_to_a_former_holder_is_refused_and_a_late_one_is_not() {
    let Some(site) = site_with_a_child_for_each_session() else { return };
    let [a, b] = nodes(&site);
    let raw = Raw::with_session(&a).await;
    let ask = async |node| {
        let mut events = Events::of(raw.post(node, call("f__sample", json!({ "prompt": "hi" }))).await);
        let question = events.until("sampling/createMessage").await;
        json!({ "jsonrpc": "2.0", "id": question["id"], "result": sampled("heard") })
    };
    let to_the_first = ask(&a).await;
    signal(&a, Signal::KILL);
    let refused = raw.post(&b, to_the_first).await;
    assert_eq!(refused.status(), StatusCode::CONFLICT);
    assert!(refused.text().await.unwrap().contains("another node asked that question"));

    let to_the_second = ask(&b).await;
    assert_eq!(raw.post(&b, to_the_second.clone()).await.status(), StatusCode::ACCEPTED);
    assert_eq!(raw.post(&b, to_the_second).await.status(), StatusCode::ACCEPTED);
}

#[tokio::test]
async fn a_change_that_is_saved_after_its_session_has_ended_does_not_bring_it_back() {
    let Some(site) = site(json!({ "f": legacy_fixture() }), json!({})) else { return };
    let [a, b] = nodes(&site);
    let raw = Raw::new(FLEET_TOKEN).initialize(&a, "2025-03-26").await.unwrap();
    let mut change = request("logging/setLevel", json!({ "level": "info" }));
    change["id"] = 2.into();
    let mut events =
        Events::of(raw.post(&a, json!([change, call("f__sample", json!({ "prompt": "hi" }))])).await);
    events.until("sampling/createMessage").await;
    assert_eq!(raw.begin(Method::DELETE, a.url()).send().await.unwrap().status(), StatusCode::OK);
    while events.next().await.is_some() {}
    assert_eq!(raw.post(&b, request("ping", json!({}))).await.status(), StatusCode::NOT_FOUND);
}

#[tokio::test]
async fn the_messages_of_an_old_sse_session_find_its_stream() {
    let Some(site) = site(json!({}), json!({})) else { return };
    let ([a, b], raw) = (nodes(&site), Raw::new(FLEET_TOKEN));
    let opened = raw.begin(Method::GET, &format!("http://{}/sse", a.address())).send().await;
    let mut events = Events::of(opened.unwrap());
    let messages = format!("http://{}{}", b.address(), events.next().await.unwrap());
    let ping =
        async || raw.begin(Method::POST, &messages).json(&request("ping", json!({}))).send().await.unwrap();
    assert_eq!(ping().await.status(), StatusCode::ACCEPTED);
    assert_eq!(events.until("result").await["id"], 1);
    drop(events);
    a.stop();
    assert_eq!(ping().await.status(), StatusCode::NOT_FOUND);
}
