//! Limits on time. What passes is tried under a long limit, so that a slow machine changes nothing.

use std::time::Duration;

use serde_json::json;

use super::rig::*;

#[test]
fn a_call_or_a_start_that_takes_too_long() {
    let ticks = |count: usize| json!({ "count": count });
    for (setting, server, tool, arguments) in [
        ("callTimeoutSeconds", json!({}), "hold", json!({})),
        ("maxCallSeconds", json!({}), "tick", ticks(100_000)),
        ("startTimeoutSeconds", json!({ "mute": true }), "echo", json!({})),
    ] {
        let rig = Rig::start(server, json!({ "limits": { setting: 0.5 } }));
        eventually(setting, || rig.owner().call(tool, arguments.clone()).contains(setting));
    }
    let rig = Rig::with_limits(json!({ "callTimeoutSeconds": 100, "maxCallSeconds": 100 }));
    assert_says(&rig.owner().call("tick", ticks(12)), DONE);
}

#[test]
fn what_is_kept_expires() {
    let (short, long) = (1, 1000);
    for (seconds, words) in [(long, [DONE, "xxxx", DONE]), (short, ["expired", "expired", "no such session"])]
    {
        let limits =
            json!({ "stateSeconds": seconds, "keptResultSeconds": seconds, "sessionIdleSeconds": seconds });
        let rig = Rig::start(json!({}), json!({ "maxResultBytes": 2000, "limits": limits }));
        let user = rig.owner();
        let asked = result(&user.call("ask", json!({})));
        let cut = result(&user.call("text", json!({ "count": 5000 })));
        let link = cut["content"].as_array().unwrap().last().unwrap();
        let session = user.in_session().unwrap();
        // Sessions are swept, and a sweep may be late.
        eventually("the session has gone, or works", || {
            std::thread::sleep(Duration::from_millis(if seconds == short { 2000 } else { 0 }));
            session.call("echo", json!({})).contains(words[2])
        });
        assert_says(&user.answer(&asked), words[0]);
        assert_says(&user.call("read_result", json!({ "id": link["uri"] })), words[1]);
    }
}
