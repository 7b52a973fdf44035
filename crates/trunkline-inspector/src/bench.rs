//! Calling one tool many times, for its rate and latency.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde::Serialize;
use trunkline_core::{Context, Limits, Service, drive_to_end};
use trunkline_guard::printable;
use trunkline_proto::{Reply, Request, RpcError};

use crate::latency::Latencies;

/// How much load to make.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// How many calls are in flight. Each caller sends its next when its last is answered.
    pub concurrency: usize,
    /// The most calls in all.
    pub calls: u64,
    /// No call starts after this long.
    pub time: Duration,
}

/// What a run measured. `Display` writes it for a terminal, and `Serialize` for scripts.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Measurement {
    /// The calls that succeeded. Only they count towards the rate and the latency.
    pub succeeded: u64,
    /// The calls that ended in an error of the protocol or of the tool.
    pub failed: u64,
    /// What the first of those said.
    pub first_error: Option<String>,
    /// How many calls were in flight.
    pub concurrency: usize,
    /// How long the run took.
    pub seconds: f64,
    /// Successful calls in a second.
    pub rate: f64,
    /// Their latency, if any call succeeded.
    pub latency_ms: Option<Percentiles>,
}

/// Times in milliseconds, right to within 1%.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Percentiles {
    /// The median.
    pub p50: f64,
    /// The 90th percentile.
    pub p90: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The slowest call.
    pub max: f64,
}

/// Sends `request` as `plan` says, or until `cx` is cancelled.
pub async fn measure(service: &dyn Service, request: &Request, cx: &Context, plan: Plan) -> Measurement {
    let (limits, begun, started) = (Limits::default(), AtomicU64::new(0), Instant::now());
    let (latencies, failures) = (Mutex::new(Latencies::default()), Mutex::new((0, None)));
    let caller = || async {
        while started.elapsed() < plan.time && begun.fetch_add(1, Ordering::Relaxed) < plan.calls {
            let sent = Instant::now();
            match succeeded(drive_to_end(service, request, cx, &limits).await) {
                Ok(()) => latencies.lock().add(sent.elapsed()),
                Err(_) if cx.cancel.is_cancelled() => break,
                Err(error) => {
                    let (count, first) = &mut *failures.lock();
                    *count += 1;
                    first.get_or_insert(error.message);
                }
            }
        }
    };
    (0..plan.concurrency).map(|_| caller()).collect::<FuturesUnordered<_>>().count().await;

    let seconds = started.elapsed().as_secs_f64();
    let (latencies, (failed, first_error)) = (latencies.into_inner(), failures.into_inner());
    let latency_ms = match [50, 90, 99, 100].map(|percent| latencies.percentile(percent)) {
        [Some(p50), Some(p90), Some(p99), Some(max)] => Some(Percentiles { p50, p90, p99, max }),
        _ => None,
    };
    let (succeeded, concurrency) = (latencies.count(), plan.concurrency);
    Measurement {
        succeeded,
        failed,
        first_error,
        concurrency,
        seconds,
        rate: succeeded as f64 / seconds,
        latency_ms,
    }
}

fn succeeded(reply: Reply) -> Result<(), RpcError> {
    let result = reply?;
    if !result.is_true("isError") {
        return Ok(());
    }
    let text =
        result.get_items("content").find_map(|block| Some(block.at(&["text"])?.as_str()?.into_owned()));
    Err(RpcError::internal(text.unwrap_or("the tool reported an error".into())))
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { succeeded, failed, concurrency, seconds, rate, .. } = self;
        writeln!(
            f,
            "calls    {succeeded} succeeded and {failed} failed in {seconds:.2} s, {concurrency} at a time"
        )?;
        writeln!(f, "rate     {rate:.1} calls/s")?;
        if let Some(Percentiles { p50, p90, p99, max }) = self.latency_ms {
            writeln!(f, "latency  p50 {p50:.3} ms, p90 {p90:.3} ms, p99 {p99:.3} ms, max {max:.3} ms")?;
        }
        self.first_error.iter().try_for_each(|error| writeln!(f, "error    {}", printable(error)))
    }
}
