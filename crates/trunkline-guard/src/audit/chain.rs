//! Batches, and the hashes that chain them.
//!
//! On SQLite, writers take turns and extend one chain. On PostgreSQL each has a chain of its own, and each
//! of its batches begins with a [`Link`]. Whoever reads the log folds those chains into one hash.

use std::collections::BTreeSet;

use ring::digest::{Context, SHA256};
use trunkline_store::{Result, Store, Transaction, now_ms, params};

use super::NEAR;
use super::record::{self, Link};

/// How many batches are read, or deleted, at a time.
const PAGE: i64 = 256;

pub struct Batch {
    pub id: i64,
    pub time: i64,
    pub hash: String,
    pub records: String,
}

/// A place in the log: a batch, and a hash that covers it and all before.
#[derive(Clone, Default, PartialEq)]
pub struct Mark {
    pub id: i64,
    pub hash: String,
}

impl Batch {
    /// The next few after the batch `after`, up to the batch `through`.
    pub async fn page(store: &Store, after: i64, through: i64) -> Result<Vec<Self>> {
        let select =
            "SELECT id, time, hash, records FROM audit WHERE id > ?1 AND id <= ?2 ORDER BY id LIMIT ?3";
        let rows = store.query(select, params![after, through, PAGE]).await?;
        rows.iter()
            .map(|row| {
                Ok(Self { id: row.get(0)?, time: row.get(1)?, hash: row.get(2)?, records: row.get(3)? })
            })
            .collect()
    }

    pub fn link(&self) -> Option<Link> {
        record::link(&self.records)
    }

    pub fn calls(&self) -> u64 {
        record::count_starts(&self.records)
    }

    /// Whether it is as it was written, after the batch whose hash is `previous`.
    pub fn follows(&self, previous: &str) -> bool {
        // A writer learns its batch's id too late to hash it. Its next link covers that.
        let id = if self.link().is_some() { 0 } else { self.id };
        hash(previous, id, self.time, &self.records) == self.hash
    }
}

impl Mark {
    /// Moves on to the next batch in the log.
    pub fn pass(&mut self, batch: &Batch) {
        self.hash = match batch.link() {
            Some(_) => hash(&self.hash, batch.id, batch.time, &batch.hash),
            None => batch.hash.clone(),
        };
        self.id = batch.id;
    }
}

pub fn hash(previous: &str, id: i64, time: i64, records: &str) -> String {
    let mut hash = Context::new(&SHA256);
    for part in [previous.as_bytes(), &id.to_be_bytes(), &time.to_be_bytes(), records.as_bytes()] {
        hash.update(part);
    }
    let hash = hash.finish();
    let words = hash.as_ref().as_chunks().0.iter().map(|word| u64::from_be_bytes(*word));
    words.flat_map(record::id_digits).map(char::from).collect()
}

/// Extends SQLite's one chain. `started` are the batches of the calls whose outcomes are in `records`.
pub fn append(tx: &Transaction, records: &str, started: &BTreeSet<i64>) -> Result<i64> {
    let last = tx.query("SELECT id, hash FROM audit ORDER BY id DESC LIMIT 1", &[])?;
    let (previous_id, previous): (i64, String) = match last.first() {
        Some(row) => (row.get(0)?, row.get(1)?),
        None => Default::default(),
    };
    let (id, time) = (previous_id + 1, now_ms());
    tx.execute(
        "INSERT INTO audit VALUES (?1, ?2, ?3, ?4)",
        params![id, time, hash(&previous, id, time, records), records],
    )?;
    for started in started.range(..id - NEAR) {
        tx.execute("INSERT INTO audit_late VALUES (?1, ?2)", params![*started, id])?;
    }
    Ok(id)
}
