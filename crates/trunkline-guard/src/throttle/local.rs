//! Counts in this process's memory.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;
use trunkline_proto::RpcError;

use super::{Rate, Room, Scope};

/// Counts that have run down are dropped when the table has grown to this, or to twice what stayed.
const FIRST_SWEEP: usize = 1024;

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

pub struct Slot<'a> {
    throttle: &'a Throttle,
    rooms: Vec<Room<'a>>,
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
    pub(super) fn spend(&self, rates: &[Rate], now: Instant) -> Result<(), RpcError> {
        let mut counts = self.0.lock();
        counts.sweep(now);
        for rate in rates {
            let owed = counts.of(rate.scope, now).paid_at.saturating_duration_since(now);
            if owed > rate.credit {
                return Err(rate.refusal(owed - rate.credit));
            }
        }
        for rate in rates {
            let count = counts.of(rate.scope, now);
            count.paid_at = count.paid_at.max(now) + rate.interval;
        }
        Ok(())
    }

    pub(super) fn refund(&self, rates: &[Rate]) {
        let mut counts = self.0.lock();
        for rate in rates {
            if let Some(count) = counts.by_scope.get_mut(rate.scope) {
                count.paid_at = count.paid_at.checked_sub(rate.interval).unwrap_or(count.paid_at);
            }
        }
    }

    pub(super) fn enter<'a>(&'a self, rooms: Vec<Room<'a>>, now: Instant) -> Result<Slot<'a>, RpcError> {
        let mut counts = self.0.lock();
        counts.sweep(now);
        if let Some(full) = rooms.iter().find(|room| counts.of(room.scope, now).running >= room.most) {
            return Err(full.refusal());
        }
        rooms.iter().for_each(|room| counts.of(room.scope, now).running += 1);
        Ok(Slot { throttle: self, rooms })
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut counts = self.throttle.0.lock();
        for room in &self.rooms {
            if let Some(count) = counts.by_scope.get_mut(room.scope) {
                count.running -= 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU32;
    use std::time::Duration;

    use trunkline_config::settings::RateSettings;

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
        let rates = crate::throttle::rates(&limits);
        let passed =
            |ms| (0..9).filter(|_| throttle.spend(&rates, start + Duration::from_millis(ms)).is_ok()).count();
        assert_eq!([0, 999, 1000, 3500, 60_000].map(passed), [3, 0, 1, 2, 3]);
    }
}
