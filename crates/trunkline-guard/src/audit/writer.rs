//! Commits records in groups.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};
use trunkline_core::random_id;
use trunkline_proto::RpcError;
use trunkline_store::{Error, Store, Transaction};

use super::fleet::{self, OwnChain};
use super::record::{self, End, Outcome, Start, id_digits};
use super::{TABLES, chain};

/// How long an outcome waits for a start whose commit it can share.
const LINGER: Duration = Duration::from_millis(5);
const RETRY: Duration = Duration::from_millis(250);
/// A connection that fails sooner than this was cut, and another may work at once.
const CUT_OFF: Duration = Duration::from_secs(1);
/// How often other tasks get to add their records before a commit.
const MAX_YIELDS: usize = 16;
const MAX_WAITING_BYTES: usize = 32 << 20;
const MAX_BRIEF_BYTES: usize = 32 << 10;
const NOT_RUN: End = End {
    outcome: Outcome::Error,
    micros: 0,
    detail: Some(Cow::Borrowed("it was not run, since the store did not confirm this record")),
};

/// The batch's id, or why it was not committed.
type Commit = SetOnce<Result<i64, String>>;

#[derive(Default)]
struct Pending {
    /// Their calls wait for `commit`, and are refused if it fails.
    starts: Vec<u8>,
    commit: Arc<Commit>,
    /// Nobody waits for these, so they are kept until a commit succeeds.
    ends: Vec<u8>,
    /// The batches in which their calls started.
    started: BTreeSet<i64>,
    next_id: u64,
}

/// What one commit writes.
struct Group {
    records: String,
    /// Where the outcomes of earlier calls begin in `records`.
    ends_from: usize,
    started: BTreeSet<i64>,
}

#[derive(Default)]
struct Committer {
    chain: OwnChain,
    /// It may or may not be in the log, and its calls were refused. It is written before any other.
    doubtful: Option<Arc<Group>>,
}

pub(crate) struct Audit {
    store: Store,
    pending: Mutex<Pending>,
    wake: Notify,
    committer: tokio::sync::Mutex<Committer>,
    is_unsynced: AtomicBool,
    pub syncs_each_commit: AtomicBool,
}

/// A call whose start is committed.
#[derive(Clone, Copy)]
pub(crate) struct Recorded {
    id: u64,
    batch: i64,
}

impl Recorded {
    pub fn id(&self) -> String {
        id_digits(self.id).map(char::from).iter().collect()
    }
}

impl Audit {
    pub async fn open(store: Store) -> trunkline_store::Result<Self> {
        store.migrate(TABLES).await?;
        if store.is_shared() {
            store.migrate(fleet::TABLES).await?;
        }
        let next_id = u64::from_str_radix(&random_id()[..16], 16).expect("the id is in hexadecimal");
        Ok(Self {
            store,
            pending: Mutex::new(Pending { next_id, ..Pending::default() }),
            wake: Notify::new(),
            committer: Default::default(),
            is_unsynced: false.into(),
            syncs_each_commit: false.into(),
        })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// A number that each call changes.
    pub fn activity(&self) -> u64 {
        self.pending.lock().next_id
    }

    /// Commits a call's start, with its outcome if that is known already.
    pub fn start(
        &self,
        start: &Start,
        end: Option<&End>,
    ) -> impl Future<Output = Result<Recorded, RpcError>> + use<> {
        let mut pending = self.pending.lock();
        let queued = (pending.starts.len() + pending.ends.len() < MAX_WAITING_BYTES).then(|| {
            if pending.starts.is_empty() {
                self.wake.notify_one();
            }
            let id = pending.next_id;
            pending.next_id = id.wrapping_add(1);
            start.write(id, &mut pending.starts);
            end.inspect(|end| end.write(id, 0, &mut pending.starts));
            (id, pending.commit.clone())
        });
        async move {
            let refusal = |why: &str| {
                let message =
                    format!("the call was refused, since it cannot be recorded in the audit log: {why}");
                RpcError::internal(message).with_status(503)
            };
            let (id, commit) = queued
                .ok_or_else(|| refusal(&format!("{} MiB of records are waiting", MAX_WAITING_BYTES >> 20)))?;
            commit.wait().await.as_ref().map(|&batch| Recorded { id, batch }).map_err(|why| refusal(why))
        }
    }

    /// Commits a record that is not a call's.
    pub(super) async fn note(&self, record: &str) -> Result<(), String> {
        let commit = {
            let mut pending = self.pending.lock();
            pending.starts.extend_from_slice(record.as_bytes());
            pending.commit.clone()
        };
        self.wake.notify_one();
        commit.wait().await.clone().map(drop)
    }

    /// Has a call's outcome go with the next commit.
    pub fn end(&self, call: Recorded, end: &End) {
        let mut pending = self.pending.lock();
        if pending.ends.is_empty() {
            self.wake.notify_one();
        }
        end.write(call.id, call.batch, &mut pending.ends);
        pending.started.insert(call.batch);
    }

    /// Commits what is waiting, for ever.
    pub async fn run(&self) {
        let sizes = || {
            let pending = self.pending.lock();
            (pending.starts.len(), pending.ends.len())
        };
        let mut is_failing = false;
        loop {
            while !is_failing && sizes() == (0, 0) {
                self.wake.notified().await;
            }
            if sizes().0 == 0 {
                let a_start = async {
                    while sizes().0 == 0 {
                        self.wake.notified().await;
                    }
                };
                let _ = tokio::time::timeout(if is_failing { RETRY } else { LINGER }, a_start).await;
            }
            // A commit costs as much as dozens of records, so let every call that is ready join it.
            for _ in 0..MAX_YIELDS {
                let before = sizes();
                tokio::task::yield_now().await;
                if sizes() == before {
                    break;
                }
            }
            let failure = self.commit().await.err();
            if let Some(error) = failure.as_ref().filter(|_| !is_failing) {
                tracing::error!("calls are refused until the audit log can be written: {error}");
            }
            is_failing = failure.is_some();
        }
    }

    /// Commits what is waiting. It must not be cancelled while calls wait for it.
    pub async fn commit(&self) -> Result<(), String> {
        let committer = &mut *self.committer.lock().await;
        let cleared = self.clear_doubt(committer).await;
        let (group, commit) = self.pending.lock().take();
        if group.records.is_empty() {
            return cleared.map_err(|error| error.to_string());
        }
        let mut committed = match cleared {
            Ok(()) => self.write(committer, &group).await,
            Err(error) => Err(error),
        };
        if committed.is_err() {
            if !committer.doubtful.as_ref().is_some_and(|doubtful| Arc::ptr_eq(doubtful, &group)) {
                let mut pending = self.pending.lock();
                pending.ends.extend_from_slice(&group.records.as_bytes()[group.ends_from..]);
                pending.started.extend(&group.started);
            }
        } else if self.syncs_each_commit.load(Ordering::Relaxed) {
            committed = self.store.sync().await.and(committed);
        } else {
            self.is_unsynced.store(true, Ordering::Relaxed);
        }
        let committed = committed.map_err(|error| error.to_string());
        let _ = commit.set(committed.clone());
        committed.map(drop)
    }

    async fn write(&self, committer: &mut Committer, group: &Arc<Group>) -> trunkline_store::Result<i64> {
        if !self.store.is_shared() {
            let own = group.clone();
            let append = move |tx: &Transaction| chain::append(tx, &own.records, &own.started);
            return match group.records.len() {
                ..MAX_BRIEF_BYTES => self.store.brief_transaction(append).await,
                _ => self.store.transaction(append).await,
            };
        }
        let (Committer { chain, doubtful }, began) = (committer, Instant::now());
        let mut written = chain.append(&self.store, &group.records, &group.started).await;
        match written {
            Ok(_) => {}
            Err(Error::Away(_)) => {
                if began.elapsed() < CUT_OFF {
                    written = chain.append(&self.store, &group.records, &group.started).await;
                }
                *doubtful = written.is_err().then(|| group.clone());
            }
            Err(_) => chain.abandon(),
        }
        written
    }

    /// Makes sure that a doubtful group is in the log, and says there that its calls did not run.
    async fn clear_doubt(
        &self,
        Committer { chain, doubtful }: &mut Committer,
    ) -> trunkline_store::Result<()> {
        if let Some(group) = doubtful {
            let batch = chain.append(&self.store, &group.records, &group.started).await?;
            for id in record::unended(&group.records) {
                self.end(Recorded { id, batch }, &NOT_RUN);
            }
            *doubtful = None;
        }
        Ok(())
    }

    /// Makes the commits so far survive a power cut.
    pub async fn sync(&self) -> trunkline_store::Result<()> {
        if self.is_unsynced.swap(false, Ordering::Relaxed) { self.store.sync().await } else { Ok(()) }
    }
}

impl Pending {
    fn take(&mut self) -> (Arc<Group>, Arc<Commit>) {
        let room = Vec::with_capacity((self.starts.len() + self.ends.len()).min(64 << 10));
        let starts = String::from_utf8(std::mem::replace(&mut self.starts, room));
        let mut records = starts.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        let ends_from = records.len();
        records.push_str(str::from_utf8(&self.ends).expect("outcomes are written from text"));
        self.ends.clear();
        let group = Group { records, ends_from, started: std::mem::take(&mut self.started) };
        (group.into(), std::mem::take(&mut self.commit))
    }
}
