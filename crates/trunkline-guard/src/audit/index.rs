//! Which batches hold a user, tool, server, outcome or minute.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use trunkline_proto::Json;
use trunkline_store::{Result, Store, Value, params};

use super::chain::Batch;
use super::head;
use super::record::{self, Outcome};
use crate::text::matches;

pub const MINUTE_MS: i64 = 60_000;
/// Longer names share one term, since PostgreSQL limits the length of a key.
const MAX_NAME_BYTES: usize = 512;
const ROWS_AT_ONCE: usize = 1024;
/// How many batches may wait to be indexed: while this process records no calls, and while it does.
const QUIET_BACKLOG: i64 = 256;
const BUSY_BACKLOG: i64 = 8192;
const TURN: Duration = Duration::from_secs(60);
/// A pattern uses the index if the log has no more names than this, and it matches no more than that.
const MAX_NAMES: i64 = 50_000;
const MAX_MATCHES: usize = 256;

fn term(kind: &str, name: &str) -> String {
    format!("{kind}:{}", if name.len() <= MAX_NAME_BYTES { name } else { "*" })
}

pub fn outcome_term(outcome: Outcome) -> String {
    term("outcome", Json::of(&outcome).text())
}

/// The terms under one of which each call with such a name is indexed. `None` if there are too many.
pub async fn terms_for(store: &Store, kind: &str, pattern: &str) -> Result<Option<Vec<String>>> {
    if !pattern.contains('*') {
        // Earlier versions indexed a long name under itself.
        return Ok(Some(
            BTreeSet::from([term(kind, pattern), format!("{kind}:{pattern}")]).into_iter().collect(),
        ));
    }
    let (mut names, is_whole) = indexed_names(store, kind).await?;
    names.retain(|name| name == "*" || matches(pattern, name));
    let terms = || names.iter().map(|name| format!("{kind}:{name}")).collect();
    Ok((is_whole && names.len() <= MAX_MATCHES).then(terms))
}

/// The users, servers or tools that the log has seen.
pub(crate) async fn names(store: &Store, kind: &str) -> Result<Vec<String>> {
    catch_up(store, head(store).await?).await?;
    let (names, _) = indexed_names(store, kind).await?;
    Ok(names.into_iter().filter(|name| !matches!(&**name, "" | "*")).collect())
}

/// The names of one kind, and whether those are all.
async fn indexed_names(store: &Store, kind: &str) -> Result<(Vec<String>, bool)> {
    // Steps from each term to the next, without reading its batches.
    let all = "WITH RECURSIVE found (term) AS (
            SELECT min(term) FROM audit_terms UNION ALL
            SELECT (SELECT min(term) FROM audit_terms WHERE term > found.term) FROM found WHERE term IS NOT NULL)
        SELECT term FROM found WHERE term IS NOT NULL LIMIT ?1";
    let rows = store.query(all, params![MAX_NAMES]).await?;
    let terms = rows.iter().map(|row| row.get(0)).collect::<Result<Vec<String>>>()?;
    let prefix = term(kind, "");
    let names = terms.iter().filter_map(|term| term.strip_prefix(&prefix)).map(Into::into).collect();
    Ok((names, rows.len() < MAX_NAMES as usize))
}

/// Indexes what has piled up, so that no query has much to catch up on. A busy process lets more pile up.
pub(crate) async fn keep_up(store: &Store, is_busy: bool) -> Result<()> {
    let backlog = "SELECT (SELECT coalesce(max(id), 0) FROM audit) - through FROM audit_indexed";
    let most = if is_busy { BUSY_BACKLOG } else { QUIET_BACKLOG };
    let is_due = async || -> Result<bool> {
        store.query(backlog, &[]).await?.first().map_or(Ok(false), |row| Ok(row.get::<i64>(0)? > most))
    };
    if is_due().await? {
        let _turn = store.lease("audit index", TURN).await?;
        if is_due().await? {
            catch_up(store, head(store).await?).await?;
        }
    }
    Ok(())
}

/// Indexes the batches up to `head`, in commits short enough to delay no call.
pub async fn catch_up(store: &Store, head: i64) -> Result<()> {
    loop {
        let indexed =
            store.query("SELECT coalesce(max(through), 0) FROM audit_indexed", &[]).await?[0].get(0)?;
        let page = Batch::page(store, indexed, head).await?;
        let Some(through) = page.last().map(|batch| batch.id) else { return Ok(()) };
        let mut entries = Entries::default();
        for batch in &page {
            entries.add(batch);
            tokio::task::yield_now().await;
        }
        let write = store.transaction(move |tx| {
            let row = |(term, batch): (String, i64)| vec![term.into(), batch.into()];
            let terms: Vec<Vec<Value>> = entries.terms.into_iter().map(row).collect();
            for rows in terms.chunks(ROWS_AT_ONCE) {
                tx.insert_all("INSERT INTO audit_terms VALUES", rows, "ON CONFLICT DO NOTHING")?;
            }
            let span =
                "INSERT INTO audit_minutes AS known VALUES (?1, ?2, ?3) ON CONFLICT (minute) DO UPDATE SET
                        first = CASE WHEN known.first < ?2 THEN known.first ELSE ?2 END,
                        last = CASE WHEN known.last > ?3 THEN known.last ELSE ?3 END";
            for (minute, (first, last)) in entries.minutes {
                tx.execute(span, params![minute, first, last])?;
            }
            tx.execute("UPDATE audit_indexed SET through = ?1 WHERE through < ?1", params![through])
        });
        write.await?;
    }
}

/// Takes out the oldest batches, which have been deleted. `through` is the last of them.
pub async fn forget(store: &Store, deleted: &[Batch], through: i64) -> Result<()> {
    let mut entries = Entries::default();
    deleted.iter().for_each(|batch| entries.add(batch));
    for term in entries.terms.into_iter().map(|(term, _)| term).collect::<BTreeSet<_>>() {
        store
            .execute("DELETE FROM audit_terms WHERE term = ?1 AND batch <= ?2", params![term, through])
            .await?;
    }
    let minutes = "DELETE FROM audit_minutes WHERE minute <= ?1 AND last <= ?2";
    let latest = entries.minutes.last_key_value().map_or(0, |(minute, _)| *minute);
    store.execute(minutes, params![latest, through]).await.map(drop)
}

#[derive(Default)]
struct Entries {
    terms: BTreeSet<(String, i64)>,
    /// The first and the last batch of each minute.
    minutes: BTreeMap<i64, (i64, i64)>,
}

impl Entries {
    fn add(&mut self, Batch { id, records, .. }: &Batch) {
        // A batch's calls are much alike, so only what differs is decoded.
        let (mut names, mut outcomes) = (HashSet::new(), HashSet::new());
        for (time, named) in record::names(records) {
            names.insert(named);
            self.minutes.entry(time / MINUTE_MS).or_insert((*id, *id)).1 = *id;
        }
        outcomes.extend(record::outcomes(*id, records));
        for (kind, name) in
            names.into_iter().flat_map(|named| ["user", "server", "tool"].into_iter().zip(named))
        {
            self.terms.extend(serde_json::from_str(name).map(|name: String| (term(kind, &name), *id)));
        }
        self.terms.extend(outcomes.into_iter().map(|(started, outcome)| (term("outcome", outcome), started)));
    }
}
