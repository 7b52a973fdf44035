//! Calls, errors and latency over the last hour, for the charts.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};

use crate::latency::Latencies;

const PERIOD_SECONDS: i64 = 10;
const KEPT_PERIODS: i64 = 360;

struct Period {
    /// Its start, in periods since 1970.
    number: i64,
    errors: u64,
    latencies: Latencies,
}

/// The periods in which a call ended, oldest first.
#[derive(Default)]
pub struct Activity(VecDeque<Period>);

impl Activity {
    pub fn add(&mut self, now: jiff::Timestamp, took: Duration, failed: bool) {
        let number = now.as_second() / PERIOD_SECONDS;
        if self.0.back().is_none_or(|last| last.number < number) {
            self.0.retain(|period| period.number > number - KEPT_PERIODS);
            self.0.push_back(Period { number, errors: 0, latencies: Latencies::default() });
        }
        if let Some(period) = self.0.back_mut() {
            period.errors += u64::from(failed);
            period.latencies.add(took);
        }
    }

    pub fn to_json(&self, now: jiff::Timestamp) -> Value {
        let period = |Period { number, errors, latencies }: &Period| {
            let [p50, p99] = [50, 99].map(|percent| latencies.percentile(percent));
            json!({ "number": number, "calls": latencies.count(), "errors": errors, "p50": p50, "p99": p99 })
        };
        let periods: Vec<_> = self.0.iter().map(period).collect();
        json!({ "seconds": PERIOD_SECONDS, "current": now.as_second() / PERIOD_SECONDS, "periods": periods })
    }
}
