//! Rate and concurrency limits. The counts outlive a reload of the config.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trunkline_config::settings::RateSettings;
use trunkline_proto::{Object, RpcError};

/// Counts that have run down are dropped when the table has grown to this, or to twice what stayed.
const FIRST_SWEEP: usize = 1024;

/// Whose calls one limit counts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Scope {
    pub user: Option<String>,
    pub server: Option<String>,
}

pub type Limit<'a> = (Scope, &'a RateSettings);

struct Count {
    /// When the calls so far are paid for, at the allowed rate.
    paid_at: Instant,
    running: u32,
}

#[derive(Default)]
pub struct Throttle(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    by_scope: HashMap<Scope, Count>,
    sweep_at: usize,
}

/// A call's place among those in progress.
pub struct Slot<'a> {
    throttle: &'a Throttle,
    limits: &'a [Limit<'a>],
}

pub fn is_set(settings: &RateSettings) -> bool {
    settings.calls_per_minute.is_some() || settings.concurrent.is_some()
}

impl Scope {
    fn refusal(&self, key: &str, limit: u32, advice: &str) -> RpcError {
        let setting = match (&self.server, &self.user) {
            (None, _) => "perUser".into(),
            (Some(server), Some(_)) => format!("servers.{server}.perUser"),
            (Some(server), None) => format!("servers.{server}.rate"),
        };
        RpcError::busy(format_args!("rate limit reached: `{setting}.{key}` is {limit}. Try again {advice}"))
    }
}

impl Counts {
    fn of(&mut self, scope: &Scope, now: Instant) -> &mut Count {
        self.by_scope.entry(scope.clone()).or_insert(Count { paid_at: now, running: 0 })
    }

    fn sweep(&mut self, now: Instant) {
        if self.by_scope.len() >= self.sweep_at.max(FIRST_SWEEP) {
            self.by_scope.retain(|_, count| count.running > 0 || count.paid_at > now);
            self.sweep_at = self.by_scope.len() * 2;
        }
    }
}

impl Throttle {
    /// Counts a call against every rate, or against none: a user who is refused uses up nothing of the server's.
    pub fn spend(&self, limits: &[Limit], now: Instant) -> Result<(), RpcError> {
        let rates = limits.iter().filter_map(|(scope, settings)| {
            let rate = settings.calls_per_minute?;
            Some((
                scope,
                rate.get(),
                Duration::from_secs(60) / rate.get(),
                settings.burst.unwrap_or(rate).get(),
            ))
        });
        let mut counts = self.0.lock();
        counts.sweep(now);
        for (scope, rate, interval, burst) in rates.clone() {
            let owed = counts.of(scope, now).paid_at.saturating_duration_since(now);
            if let Some(wait) = owed.checked_sub(interval * (burst - 1)).filter(|wait| !wait.is_zero()) {
                let refusal =
                    scope.refusal("callsPerMinute", rate, &format!("in {:.0} s", wait.as_secs_f64().ceil()));
                return Err(
                    refusal.with_data(Object::new().with("retryAfterMs", wait.as_millis() as u64 + 1))
                );
            }
        }
        for (scope, _, interval, _) in rates {
            let count = counts.of(scope, now);
            count.paid_at = count.paid_at.max(now) + interval;
        }
        Ok(())
    }

    pub fn enter<'a>(&'a self, limits: &'a [Limit], now: Instant) -> Result<Slot<'a>, RpcError> {
        let mut counts = self.0.lock();
        for (scope, settings) in limits {
            if let Some(most) = settings.concurrent.filter(|most| counts.of(scope, now).running >= most.get())
            {
                return Err(scope.refusal("concurrent", most.get(), "when a call has ended"));
            }
        }
        limits.iter().for_each(|(scope, _)| counts.of(scope, now).running += 1);
        Ok(Slot { throttle: self, limits })
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut counts = self.throttle.0.lock();
        for (scope, _) in self.limits {
            if let Some(count) = counts.by_scope.get_mut(scope) {
                count.running -= 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU32;

    use super::*;

    #[test]
    fn a_burst_is_followed_by_the_steady_rate() {
        let settings = RateSettings {
            calls_per_minute: NonZeroU32::new(60),
            burst: NonZeroU32::new(3),
            concurrent: None,
        };
        let (throttle, start) = (Throttle::default(), Instant::now());
        let limits = [(Scope { user: Some("ada".into()), server: None }, &settings)];
        let passed = |ms| {
            (0..9).filter(|_| throttle.spend(&limits, start + Duration::from_millis(ms)).is_ok()).count()
        };
        assert_eq!([0, 999, 1000, 3500, 60_000].map(passed), [3, 0, 1, 2, 3]);
    }
}
