//! What the benchmark's programs share: the messages, the calling loop, and their command lines.

mod timing;
mod usage;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
pub use timing::{Timing, is_chosen, median};
use tokio::net::TcpListener;
pub use usage::{memory_kib, processor_time};

/// Time for work that a subject defers, such as committing audit rows, to be counted too.
const SETTLE: Duration = Duration::from_millis(100);
/// How long past its end a phase may run before its subject counts as stuck.
const PATIENCE: Duration = Duration::from_secs(30);
/// Forty bytes that look like source code, one of which JSON must escape.
const SOURCE_LINE: &str = "    let total = total + weights[index];\n";

/// Text that looks like source code.
pub fn source_text(bytes: usize) -> String {
    SOURCE_LINE.chars().cycle().take(bytes).collect()
}

/// One way to call the `echo` tool. Each caller has one call in flight at a time.
pub trait Caller {
    /// Calls `echo` and gives the text of its result.
    fn echo(&mut self, message: &str) -> impl Future<Output = Result<String>>;
}

/// The load to put on a subject.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// How many calls are in flight at once.
    pub callers: usize,
    /// The length of each message.
    pub bytes: usize,
    /// How long the measured phase lasts.
    pub duration: Duration,
}

/// What one run of a [`Plan`] measured.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// Processor time of the subject's process for each call, in microseconds.
    pub cpu_us: f64,
    /// Calls finished each second.
    pub calls_per_second: f64,
    /// Median latency with one caller, in microseconds.
    pub median_alone_us: f64,
    /// The 99th percentile of latency with every caller, in microseconds.
    pub p99_us: f64,
    /// The most memory that the subject's process has had resident, in MiB.
    pub peak_mib: f64,
}

/// Warms the process `subject` up, loads it with all of `callers` and then with one.
pub async fn measure(plan: Plan, subject: u32, callers: &mut [impl Caller]) -> Result<Sample> {
    let (short, bytes) = (plan.duration.min(Duration::from_secs(2)) / 4, plan.bytes);
    run_phase('w', callers, bytes, short).await?;
    tokio::time::sleep(SETTLE).await;

    let (cpu_before, started) = (usage::processor_time(subject)?, Instant::now());
    let loaded = run_phase('m', callers, bytes, plan.duration).await?;
    let elapsed = started.elapsed();
    tokio::time::sleep(SETTLE).await;
    let cpu = usage::processor_time(subject)? - cpu_before;

    let alone = run_phase('a', &mut callers[..1], bytes, short).await?;
    let calls = loaded.len() as f64;
    Ok(Sample {
        cpu_us: cpu.as_secs_f64() * 1e6 / calls,
        calls_per_second: calls / elapsed.as_secs_f64(),
        median_alone_us: percentile(alone, 50),
        p99_us: percentile(loaded, 99),
        peak_mib: memory_kib(subject, "VmHWM")? as f64 / 1024.0,
    })
}

/// Keeps every caller busy for `duration`, and gives each call's latency in microseconds.
async fn run_phase(
    phase: char,
    callers: &mut [impl Caller],
    bytes: usize,
    duration: Duration,
) -> Result<Vec<f32>> {
    let end = Instant::now() + duration;
    let loops = callers.iter_mut().enumerate().map(|(index, caller)| async move {
        let mut message = source_text(bytes);
        let mut latencies = Vec::new();
        loop {
            // No two messages are alike, so neither a cache nor a crossed reply can pass.
            let stamp = format!("{phase}{index:03}-{:010}", latencies.len());
            message.replace_range(..stamp.len(), &stamp);
            let sent = Instant::now();
            let reply = caller.echo(&message).await?;
            let received = Instant::now();
            ensure!(reply == message, "call {stamp} got another text back: {reply:.200}");
            latencies.push((received - sent).as_secs_f32() * 1e6);
            if received >= end {
                return Ok(latencies);
            }
        }
    });
    let finished = tokio::time::timeout(duration + PATIENCE, try_join_all(loops)).await;
    Ok(finished.context("a call got no reply")??.concat())
}

fn percentile(mut values: Vec<f32>, percent: usize) -> f64 {
    let rank = (values.len() - 1) * percent / 100;
    f64::from(*values.select_nth_unstable_by(rank, f32::total_cmp).1)
}

/// The server that a typed client is to call.
#[derive(Debug, Serialize, Deserialize)]
pub enum Upstream {
    /// A Streamable HTTP endpoint.
    Url(String),
    /// A server on stdio.
    Command {
        /// The program to start.
        program: String,
        /// Its arguments.
        args: Vec<String>,
    },
}

/// The whole of a program that measures a typed client: its one argument is a [`Plan`] and an
/// [`Upstream`] as JSON, and it prints a [`Sample`] of its own process. Clones share a connection.
pub async fn measure_client<C: Caller + Clone>(
    connect: impl AsyncFnOnce(Upstream) -> Result<C>,
) -> Result<()> {
    let order = std::env::args().nth(1).context("run this through `cargo xtask bench`")?;
    let (plan, upstream): (Plan, Upstream) = serde_json::from_str(&order)?;
    let mut callers = vec![connect(upstream).await?; plan.callers];
    let sample = measure(plan, std::process::id(), &mut callers).await?;
    println!("{}", serde_json::to_string(&sample)?);
    Ok(())
}

/// The command line of a server: binds and announces `--listen ADDR`, or gives `None` for stdio.
pub async fn listener() -> Result<Option<TcpListener>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.as_slice() {
        [] => Ok(None),
        [flag, address] if flag == "--listen" => {
            let listener = TcpListener::bind(address).await?;
            eprintln!("listening on http://{}/mcp", listener.local_addr()?);
            Ok(Some(listener))
        }
        _ => bail!("expected no arguments, or --listen ADDR"),
    }
}
