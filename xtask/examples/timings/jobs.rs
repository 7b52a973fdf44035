//! The jobs. Each is run at a small and a large size, and checks what it gets back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use futures_util::future::{LocalBoxFuture, try_join_all};
use trunkline::prelude::json;
use trunkline::serde_json::{Map, Value};
use trunkline::types::Filter;
use trunkline::{Client, Method, RawJson, Revision};
use trunkline_testkit::{Server, find_program, peers, repository, stdout_of};

use crate::stage::{Stage, answering, built_in, sample};

pub struct Job {
    pub part: &'static str,
    pub name: &'static str,
    pub sizes: [usize; 2],
    pub unit: &'static str,
    /// For a job with a goal: how many times as large its output is at the larger size.
    pub output_growth: Option<f64>,
    /// Gives milliseconds, or nothing if a program that it needs is missing.
    pub run: for<'a> fn(&'a mut Stage, usize) -> LocalBoxFuture<'a, Result<Option<f64>>>,
}

macro_rules! jobs {
    ($($part:literal { $($name:literal, $sizes:expr, $unit:literal $(, $growth:literal)? => |$stage:ident, $size:ident| $run:expr;)* })*) => {
        &[$($(Job {
            part: $part,
            name: $name,
            sizes: $sizes,
            unit: $unit,
            output_growth: [$(Some($growth),)? None][0],
            run: |$stage, $size| Box::pin(async move { Ok($run.await?.into()) }),
        },)*)*]
    };
}

pub const JOBS: &[Job] = jobs! {
    "growth" {
        "call", [1000, 10_000], "tools", 1.0 => |s, n| route(s, vec![sample(n, "modern")], 80);
        "call", [10, 100], "servers", 1.0 => |s, n| route(s, vec![sample(10, "modern"); n], 80);
        "call", [1 << 20, 10 << 20], "bytes", 10.0 => |s, n| route(s, one(), n);
        "list", [1000, 10_000], "tools", 10.0 => |s, n| list(s, 1, n);
        "list", [10, 100], "servers", 10.0 => |s, n| list(s, n, 100);
        "search", [1000, 10_000], "tools", 1.0 => |s, n| search(s, 1, n);
        "search", [10, 100], "servers", 1.0 => |s, n| search(s, n, 100);
    }
    "timings" {
        "image as a result", [10_000, 10_000_000], "bytes" => |s, n| image(s, n);
        "arguments nested 100 deep", [100, 100_000], "leaves" => |s, n| nested(s, n);
        "echo of Chinese text", [100, 1_000_000], "characters" => |s, n| chinese(s, n);
        "progress stream", [10, 10_000], "chunks" => |s, n| progress(s, n);
        "notice to all", [1, 1000], "subscribers" => |s, n| notices(s, n);
        "drive: legacy client, modern server", [1, 8], "questions" => |s, n| ask(s, n, Revision::LATEST_LEGACY, "modern");
        "park: modern client, legacy server", [1, 8], "questions" => |s, n| ask(s, n, Revision::LATEST, "legacy");
        "echo over TLS", [80, 1 << 20], "bytes" => |s, n| tls(s, n);
        "audited calls, SQLite", [1, 1000], "calls" => |s, n| audit(s, false, n, None);
        "audited calls, PostgreSQL", [1, 1000], "calls" => |s, n| audit(s, true, n, None);
        "`audit --tool`, SQLite", [1000, 100_000], "rows" => |s, n| audit(s, false, n, Some(QUERY));
        "`audit --tool`, PostgreSQL", [1000, 100_000], "rows" => |s, n| audit(s, true, n, Some(QUERY));
        "write in an `undo` folder", [100, 10_000], "files" => |s, n| write_and_undo(s, n, false);
        "write, then `undo`", [100, 10_000], "files" => |s, n| write_and_undo(s, n, true);
        "`lint`", [10, 10_000], "tools" => |s, n| command(s, n, "lint mcp.json");
        "`list`", [10, 10_000], "tools" => |s, n| command(s, n, "list mcp.json");
        "`call`", [10, 10_000], "tools" => |s, n| command(s, n, "call mcp.json s0__echo message=hello");
        "`files`: `search_text`", [100, 10_000], "files" => |s, n| search_files(s, n);
        "`sql`: `query`", [1, 1000], "rows" => |s, n| query(s, n);
        "`openapi`: start", [10, 5000], "operations" => |s, n| openapi(s, n);
        "the page, until it shows the tools", [10, 10_000], "tools" => |s, n| page(s, n);
    }
};

/// It finds the one call that is unlike the others, which is the oldest.
const QUERY: &str = "audit --config mcp.json --tool s0__weigh";

fn one() -> Vec<Value> {
    vec![sample(0, "modern")]
}

/// Calls a tool of the first server, and gives its text.
async fn call(client: &Client, tool: &str, arguments: &Value) -> Result<String> {
    let result = client.call(&format!("s0__{tool}"), arguments).await?;
    ensure!(!result.is_error, "{tool} failed: {}", result.text());
    Ok(result.text())
}

/// An act that calls a tool and expects `answer`.
fn expecting(client: &Client, tool: &str, arguments: Value, answer: String) -> impl AsyncFn() -> Result<()> {
    async move || {
        ensure!(call(client, tool, &arguments).await? == answer, "{tool} gave a wrong answer");
        Ok(())
    }
}

fn echoing(client: &Client, message: String) -> impl AsyncFn() -> Result<()> {
    expecting(client, "echo", json!({ "message": message }), message)
}

async fn route(stage: &mut Stage, servers: Vec<Value>, bytes: usize) -> Result<f64> {
    let client = stage.client(servers, json!({})).await?;
    // As in the rows. A lone small call costs mostly the waking of an idle process.
    let (echo, callers) =
        (echoing(&client, bench_load::source_text(bytes)), if bytes < 1000 { 32 } else { 1 });
    let all = stage.cost(async || try_join_all((0..callers).map(|_| echo())).await.map(drop)).await?;
    Ok(all / f64::from(callers))
}

async fn list(stage: &mut Stage, servers: usize, tools: usize) -> Result<f64> {
    let client = stage.client(vec![sample(tools, "modern"); servers], json!({})).await?;
    let act = async || {
        ensure!(
            client.list::<RawJson>(Method::ListTools).await?.len() > servers * tools,
            "tools are missing"
        );
        Ok(())
    };
    stage.cost(act).await
}

async fn search(stage: &mut Stage, servers: usize, tools: usize) -> Result<f64> {
    let client = stage.client(vec![sample(tools, "modern"); servers], json!({ "search": true })).await?;
    let act = async || {
        let found = client.call("search_tools", json!({ "query": "export an invoice", "limit": 5 })).await?;
        ensure!(found.text().contains("export_invoice"), "the search found {}", found.text());
        Ok(())
    };
    stage.cost(act).await
}

async fn image(stage: &mut Stage, bytes: usize) -> Result<f64> {
    let client = stage.client(one(), json!({})).await?;
    let act = async || {
        let result = client.call("s0__image", json!({ "bytes": bytes })).await?;
        let image = result.content.first().and_then(|block| block.to_bytes()).context("no image")??;
        ensure!(image.len() == bytes, "the image is cut");
        Ok(())
    };
    stage.time(act).await
}

async fn nested(stage: &mut Stage, leaves: usize) -> Result<f64> {
    let client = stage.client(one(), json!({})).await?;
    let chain = (1..100).fold(json!(0), |inner, depth| json!({ "depth": depth, "inner": inner }));
    let tree = json!({ "tree": vec![chain; leaves / 100] });
    stage.time(expecting(&client, "weigh", tree, leaves.to_string())).await
}

async fn chinese(stage: &mut Stage, characters: usize) -> Result<f64> {
    let client = stage.client(one(), json!({})).await?;
    let text =
        "网关把许多服务器放在一个地址后面，并记录每一次调用。\n".chars().cycle().take(characters).collect();
    stage.time(echoing(&client, text)).await
}

async fn progress(stage: &mut Stage, chunks: usize) -> Result<f64> {
    let (client, seen) = (stage.client(one(), json!({})).await?, Arc::new(AtomicUsize::new(0)));
    let counter = seen.clone();
    let client = client.on_chunk(move |_| _ = counter.fetch_add(1, Relaxed));
    let act = async || {
        call(&client, "count", &json!({ "to": chunks })).await?;
        ensure!(seen.swap(0, Relaxed) == chunks, "chunks are missing");
        Ok(())
    };
    stage.time(act).await
}

async fn notices(stage: &mut Stage, subscribers: usize) -> Result<f64> {
    let (client, mut streams) = (stage.client(one(), json!({})).await?, Vec::new());
    for _ in 0..subscribers {
        let filter = Filter { resource_subscriptions: vec!["note://hello".into()], ..Filter::default() };
        streams.push(client.listen(filter).await?);
    }
    let act = async || {
        call(&client, "announce", &json!({})).await?;
        for stream in &mut streams {
            stream.next().await.context("a stream has ended")?;
        }
        Ok(())
    };
    stage.time(act).await
}

async fn ask(stage: &mut Stage, rounds: usize, revision: Revision, server_era: &str) -> Result<f64> {
    let remote = stage.serve(vec![sample(0, server_era)], json!({}), &[])?;
    let client = answering().revision(revision).dial(&remote).await?;
    stage.time(expecting(&client, "ask", json!({ "rounds": rounds }), rounds.to_string())).await
}

async fn tls(stage: &mut Stage, bytes: usize) -> Result<f64> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
    stage.write("cert.pem", made.cert.pem())?;
    stage.write("key.pem", made.signing_key.serialize_pem())?;
    let remote = stage.serve(one(), json!({}), &["--tls-cert", "cert.pem", "--tls-key", "key.pem"])?;
    stage.time(echoing(&answering().dial(&remote).await?, bench_load::source_text(bytes))).await
}

/// Times so many calls from up to 50 callers, or else a command that reads the log of them.
async fn audit(
    stage: &mut Stage,
    postgres: bool,
    calls: usize,
    command: Option<&str>,
) -> Result<Option<f64>> {
    let settings = match postgres.then(postgres_url) {
        Some(Some(url)) => json!({ "store": url }),
        Some(None) => return Ok(None),
        None => json!({}),
    };
    let (client, callers) = (stage.client(one(), settings).await?, calls.min(50));
    call(&client, "weigh", &json!({ "tree": 0 })).await?;
    let echo = echoing(&client, bench_load::source_text(80));
    let caller = async |_| {
        for _ in 0..calls / callers {
            echo().await?;
        }
        anyhow::Ok(())
    };
    let load = async || try_join_all((0..callers).map(caller)).await.map(drop);
    let Some(command) = command else { return stage.time(load).await.map(Some) };
    load().await?;
    let act = async || {
        ensure!(stage.run(command)?.contains("s0__weigh"), "the call is not in the log");
        Ok(())
    };
    stage.time(act).await.map(Some)
}

fn postgres_url() -> Option<String> {
    #[cfg(unix)]
    return trunkline_testkit::Postgres::shared().map(trunkline_testkit::Postgres::new_database);
    #[cfg(not(unix))]
    None
}

fn fill_notes(stage: &Stage, files: usize) -> Result<()> {
    let text = bench_load::source_text(1000);
    (0..files)
        .try_for_each(|n| stage.write(&format!("notes/{}/{n}.rs", n / 100), format!("{text}// number {n}\n")))
}

async fn write_and_undo(stage: &mut Stage, files: usize, undoes: bool) -> Result<f64> {
    fill_notes(stage, files)?;
    let settings = json!({ "servers": { "s0": { "undo": ["notes"] } } });
    let (client, mut version) = (stage.client(vec![built_in("files notes --write")], settings).await?, 0);
    let act = async || {
        version += 1;
        call(&client, "write_file", &json!({ "path": "new.txt", "content": version.to_string() })).await?;
        if undoes {
            let latest: Value = stage.run("audit --json --tool s0__write_file --last 1")?.parse()?;
            stage.run(&format!("undo {} --yes", latest["id"].as_str().context("the call has no id")?))?;
        }
        ensure!(stage.folder.path().join("notes/new.txt").exists() != undoes, "the folder is wrong");
        Ok(())
    };
    stage.time(act).await
}

async fn command(stage: &Stage, tools: usize, words: &str) -> Result<f64> {
    stage.configure([sample(tools, "modern")], json!({}))?;
    stage.time(async || stage.run(words).map(drop)).await
}

async fn search_files(stage: &mut Stage, files: usize) -> Result<f64> {
    fill_notes(stage, files)?;
    let client = stage.client(vec![built_in("files notes")], json!({})).await?;
    let act = async || {
        let found = call(&client, "search_text", &json!({ "pattern": "number 42$" })).await?;
        ensure!(found.contains("42.rs"), "the search found {found}");
        Ok(())
    };
    stage.time(act).await
}

async fn query(stage: &mut Stage, rows: usize) -> Result<f64> {
    stage.write("empty.db", "")?;
    let client = stage.client(vec![built_in("sql sqlite:empty.db")], json!({})).await?;
    let sql =
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1) SELECT i, 'row ' || i FROM n";
    let act = async || {
        let table = call(&client, "query", &json!({ "sql": sql, "params": [rows] })).await?;
        ensure!(table.contains(&format!("\"row {rows}\"")), "rows are missing");
        Ok(())
    };
    stage.time(act).await
}

/// An API with so many operations, which nothing serves.
pub fn openapi_description(operations: usize) -> String {
    let id = json!({ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } });
    let get = |n| json!({ "operationId": format!("getThing{n}"), "summary": "Gets one thing.", "parameters": [id] });
    let paths: Map<_, _> =
        (0..operations).map(|n| (format!("/things{n}/{{id}}"), json!({ "get": get(n) }))).collect();
    let (info, servers) =
        (json!({ "title": "Things", "version": "1" }), json!([{ "url": "http://127.0.0.1" }]));
    json!({ "openapi": "3.1.0", "info": info, "servers": servers, "paths": paths }).to_string()
}

async fn openapi(stage: &Stage, operations: usize) -> Result<f64> {
    stage.write("api.json", openapi_description(operations))?;
    stage.time(async || stage.run("openapi api.json").map(drop)).await
}

async fn page(stage: &Stage, tools: usize) -> Result<Option<f64>> {
    let Some(chromium) = find_program("chromium") else { return Ok(None) };
    stage.configure([sample(tools, "modern")], json!({}))?;
    let inspector = Server::start(&mut stage.command("inspect mcp.json --no-open"));
    let script = repository().join("xtask/examples/timings/page.mjs");
    Ok(Some(stdout_of(peers::command("node").arg(script).arg(chromium).arg(inspector.url())).trim().parse()?))
}
