//! Latency percentiles in bounded memory.

use std::collections::BTreeMap;
use std::time::Duration;

/// How many leading bits of a time are kept, which makes it right to within 1%.
const KEPT_BITS: u32 = 8;

/// How often each rounded time was seen.
#[derive(Clone, Default)]
pub(crate) struct Latencies {
    counts: BTreeMap<u64, u64>,
    count: u64,
}

impl Latencies {
    pub fn add(&mut self, time: Duration) {
        let micros = u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        let dropped = (u64::BITS - micros.leading_zeros()).saturating_sub(KEPT_BITS);
        *self.counts.entry(micros >> dropped << dropped).or_default() += 1;
        self.count += 1;
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The milliseconds within which `percent` of the calls ended, by nearest rank.
    pub fn percentile(&self, percent: u64) -> Option<f64> {
        let (rank, mut seen) = ((self.count * percent).div_ceil(100), 0);
        let (micros, _) = self.counts.iter().find(|(_, count)| {
            seen += **count;
            seen >= rank
        })?;
        Some(*micros as f64 / 1000.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_a_hundredth() {
        let mut latencies = Latencies::default();
        assert_eq!(latencies.percentile(50), None);
        (1..=1000).for_each(|millis| latencies.add(Duration::from_millis(millis)));
        for (percent, exact) in [(50, 500.0), (99, 990.0), (100, 1000.0)] {
            let found = latencies.percentile(percent).unwrap();
            assert!(found <= exact && found > exact * 0.99, "p{percent} is {found}");
        }
    }
}
