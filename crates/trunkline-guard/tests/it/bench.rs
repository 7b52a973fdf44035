//! `taskset -c 0 cargo test --release -p trunkline-guard -- --ignored --nocapture --test-threads 1`
#![cfg(target_os = "linux")]

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use trunkline_core::{BoxFuture, CancellationToken, Context, Next, Service};
use trunkline_proto::{Json, Object, Reply, Request};
use trunkline_store::{Transaction, now_ms, params};
use trunkline_testkit::Place;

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
            "1 condition on this tool",
            Some(rules(|n| match n {
                0 => json!({ "when": "!args.message.startsWith('/etc')", "action": "allow" }),
                _ => json!({ "tools": "other", "action": "deny" }),
            })),
        ),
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

async fn median_microseconds(times: usize, mut work: impl AsyncFnMut()) -> f64 {
    let mut taken = Vec::new();
    for _ in 0..times {
        let began = Instant::now();
        work().await;
        taken.push(began.elapsed());
    }
    taken.sort();
    taken[times / 2].as_secs_f64() * 1e6
}

#[tokio::test]
#[ignore = "a measurement"]
async fn the_wait_of_a_lone_call() {
    let places = [("SQLite", Some(Place::sqlite())), ("PostgreSQL", Place::postgres())];
    for (name, place) in places.into_iter().filter_map(|(name, place)| Some((name, place?))) {
        for is_audited in [false, true] {
            let rig = Rig::on(place.clone(), json!({ "audit": { "enabled": is_audited } })).await;
            let (target, cx) = (tool("echo__echo"), caller("ada"));
            let request = request("echo__echo", &json!({ "message": "x".repeat(80) }).to_string());
            let call = async || {
                _ = Next::new(&target, &rig.layers, &Quick).call(request.clone(), cx.clone()).await.unwrap()
            };
            println!("{name}, audit {is_audited}: {:.1} µs", median_microseconds(5000, call).await);
        }
    }
    let store = Rig::new(json!({})).await.store;
    let write =
        |tx: &Transaction| tx.execute("INSERT INTO audit VALUES (NULL, 0, '', ?1)", params!["x".repeat(300)]);
    let on_another = median_microseconds(5000, async || _ = store.transaction(write).await.unwrap()).await;
    let on_this = median_microseconds(5000, async || _ = store.brief_transaction(write).await.unwrap()).await;
    println!("a SQLite commit: {on_this:.1} µs on this thread, {on_another:.1} µs on another");
}

/// Eight callers make the calls, of 50 users to 100 tools. Eve makes five of each 100,000.
async fn fill(rig: &Rig, calls: usize) {
    let callers = (0..8).map(|first| {
        let layers = rig.layers.clone();
        tokio::spawn(async move {
            for n in (first..calls).step_by(8) {
                let user = if n % 20_000 == 0 { "eve".into() } else { format!("user{}", n % 50) };
                let target = tool(&format!("a__tool{}", n % 100));
                Next::new(&target, &layers, &Quick)
                    .call(request(&target.name, "{}"), caller(&user))
                    .await
                    .unwrap();
            }
        })
    });
    for caller in callers.collect::<Vec<_>>() {
        caller.await.unwrap();
    }
}

#[tokio::test]
#[ignore = "a measurement"]
async fn queries_as_the_log_grows() {
    let places = [("SQLite", Some(Place::sqlite())), ("PostgreSQL", Place::postgres())];
    for (name, place) in places.into_iter().filter_map(|(name, place)| Some((name, place?))) {
        let rig = Rig::on(place, json!({})).await;
        for (calls, more) in [(100_000, 100_000), (1_000_000, 900_000)] {
            fill(&rig, more).await;
            let first = median_microseconds(1, async || _ = rig.log(json!({ "user": "nobody" })).await).await;
            println!("{name}, {calls} calls: the first query takes {:.1} ms", first / 1000.0);
            let since = rig.log(json!({ "last": 1 })).await[0].time;
            for query in [
                json!({ "last": 50 }),
                json!({ "user": "user7", "last": 50 }),
                json!({ "user": "eve", "last": 5 }),
                json!({ "user": "eve" }),
                json!({ "user": "ev*", "server": "a", "last": 5 }),
                json!({ "outcome": "denied" }),
                json!({ "since": since }),
                json!({ "since": now_ms() + 120_000 }),
            ] {
                let mut found = 0;
                let time = median_microseconds(3, async || found = rig.log(query.clone()).await.len()).await;
                println!("  {query}: {found} calls in {:.1} ms", time / 1000.0);
            }
        }
    }
}
