//! The log on PostgreSQL, where no writer waits for another. Only the batches' ids are common to all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use trunkline_core::random_id;
use trunkline_store::{Component, Error, Result, Row, Store, now_ms, params};

use super::NEAR;
use super::chain::{self, Mark};
use super::record::Link;

/// `audit_writers` holds the end of each chain, and `audit_log` their number and where the last prune ended.
pub const TABLES: Component = Component {
    name: "audit writers",
    migrations: &["
        CREATE TABLE audit_writers (id BIGINT PRIMARY KEY, last BIGINT NOT NULL, hash TEXT NOT NULL);
        CREATE TABLE audit_log (writers BIGINT NOT NULL, pruned BIGINT NOT NULL, hash TEXT NOT NULL);
        INSERT INTO audit_log VALUES (0, 0, '');
        CREATE SEQUENCE audit_ids;
        SELECT setval('audit_ids', max(id)) FROM audit"],
};

const JOIN: &str = "WITH counted AS (UPDATE audit_log SET writers = writers + 1 RETURNING writers)
    INSERT INTO audit_writers SELECT writers, 0, ?1 FROM counted RETURNING id";
/// It does nothing unless the chain ends where we think, so it can be sent twice.
const APPEND: &str = "WITH moved AS (
        UPDATE audit_writers SET last = nextval('audit_ids'), hash = ?3 WHERE id = ?1 AND hash = ?2 RETURNING last),
    late AS (
        INSERT INTO audit_late SELECT started, last
        FROM moved, unnest(CAST(string_to_array(?6, ',') AS BIGINT[])) AS started WHERE started < last - ?7)
    INSERT INTO audit SELECT last, ?4, ?3, ?5 FROM moved RETURNING id";
/// Those who are writing to the log. Each has this lock from before it takes its id until its commit shows.
const WRITING: &str = "FROM pg_locks WHERE relation = to_regclass('audit') AND mode = 'RowExclusiveLock'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
const SETTLING_TIME: Duration = Duration::from_secs(5);

/// This process's chain. It is begun with its first batch.
#[derive(Default)]
pub struct OwnChain {
    /// What its next batch begins with.
    end: Option<Link>,
    /// The time of a batch that was sent and not confirmed.
    sent_at: Option<i64>,
}

impl OwnChain {
    /// Commits a batch in one round trip, and gives its id. After an error that leaves the outcome unknown,
    /// the next call must be for the same batch, which is then in the log once.
    pub async fn append(&mut self, store: &Store, records: &str, started: &BTreeSet<i64>) -> Result<i64> {
        let started = started.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
        let time = *self.sent_at.get_or_insert_with(now_ms);
        let end = match &mut self.end {
            Some(end) => end,
            None => {
                let hash = random_id();
                let writer = only(store.returning(JOIN, params![&hash]).await?)?.get(0)?;
                self.end.insert(Link { writer, previous: Mark { id: 0, hash } })
            }
        };
        let linked = end.to_record() + records;
        let hash = chain::hash(&end.previous.hash, 0, time, &linked);
        let values = params![end.writer, &end.previous.hash, &hash, time, linked, started, NEAR];
        let mut id = first(&store.returning(APPEND, values).await?)?;
        if id.is_none() {
            let earlier_try = "SELECT last FROM audit_writers WHERE id = ?1 AND hash = ?2";
            id = first(&store.query(earlier_try, params![end.writer, &hash]).await?)?;
        }
        let Some(id) = id else {
            self.end = None;
            return Err(Error::Away("it has lost part of this node's audit log, as after a restore".into()));
        };
        (end.previous, self.sent_at) = (Mark { id, hash }, None);
        Ok(id)
    }

    /// Gives up a batch that is certainly not in the log.
    pub fn abandon(&mut self) {
        self.sent_at = None;
    }
}

/// Writers commit in any order, so this waits for those who may hold an id below the newest.
pub async fn settled_head(store: &Store) -> Result<i64> {
    let look = format!(
        "SELECT (SELECT coalesce(max(id), 0) FROM audit), string_agg(virtualtransaction, ',') {WRITING}"
    );
    let row = store.query(&look, &[]).await?.remove(0);
    if let Some(writers) = row.get::<Option<String>>(1)? {
        let still = format!("SELECT 1 {WRITING} AND virtualtransaction = ANY (string_to_array(?1, ','))");
        let began = Instant::now();
        while !store.query(&still, params![&writers]).await?.is_empty() {
            if began.elapsed() > SETTLING_TIME {
                return Err(Error::Away("a write to the audit log does not end".into()));
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
    row.get(0)
}

/// Where the last prune ended. The hashes of the batches that are left are folded into its hash.
pub async fn pruned_through(store: &Store) -> Result<Mark> {
    if !store.is_shared() {
        return Ok(Mark::default());
    }
    let row = only(store.query("SELECT pruned, hash FROM audit_log", &[]).await?)?;
    Ok(Mark { id: row.get(0)?, hash: row.get(1)? })
}

/// How many writers there have been, and the last batch of each, with its own hash.
pub async fn ends(store: &Store) -> Result<(i64, BTreeMap<i64, Mark>)> {
    if !store.is_shared() {
        return Ok(Default::default());
    }
    let count = only(store.query("SELECT writers FROM audit_log", &[]).await?)?.get(0)?;
    let end = |row: &Row| Ok((row.get(0)?, Mark { id: row.get(1)?, hash: row.get(2)? }));
    let rows = store.query("SELECT id, last, hash FROM audit_writers", &[]).await?;
    Ok((count, rows.iter().map(end).collect::<Result<_>>()?))
}

fn only(mut rows: Vec<Row>) -> Result<Row> {
    rows.pop().ok_or_else(|| Error::Database("the row of `audit_log` has been removed".into()))
}

fn first(rows: &[Row]) -> Result<Option<i64>> {
    rows.first().map(|row| row.get(0)).transpose()
}
