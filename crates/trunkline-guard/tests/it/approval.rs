use std::io::{Read, Write};

use serde_json::{Value, json};
use trunkline_core::Context;
use trunkline_guard::{Waiting, method};
use trunkline_proto::{Capabilities, Json, Object, Reply};
use trunkline_testkit::{Place, on_both_stores};

use crate::{Rig, assert_refused, caller, eventually, request, tool};

on_both_stores!(
    an_approval_covers_one_call_once,
    a_late_or_negative_answer_runs_nothing,
    an_approval_lasts_through_the_servers_own_questions,
    a_client_without_forms_waits_for_an_administrator,
    named_approvers_are_asked_in_the_callers_place,
    a_call_that_was_given_up_or_blocked_never_runs,
    the_webhook_announces_a_call_without_its_arguments,
);

const ARGUMENTS: &str = r#"{"n":9007199254740993,"path":"a"}"#;

async fn asking(place: Place, approval: Value) -> Rig {
    let rules =
        json!([{ "tools": "a__pay", "approvers": "group:bob-team", "action": "ask" }, { "action": "ask" }]);
    Rig::on(place, json!({ "rules": rules, "approval": approval })).await
}

fn with_forms(user: &str) -> Context {
    let mut cx = caller(user);
    cx.capabilities = Capabilities::new(Json::literal(r#"{"elicitation":{}}"#)).unwrap();
    cx
}

impl Rig {
    async fn first_round(&self, arguments: &str) -> Object {
        self.send(&tool("a__b"), request("a__b", arguments), with_forms("ada")).await.unwrap()
    }

    async fn retry(&self, user: &str, arguments: &str, asked: &Object, answer: Value) -> Reply {
        let mut retry = request("a__b", arguments);
        retry.params.set("requestState", asked.get("requestState").unwrap().clone());
        let answers = asked.get_object("inputRequests").into_iter().map(|(key, _)| (key, answer.clone()));
        retry.params.set("inputResponses", answers.collect::<Object>());
        self.send(&tool("a__b"), retry, with_forms(user)).await
    }

    async fn waiting(&self) -> Vec<Waiting> {
        self.admin::<Object>(method::WAITING, json!({})).await.get("waiting").unwrap().decode().unwrap()
    }

    pub async fn first_waiting(&self) -> Waiting {
        eventually(async || self.waiting().await.pop()).await
    }
}

fn yes() -> Value {
    json!({ "action": "accept", "content": { "approve": true } })
}

async fn an_approval_covers_one_call_once(place: Place) {
    let rig = asking(place, json!({})).await;
    let asked = rig.first_round(ARGUMENTS).await;
    let question =
        asked.get("inputRequests").unwrap().at(&["trunkline.approval", "params", "message"]).unwrap();
    assert_eq!(question.as_str().unwrap(), format!("Allow this call of a__b?\n\nArguments: {ARGUMENTS}"));

    assert_refused(rig.retry("ada", r#"{"n":9007199254740992,"path":"a"}"#, &asked, yes()).await, "foreign");
    assert_refused(rig.retry("eve", ARGUMENTS, &asked, yes()).await, "foreign");
    assert_eq!(rig.reached(), 0);
    rig.retry("ada", ARGUMENTS, &asked, yes()).await.unwrap();
    let other_node = rig.another(json!({ "rules": [{ "action": "ask" }] })).await;
    assert_refused(other_node.retry("ada", ARGUMENTS, &asked, yes()).await, "has been used");
    assert_eq!(*rig.callee.0.lock(), [request("a__b", ARGUMENTS).params]);
    assert_eq!(rig.log(json!({ "outcome": "ok" })).await[0].approved_by.as_deref(), Some("ada"));
}

async fn a_late_or_negative_answer_runs_nothing(place: Place) {
    let rig = asking(place.anew(), json!({ "timeoutSeconds": 0 })).await;
    assert_refused(rig.retry("ada", "{}", &rig.first_round("{}").await, yes()).await, "expired");
    assert_refused(rig.call("ada", "a__b", "{}").await, "nobody ran `trunkline approve`");

    let rig = asking(place, json!({})).await;
    for answer in [
        json!({ "action": "decline", "content": { "approve": true } }),
        json!({ "action": "accept", "content": { "approve": false } }),
        json!({ "action": "accept" }),
    ] {
        assert_refused(rig.retry("ada", "{}", &rig.first_round("{}").await, answer).await, "declined");
    }
    assert_refused(rig.call("ada", "a__b", r#"{"a":1,"a":2}"#).await, "occurs twice");
    assert_eq!(rig.reached(), 0);
}

async fn an_approval_lasts_through_the_servers_own_questions(place: Place) {
    let (rig, arguments) = (asking(place, json!({})).await, r#"{"ask":true}"#);
    let second = rig.retry("ada", arguments, &rig.first_round(arguments).await, yes()).await.unwrap();
    assert!(!rig.retry("ada", arguments, &second, json!({})).await.unwrap().has("requestState"));
    assert_eq!(rig.callee.0.lock()[1].get_str("requestState").unwrap(), "callee's");
    assert_refused(rig.retry("ada", arguments, &second, json!({})).await, "has been used");
}

async fn a_client_without_forms_waits_for_an_administrator(place: Place) {
    let rig = asking(place, json!({ "maxWaiting": 1 })).await;
    let elsewhere = rig.another(json!({})).await;
    for (verdict, reached) in [(method::DECLINE, 0), (method::APPROVE, 1)] {
        let call = rig.spawn(caller("ada"), "a__b", ARGUMENTS);
        let waiting = elsewhere.first_waiting().await;
        assert_eq!(waiting.arguments.text(), ARGUMENTS);
        assert_refused(rig.call("ada", "a__b", "{}").await, "approval.maxWaiting");
        let id = json!({ "id": waiting.id });
        assert_refused(
            rig.admin_as(caller("ada"), method::APPROVE, id.clone()).await,
            "for administrators only",
        );
        elsewhere.admin::<Object>(verdict, id.clone()).await;
        assert_eq!((call.await.unwrap().is_ok(), rig.reached()), (reached == 1, reached));
        assert_refused(rig.admin_as(Context::default(), method::APPROVE, id).await, "no call");
    }
}

async fn named_approvers_are_asked_in_the_callers_place(place: Place) {
    let rig = asking(place, json!({})).await;
    let own = rig.spawn(with_forms("bob"), "a__pay", "{}");
    let id = json!({ "id": rig.first_waiting().await.id });
    assert_refused(rig.admin_as(caller("bob"), method::APPROVE, id.clone()).await, "not for its caller");
    rig.admin::<Object>(method::DECLINE, id).await;
    assert_refused(own.await.unwrap(), "local declined");

    let call = rig.spawn(with_forms("ada"), "a__pay", "{}");
    let id = json!({ "id": rig.first_waiting().await.id });
    assert_refused(rig.admin_as(caller("eve"), method::APPROVE, id.clone()).await, "for group:bob-team only");
    rig.admin_as(caller("bob"), method::APPROVE, id).await.unwrap();
    call.await.unwrap().unwrap();
}

async fn a_call_that_was_given_up_or_blocked_never_runs(place: Place) {
    let (rig, cx) = (asking(place, json!({})).await, caller("ada"));
    let call = rig.spawn(cx.clone(), "a__b", "{}");
    let id = json!({ "id": rig.first_waiting().await.id });
    cx.cancel.cancel();
    assert_refused(call.await.unwrap(), "cancelled");
    assert_refused(rig.admin_as(Context::default(), method::APPROVE, id).await, "no call");

    let (call, asked) = (rig.spawn(caller("ada"), "a__b", "{}"), rig.first_round("{}").await);
    rig.first_waiting().await;
    rig.admin::<Object>(method::BLOCK, json!({ "kind": "server", "name": "a" })).await;
    assert_refused(call.await.unwrap(), "blocked");
    assert_refused(rig.retry("ada", "{}", &asked, yes()).await, "blocked");
    assert_eq!((rig.reached(), rig.waiting().await.len()), (0, 0));
}

async fn the_webhook_announces_a_call_without_its_arguments(place: Place) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let rig =
        asking(place, json!({ "webhook": format!("http://{}/hook", listener.local_addr().unwrap()) })).await;
    let _call = rig.spawn(caller("ada"), "a__b", r#"{"note":"private"}"#);
    let posted = tokio::task::spawn_blocking(move || {
        let (mut stream, mut posted, mut chunk) = (listener.accept().unwrap().0, String::new(), [0; 4096]);
        while !posted.ends_with('}') {
            let length = stream.read(&mut chunk).unwrap();
            assert_ne!(length, 0);
            posted += str::from_utf8(&chunk[..length]).unwrap();
        }
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        posted
    });
    let posted = posted.await.unwrap();
    assert!(posted.starts_with("POST /hook") && posted.contains(&rig.first_waiting().await.id));
    assert!(!posted.contains("private"));
}
