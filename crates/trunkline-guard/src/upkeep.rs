//! The work that goes on between calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use tokio_util::sync::{CancellationToken, DropGuard};
use trunkline_store::now_ms;

use crate::audit::{self, Audit};
use crate::block::Blocks;

const TICK: Duration = Duration::from_secs(1);
const PRUNE_EVERY: Duration = Duration::from_secs(3600);

/// Starts the tasks, which run until the guard is dropped.
pub fn start(audit: &Arc<Audit>, blocks: &Arc<Blocks>, retention_days: &Arc<AtomicU32>) -> DropGuard {
    let stop = CancellationToken::new();
    let (writer, blocks) = (audit.clone(), blocks.clone());
    tokio::spawn(stop.clone().run_until_cancelled_owned(async move { writer.run().await }));
    tokio::spawn(stop.clone().run_until_cancelled_owned(async move { blocks.watch().await }));
    tokio::spawn(stop.clone().run_until_cancelled_owned(flush(audit.clone())));
    tokio::spawn(stop.clone().run_until_cancelled_owned(tend(audit.clone(), retention_days.clone())));
    stop.drop_guard()
}

async fn flush(audit: Arc<Audit>) {
    loop {
        tokio::time::sleep(TICK).await;
        if let Err(error) = audit.sync().await {
            tracing::error!("cannot flush the audit log to the disk: {error}");
        }
    }
}

async fn tend(audit: Arc<Audit>, retention_days: Arc<AtomicU32>) {
    let (mut pruned, mut activity, mut was_busy) = (None::<Instant>, audit.activity(), false);
    loop {
        tokio::time::sleep(TICK).await;
        let is_busy = std::mem::replace(&mut activity, audit.activity()) != activity;
        if (std::mem::replace(&mut was_busy, is_busy) || is_busy)
            && let Err(error) = audit::keep_up(audit.store(), is_busy).await
        {
            tracing::debug!("the audit log is left for a query to index: {error}");
        }
        let days = i64::from(retention_days.load(Ordering::Relaxed));
        if days > 0 && pruned.is_none_or(|last| last.elapsed() > PRUNE_EVERY) {
            pruned = Some(Instant::now());
            if let Err(error) = audit::prune(&audit, now_ms() - days * 86_400_000).await {
                tracing::warn!("cannot apply `audit.retentionDays`: {error}");
            }
        }
    }
}
