//! Keeping a copy of a table in memory, so that a call reads no database.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Error, Result};

/// Longer than the gap between two readings of a copy that is kept up.
const MAX_AGE: Duration = Duration::from_secs(3);

/// Says whether a copy can be believed, and lets those who want it read again share one reading.
#[derive(Default)]
pub struct Mirror {
    /// When the latest good reading began.
    read_at: Mutex<Option<Instant>>,
    /// When the latest reading failed, and why. Locked during a reading, so no slow one replaces a newer.
    failure: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

impl Mirror {
    /// Whether the copy was right less than three seconds ago, and no reading has failed since.
    pub fn is_fresh(&self) -> bool {
        self.read_at.lock().is_some_and(|read_at| read_at.elapsed() < MAX_AGE)
    }

    /// Runs `read`, unless another reading begins, or fails, before its turn comes.
    pub async fn refresh(&self, read: impl Future<Output = Result<()>>) -> Result<()> {
        let asked = Instant::now();
        let mut failure = self.failure.lock().await;
        if self.read_at.lock().is_some_and(|read_at| read_at > asked) {
            return Ok(());
        }
        if let Some((_, error)) = failure.as_ref().filter(|(failed_at, _)| *failed_at > asked) {
            return Err(error.clone());
        }
        let began = Instant::now();
        let outcome = read.await;
        *self.read_at.lock() = outcome.is_ok().then_some(began);
        *failure = outcome.clone().err().map(|error| (Instant::now(), error));
        outcome
    }
}
