//! The work that goes on between calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use tokio_util::sync::{CancellationToken, DropGuard};
use trunkline_store::{Store, now_ms};

use crate::audit::{self, Audit};
use crate::block::Blocks;

const BLOCK_POLL: Duration = Duration::from_millis(250);
const SYNC_EVERY: Duration = Duration::from_secs(1);
const PRUNE_EVERY: Duration = Duration::from_secs(3600);

/// Starts the tasks, which run until the guard is dropped.
pub fn start(
    store: &Store,
    audit: &Arc<Audit>,
    blocks: &Arc<Blocks>,
    retention_days: &Arc<AtomicU32>,
) -> DropGuard {
    let stop = CancellationToken::new();
    let writer = audit.clone();
    tokio::spawn(stop.clone().run_until_cancelled_owned(async move { writer.run().await }));
    tokio::spawn(stop.clone().run_until_cancelled_owned(watch(blocks.clone())));
    tokio::spawn(stop.clone().run_until_cancelled_owned(tend(
        store.clone(),
        audit.clone(),
        retention_days.clone(),
    )));
    stop.drop_guard()
}

/// While the store cannot be read, the blocks last seen stay in force.
async fn watch(blocks: Arc<Blocks>) {
    let mut was_failing = false;
    loop {
        tokio::time::sleep(BLOCK_POLL).await;
        let failure = blocks.refresh().await.err();
        if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
            tracing::error!("cannot look for new blocks: {error}");
        }
        was_failing = failure.is_some();
    }
}

async fn tend(store: Store, audit: Arc<Audit>, retention_days: Arc<AtomicU32>) {
    let mut pruned = None::<Instant>;
    loop {
        tokio::time::sleep(SYNC_EVERY).await;
        if let Err(error) = audit.sync().await {
            tracing::error!("cannot flush the audit log to the disk: {error}");
        }
        let days = i64::from(retention_days.load(Ordering::Relaxed));
        if days > 0 && pruned.is_none_or(|last| last.elapsed() > PRUNE_EVERY) {
            pruned = Some(Instant::now());
            if let Err(error) = audit::prune(&store, now_ms() - days * 86_400_000).await {
                tracing::warn!("cannot apply `audit.retentionDays`: {error}");
            }
        }
    }
}
