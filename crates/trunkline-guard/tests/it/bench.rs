//! `taskset -c 0 cargo test --release -p trunkline-guard -- --ignored --nocapture`
#![cfg(target_os = "linux")]

use std::sync::Arc;

use serde_json::{Value, json};
use trunkline_core::{BoxFuture, CancellationToken, Context, Next, Service};
use trunkline_proto::{Json, Object, Reply, Request};

use crate::{Rig, caller, request, tool};

const CALLERS: usize = 32;
const CALLS_EACH: usize = 4000;

/// Answers in the next turn of the event loop, as a fast server would.
struct Quick;

impl Service for Quick {
    fn call(&self, _: Request, _: Context) -> BoxFuture<'_, Reply> {
        Box::pin(async {
            tokio::task::yield_now().await;
            Ok(Object::complete())
        })
    }
}

/// The processor time of all this process's threads.
fn nanoseconds() -> f64 {
    let threads = std::fs::read_dir("/proc/self/task").unwrap();
    let stats =
        threads.filter_map(|thread| std::fs::read_to_string(thread.unwrap().path().join("schedstat")).ok());
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

async fn microseconds_a_call(settings: Option<Value>) -> f64 {
    let rig = Rig::new(settings.clone().unwrap_or(json!({}))).await;
    let layers = Arc::new(if settings.is_some() { rig.layers.clone() } else { Vec::new() });
    let start = nanoseconds();
    let callers = (0..CALLERS).map(|_| layers.clone()).map(|layers| {
        tokio::spawn(async move {
            let (target, mut cx) = (tool("echo__echo"), caller("ada"));
            cx.client_info = Some(Json::literal(r#"{"name":"bench","version":"1.0.0"}"#));
            let request = request("echo__echo", &json!({ "message": "x".repeat(80) }).to_string());
            for _ in 0..CALLS_EACH {
                cx.cancel = CancellationToken::new();
                Next::new(&target, &layers, &Quick).call(request.clone(), cx.clone()).await.unwrap();
            }
        })
    });
    for caller in callers.collect::<Vec<_>>() {
        caller.await.unwrap();
    }
    rig.guards.close().await;
    (nanoseconds() - start) / (CALLERS * CALLS_EACH * 1000) as f64
}

#[tokio::test]
#[ignore = "a measurement"]
async fn the_cost_of_each_guard() {
    let rules = |rule: fn(usize) -> Value| json!({ "audit": { "enabled": false }, "rules": Value::from_iter((0..100).map(rule)) });
    let subjects = [
        ("no layers", None),
        ("audit off", Some(json!({ "audit": { "enabled": false } }))),
        ("audit on", Some(json!({}))),
        (
            "100 rules on other tools",
            Some(rules(|n| json!({ "tools": format!("s{n}__*"), "when": "has(args.x)", "action": "deny" }))),
        ),
        ("100 rules on other users", Some(rules(|n| json!({ "who": format!("user{n}"), "action": "deny" })))),
        (
            "100 conditions on this tool",
            Some(rules(|n| json!({ "when": format!("args.message == '{n}'"), "action": "deny" }))),
        ),
    ];
    let mut times = vec![Vec::new(); subjects.len()];
    for _ in 0..5 {
        for ((_, settings), times) in subjects.iter().zip(&mut times) {
            times.push(microseconds_a_call(settings.clone()).await);
        }
    }
    for ((name, _), mut times) in subjects.into_iter().zip(times) {
        times.sort_by(f64::total_cmp);
        println!("{name}: {:.2} µs a call", times[2]);
    }
}
