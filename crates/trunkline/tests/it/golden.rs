//! Every byte between our client and our server, in each revision. `UPDATE_GOLDEN=1` writes the files anew,
//! and `cargo xtask schemas` checks them against the specification.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncBufReadExt;
use trunkline::prelude::*;
use trunkline::types::{Filter, Level};
use trunkline::{CancellationToken, Revision};
use trunkline_core::connect::over_stream;

use crate::lines::Peer;
use crate::server::fixture;
use crate::way::{answering, recorder};

/// Values that differ from run to run.
const RANDOM: [&str; 5] = ["requestState", "taskId", "elicitationId", "createdAt", "lastUpdatedAt"];

fn steady(line: &str) -> String {
    let is_random_id = |text: &str| text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut parts: Vec<_> = line.trim_end().split('"').collect();
    for index in 2..parts.len() {
        if parts[index - 1] == ":" && RANDOM.contains(&parts[index - 2]) || is_random_id(parts[index]) {
            parts[index] =
                if parts[index - 2].ends_with("At") { "2026-01-01T00:00:00.000Z" } else { "random" };
        }
    }
    parts.join("\"")
}

async fn compare(name: &str, conversation: impl AsyncFn(&Client)) {
    for revision in Revision::ALL {
        let ((client_side, stream), server_side) = (Peer::new(), Peer::client_of(fixture()));
        let (record, lines) = recorder();
        tokio::spawn(async move {
            let (mut client, mut server) = (client_side.0.lines(), server_side.0.lines());
            loop {
                let (from, line, to) = tokio::select! {
                    biased;
                    Ok(Some(line)) = server.next_line() => ("server", line, client.get_mut()),
                    Ok(Some(line)) = client.next_line() => ("client", line, server.get_mut()),
                    else => break,
                };
                record(format!("{{\"from\":\"{from}\",\"message\":{}}}\n", steady(&line)));
                let _ = tokio::io::AsyncWriteExt::write_all(to, format!("{line}\n").as_bytes()).await;
            }
        });
        let builder =
            answering().info(trunkline::types::Implementation::new("golden", "1")).revision(revision);
        let client = builder.dial(&over_stream(stream)).await.unwrap();
        conversation(&client).await;
        tokio::time::sleep(Duration::from_secs(1)).await;

        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/{revision}/{name}.jsonl"));
        let transcript = lines.lock().unwrap().concat();
        if std::env::var_os("UPDATE_GOLDEN").is_some() {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, &transcript).unwrap();
        }
        let golden = std::fs::read_to_string(&path).unwrap();
        for (found, meant) in transcript.lines().chain(["the end"]).zip(golden.lines().chain(["the end"])) {
            assert_eq!(found, meant, "{}: if the change is meant, run with UPDATE_GOLDEN=1", path.display());
        }
    }
}

/// Failures belong in a transcript too.
async fn call_each(client: &Client, tools: &[&str], arguments: Value) {
    for tool in tools {
        let _ = client.call(tool, &arguments).await;
    }
}

#[tokio::test(start_paused = true)]
async fn tools() {
    compare("tools", async |client| {
        client.tools().await.unwrap();
        call_each(client, &["gallery", "primes", "echo", "nothing"], json!({})).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn resources_and_prompts() {
    compare("resources_and_prompts", async |client| {
        client.resources().await.unwrap();
        client.templates().await.unwrap();
        client.read("blob://logo").await.unwrap();
        client.read("note://missing").await.unwrap_err();
        client.prompts().await.unwrap();
        client.prompt("brew", json!({ "tea": "green" })).await.unwrap();
        client.complete("brew", "tea", "").await.unwrap();
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn notices() {
    compare("notices", async |client| {
        let _notices = client
            .listen(Filter { tools_list_changed: true, ..Filter::resources(["note://watched"]) })
            .await
            .unwrap();
        call_each(
            &client.on_progress(|_| {}).on_log(Level::Info, |_| {}),
            &["count", "change"],
            json!({ "to": 1 }),
        )
        .await;
        let cancel = CancellationToken::new();
        call_each(
            &client.cancelled_by(cancel.clone()).on_progress(move |_| cancel.cancel()),
            &["hang"],
            json!({}),
        )
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn questions() {
    let tools = ["order", "visit", "sample", "sample_with_tools", "roots"];
    compare("questions", async |client| call_each(client, &tools, json!({ "prompt": "hi" })).await).await;
}

#[tokio::test(start_paused = true)]
async fn tasks() {
    compare("tasks", async |client| {
        call_each(client, &["only_a_job"], json!({ "fail": true })).await;
        if client.revision() >= Revision::V2025_11_25 {
            client.finish_task(&client.start_task("job", ()).await.unwrap().task_id).await.unwrap();
            client.cancel_task(&client.start_task("hang", ()).await.unwrap().task_id).await.unwrap();
        }
    })
    .await;
}
