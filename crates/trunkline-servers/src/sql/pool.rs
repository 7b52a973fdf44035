//! Connections that are opened when needed, and kept only after a clean use.

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use trunkline::Result;

use super::Job;

pub const READERS: usize = 8;

pub struct Pool<T> {
    idle: Mutex<Vec<T>>,
    places: Semaphore,
}

impl<T> Pool<T> {
    pub fn new(size: usize, idle: impl IntoIterator<Item = T>) -> Self {
        Self { idle: Mutex::new(idle.into_iter().collect()), places: Semaphore::new(size) }
    }

    /// Waits for a place, and gives it with an idle connection if there is one.
    pub async fn take(&self, job: &Job) -> Result<(SemaphorePermit<'_>, Option<T>)> {
        let place = job.cancel.or(tokio::time::timeout(job.options.timeout, self.places.acquire())).await?;
        let place = place.map_err(|_| "Every connection to the database is busy. Try again later.")??;
        Ok((place, self.idle.lock().pop()))
    }

    pub fn keep(&self, connection: T) {
        self.idle.lock().push(connection);
    }
}
