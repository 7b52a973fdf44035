use serde_json::{Value, json};
use trunkline_guard::{AuditPage, Outcome, Verification, method};
use trunkline_proto::Object;
use trunkline_store::now_ms;
use trunkline_testkit::{Place, on_both_stores};

use crate::{Rig, assert_refused, caller, eventually};

on_both_stores!(
    arguments_are_exact_masked_and_bounded,
    the_start_is_committed_first_and_a_late_outcome_joins_it,
    any_text_is_recorded_and_found,
    filters_agree_with_the_calls_made,
    two_writers_lose_nothing_and_pages_fit_together,
    a_pruned_chain_still_verifies,
    calls_are_refused_while_the_log_cannot_be_written_and_outcomes_wait,
);

impl Rig {
    pub async fn faults(&self) -> Vec<String> {
        self.admin::<Verification>(method::VERIFY, json!({})).await.faults
    }

    /// Five calls, in batches 1 to 5 at least.
    async fn busy(place: Place) -> Self {
        let rig = Self::on(place, json!({})).await;
        for _ in 0..5 {
            rig.call("ada", "a__x", r#"{"path":"a"}"#).await.unwrap();
        }
        rig.guards.close().await;
        rig
    }

    async fn numbers(&self, query: Value) -> Vec<u64> {
        self.log(query)
            .await
            .iter()
            .map(|call| call.arguments.at(&["n"]).unwrap().as_u64().unwrap())
            .collect()
    }
}

async fn arguments_are_exact_masked_and_bounded(place: Place) {
    let rig = Rig::on(place, json!({ "untrusted": { "secrets": ["hunter2"] } })).await;
    rig.call("ada", "a__x", r#"{"n":9007199254740993,"apiKey":"k","note":"is hunter2"}"#).await.unwrap();
    rig.call("ada", "a__x", &format!(r#"{{"text":"{}"}}"#, "é".repeat(100_000))).await.unwrap();
    let log = rig.log(json!({})).await;
    assert_eq!(
        log[0].arguments.text(),
        r#"{"n":9007199254740993,"apiKey":"***","note":"is [trunkline:masked:secret]"}"#
    );
    assert_eq!((log[1].arguments.as_str().unwrap().len(), log[1].argument_bytes), (4095, 200_011));
}

async fn the_start_is_committed_first_and_a_late_outcome_joins_it(place: Place) {
    let (rig, cx) = (Rig::on(place, json!({})).await, caller("ada"));
    let running = rig.spawn(cx.clone(), "a__slow", r#"{"hang":true}"#);
    eventually(async || (rig.reached() == 1).then_some(())).await;
    let elsewhere = rig.another(json!({})).await;
    assert_eq!(elsewhere.summary().await, json!([["unknown", null]]));
    for _ in 0..30 {
        rig.call("bob", "a__x", "{}").await.unwrap();
    }
    let head = rig.admin::<AuditPage>(method::AUDIT, json!({ "user": "ada" })).await.head;
    cx.cancel.cancel();
    running.await.unwrap().unwrap_err();
    let ended =
        eventually(async || elsewhere.log(json!({ "after": head, "follow": true })).await.pop()).await;
    assert_eq!((&*ended.tool, ended.outcome), ("a__slow", Outcome::Cancelled));
    assert_eq!(elsewhere.log(json!({ "outcome": "cancelled" })).await[0].id, ended.id);
}

async fn any_text_is_recorded_and_found(place: Place) {
    let rig = Rig::on(place, json!({})).await;
    let long: String = (0..200).map(|_| trunkline_core::random_id()).collect();
    let users = ["a\0b", "\u{ffff}0", "'?1\u{10ffff}\u{202e}\"", &long];
    let arguments = "{\"\\u0000\":\"\\ud800 \u{ffff}\"}";
    for user in users {
        rig.call(user, "a__\0", arguments).await.unwrap();
    }
    for (pattern, user) in [users[0], users[1], users[2], &format!("{}*", &long[..40])].iter().zip(users) {
        let found = rig.log(json!({ "user": pattern, "tool": "a__\0" })).await;
        assert_eq!(
            found.iter().map(|call| (&*call.user, call.arguments.text())).collect::<Vec<_>>(),
            [(user, arguments)]
        );
    }
    assert_eq!(rig.faults().await, [""; 0]);
}

async fn filters_agree_with_the_calls_made(place: Place) {
    let rig = Rig::on(place, json!({})).await;
    for n in 0..120 {
        let arguments = json!({ "n": n, "reply": { "isError": n % 5 == 0 } }).to_string();
        rig.call(["ada", "bob"][n % 2], ["a__x", "a__y", "b__x"][n % 3], &arguments).await.unwrap();
        if n == 50 {
            assert_eq!(rig.numbers(json!({ "user": "ada", "last": 2 })).await, [48, 50]);
        }
    }
    assert_eq!(
        rig.numbers(json!({ "user": "bob", "tool": "b__x", "outcome": "error" })).await,
        [5, 35, 65, 95]
    );
    assert_eq!(rig.numbers(json!({ "tool": "*x", "server": "a", "last": 3 })).await, [111, 114, 117]);
    assert_eq!(rig.numbers(json!({ "last": 100 })).await, (20..120).collect::<Vec<_>>());
    assert_eq!(rig.numbers(json!({ "user": "eve*" })).await, [0; 0]);
    assert_eq!(
        rig.numbers(json!({ "user": "ada", "outcome": "error", "last": 11 })).await,
        (1..12).map(|n| n * 10).collect::<Vec<_>>()
    );
    assert_eq!(rig.numbers(json!({ "last": 0 })).await, [0; 0]);
    let all = rig.log(json!({})).await;
    let (since, until) = (all[30].time, all[90].time);
    let within = all.iter().filter(|call| (since..until).contains(&call.time)).count();
    assert_eq!(rig.log(json!({ "since": since, "until": until })).await.len(), within);
}

async fn two_writers_lose_nothing_and_pages_fit_together(place: Place) {
    let one = Rig::on(place, json!({})).await;
    let rigs = [one.another(json!({})).await, one.clone()];
    let callers = rigs.iter().cycle().take(40).cloned().map(|rig| {
        tokio::spawn(async move {
            for _ in 0..100 {
                rig.call("ada", "a__x", "{}").await.unwrap();
            }
        })
    });
    for caller in callers.collect::<Vec<_>>() {
        caller.await.unwrap();
    }
    rigs[0].guards.close().await;
    let (mut after, mut ids) = (Some(0), std::collections::HashSet::new());
    while after.is_some() {
        let page: AuditPage = one.admin(method::AUDIT, json!({ "after": after })).await;
        assert!(page.calls.into_iter().all(|call| call.outcome == Outcome::Ok && ids.insert(call.id)));
        after = page.next;
    }
    assert_eq!((ids.len(), one.faults().await.len()), (4000, 0));
}

#[tokio::test]
async fn verify_finds_an_edit_or_a_gap() {
    let place = Place::sqlite();
    for (tampering, fault) in [
        ("UPDATE audit SET records = records || records WHERE id = 3", "batch 3 has been changed"),
        ("UPDATE audit SET time = 0 WHERE id = 1", "batch 1 has been changed"),
        ("DELETE FROM audit WHERE id = 3", "batches 3 to 3 are missing"),
        ("DELETE FROM audit WHERE id < 3", "batches 1 to 2 are missing"),
    ] {
        let rig = Rig::busy(place.anew()).await;
        rig.store.execute(tampering, &[]).await.unwrap();
        assert_eq!(rig.faults().await, [fault]);
    }
}

#[tokio::test]
async fn only_a_head_kept_elsewhere_shows_that_the_end_was_cut_off() {
    let place = Place::sqlite();
    let rig = Rig::busy(place).await;
    let head = json!({ "head": rig.admin::<Verification>(method::VERIFY, json!({})).await.head });
    rig.call("ada", "a__x", "{}").await.unwrap();
    assert!(rig.admin::<Verification>(method::VERIFY, head.clone()).await.faults.is_empty());
    rig.store.execute("DELETE FROM audit WHERE id > 3", &[]).await.unwrap();
    assert_eq!(rig.admin::<Verification>(method::VERIFY, head).await.faults.len(), 1);
}

async fn a_pruned_chain_still_verifies(place: Place) {
    let rig = Rig::busy(place).await;
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    let before = now_ms();
    rig.call("bob", "a__x", "{}").await.unwrap();
    assert_eq!(rig.admin::<Value>(method::PRUNE, json!({ "before": before })).await["calls"], 5);
    let left: Vec<_> = rig.log(json!({})).await.into_iter().map(|call| call.tool).collect();
    assert_eq!((left, rig.faults().await), (vec!["a__x".into(), method::PRUNE.into()], vec![]));
    rig.store.execute("DELETE FROM audit WHERE id = (SELECT min(id) FROM audit)", &[]).await.unwrap();
    assert_eq!(rig.faults().await.len(), 1);
}

async fn calls_are_refused_while_the_log_cannot_be_written_and_outcomes_wait(place: Place) {
    let (rig, cx) = (Rig::on(place, json!({})).await, caller("ada"));
    let running = rig.spawn(cx.clone(), "a__x", r#"{"hang":true}"#);
    eventually(async || (rig.reached() == 1).then_some(())).await;
    rig.store.execute("ALTER TABLE audit RENAME TO audit_away", &[]).await.unwrap();
    cx.cancel.cancel();
    running.await.unwrap().unwrap_err();
    assert_refused(rig.call("ada", "a__x", "{}").await, "cannot be recorded in the audit log");
    assert_eq!(rig.reached(), 1);

    rig.store.execute("ALTER TABLE audit_away RENAME TO audit", &[]).await.unwrap();
    assert_eq!(rig.call("ada", "a__x", "{}").await, Ok(Object::new()));
    assert_eq!(
        (rig.summary().await, rig.faults().await),
        (json!([["cancelled", null], ["ok", null]]), vec![])
    );
}
