//! The hash chain: extending it, checking it, and cutting off its old end.

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use trunkline_store::{Result, Row, Store, Transaction, now_ms, params};

use super::record;

/// How many batches are read, or deleted, at a time.
const PAGE: i64 = 256;
const MAX_FAULTS: usize = 100;
const BATCHES_AFTER: &str = "SELECT id, time, hash, records FROM audit WHERE id > ?1 ORDER BY id LIMIT ?2";

/// What a check of the whole log found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verification {
    /// How many calls it holds.
    pub calls: u64,
    /// The last batch and its hash. Kept elsewhere, it shows later that the log up to there is the same.
    pub head: Option<String>,
    /// The edits and gaps. None means that the chain holds.
    pub faults: Vec<String>,
}

struct Batch {
    id: i64,
    time: i64,
    hash: String,
    records: String,
}

impl Batch {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self { id: row.get(0)?, time: row.get(1)?, hash: row.get(2)?, records: row.get(3)? })
    }

    fn fault_after(&self, id: i64, hash: &str) -> Option<String> {
        if self.id != id + 1 {
            return Some(format!("batches {} to {} are missing", id + 1, self.id - 1));
        }
        (link(hash, self.id, self.time, &self.records) != self.hash)
            .then(|| format!("batch {} has been changed", self.id))
    }
}

fn link(previous: &str, id: i64, time: i64, records: &str) -> String {
    let mut hash = Context::new(&SHA256);
    for part in [previous.as_bytes(), &id.to_be_bytes(), &time.to_be_bytes(), records.as_bytes()] {
        hash.update(part);
    }
    let hash = hash.finish();
    let words = hash.as_ref().as_chunks().0.iter().map(|word| u64::from_be_bytes(*word));
    words.flat_map(record::id_digits).map(char::from).collect()
}

/// Writers take turns at the database, so all of them extend one chain.
pub(super) fn append(tx: &Transaction, records: &str) -> Result<i64> {
    let last = tx.query("SELECT id, hash FROM audit ORDER BY id DESC LIMIT 1", &[])?;
    let (previous_id, previous): (i64, String) = match last.first() {
        Some(row) => (row.get(0)?, row.get(1)?),
        None => Default::default(),
    };
    let (id, time) = (previous_id + 1, now_ms());
    tx.execute(
        "INSERT INTO audit VALUES (?1, ?2, ?3, ?4)",
        params![id, time, link(&previous, id, time, records), records],
    )?;
    Ok(id)
}

/// `earlier_head` is a head from an earlier check, which must still be in the log.
pub(crate) async fn verify(store: &Store, earlier_head: Option<&str>) -> Result<Verification> {
    let mut found = Verification::default();
    let (mut first, mut last) = (None, None::<(i64, String)>);
    // Where the log says that it begins: at nothing, or after its latest prune.
    let mut anchor = (0, String::new());
    let mut missing_head = earlier_head;
    loop {
        let after = last.as_ref().map_or(i64::MIN, |(id, _)| *id);
        let rows = store.query(BATCHES_AFTER, params![after, PAGE]).await?;
        for batch in rows.iter().map(Batch::from_row) {
            let batch = batch?;
            found.calls +=
                batch.records.split('\n').filter(|line| line.starts_with("[\"start\"")).count() as u64;
            anchor = record::pruned(&batch.records).unwrap_or(anchor);
            found.head = Some(format!("{}:{}", batch.id, batch.hash));
            missing_head = missing_head.filter(|head| Some(*head) != found.head.as_deref());
            match last.replace((batch.id, batch.hash.clone())) {
                Some((id, hash)) => found.faults.extend(batch.fault_after(id, &hash)),
                None => first = Some(batch),
            }
        }
        found.faults.truncate(MAX_FAULTS);
        if rows.len() < PAGE as usize {
            break;
        }
    }
    // A prune that ran while we read has only moved the anchor forward.
    let beginning =
        first.filter(|first| first.id > anchor.0).and_then(|first| first.fault_after(anchor.0, &anchor.1));
    found.faults.splice(..0, beginning);
    found.faults.extend(missing_head.map(|head| format!("the head {head} is not in the log")));
    Ok(found)
}

/// Deletes the batches from before `time`, and records that in the chain. Says how many calls they held.
pub(crate) async fn prune(store: &Store, time: i64) -> Result<u64> {
    let (time, mut calls) = (time.min(now_ms()), 0);
    loop {
        let step = store.transaction(move |tx| {
            let oldest = tx
                .query(BATCHES_AFTER, params![0, PAGE])?
                .iter()
                .map(Batch::from_row)
                .collect::<Result<Vec<_>>>()?;
            let due = &oldest[..oldest.iter().take_while(|batch| batch.time < time).count()];
            let Some(last) = due.last() else { return Ok(None) };
            append(tx, &record::prune_record(last.id, &last.hash))?;
            tx.execute("DELETE FROM audit WHERE id <= ?1", params![last.id])?;
            tx.execute("DELETE FROM audit_late WHERE started <= ?1", params![last.id])?;
            Ok::<_, trunkline_store::Error>(Some(
                due.iter().map(|batch| record::starts(&batch.records).count() as u64).sum::<u64>(),
            ))
        });
        let Some(deleted) = step.await? else { break };
        calls += deleted;
    }
    if calls > 0 {
        store.execute("DELETE FROM audit_terms WHERE batch < (SELECT min(id) FROM audit)", &[]).await?;
        store.execute("DELETE FROM audit_minutes WHERE last < (SELECT min(id) FROM audit)", &[]).await?;
    }
    Ok(calls)
}
