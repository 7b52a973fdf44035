//! A node that is told to stop, and a database that goes away.

use super::*;

async fn readiness(node: &Server) -> Option<StatusCode> {
    let probe = Raw::new("").begin(reqwest::Method::GET, &format!("http://{}/readyz", node.address()));
    probe.send().await.ok().map(|response| response.status())
}

#[tokio::test]
async fn a_draining_node_says_so_and_goes_on_serving_for_its_notice() {
    let Some(site) = site(json!({ "m": mock(json!({})) }), json!({})) else { return };
    let node = Server::start(site.node("node0", 0, 0).args(["--drain-notice", "600"]));
    eventually("it is ready", async || readiness(&node).await == Some(StatusCode::OK)).await;
    signal(&node, Signal::TERM);
    eventually("it is not ready", async || readiness(&node).await == Some(StatusCode::SERVICE_UNAVAILABLE))
        .await;
    assert_eq!(text(&client(&node, FLEET_TOKEN).await, "m__echo", json!({})).await, "mock");
    signal(&node, Signal::KILL);
}

#[tokio::test]
async fn a_draining_node_waits_for_the_answer_to_its_question() {
    let servers = json!({ "f": legacy_fixture(), "m": mock(json!({})), "stateless": modern_mock() });
    let Some(site) = site(servers, json!({})) else { return };
    let ([a, b], token) = (nodes(&site), key(&site, "ada"));
    let (ada, call) = (Raw::new(&token), json!({ "name": "f__sample", "arguments": { "prompt": "hi" } }));
    let retry = answered(call.clone(), &ada.call(&a, call).await, sampled("late"));
    let greet = json!({ "name": "stateless__greet" });
    let stateless_retry = answered(greet.clone(), &ada.call(&a, greet).await, sampled("anywhere"));
    let first = text(&client(&a, &token).await, "m__pid", json!({})).await;

    signal(&a, Signal::TERM);
    let through_b = client(&b, &token).await;
    eventually("new calls go to a new child", async || text(&through_b, "m__pid", json!({})).await != first)
        .await;
    assert_eq!(ada.call(&b, stateless_retry).await["result"]["content"][0]["text"], "anywhere");
    assert_eq!(ada.call(&b, retry).await["result"]["content"][0]["text"], "late");
    assert!(a.stop().success());
}

#[tokio::test]
async fn a_draining_node_waits_too_if_its_last_call_ends_with_a_question() {
    let Some(site) = site(json!({ "m": modern_mock() }), json!({})) else { return };
    let ([a, b], ada) = (nodes(&site), Raw::new(&key(&site, "ada")));
    ada.call(&a, json!({ "name": "m__greet" })).await;
    let call = json!({ "name": "m__greet", "arguments": { "after": 3 } });
    let stopping = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        signal(&a, Signal::TERM);
    };
    let (asking, ()) = tokio::join!(ada.call(&a, call.clone()), stopping);
    tokio::time::sleep(Duration::from_millis(500)).await;
    let reply = ada.call(&b, answered(call, &asking, sampled("late"))).await;
    assert_eq!(reply["result"]["content"][0]["text"], "late", "{reply}");
    assert!(a.stop().success());
}

#[tokio::test]
async fn nothing_runs_while_the_database_is_away_and_all_is_as_before_when_it_is_back() {
    let Some(mut database) = Postgres::start() else { return };
    let config = json!({ "mcpServers": { "m": mock(json!({})), "f": legacy_fixture() }, "trunkline": { "store": "${DATABASE_URL}" } });
    let site = Site::new(TRUNKLINE, &config.to_string(), database.url());
    let ([a, b], ada) = (nodes(&site), key(&site, "ada"));
    let (through_a, through_b) = (client(&a, &ada).await, client(&b, &ada).await);
    let child = text(&through_a, "m__pid", json!({})).await;
    let session = Raw::new(&ada).initialize(&a, "2025-11-25").await.unwrap();
    let call = json!({ "name": "f__sample", "arguments": { "prompt": "hi" } });
    let mut running = Events::of(session.post(&a, request("tools/call", call)).await);
    let question = running.until("sampling/createMessage").await;
    let mut endless = through_a.listen(trunkline::types::Filter::lists()).await.unwrap();

    database.kill();
    let opened = Raw::new(FLEET_TOKEN).initialize(&a, "2025-11-25").await;
    assert_eq!(opened.err(), Some(StatusCode::SERVICE_UNAVAILABLE), "no other node could find it");
    for caller in [&through_a, &through_b] {
        assert!(caller.call("m__crash", json!({})).await.is_err());
    }
    eventually("it is not ready", async || readiness(&b).await == Some(StatusCode::SERVICE_UNAVAILABLE))
        .await;
    while endless.next().await.is_some() {}

    database.start_again();
    eventually("calls run again", async || through_b.call("m__echo", json!({})).await.is_ok()).await;
    assert_eq!(text(&through_b, "m__pid", json!({})).await, child, "the child never got the call to crash");
    let answer = json!({ "jsonrpc": "2.0", "id": question["id"], "result": sampled("outlasted") });
    assert_eq!(session.post(&b, answer).await.status(), StatusCode::ACCEPTED);
    assert_eq!(running.until("result").await["result"]["content"][0]["text"], "outlasted");
}

#[test]
fn systemd_accepts_the_unit() {
    let Some(analyze) = trunkline_testkit::find_program("systemd-analyze") else { return };
    let folder = tempfile::tempdir().unwrap();
    let unit =
        std::fs::read_to_string(trunkline_testkit::repository().join("deploy/trunkline.service")).unwrap();
    let path = folder.path().join("trunkline.service");
    std::fs::write(&path, unit.replace("/usr/local/bin/trunkline", TRUNKLINE)).unwrap();
    let output = trunkline_testkit::output_of(std::process::Command::new(analyze).arg("verify").arg(path));
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !complaints.contains("trunkline.service"), "{complaints}");
}
