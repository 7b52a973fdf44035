//! Clients that send too much at once, never finish, or never read.

use std::io::Read;
use std::process::Stdio;

use serde_json::json;

use super::rig::*;

#[test]
fn bytes_of_a_head() {
    Rig::with_limits(json!({})).unharmed(|user| {
        let (headers, body) = user.request("tools/call", json!({ "name": "echo" }));
        let with_filler = |size| user.post(&format!("X: {}\r\n{headers}", "x".repeat(size)), &body);
        assert_says(&with_filler(63 << 10), DONE);
        assert_says(&with_filler(64 << 10), "431 Request Header Fields Too Large");
        assert_says(&with_filler(FAR), "431 Request Header Fields Too Large");
    });
}

#[test]
fn connections_that_have_shown_no_token() {
    let rig = Rig::with_limits(json!({ "maxAnonymousConnections": 50 }));
    rig.unharmed(|user| {
        let stranger = |_| {
            let mut stream = rig.connect();
            offer(&mut stream, b"GET /healthz HTTP/1.1\r\nConnection: close\r\n");
            stream
        };
        let mut strangers: Vec<_> = (0..120).map(stranger).collect();
        assert_says(&user.call("echo", json!({})), DONE);
        let (oldest, mut newest) = (strangers.remove(0), strangers.remove(118));
        assert_eq!(response(oldest), "");
        offer(&mut newest, b"Host: localhost\r\n\r\n");
        assert_says(&response(newest), "200 OK");
    });
}

#[test]
fn large_requests_of_one_user() {
    let (rig, size, mut held) =
        (Rig::with_limits(json!({ "maxPendingBytes": 3_100_000 })), 1_000_000, Vec::new());
    let large = json!({ "a": "x".repeat(size) });
    let neighbour = rig.user("neighbour");
    rig.unharmed(|user| {
        held.extend([(); 3].map(|()| user.hold_with(large.clone())));
        // Bodies that are never finished, with their length announced and not.
        let framings = [format!("Content-Length: {}\r\n", size + 1), "Transfer-Encoding: chunked\r\n".into()];
        let part = format!("{size:x}\r\n{}", " ".repeat(size - 10));
        for framing in framings.iter().cycle().take(FAR / size) {
            let mut stream = user.begin(framing);
            offer(&mut stream, part.as_bytes());
            assert_says(&response(stream), "maxPendingBytes");
        }
        assert_says(&user.call("echo", json!({})), DONE);
        assert_says(&neighbour.call("echo", large.clone()), DONE);
    });
    held.into_iter().for_each(|call| assert_says(&response(call), DONE));
    eventually("the room is free again", || rig.owner().call("echo", large.clone()).contains(DONE));
}

#[test]
fn a_stream_that_is_not_read() {
    let rig = Rig::with_limits(json!({ "maxQueueBytes": 2_000_000 }));
    rig.unharmed(|user| {
        let notices = |bytes: usize| json!({ "count": bytes / 16_000 });
        assert_says(&user.call("flood", notices(1_900_000)), DONE);
        let flooded = rig.folder.path().join("flooded");
        std::fs::remove_file(&flooded).unwrap();
        let unread = user.begin_call("flood", notices(FAR));
        eventually("the server has sent it all", || flooded.exists());
        assert_says(&rig.gateway.log(), "maxQueueBytes");
        assert!(!response(unread).contains(DONE));
    });
}

#[test]
fn a_client_on_stdio_that_does_not_read() {
    let folder = configured(json!({}), json!({ "limits": { "maxQueueBytes": 100_000, "maxCalls": 200 } }));
    let mut gateway = trunkline(&folder, &["serve", "mcp.json"]);
    let mut gateway =
        gateway.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, junk) = (gateway.stdin.take().unwrap(), "x\n".repeat(1000));
    let is_cut_off = (0..300).any(|_| !offer(&mut input, junk.as_bytes()));
    drop(input);
    let mut log = String::new();
    gateway.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    gateway.wait().unwrap();
    assert!(is_cut_off);
    assert_says(&log, "maxQueueBytes");
}
