//! What holds when several nodes share PostgreSQL, and when they lose it.

use serde_json::{Value, json};
use trunkline_core::User;
use trunkline_guard::{AuditPage, Outcome, Verification, method};
use trunkline_proto::Object;
use trunkline_store::now_ms;
use trunkline_testkit::{Flow, Place, Relay};

use crate::{Rig, assert_refused, caller, eventually, tool};

const HANG: &str = r#"{"hang":true}"#;

async fn pair(settings: Value) -> Option<[Rig; 2]> {
    let one = Rig::on(Place::postgres()?, settings.clone()).await;
    Some([one.another(settings).await, one])
}

/// A node behind a relay, and one that keeps its database.
async fn pair_with_relay(settings: Value) -> Option<(Relay, Rig, Rig)> {
    let place = Place::postgres()?;
    let (relay, relayed) = Relay::to(&place);
    Some((relay, Rig::on(relayed, settings.clone()).await, Rig::on(place, settings).await))
}

/// Batches 1, 3 and 5 are writer 1's, and 2, 4 and 6 writer 2's.
async fn interleaved() -> Option<Rig> {
    let rigs = pair(json!({ "rules": [{ "action": "deny" }] })).await?;
    for rig in rigs.iter().cycle().take(6) {
        rig.call("ada", "a__x", "{}").await.unwrap_err();
    }
    rigs.into_iter().next()
}

#[tokio::test]
async fn verify_finds_what_is_done_to_any_writers_chain() {
    let missing = |id, writer| format!("batch {id} is missing, and perhaps earlier ones of writer {writer}");
    for (tampering, fault) in [
        (
            "UPDATE audit SET records = replace(records, 'a__x', 'a__y') WHERE id = 3",
            "batch 3 has been changed".into(),
        ),
        ("UPDATE audit SET time = 0 WHERE id = 6", "batch 6 has been changed".into()),
        ("UPDATE audit SET id = 7 WHERE id = 6", missing(6, 2)),
        ("DELETE FROM audit WHERE id = 3", missing(3, 1)),
        ("DELETE FROM audit WHERE id = 2", missing(2, 2)),
        ("DELETE FROM audit WHERE id = 6", missing(6, 2)),
        ("DELETE FROM audit WHERE id % 2 = 1", missing(5, 1)),
        (
            "WITH rest AS (DELETE FROM audit_writers WHERE id = 2) DELETE FROM audit WHERE id % 2 = 0",
            "writer 2 has been removed".into(),
        ),
    ] {
        let Some(rig) = interleaved().await else { return };
        assert_eq!(rig.faults().await, [""; 0]);
        rig.store.execute(tampering, &[]).await.unwrap();
        assert_eq!(rig.faults().await, [fault], "{tampering}");
    }
}

#[tokio::test]
async fn one_head_vouches_for_all_chains_across_a_prune() {
    let Some(rig) = interleaved().await else { return };
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    let (before, other) = (now_ms(), rig.another(json!({})).await);
    other.call("bob", "a__x", "{}").await.unwrap();
    other.guards.close().await;
    rig.call("ada", "a__x", "{}").await.unwrap_err();
    let head = json!({ "head": rig.admin::<Verification>(method::VERIFY, json!({})).await.head });
    assert_eq!(rig.admin::<Value>(method::PRUNE, json!({ "before": before })).await["calls"], 6);
    assert_eq!(rig.admin::<Verification>(method::VERIFY, head.clone()).await.faults, [""; 0]);

    let thorough =
        "WITH counted AS (UPDATE audit_log SET writers = 2), rest AS (DELETE FROM audit_writers WHERE id = 3)
                    DELETE FROM audit WHERE records LIKE '[\"link\",3,%'";
    rig.store.execute(thorough, &[]).await.unwrap();
    assert_eq!(rig.faults().await, [""; 0]);
    assert_eq!(rig.admin::<Verification>(method::VERIFY, head).await.faults.len(), 1);
}

#[tokio::test]
async fn a_slow_writer_delays_no_other_and_no_reader_skips_its_batch() {
    let Some([slow, quick]) = pair(json!({})).await else { return };
    let linger = "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        WHILE NEW.records LIKE '%a__slow%' AND NOT EXISTS (SELECT FROM blocks) LOOP PERFORM pg_sleep(0.01); END LOOP;
        RETURN NEW; END $$";
    quick.store.execute(linger, &[]).await.unwrap();
    quick
        .store
        .execute("CREATE TRIGGER slow BEFORE INSERT ON audit FOR EACH ROW EXECUTE FUNCTION linger()", &[])
        .await
        .unwrap();
    let call = slow.spawn(caller("ada"), "a__slow", "{}");
    eventually(async || {
        quick.store.query("SELECT 1 FROM audit_ids WHERE is_called", &[]).await.unwrap().pop()
    })
    .await;
    quick.call("bob", "a__x", "{}").await.unwrap();
    assert_eq!(slow.reached(), 0);

    let release = async {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        quick.store.execute("INSERT INTO blocks VALUES ('user', 'nobody', NULL, '', 0)", &[]).await.unwrap()
    };
    let (page, _) = tokio::join!(quick.admin::<AuditPage>(method::AUDIT, json!({ "server": "a" })), release);
    assert_eq!(page.calls.iter().map(|call| &*call.user).collect::<Vec<_>>(), ["ada", "bob"]);
    call.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_is_in_the_log_once() {
    let Some((relay, rig, other)) = pair_with_relay(json!({})).await else { return };
    relay.set(Flow::LoseReplyTo("a__first", &Flow::Open));
    rig.call("ada", "a__first", "{}").await.unwrap();

    relay.set(Flow::LoseReplyTo("a__second", &Flow::Cut));
    assert_refused(rig.call("ada", "a__second", "{}").await, "cannot be recorded");
    assert_eq!(other.log(json!({ "tool": "a__second" })).await.len(), 1);
    relay.set(Flow::Open);
    let refused = eventually(async || other.log(json!({ "outcome": "error" })).await.pop()).await;
    assert!(refused.detail.unwrap().contains("not run"));
    assert_eq!((rig.reached(), other.summary().await), (1, json!([["ok", null], ["error", null]])));
    assert_eq!(other.faults().await, [""; 0]);
}

#[tokio::test]
async fn a_call_that_ends_while_the_store_is_away_gets_its_outcome_later() {
    let Some((relay, rig, other)) = pair_with_relay(json!({})).await else { return };
    let cx = caller("ada");
    let running = rig.spawn(cx.clone(), "a__slow", HANG);
    eventually(async || (rig.reached() == 1).then_some(())).await;
    relay.set(Flow::Cut);
    cx.cancel.cancel();
    running.await.unwrap().unwrap_err();
    assert_eq!(rig.call("ada", "a__x", "{}").await.unwrap_err().status, Some(503));
    assert_eq!((rig.reached(), other.summary().await), (1, json!([["unknown", null]])));

    relay.set(Flow::Open);
    eventually(async || other.log(json!({ "outcome": "cancelled" })).await.pop()).await;
    rig.call("ada", "a__x", "{}").await.unwrap();
    assert!(rig.log(json!({})).await.iter().all(|call| call.outcome != Outcome::Unknown));
    assert_eq!(other.faults().await, [""; 0]);
}

#[tokio::test]
async fn a_node_goes_on_after_a_restore_has_lost_its_chain() {
    let Some([rig, _]) = pair(json!({})).await else { return };
    rig.call("ada", "a__x", "{}").await.unwrap();
    rig.guards.close().await;
    let restore = "WITH counted AS (UPDATE audit_log SET writers = 0), rest AS (DELETE FROM audit_writers) DELETE FROM audit";
    rig.store.execute(restore, &[]).await.unwrap();
    rig.call("ada", "a__x", "{}").await.unwrap();
    assert_eq!((rig.summary().await, rig.faults().await), (json!([["ok", null]]), vec![]));
}

#[tokio::test]
async fn a_node_that_cannot_learn_of_blocks_runs_nothing_even_unaudited() {
    let Some((relay, rig, other)) = pair_with_relay(json!({ "audit": { "enabled": false } })).await else {
        return;
    };
    relay.set(Flow::Cut);
    other.admin::<Object>(method::BLOCK, json!({ "kind": "user", "name": "ada" })).await;
    eventually(async || rig.call("bob", "a__x", "{}").await.err().filter(|error| error.status == Some(503)))
        .await;
    relay.set(Flow::Open);
    let reached = rig.reached();
    eventually(async || {
        rig.call("ada", "a__x", "{}").await.err().filter(|error| error.message.contains("blocked"))
    })
    .await;
    assert_eq!(rig.reached(), reached);
    let policy = rig.guards.policy(Default::default(), false).unwrap();
    assert!(policy.check(&User::named("ada"), &tool("a__x"), &crate::request("a__x", "{}")).await.is_err());
    rig.call("bob", "a__x", "{}").await.unwrap();
}

#[tokio::test]
async fn a_call_waits_for_its_approval_through_an_outage() {
    let Some((relay, rig, other)) = pair_with_relay(json!({ "rules": [{ "action": "ask" }] })).await else {
        return;
    };
    let call = rig.spawn(caller("ada"), "a__x", "{}");
    let id = json!({ "id": other.first_waiting().await.id });
    // Its own answer must have reached the node before the cut.
    rig.first_waiting().await;
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    relay.set(Flow::Cut);
    other.admin::<Object>(method::APPROVE, id).await;
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    relay.set(Flow::Open);
    call.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_rate_counts_the_calls_of_all_nodes() {
    let rate = |burst| json!({ "callsPerMinute": 1, "burst": burst });
    let Some(rigs) = pair(json!({ "perUser": rate(20), "servers": { "a": { "rate": rate(7) } } })).await
    else {
        return;
    };
    let calls: Vec<_> =
        rigs.iter().cycle().take(40).map(|rig| rig.spawn(caller("ada"), "a__x", "{}")).collect();
    for call in calls {
        if let Err(refusal) = call.await.unwrap() {
            assert!(refusal.message.contains("`servers.a.rate.callsPerMinute` is 1"), "{refusal}");
        }
    }
    assert_eq!(rigs[0].reached() + rigs[1].reached(), 7);
}

#[tokio::test]
async fn places_are_counted_on_all_nodes_and_a_dead_nodes_come_free() {
    let Some([one, other]) = pair(json!({ "perUser": { "concurrent": 1 } })).await else { return };
    let running = one.spawn(caller("ada"), "a__x", HANG);
    eventually(async || (one.reached() == 1).then_some(())).await;
    assert_refused(other.call("ada", "a__x", "{}").await, "`perUser.concurrent` is 1");

    let lapse = async || other.store.execute("UPDATE limit_slots SET renewed = 0", &[]).await.unwrap();
    lapse().await;
    eventually(async || {
        other.store.query("SELECT 1 FROM limit_slots WHERE renewed > 0", &[]).await.unwrap().pop()
    })
    .await;
    running.abort();
    running.await.unwrap_err();
    lapse().await;
    other.call("ada", "a__x", "{}").await.unwrap();
    one.call("ada", "a__x", "{}").await.unwrap();
}
