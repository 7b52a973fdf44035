//! Checks every chain for edits and gaps.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use trunkline_store::{Error, Result, Store};

use super::chain::{Batch, Mark};
use super::record::{self, Link};
use super::{fleet, head};

const MAX_FAULTS: usize = 100;
const MAX_TRIES: usize = 5;

/// What a check of the whole log found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verification {
    /// How many calls it holds.
    pub calls: u64,
    /// The last batch, and a hash of all. Kept elsewhere, it shows later that the log up to there is the same.
    pub head: Option<String>,
    /// The edits and gaps. None means that every chain holds.
    pub faults: Vec<String>,
}

#[derive(Default)]
struct Check {
    calls: u64,
    faults: Vec<String>,
    /// The latest batch of SQLite's chain, which a copied log begins with.
    common: Option<Mark>,
    /// The first batch of that chain. What it should follow is known only at the end.
    first: Option<Batch>,
    /// The latest batch of each writer's chain.
    writers: HashMap<i64, Mark>,
    /// For each writer, the batch before the first that is left. A prune must account for it.
    beginnings: Vec<(i64, i64)>,
    /// The batches that the writers' chains end with, until they are found.
    ends: BTreeMap<i64, Mark>,
    /// Where the log says that it begins: at nothing, or after its furthest prune.
    anchor: Mark,
}

/// `earlier_head` is a head from an earlier check, which must still be in the log.
pub(crate) async fn verify(store: &Store, earlier_head: Option<&str>) -> Result<Verification> {
    for _ in 0..MAX_TRIES {
        if let Some(found) = read_through(store, earlier_head).await? {
            return Ok(found);
        }
    }
    Err(Error::Database("the log is being pruned: verify it afterwards".into()))
}

/// `None` if a prune has deleted batches before they were read.
async fn read_through(store: &Store, earlier_head: Option<&str>) -> Result<Option<Verification>> {
    let oldest = async || store.query("SELECT min(id) FROM audit", &[]).await?[0].get::<Option<i64>>(0);
    let was_oldest = oldest().await?;
    let (mut mark, (count, ends)) = (fleet::pruned_through(store).await?, fleet::ends(store).await?);
    let (head, mut after) = (head(store).await?, i64::MIN);
    let removed = (1..=count).filter(|writer| !ends.contains_key(writer)).take(MAX_FAULTS);
    let removed: Vec<_> = removed.map(|writer| format!("writer {writer} has been removed")).collect();
    let (mut check, mut found_head) = (Check { ends, ..Check::default() }, None);
    loop {
        let page = Batch::page(store, after, head).await?;
        let is_oldest = oldest().await?;
        if was_oldest.is_some() && is_oldest != was_oldest && is_oldest > Some(after) {
            return Ok(None);
        }
        let Some(last) = page.last() else { break };
        after = last.id;
        for batch in page {
            mark.pass(&batch);
            found_head = found_head.or(earlier_head.filter(|head| is_at(head, &mark)).map(|_| mark.id));
            check.take(batch);
        }
        check.faults.truncate(MAX_FAULTS);
    }
    check.faults.extend(removed);
    check.conclude();
    let Check { calls, mut faults, anchor, .. } = check;
    faults.truncate(MAX_FAULTS);
    let missing_head = earlier_head.filter(|_| found_head.is_none_or(|id| id <= anchor.id));
    faults.extend(missing_head.map(|head| format!("the head {head} is not in the log")));
    let head = (after != i64::MIN).then(|| format!("{}:{}", mark.id, mark.hash));
    Ok(Some(Verification { calls, head, faults }))
}

fn is_at(head: &str, mark: &Mark) -> bool {
    head.split_once(':').is_some_and(|(id, hash)| hash == mark.hash && id.parse() == Ok(mark.id))
}

impl Check {
    fn take(&mut self, batch: Batch) {
        self.calls += batch.calls();
        for pruned in record::pruned(&batch.records) {
            if pruned.id > self.anchor.id {
                self.anchor = pruned;
            }
        }
        let own = Mark { id: batch.id, hash: batch.hash.clone() };
        let Some(Link { writer, previous }) = batch.link() else {
            match self.common.replace(own) {
                Some(previous) => self.faults.extend(fault_after(&previous, &batch)),
                None => self.first = Some(batch),
            }
            return;
        };
        if !batch.follows(&previous.hash) {
            self.faults.push(changed(batch.id));
        }
        if self.ends.get(&writer) == Some(&own) {
            self.ends.remove(&writer);
        }
        match self.writers.insert(writer, own) {
            Some(seen) if seen == previous => {}
            Some(seen) if seen.id < previous.id => self.faults.push(missing(writer, previous.id)),
            Some(seen) => self.faults.push(changed(seen.id)),
            None => self.beginnings.push((writer, previous.id)),
        }
    }

    /// Checks where the chains begin and end.
    fn conclude(&mut self) {
        let first = self.first.as_ref().filter(|first| first.id > self.anchor.id);
        self.faults.splice(..0, first.and_then(|first| fault_after(&self.anchor, first)));
        let ends = self.ends.iter().map(|(writer, end)| (*writer, end.id));
        let unaccounted = self.beginnings.iter().copied().chain(ends).filter(|(_, id)| *id > self.anchor.id);
        self.faults.extend(unaccounted.map(|(writer, id)| missing(writer, id)));
    }
}

fn fault_after(previous: &Mark, batch: &Batch) -> Option<String> {
    if batch.id != previous.id + 1 {
        return Some(format!("batches {} to {} are missing", previous.id + 1, batch.id - 1));
    }
    (!batch.follows(&previous.hash)).then(|| changed(batch.id))
}

fn changed(id: i64) -> String {
    format!("batch {id} has been changed")
}

fn missing(writer: i64, id: i64) -> String {
    format!("batch {id} is missing, and perhaps earlier ones of writer {writer}")
}
