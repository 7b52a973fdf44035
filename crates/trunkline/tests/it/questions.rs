//! Rounds of questions, played by hand: sealed state, replay and parked calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::Value;
use trunkline::prelude::*;
use trunkline::types::{Filter, TaskStatus};
use trunkline::{Context, Limits, Method, Object, Request, Revision, Sealer, Service};
use trunkline_core::connect::{Connection, Options, over_stream};

use crate::lines::Peer;
use crate::server::fixture;
use crate::way::{answering, refused, said, soon};

/// One round, as a modern client makes it. An error comes back as its message.
async fn round(service: &dyn Service, user: &str, params: &Value) -> Value {
    let mut cx = Context::new(Arc::new(User::named(user)));
    cx.capabilities = Object::of(&json!({ "sampling": {}, "elicitation": {} })).into();
    let reply = soon(service.call(Request::new(Method::CallTool, Object::of(params)), cx)).await;
    reply.map_or_else(|error| error.message.into(), |result| result.to_json().to_value())
}

/// The retry of `params`, with `answer` for each question that was asked.
fn retry(params: &Value, asked: &Value, answer: Value) -> Value {
    let answers = asked["inputRequests"].as_object().unwrap().keys().map(|key| (key.clone(), answer.clone()));
    with(&with(params, "requestState", asked["requestState"].clone()), "inputResponses", answers.collect())
}

fn with(params: &Value, key: &str, value: Value) -> Value {
    let mut params = params.clone();
    params[key] = value;
    params
}

/// Asks `sample`, and gives the retry that answers it.
async fn first_round(service: &dyn Service) -> Value {
    let params = json!({ "name": "sample", "arguments": { "prompt": "a", "other": 1 } });
    let answer =
        json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "answered" } });
    retry(&params, &round(service, "ada", &params).await, answer)
}

async fn parking(limits: Limits) -> Connection {
    let capabilities = Object::of(&json!({ "sampling": {} })).into();
    let options =
        Options { revision: Some(Revision::LATEST_LEGACY), capabilities, limits, ..Options::default() };
    Connection::open(&over_stream(Peer::client_of(fixture()).0.into_inner()), options).await.unwrap()
}

#[track_caller]
fn assert_says(outcome: Value, words: &str) {
    let text = outcome.as_str().or(outcome["content"][0]["text"].as_str());
    assert!(text.is_some_and(|text| text.contains(words)), "{outcome}");
}

#[tokio::test]
async fn forged_foreign_and_expired_state_are_each_refused_by_name() {
    for service in [&fixture() as &dyn Service, &parking(Limits::default()).await] {
        let good = first_round(service).await;
        let longer = format!("AAAA{}", good["requestState"].as_str().unwrap());
        for (user, params, words) in [
            ("ada", with(&good, "requestState", longer.into()), "is forged"),
            ("ada", with(&good, "requestState", "".into()), "is forged"),
            ("bob", good.clone(), "is foreign"),
            ("ada", with(&good, "name", "job".into()), "is foreign"),
            ("ada", with(&good, "arguments", json!({ "prompt": "b", "other": 1 })), "is foreign"),
            ("ada", with(&good, "arguments", json!({ "other": 1, "prompt": "a" })), "answered"),
        ] {
            assert_says(round(service, user, &params).await, words);
        }
    }
    let hasty = fixture().limits(Limits { state_lifetime: Duration::ZERO, ..Limits::default() });
    assert_says(round(&hasty, "ada", &first_round(&hasty).await).await, "has expired");
}

#[tokio::test]
async fn a_fleet_shares_state_through_its_secret() {
    let (old, new) = ([1; 32], [2; 32]);
    let retry = first_round(&fixture().sealer(Sealer::new(&old, &[]))).await;
    assert_says(round(&fixture().sealer(Sealer::new(&new, &[old])), "ada", &retry).await, "answered");
    assert_says(round(&fixture().sealer(Sealer::new(&new, &[])), "ada", &retry).await, "is forged");
}

#[tokio::test]
async fn a_missing_answer_is_asked_for_again() {
    for service in [&fixture() as &dyn Service, &parking(Limits::default()).await] {
        let again = round(
            service,
            "ada",
            &with(&first_round(service).await, "inputResponses", json!({ "stray": {} })),
        )
        .await;
        assert_eq!(again["inputRequests"].as_object().unwrap().len(), 1, "{again}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_ticket_is_used_once_and_parked_calls_are_capped_and_expire() {
    let connection = parking(Limits { max_parked_calls: 1, ..Limits::default() }).await;
    let retry = first_round(&connection).await;
    assert_says(round(&connection, "ada", &json!({ "name": "job" })).await, "maxParkedCalls");
    assert_says(round(&connection, "ada", &retry).await, "answered");
    assert_says(round(&connection, "ada", &retry).await, "has been used");

    let late = first_round(&connection).await;
    tokio::time::sleep(Duration::from_secs(601)).await;
    assert_says(round(&connection, "ada", &late).await, "its call has ended");
    assert_says(round(&connection, "ada", &first_round(&connection).await).await, "answered");
}

#[tool]
async fn purge(rows: State<AtomicU32>, mut input: Input) -> Result<String> {
    let first_seen = input.memo("rows", async { Ok(rows.load(Ordering::SeqCst)) }).await?;
    let (sure, backup) =
        (input.confirm("sure", format!("{:?} rows?", *rows)), input.confirm("backup", "Back up?"));
    Ok(format!("{first_seen} {} {}", sure?, backup?))
}

#[tool]
fn insert(rows: State<AtomicU32>) -> u32 {
    rows.fetch_add(1, Ordering::SeqCst)
}

#[tokio::test]
async fn questions_share_a_round_a_changed_one_is_asked_anew_and_a_memo_stays() {
    let (server, params) =
        (Server::new("s").state(AtomicU32::new(5)).tool(purge).tool(insert), json!({ "name": "purge" }));
    let keys =
        |asked: &Value| asked["inputRequests"].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let first = round(&server, "ada", &params).await;
    assert_eq!(keys(&first), ["sure", "backup"]);
    round(&server, "bob", &json!({ "name": "insert" })).await;
    let yes = json!({ "action": "accept", "content": { "confirm": true } });
    let second = round(&server, "ada", &retry(&params, &first, yes)).await;
    assert_eq!(keys(&second), ["sure"]);
    assert_says(
        round(&server, "ada", &retry(&params, &second, json!({ "action": "cancel" }))).await,
        "5 false true",
    );
}

#[tool]
fn swallow(mut input: Input) -> anyhow::Result<bool> {
    Ok(input.confirm("sure", "Sure?").unwrap_or(false))
}

#[tokio::test]
async fn a_swallowed_interrupt_still_asks() {
    assert_eq!(said(&answering().attach(Server::new("s").tool(swallow)), "swallow", json!({})).await, "true");
}

#[tokio::test]
async fn only_a_box_that_the_person_ticked_confirms() {
    let (server, params) = (Server::new("s").tool(swallow), json!({ "name": "swallow" }));
    let asked = round(&server, "ada", &params).await;
    assert!(!asked["inputRequests"].to_string().contains("default"), "{asked}");
    for content in [json!(null), json!({}), json!({ "confirm": false }), json!({ "confirm": "true" })] {
        let answer = json!({ "action": "accept", "content": content });
        assert_says(round(&server, "ada", &retry(&params, &asked, answer)).await, "false");
    }
}

#[tool(asks_first)]
fn ask_then_work(mut input: Input) -> Result<bool> {
    let sure = input.confirm("sure", "Sure?")?;
    input.detach()?;
    Ok(sure)
}

#[tokio::test]
async fn a_task_keeps_earlier_answers_and_belongs_to_its_user_on_any_connection() {
    let server = Server::new("s").tool(ask_then_work);
    let task = answering().attach(server.clone()).start_task("ask_then_work", ()).await.unwrap();
    assert_eq!(task.status, TaskStatus::Working);
    assert_eq!(Client::new(server.clone()).finish_task(&task.task_id).await.unwrap().text(), "true");
    let stranger = Client::builder().user(User::named("bob")).attach(server);
    assert!(stranger.task(&task.task_id).await.unwrap_err().message.contains("no such task"));
}

#[tokio::test]
async fn a_listener_hears_when_a_task_ends() {
    let client = Client::new(fixture());
    let id = client.start_task("hang", ()).await.unwrap().task_id;
    let mut notices =
        client.listen(Filter { task_ids: vec![id.clone()], ..Filter::default() }).await.unwrap();
    client.cancel_task(&id).await.unwrap();
    assert_eq!(soon(notices.next()).await.unwrap().params.get_str("status").unwrap(), "cancelled");
}

/// Never ends by itself.
#[tool(task_required)]
async fn endless(cancel: Cancel, stopped: State<trunkline::CancellationToken>) {
    cancel.cancelled().await;
    stopped.cancel();
}

#[tokio::test]
async fn a_call_that_waits_for_a_task_has_the_limit_of_any_call() {
    for revision in [Revision::LATEST, Revision::LATEST_LEGACY] {
        let stopped = trunkline::CancellationToken::new();
        let web = crate::web::Web::of(Server::new("s").state(stopped.clone()).tool(endless)).await;
        let limits = Limits { max_call_time: Duration::from_secs(2), ..Limits::default() };
        let client = Client::builder().revision(revision).limits(limits).connect(&web.url).await.unwrap();
        assert!(soon(refused(&client, "endless", json!({}))).await.contains("maxCallSeconds"));
        soon(stopped.cancelled()).await;
    }
}
