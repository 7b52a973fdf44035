//! Giving a draining process's sessions away, without taking one from under a request.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::RwLock;
use tokio::time::{Instant, sleep};

use super::sessions::Entry;
use super::{Directory, Shared, Visit};

/// How long a new request waits for a session that is being handed over, before it is served here after all.
const HAND_OVER_TIME: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(20);
const RELEASES_AT_ONCE: usize = 4;

#[derive(Default)]
pub(super) struct Releases {
    /// How many requests hold each session's id.
    holds: Mutex<HashMap<String, usize>>,
    /// Read by each release until the directory has it.
    on_their_way: RwLock<()>,
}

/// Keeps a session from being given away. It goes by the id, so it also covers a claim of that session.
pub(super) struct Hold(Arc<Shared>, String);

impl Hold {
    pub fn new(shared: &Arc<Shared>, id: &str) -> Self {
        *shared.releases.holds.lock().entry(id.into()).or_default() += 1;
        Self(shared.clone(), id.into())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut holds = self.0.releases.holds.lock();
        match holds.get_mut(&self.1) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = holds.remove(&self.1),
        }
    }
}

impl Visit<'_> {
    /// A hold on the session, and the session if it is this process's.
    pub(super) async fn hold_session(&self, id: &str, begins_call: bool) -> (Hold, Option<Arc<Entry>>) {
        let (shared, handed_over) = (self.shared, Instant::now() + HAND_OVER_TIME);
        loop {
            let hold = Hold::new(shared, id);
            let Ok(entry) = shared.sessions.find(id, self) else {
                if shared.draining.is_cancelled() {
                    // A release that is still on its way would undo our next claim.
                    drop(shared.releases.on_their_way.write().await);
                }
                return (hold, None);
            };
            // Only an idle session can move, and one that keeps getting calls would never be.
            let should_move = begins_call && shared.draining.is_cancelled() && entry.is_resumable();
            if entry.is_lost() {
                shared.sessions.remove(&entry);
            } else if should_move && Instant::now() < handed_over {
                drop(hold);
                sleep(TICK).await;
            } else {
                return (hold, Some(entry));
            }
        }
    }
}

impl Shared {
    /// Waits for the requests in progress and for the other processes, and gives each session away once it is idle.
    pub(super) async fn finish(&self) {
        let Some(directory) = self.options.directory.as_deref() else { return self.tasks.wait().await };
        let is_needed = AtomicBool::new(true);
        let waiting = async {
            tokio::join!(self.tasks.wait(), directory.leave());
            is_needed.store(false, Relaxed);
        };
        let releasing = async {
            loop {
                let mut movable = self.sessions.all();
                movable.retain(|entry| entry.is_resumable());
                if movable.is_empty() && !is_needed.load(Relaxed) {
                    break;
                }
                let release = |entry| self.release_if_idle(directory, entry);
                futures_util::stream::iter(movable).for_each_concurrent(RELEASES_AT_ONCE, release).await;
                sleep(TICK).await;
            }
        };
        tokio::join!(waiting, releasing);
        // The last calls may have left a question open.
        directory.leave().await;
    }

    async fn release_if_idle(&self, directory: &dyn Directory, entry: Arc<Entry>) {
        let _on_its_way = self.releases.on_their_way.read().await;
        {
            let holds = self.releases.holds.lock();
            if holds.contains_key(&entry.id) || entry.session.is_busy() {
                return;
            }
            self.sessions.remove(&entry);
        }
        if !entry.is_lost() {
            // If this fails, the session is taken over once this process has gone.
            let _ = directory.release(&entry.key, entry.session.save()).await;
        }
    }
}
