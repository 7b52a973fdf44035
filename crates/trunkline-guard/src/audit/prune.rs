//! Cuts off the log's old end.

use std::time::Duration;

use trunkline_store::{Error, Result, Store, now_ms, params};

use super::chain::Batch;
use super::{Audit, fleet, head, index, record};

/// Longer than one step takes.
const TURN: Duration = Duration::from_secs(30);

/// Deletes the batches from before `time`, and records that in the log. Says how many calls they held.
pub(crate) async fn prune(audit: &Audit, time: i64) -> Result<u64> {
    let (store, time, mut calls) = (audit.store(), time.min(now_ms()), 0);
    let head = head(store).await?;
    loop {
        let turn = store.lease("audit prune", TURN).await?;
        let deleted = step(audit, store, head, time).await;
        turn.release().await;
        match deleted? {
            Some(deleted) => calls += deleted,
            None => return Ok(calls),
        }
    }
}

async fn step(audit: &Audit, store: &Store, head: i64, time: i64) -> Result<Option<u64>> {
    let mut mark = fleet::pruned_through(store).await?;
    let oldest = Batch::page(store, mark.id, head).await?;
    let due = &oldest[..oldest.iter().take_while(|batch| batch.time < time).count()];
    if due.is_empty() {
        return Ok(None);
    }
    due.iter().for_each(|batch| mark.pass(batch));
    // The record comes first, so that no batch is ever gone without one.
    audit.note(&record::prune_record(&mark)).await.map_err(Error::Database)?;
    let (through, is_shared) = (mark.id, store.is_shared());
    let delete = store.transaction(move |tx| {
        if is_shared {
            let advance = "UPDATE audit_log SET pruned = ?1, hash = ?2 WHERE pruned < ?1";
            tx.execute(advance, params![through, mark.hash])?;
        }
        tx.execute("DELETE FROM audit WHERE id <= ?1", params![through])?;
        tx.execute("DELETE FROM audit_late WHERE started <= ?1", params![through])
    });
    delete.await?;
    index::forget(store, due, through).await?;
    Ok(Some(due.iter().map(Batch::calls).sum()))
}
