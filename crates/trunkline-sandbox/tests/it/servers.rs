//! Public servers, fetched from their registries: `cargo test -p trunkline-sandbox -- --ignored`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::World;

/// Starts a server confined, and gives its result for each call.
fn results(world: &World, mut command: Command, calls: &[(&str, Value)]) -> Vec<Value> {
    // The installers need the user's own registry settings.
    command.envs(std::env::vars_os());
    let _sandbox = world.confine(&mut command).unwrap();
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut send = |message: Value| {
        writeln!(input, "{message}").unwrap();
        let reply = message.get("id").map(|_| lines.next().expect("the server stopped").unwrap());
        reply.map(|line| serde_json::from_str::<Value>(&line).unwrap()["result"].take())
    };
    let request = |method, params| json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let client = json!({ "name": "test", "version": "1" });
    send(request(
        "initialize",
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
    ));
    send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    let call = |(name, arguments): &(&str, Value)| {
        request("tools/call", json!({ "name": name, "arguments": arguments }))
    };
    let results = calls.iter().map(call).filter_map(send).collect();
    child.kill().unwrap();
    child.wait().unwrap();
    results
}

#[test]
#[ignore = "needs npx and its registry"]
fn the_filesystem_server_stays_in_its_folder_though_its_arguments_allow_all() {
    let world = World::new();
    let command = world.command("npx", &["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", "/"]);
    let write = |file| ("write_file", json!({ "path": world.path(file), "content": "new" }));
    let read = |file| ("read_text_file", json!({ "path": world.path(file) }));
    let calls = [
        write("project/notes/a"),
        read("project/notes/a"),
        read("home/secret"),
        read("home/state/key"),
        write("new"),
    ];
    let results = results(&world, command, &calls);
    assert_eq!(results[1]["content"][0]["text"], "new");
    for refused in &results[2..] {
        assert!(refused["isError"] == true && refused.to_string().contains("EACCES"), "{refused}");
    }
}

#[test]
#[ignore = "needs uvx and its registry"]
fn a_uvx_server_starts_without_the_network() {
    let world = World::new();
    let command = world.command("uvx", &["mcp-server-time", "--local-timezone", "UTC"]);
    let results = results(&world, command, &[("get_current_time", json!({ "timezone": "Asia/Tokyo" }))]);
    assert!(results[0].to_string().contains("+09:00"), "{results:?}");
}
