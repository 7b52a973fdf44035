//! Commits records in groups.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};
use trunkline_core::random_id;
use trunkline_proto::RpcError;
use trunkline_store::{Store, params};

use super::record::{End, Start, id_digits};
use super::{NEAR, TABLES, chain};

/// How long an outcome waits for a start whose commit it can share.
const LINGER: Duration = Duration::from_millis(5);
const RETRY: Duration = Duration::from_millis(250);
/// How often other tasks get to add their records before a commit.
const MAX_YIELDS: usize = 16;
const MAX_WAITING_BYTES: usize = 32 << 20;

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

pub(crate) struct Audit {
    store: Store,
    pending: Mutex<Pending>,
    wake: Notify,
    committing: tokio::sync::Mutex<()>,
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
        let next_id = u64::from_str_radix(&random_id()[..16], 16).expect("the id is in hexadecimal");
        Ok(Self {
            store,
            pending: Mutex::new(Pending { next_id, ..Pending::default() }),
            wake: Notify::new(),
            committing: Default::default(),
            is_unsynced: false.into(),
            syncs_each_commit: false.into(),
        })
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
            let (id, commit) = queued.ok_or_else(|| refusal("too many records are waiting"))?;
            commit.wait().await.as_ref().map(|&batch| Recorded { id, batch }).map_err(|why| refusal(why))
        }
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
        let mut linger = LINGER;
        loop {
            while sizes() == (0, 0) {
                self.wake.notified().await;
            }
            if sizes().0 == 0 {
                let a_start = async {
                    while sizes().0 == 0 {
                        self.wake.notified().await;
                    }
                };
                let _ = tokio::time::timeout(linger, a_start).await;
            }
            // A commit costs as much as dozens of records, so let every call that is ready join it.
            for _ in 0..MAX_YIELDS {
                let before = sizes();
                tokio::task::yield_now().await;
                if sizes() == before {
                    break;
                }
            }
            linger = match self.commit().await {
                Ok(()) => LINGER,
                Err(error) if linger == LINGER => {
                    tracing::error!("calls are refused until the audit log can be written: {error}");
                    RETRY
                }
                Err(_) => RETRY,
            };
        }
    }

    pub async fn commit(&self) -> Result<(), String> {
        let _committing = self.committing.lock().await;
        let (records, ends_from, started, commit) = {
            let pending = &mut *self.pending.lock();
            let room = Vec::with_capacity((pending.starts.len() + pending.ends.len()).min(64 << 10));
            let mut records = std::mem::replace(&mut pending.starts, room);
            let ends_from = records.len();
            records.append(&mut pending.ends);
            (
                Arc::new(records),
                ends_from,
                std::mem::take(&mut pending.started),
                std::mem::take(&mut pending.commit),
            )
        };
        if records.is_empty() {
            return Ok(());
        }
        let (text, batches) = (records.clone(), started.clone());
        let mut committed = self
            .store
            .transaction(move |tx| {
                let id = chain::append(tx, &String::from_utf8_lossy(&text))?;
                for started in batches.range(..id - NEAR) {
                    tx.execute("INSERT INTO audit_late VALUES (?1, ?2)", params![*started, id])?;
                }
                Ok::<_, trunkline_store::Error>(id)
            })
            .await;
        if committed.is_err() {
            let mut pending = self.pending.lock();
            pending.ends.extend_from_slice(&records[ends_from..]);
            pending.started.extend(started);
        } else if self.syncs_each_commit.load(Ordering::Relaxed) {
            committed = self.store.sync().await.and(committed);
        } else {
            self.is_unsynced.store(true, Ordering::Relaxed);
        }
        let committed = committed.map_err(|error| error.to_string());
        let _ = commit.set(committed.clone());
        committed.map(drop)
    }

    /// Makes the commits so far survive a power cut.
    pub async fn sync(&self) -> trunkline_store::Result<()> {
        if self.is_unsynced.swap(false, Ordering::Relaxed) { self.store.sync().await } else { Ok(()) }
    }
}
