//! Reads calls back, each start joined with its outcome.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use trunkline_store::{Result, Store, Value, params};

use super::record::{self, AuditEntry, Ended, Outcome};
use super::{NEAR, index};
use crate::text::matches;

/// How many batches are read at a time.
const STEP: usize = 32;
/// A page ends once it has this many calls or bytes of arguments.
const PAGE_CALLS: usize = 2000;
const PAGE_BYTES: usize = 2 << 20;

/// Which calls to show. Names take `*` for any text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct AuditQuery {
    /// Only this user's.
    pub user: Option<String>,
    /// Only those of this tool, prompt or resource.
    pub tool: Option<String>,
    /// Only those to this server.
    pub server: Option<String>,
    /// Only those that ended so.
    pub outcome: Option<Outcome>,
    /// Only those from this time on, in milliseconds since 1970.
    pub since: Option<i64>,
    /// Only those before this time.
    pub until: Option<i64>,
    /// Only the latest so many.
    pub last: Option<usize>,
    /// Go on from an earlier page's `next`, or with `follow` from its `head`.
    pub after: Option<i64>,
    /// Read the log as it was at this `head`, so that pages fit together.
    pub head: Option<i64>,
    /// Give the calls that have ended since `after`, in place of those that have started.
    pub follow: bool,
}

/// Calls, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AuditPage {
    /// The calls.
    pub calls: Vec<AuditEntry>,
    /// Where to go on, if there may be more.
    pub next: Option<i64>,
    /// The end of the log.
    pub head: i64,
}

impl AuditQuery {
    fn names(&self) -> [(&str, Option<&String>); 3] {
        [("tool", self.tool.as_ref()), ("user", self.user.as_ref()), ("server", self.server.as_ref())]
    }

    fn wants(&self, call: &AuditEntry) -> bool {
        let mut names = self.names().into_iter().zip([&call.tool, &call.user, &call.server]);
        names.all(|((_, pattern), name)| pattern.is_none_or(|pattern| matches(pattern, name)))
            && self.outcome.is_none_or(|outcome| outcome == call.outcome)
            && (self.since.unwrap_or(i64::MIN)..self.until.unwrap_or(i64::MAX)).contains(&call.time)
    }
}

pub(crate) async fn query(store: &Store, query: &AuditQuery) -> Result<AuditPage> {
    let newest = super::head(store).await?;
    let head = query.head.unwrap_or(newest).min(newest);
    let mut reader = Reader {
        store,
        query,
        head,
        terms: Vec::new(),
        span: query.after.unwrap_or(0).saturating_add(1)..=head,
    };
    if !query.follow {
        reader.narrow().await?;
    }
    let skipped = match query.last {
        Some(count) => reader.rewind(count).await?,
        None => 0,
    };
    let mut page = AuditPage { head, ..AuditPage::default() };
    let mut bytes = 0;
    while let Some(calls) = reader.step(false).await? {
        bytes += calls.iter().map(|(_, call)| call.arguments.as_bytes().len()).sum::<usize>();
        page.calls.extend(calls.into_iter().map(|(_, call)| call));
        if page.calls.len() >= PAGE_CALLS || bytes >= PAGE_BYTES {
            page.next = Some(reader.span.start() - 1);
            break;
        }
    }
    page.calls.drain(..skipped.min(page.calls.len()));
    Ok(page)
}

struct Reader<'a> {
    store: &'a Store,
    query: &'a AuditQuery,
    head: i64,
    /// A batch must be indexed under some term of each list.
    terms: Vec<Vec<String>>,
    /// The batches that are left to read.
    span: RangeInclusive<i64>,
}

impl Reader<'_> {
    /// Uses the index. If that cannot be written, as on a full disk, every batch is read.
    async fn narrow(&mut self) -> Result<()> {
        let AuditQuery { since, until, outcome, .. } = self.query;
        let (names, is_timed) = (self.query.names(), since.is_some() || until.is_some());
        let outcome = outcome.filter(|outcome| *outcome != Outcome::Unknown);
        let is_narrow = is_timed || outcome.is_some() || names.iter().any(|(_, name)| name.is_some());
        if !is_narrow || index::catch_up(self.store, self.head).await.is_err() {
            return Ok(());
        }
        self.terms.extend(outcome.map(|outcome| vec![index::outcome_term(outcome)]));
        for (kind, pattern) in names {
            if let Some(pattern) = pattern {
                self.terms.extend(index::terms_for(self.store, kind, pattern).await?);
            }
        }
        if is_timed {
            let select = "SELECT coalesce(min(first), 1), coalesce(max(last), 0) FROM audit_minutes WHERE minute BETWEEN ?1 AND ?2";
            let minutes =
                params![since.unwrap_or(0) / index::MINUTE_MS, until.unwrap_or(i64::MAX) / index::MINUTE_MS];
            let row = self.store.query(select, minutes).await?.remove(0);
            self.span = row.get::<i64>(0)?.max(*self.span.start())..=row.get::<i64>(1)?.min(self.head);
        }
        Ok(())
    }

    /// Moves to the batch that holds the `count`th call from the end, and says how many before it there to skip.
    async fn rewind(&mut self, count: usize) -> Result<usize> {
        let (whole, mut left) = (self.span.clone(), count);
        while let Some(calls) = self.step(true).await? {
            if let Some(at) = calls.len().checked_sub(left) {
                let batch = calls.get(at).map_or(whole.end() + 1, |(batch, _)| *batch);
                self.span = batch..=*whole.end();
                return Ok(calls[..at].iter().filter(|(other, _)| *other == batch).count());
            }
            left -= calls.len();
        }
        self.span = whole;
        Ok(0)
    }

    /// The wanted calls in the next few batches from either end of the span, each with its batch.
    async fn step(&mut self, is_backwards: bool) -> Result<Option<Vec<(i64, AuditEntry)>>> {
        let Some(ids) = self.advance(is_backwards).await? else { return Ok(None) };
        if ids.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let mut calls =
            if self.query.follow { self.ended_in(&ids).await? } else { self.started_in(&ids).await? };
        calls.retain(|(_, call)| self.query.wants(call));
        Ok(Some(calls))
    }

    /// Takes some batches off one end of the span, and gives those that have all the terms. The rarest
    /// list of terms sets the pace.
    async fn advance(&mut self, is_backwards: bool) -> Result<Option<Vec<i64>>> {
        let (from, to) = self.span.clone().into_inner();
        let order = format!("ORDER BY 1 {} LIMIT {STEP}", if is_backwards { "DESC" } else { "ASC" });
        let find = async |select: String, terms: &[String]| {
            let values: Vec<Value> =
                [from.into(), to.into()].into_iter().chain(terms.iter().map(Into::into)).collect();
            let rows = self.store.query(&format!("{select} {order}"), &values).await?;
            rows.iter().map(|row| row.get(0)).collect::<Result<BTreeSet<i64>>>()
        };
        let mut lists = Vec::new();
        if self.terms.is_empty() {
            lists.push(find("SELECT id FROM audit WHERE id BETWEEN ?1 AND ?2".into(), &[]).await?);
        }
        for terms in &self.terms {
            let under = |place| {
                let select = format!(
                    "SELECT batch FROM audit_terms WHERE term = ?{place} AND batch BETWEEN ?1 AND ?2"
                );
                format!("SELECT batch FROM ({select} {order}) AS found")
            };
            if terms.is_empty() {
                return Ok(None);
            }
            lists.push(
                find((3..terms.len() + 3).map(under).collect::<Vec<_>>().join(" UNION "), terms).await?,
            );
        }
        let bounds = lists.iter().map(|ids| Some((*ids.first()?, *ids.last()?)));
        let overlap = bounds.reduce(|one, other| one.zip(other).map(|(a, b)| (a.0.max(b.0), a.1.min(b.1))));
        let Some((low, high)) = overlap.flatten() else { return Ok(None) };
        self.span = if is_backwards { from..=high.min(low - 1) } else { low.max(high + 1)..=to };
        Ok(Some(lists[0].iter().copied().filter(|id| lists.iter().all(|ids| ids.contains(id))).collect()))
    }

    async fn started_in(&self, ids: &[i64]) -> Result<Vec<(i64, AuditEntry)>> {
        let late = format!("SELECT ended FROM audit_late WHERE started IN ({})", list(ids.iter().copied()));
        let late =
            self.store.query(&late, &[]).await?.iter().map(|row| row.get(0)).collect::<Result<Vec<i64>>>()?;
        let batches = self.read(ids.iter().flat_map(|&id| id..=id + NEAR).chain(late)).await?;
        let mut ends = ends_by_call(&batches);
        let calls = starts(batches.iter().filter(|(id, _)| ids.contains(id)));
        let join = |(batch, call): (i64, AuditEntry)| match ends.remove(&call.id) {
            Some(end) => (batch, call.ended(end)),
            None => (batch, call),
        };
        Ok(calls.map(join).collect())
    }

    async fn ended_in(&self, ids: &[i64]) -> Result<Vec<(i64, AuditEntry)>> {
        let mut ends = ends_by_call(&self.read(ids.iter().copied()).await?);
        let batches = self.read(ends.values().map(|end| end.started).collect::<Vec<_>>()).await?;
        let join =
            |(batch, call): (i64, AuditEntry)| ends.remove(&call.id).map(|end| (batch, call.ended(end)));
        Ok(starts(batches.iter()).filter_map(join).collect())
    }

    async fn read(&self, ids: impl IntoIterator<Item = i64>) -> Result<Vec<(i64, String)>> {
        let select =
            format!("SELECT id, records FROM audit WHERE id IN ({}) AND id <= ?1 ORDER BY id", list(ids));
        self.store
            .query(&select, params![self.head])
            .await?
            .iter()
            .map(|row| Ok((row.get(0)?, row.get(1)?)))
            .collect()
    }
}

fn list(ids: impl IntoIterator<Item = i64>) -> String {
    let ids: BTreeSet<_> = ids.into_iter().collect();
    // PostgreSQL takes no empty list.
    ids.iter().fold("NULL".into(), |list, id| format!("{list},{id}"))
}

fn starts<'a>(batches: impl Iterator<Item = &'a (i64, String)>) -> impl Iterator<Item = (i64, AuditEntry)> {
    batches.flat_map(|(id, records)| record::starts(records).map(|call| (*id, call)))
}

fn ends_by_call(batches: &[(i64, String)]) -> HashMap<String, Ended> {
    batches
        .iter()
        .flat_map(|(id, records)| record::ends(*id, records))
        .map(|end| (end.id.clone(), end))
        .collect()
}
