//! Limits on how many of a thing there are at once.

use serde_json::json;

use super::rig::*;

/// How often a refusal is asked for again. None may take a place, or free one.
const AGAIN: usize = 50;

fn assert_always_says(words: &str, attempt: impl Fn() -> String) {
    (0..AGAIN).for_each(|_| assert_says(&attempt(), words));
}

#[test]
fn calls_in_progress() {
    for (settings, words) in [
        (json!({ "limits": { "maxCalls": 4 } }), "maxCalls"),
        (json!({ "perUser": { "concurrent": 4 } }), "perUser.concurrent"),
    ] {
        let (rig, mut held) = (Rig::start(json!({ "modern": true }), settings), Vec::new());
        rig.unharmed(|user| {
            held.extend([user.hold(), user.hold(), user.hold()]);
            assert_always_says(words, || user.call("echo", json!({})));
        });
        held.into_iter().for_each(|call| assert_says(&response(call), DONE));
        assert_says(&rig.owner().call("echo", json!({})), DONE);
    }
}

#[test]
fn calls_in_a_minute() {
    Rig::start(json!({}), json!({ "perUser": { "callsPerMinute": 1, "burst": 2 } })).unharmed(|user| {
        assert_says(&user.call("echo", json!({})), DONE);
        let refusals = (0..AGAIN).filter(|_| user.call("echo", json!({})).contains("perUser.callsPerMinute"));
        // On a slow machine a minute may pass.
        assert!(refusals.count() >= AGAIN - 2);
    });
}

#[test]
fn parked_calls() {
    let rig = Rig::with_limits(json!({ "maxParkedCalls": 2 }));
    let (user, other) = (rig.owner(), rig.user("other"));
    let parked = [(); 2].map(|()| result(&user.call("ask", json!({}))));
    assert_always_says("maxParkedCalls", || user.call("ask", json!({})));
    assert_says(&other.call("ask", json!({})), "input_required");
    parked.iter().for_each(|asked| assert_says(&user.answer(asked), DONE));
}

#[test]
fn sessions() {
    Rig::with_limits(json!({ "maxSessions": 2 })).unharmed(|user| {
        let sessions = [(); 2].map(|()| user.in_session().unwrap());
        assert_always_says("maxSessions", || user.in_session().err().unwrap());
        sessions.iter().for_each(|session| assert_says(&session.call("echo", json!({})), DONE));
    });
}

#[test]
fn copies_of_a_server() {
    let rig = Rig::with_limits(json!({ "maxInstances": 2 }));
    let [first, second, third] = [rig.owner(), rig.user("second"), rig.user("third")];
    let held = [first.hold(), second.hold()];
    assert_always_says("maxInstances", || third.call("echo", json!({})));
    rig.release();
    held.into_iter().for_each(|call| assert_says(&response(call), DONE));
}

#[test]
fn items_on_a_page() {
    let rig = Rig::with_limits(json!({ "pageSize": 5 }));
    let first = result(&rig.owner().ask("tools/list", json!({})));
    let last = result(&rig.owner().ask("tools/list", json!({ "cursor": first["nextCursor"] })));
    assert_eq!([&first, &last].map(|page| page["tools"].as_array().unwrap().len()), [5, 4]);
    assert!(last.get("nextCursor").is_none());
}
