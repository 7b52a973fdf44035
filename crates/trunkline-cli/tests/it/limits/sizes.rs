//! Limits on one message, from a client and from a server.

use serde_json::{Value, json};

use super::rig::*;

/// How to make an exchange of a given size.
type Probe = fn(&Caller, usize) -> String;

/// Each row has the settings, the largest size that passes, a size far over, the refusal's words and the probe.
macro_rules! limits {
    ($($name:ident: $settings:tt, $most:expr, $far:expr, $words:expr, $probe:expr;)*) => {$(
        #[test]
        fn $name() {
            check(json!($settings), $most, $far, $words, $probe);
        }
    )*};
}

fn check(settings: Value, most: usize, far: usize, words: &str, probe: Probe) {
    Rig::start(json!({ "modern": true }), settings).unharmed(|user| {
        let passed = probe(user, most);
        assert!(passed.contains("\"result\"") && !passed.contains(words), "{passed:.2000}");
        assert_says(&probe(user, most + 1), words);
        assert_says(&probe(user, far), words);
    });
}

limits! {
    bytes_of_a_request: { "limits": { "maxMessageBytes": 100_000 } }, 100_000, FAR, "maxMessageBytes",
        |user, size| {
            let (headers, body) = user.request("tools/call", json!({ "name": "echo" }));
            user.post(&headers, &padded(body, size))
        };
    bytes_of_a_chunked_request: { "limits": { "maxMessageBytes": 100_000 } }, 100_000, FAR, "maxMessageBytes",
        |user, size| {
            let (headers, body) = user.request("tools/call", json!({ "name": "echo" }));
            let mut stream = user.begin(&(headers + "Transfer-Encoding: chunked\r\n"));
            offer(&mut stream, format!("{size:x}\r\n{}\r\n0\r\n\r\n", padded(body, size)).as_bytes());
            response(stream)
        };
    bytes_of_a_reply: { "limits": { "maxMessageBytes": 100_000 } }, 100_000, FAR, "maxMessageBytes",
        |user, size| user.call("long", json!({ "count": size }));
    depth_of_a_request: {}, 128, 2 << 20, "maxDepth",
        |user, depth| user.echo_raw(&("[".repeat(depth - 3) + &"]".repeat(depth - 3)));
    depth_of_a_request_on_several_lines: {}, 128, 2 << 20, "maxDepth",
        |user, depth| user.echo_raw(&("[".repeat(depth - 3) + "\n" + &"]".repeat(depth - 3)));
    depth_of_a_reply: {}, 128, 2 << 20, "maxDepth",
        |user, depth| user.call("deep", json!({ "count": depth - 2 }));
    messages_in_a_batch: {}, 1024, 100_000, "1024 messages",
        |user, count| {
            let pings: Vec<_> = (0..count).map(|id| format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#)).collect();
            user.in_session().unwrap().post("", &format!("[{}]", pings.join(",")))
        };
    keys_in_params: {}, 4096, 1_000_000, "4096 keys",
        |user, count| {
            let (headers, body) = user.request("tools/call", json!({ "name": "echo" }));
            // `name` and `_meta` are two.
            let keys: String = (2..count).map(|key| format!("\"{key}\":0,")).collect();
            user.post(&headers, &body.replace("\"name\"", &(keys + "\"name\"")))
        };
    rounds_of_questions: { "limits": { "maxRounds": 3 } }, 3, 1_000_000, "maxRounds",
        |user, count| user.in_session().unwrap().call("rounds", json!({ "count": count, "questions": 0 }));
    bytes_of_a_kept_result: { "maxResultBytes": 1000, "limits": { "keptResultBytes": 50_000 } },
        50_000, 2 << 20, "keptResultBytes",
        |user, size| user.call("text", json!({ "count": size }));
    bytes_of_arguments_to_approve:
        { "rules": [{ "tools": "text", "action": "ask" }], "approval": { "maxArgumentBytes": 1000 } },
        1000, 4 << 20, "approval.maxArgumentBytes",
        |user, size| user.call("text", json!({ "a": "x".repeat(size - r#"{"a":""}"#.len()) }));
    steps_of_a_condition:
        { "rules": [{ "when": "has(args.a) && args.a.exists(x, x == 1)", "action": "deny" }] },
        100_000, 200_000, "could not be evaluated",
        |user, count| user.echo_raw(&format!("[{}0]", "0,".repeat(count - 1)));
}

fn padded(body: String, size: usize) -> String {
    " ".repeat(size - body.len()) + &body
}

#[test]
fn a_list_that_never_ends_is_given_up() {
    let rig = Rig::start(json!({ "endless": 8 << 20 }), json!({}));
    eventually("the list is given up", || rig.gateway.log().contains("128 MiB"));
}
