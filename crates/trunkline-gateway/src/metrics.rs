//! Counts and timings of calls, by server, tool and outcome.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use trunkline_core::TargetKind;
use trunkline_guard::Outcome;
use trunkline_proto::{Reply, code};

use crate::Status;
use crate::catalogue::Route;

const OUTCOMES: [&str; 7] = ["ok", "tool_error", "input_required", "denied", "limited", "cancelled", "error"];
/// The upper ends of the buckets, in seconds.
const BOUNDS: [f64; 11] = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, f64::INFINITY];
const MAX_SERIES: usize = 20_000;

#[derive(Default)]
pub(crate) struct Metrics(Mutex<BTreeMap<(String, String), Arc<Series>>>);

#[derive(Default)]
pub(crate) struct Series {
    outcomes: [AtomicU64; OUTCOMES.len()],
    buckets: [AtomicU64; BOUNDS.len()],
    micros: AtomicU64,
}

impl Series {
    pub fn record(&self, reply: &Reply, took: Duration) {
        let outcome = OUTCOMES.iter().position(|name| *name == outcome_of(reply)).unwrap_or_default();
        self.outcomes[outcome].fetch_add(1, Relaxed);
        self.buckets[BOUNDS.partition_point(|bound| *bound < took.as_secs_f64())].fetch_add(1, Relaxed);
        self.micros.fetch_add(took.as_micros().try_into().unwrap_or(u64::MAX), Relaxed);
    }

    fn seconds(&self) -> f64 {
        self.micros.load(Relaxed) as f64 / 1e6
    }
}

/// The audit log's outcome, under the name that metrics have for it.
pub(crate) fn outcome_of(reply: &Reply) -> &'static str {
    match Outcome::of(reply) {
        Outcome::Ok | Outcome::Task => "ok",
        Outcome::Asked => "input_required",
        Outcome::Denied => "denied",
        Outcome::Limited => "limited",
        Outcome::Cancelled => "cancelled",
        Outcome::Error if reply.is_ok() => "tool_error",
        Outcome::Error if reply.as_ref().is_err_and(|error| error.code == code::DENIED) => "denied",
        Outcome::Error | Outcome::Unknown => "error",
    }
}

impl Metrics {
    /// Only listed tools and prompts get a series of their own: callers choose the other names freely.
    pub fn series(&self, route: &Route) -> Arc<Series> {
        let (target, mut all) = (&route.target, self.0.lock());
        let name = match target.kind {
            TargetKind::Resource => "resources/read",
            _ if target.definition.is_some() && all.len() < MAX_SERIES => &target.name,
            _ => "other",
        };
        all.entry((route.slot.name.clone(), name.into())).or_default().clone()
    }

    pub fn to_json(&self) -> Value {
        let counts =
            |counts: &[AtomicU64]| counts.iter().map(|count| count.load(Relaxed)).collect::<Vec<_>>();
        let series = self.0.lock().clone().into_iter().map(|((server, tool), series)| {
            let outcomes: Value = OUTCOMES.into_iter().zip(counts(&series.outcomes)).collect();
            json!({ "server": server, "tool": tool, "outcomes": outcomes, "buckets": counts(&series.buckets), "seconds": series.seconds() })
        });
        json!({ "bounds": BOUNDS[..BOUNDS.len() - 1], "series": series.collect::<Vec<_>>() })
    }

    /// Prometheus's text format.
    pub fn to_text(&self, status: &Status) -> Result<String, std::fmt::Error> {
        let quoted = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labelled = |((server, tool), series): (&(String, String), &Arc<Series>)| {
            (format!("server=\"{}\",tool=\"{}\"", quoted(server), quoted(tool)), series.clone())
        };
        let (all, mut out): (Vec<_>, _) = (self.0.lock().iter().map(labelled).collect(), String::new());
        let heading =
            |name, kind, help| format!("# HELP trunkline_{name} {help}\n# TYPE trunkline_{name} {kind}\n");

        out += &heading("server_up", "gauge", "Whether a copy of the server is running.");
        for server in &status.servers {
            writeln!(
                out,
                "trunkline_server_up{{server=\"{}\"}} {}",
                quoted(&server.name),
                u8::from(server.running > 0)
            )?;
        }
        out += &heading("calls_total", "counter", "Calls of tools, prompts and resources.");
        for (labels, series) in &all {
            for (outcome, count) in OUTCOMES.iter().zip(&series.outcomes) {
                writeln!(
                    out,
                    "trunkline_calls_total{{{labels},outcome=\"{outcome}\"}} {}",
                    count.load(Relaxed)
                )?;
            }
        }
        out += &heading("call_duration_seconds", "histogram", "How long calls took, guards included.");
        for (labels, series) in &all {
            let mut count = 0;
            for (bound, within) in BOUNDS.iter().zip(&series.buckets) {
                count += within.load(Relaxed);
                let bound = if bound.is_finite() { bound.to_string() } else { "+Inf".into() };
                writeln!(out, "trunkline_call_duration_seconds_bucket{{{labels},le=\"{bound}\"}} {count}")?;
            }
            writeln!(out, "trunkline_call_duration_seconds_sum{{{labels}}} {}", series.seconds())?;
            writeln!(out, "trunkline_call_duration_seconds_count{{{labels}}} {count}")?;
        }
        Ok(out)
    }
}
