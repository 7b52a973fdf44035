//! Blocks and limits.

use serde_json::json;
use trunkline_guard::method;
use trunkline_proto::Object;
use trunkline_testkit::{Place, on_both_stores};

use crate::{Rig, assert_refused, caller, eventually};

on_both_stores!(
    a_block_from_another_process_stops_running_calls_and_lasts_until_lifted,
    a_user_over_the_rate_uses_up_nothing_of_the_servers,
    a_place_is_free_again_when_its_call_ends_and_a_refusal_spends_no_rate,
);

const HANG: &str = r#"{"hang":true}"#;

async fn a_block_from_another_process_stops_running_calls_and_lasts_until_lifted(place: Place) {
    for (kind, name, spared) in [
        ("server", "a", ("ada", "b__x")),
        ("tool", "a__x*", ("ada", "a__y")),
        ("user", "ada", ("bob", "a__x")),
    ] {
        let (rig, block) = (
            Rig::on(place.anew(), json!({})).await,
            json!({ "kind": kind, "name": name, "reason": "incident" }),
        );
        let running = rig.spawn(caller("ada"), "a__x", HANG);
        eventually(async || (rig.reached() == 1).then_some(())).await;
        rig.another(json!({})).await.admin::<Object>(method::BLOCK, block.clone()).await;
        assert_refused(running.await.unwrap(), &format!("blocked the {kind} {name}: incident"));

        let restarted = rig.another(json!({})).await;
        assert_refused(restarted.call("ada", "a__x", "{}").await, "blocked");
        restarted.call(spared.0, spared.1, "{}").await.unwrap();
        assert_refused(
            restarted.admin_as(caller("ada"), method::LIFT, block.clone()).await,
            "for administrators",
        );
        restarted.admin::<Object>(method::LIFT, block).await;
        restarted.call("ada", "a__x", "{}").await.unwrap();
        assert_eq!(restarted.log(json!({ "outcome": "denied" })).await[0].rule.as_deref(), Some("block"));
    }
}

async fn a_user_over_the_rate_uses_up_nothing_of_the_servers(place: Place) {
    let rate = |burst| json!({ "callsPerMinute": 1, "burst": burst });
    let rig = Rig::on(place, json!({ "perUser": rate(2), "servers": { "a": { "rate": rate(3) } } })).await;
    for round in 0..9 {
        assert_eq!(rig.call("ada", "a__x", "{}").await.is_ok(), round < 2);
    }
    rig.call("bob", "a__x", "{}").await.unwrap();
    assert_refused(rig.call("bob", "a__x", "{}").await, "`servers.a.rate.callsPerMinute` is 1");
    assert_eq!(rig.log(json!({ "outcome": "limited" })).await.len(), 8);
}

async fn a_place_is_free_again_when_its_call_ends_and_a_refusal_spends_no_rate(place: Place) {
    let (rig, cx) = (
        Rig::on(
            place,
            json!({ "servers": { "a": { "perUser": { "concurrent": 1, "callsPerMinute": 2 } } } }),
        )
        .await,
        caller("ada"),
    );
    let running = rig.spawn(cx.clone(), "a__x", HANG);
    eventually(async || (rig.reached() == 1).then_some(())).await;
    assert_refused(rig.call("ada", "a__x", "{}").await, "servers.a.perUser.concurrent");
    rig.call("bob", "a__x", "{}").await.unwrap();
    cx.cancel.cancel();
    running.await.unwrap().unwrap_err();
    rig.call("ada", "a__x", "{}").await.unwrap();
}
