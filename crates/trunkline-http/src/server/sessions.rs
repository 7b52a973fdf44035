//! The legacy sessions of an endpoint.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use tokio::time::Instant;
use trunkline_core::CancellationToken;
use trunkline_core::accept::{Outlet, Session};
use trunkline_proto::{Json, Revision, RpcError};

use super::feed::Feed;
use super::{Options, Shared, Visit};

/// How long a call's stream can still be resumed once it has ended, and how many such a session keeps.
const RESUME_TIME: Duration = Duration::from_secs(60);
const MAX_ENDED_STREAMS: usize = 32;
const MAX_ENDED_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Table(RwLock<Sessions>);

#[derive(Default)]
struct Sessions {
    by_id: FxHashMap<String, Arc<Entry>>,
    count_by_user: HashMap<String, usize>,
    is_swept: bool,
}

pub(super) struct Entry {
    pub id: String,
    /// What a directory knows it by.
    pub key: String,
    pub session: Arc<Session>,
    pub standalone: Arc<Feed>,
    pub saving: tokio::sync::Mutex<()>,
    /// The directory's tenure under which it was opened or claimed.
    tenure: Option<CancellationToken>,
    last_used: Mutex<Instant>,
    last_stream: AtomicU64,
    /// The calls' streams that can be resumed, each with the last time that it was known to be running.
    streams: Mutex<Vec<(Arc<Feed>, Instant)>>,
}

impl Table {
    pub fn open(&self, id: String, visit: &Visit<'_>, resumable: bool) -> Result<Arc<Entry>, RpcError> {
        let tenure = visit.shared.options.directory.as_ref().map(|directory| directory.tenure());
        self.add(Entry::new(id, visit, resumable, 0, tenure), visit)
    }

    /// Carries on a session that another process held.
    pub fn adopt(
        &self,
        id: &str,
        state: &Json,
        moves: u64,
        tenure: CancellationToken,
        visit: &Visit<'_>,
    ) -> Result<Arc<Entry>, RpcError> {
        // Each holder numbers its streams, events and questions in a range of its own, after the last one's.
        let first_number = moves << 24;
        let entry = Entry::new(id.into(), visit, true, first_number, Some(tenure));
        entry.session.restore(state, first_number)?;
        self.add(entry, visit)
    }

    fn add(&self, entry: Arc<Entry>, visit: &Visit<'_>) -> Result<Arc<Entry>, RpcError> {
        let mut sessions = self.0.write();
        if let Some(first) = sessions.by_id.get(&entry.id) {
            entry.session.close();
            return Ok(first.clone());
        }
        let count = sessions.count_by_user.entry(visit.user.name.clone()).or_default();
        if *count >= visit.shared.options.max_sessions {
            entry.session.close();
            return Err(RpcError::busy(format_args!("you have {count} sessions already (maxSessions)")));
        }
        *count += 1;
        sessions.by_id.insert(entry.id.clone(), entry.clone());
        if !std::mem::replace(&mut sessions.is_swept, true) {
            tokio::spawn(keep_sweeping(Arc::downgrade(visit.shared), visit.shared.options.clone()));
        }
        Ok(entry)
    }

    /// Another user's session, or one of another endpoint, is as unknown as one that never was.
    pub fn find(&self, id: &str, visit: &Visit<'_>) -> Result<Arc<Entry>, RpcError> {
        let entry = self.0.read().by_id.get(id).cloned();
        let entry = entry
            .filter(|entry| entry.session.user.name == visit.user.name && entry.session.is_of(visit.host));
        let entry = entry.ok_or_else(|| {
            RpcError::invalid_request("no such session: send `initialize` again").with_status(404)
        })?;
        *entry.last_used.lock() = Instant::now();
        Ok(entry)
    }

    pub fn remove(&self, entry: &Entry) {
        let (mut sessions, user) = (self.0.write(), &entry.session.user.name);
        // The session may have left and come back, as another entry.
        if sessions.by_id.get(&entry.id).is_some_and(|held| std::ptr::eq(&**held, entry)) {
            sessions.by_id.remove(&entry.id);
            match sessions.count_by_user.get_mut(user) {
                Some(count) if *count > 1 => *count -= 1,
                _ => _ = sessions.count_by_user.remove(user),
            }
        }
        drop(sessions);
        entry.session.close();
        entry.standalone.finish();
    }

    pub fn all(&self) -> Vec<Arc<Entry>> {
        self.0.read().by_id.values().cloned().collect()
    }

    pub fn remove_all(&self) {
        self.all().iter().for_each(|entry| self.remove(entry));
    }
}

async fn keep_sweeping(shared: Weak<Shared>, options: Options) {
    let interval = (options.session_idle / 4).clamp(Duration::from_millis(100), RESUME_TIME);
    loop {
        let tenure = options.directory.as_ref().map(|directory| directory.tenure()).unwrap_or_default();
        let Some(shared) = shared.upgrade() else { return };
        let (lost, held): (Vec<_>, _) = shared.sessions.all().into_iter().partition(|entry| entry.is_lost());
        lost.iter().for_each(|entry| shared.sessions.remove(entry));
        for entry in held {
            let recorded = match &options.directory {
                _ if entry.idle_time() >= options.session_idle => shared.end_session(&entry).await,
                Some(directory) => entry.save_changes(&**directory).await,
                None => Ok(()),
            };
            if recorded.is_err() {
                break;
            }
        }
        drop((shared, lost));
        tenure.run_until_cancelled(tokio::time::sleep(interval)).await;
    }
}

impl Entry {
    fn new(
        id: String,
        visit: &Visit<'_>,
        resumable: bool,
        first_number: u64,
        tenure: Option<CancellationToken>,
    ) -> Arc<Self> {
        let options = &visit.shared.options;
        let standalone =
            Feed::new(visit.host.limits.max_queue_bytes, resumable.then_some((0, options.replay_bytes)));
        standalone.begin_after(first_number);
        standalone.leave_unattended();
        Arc::new(Self {
            key: options.directory.as_ref().map(|_| visit.session_key(&id)).unwrap_or_default(),
            id,
            session: Session::new(visit.host.clone(), visit.user.clone(), standalone.clone()),
            standalone,
            saving: tokio::sync::Mutex::new(()),
            tenure,
            last_used: Mutex::new(Instant::now()),
            last_stream: first_number.into(),
            streams: Mutex::default(),
        })
    }

    /// Whether the others have taken this process for gone since, so that one of them may hold the session.
    pub fn is_lost(&self) -> bool {
        self.tenure.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    /// On HTTP+SSE a session lasts only as long as its stream.
    pub fn is_resumable(&self) -> bool {
        self.standalone.number().is_some()
    }

    /// How long the session has gone unused. Streams that can no longer be resumed are dropped on the way.
    fn idle_time(&self) -> Duration {
        self.streams.lock().retain_mut(|(feed, running)| {
            *running = if feed.is_finished() { *running } else { Instant::now() };
            running.elapsed() < 2 * RESUME_TIME
        });
        if self.session.is_busy() || self.standalone.is_open() {
            *self.last_used.lock() = Instant::now();
        }
        self.last_used.lock().elapsed()
    }

    pub fn id_header(&self) -> HeaderValue {
        HeaderValue::from_str(&self.id).expect("the id is hexadecimal")
    }

    pub fn new_feed(&self, visit: &Visit<'_>) -> Arc<Feed> {
        let number = self.last_stream.fetch_add(1, Ordering::Relaxed) + 1;
        Feed::new(visit.host.limits.max_queue_bytes, Some((number, visit.shared.options.replay_bytes)))
    }

    /// Gives the event to open the stream with.
    pub fn keep_for_resuming(&self, feed: &Arc<Feed>) -> Option<Bytes> {
        self.streams.lock().push((feed.clone(), Instant::now()));
        self.primer(feed)
    }

    /// Drops the oldest ended streams, if there are too many.
    pub fn trim_streams(&self) {
        let (mut streams, mut ended, mut held) = (self.streams.lock(), 0, 0);
        streams.reverse();
        streams.retain(|(feed, _)| {
            if feed.is_finished() {
                (ended, held) = (ended + 1, held + feed.held_bytes());
            }
            !feed.is_finished() || (ended <= MAX_ENDED_STREAMS && held <= MAX_ENDED_BYTES)
        });
        streams.reverse();
    }

    /// Clients before 2025-11-25 choke on an event without data.
    pub fn primer(&self, feed: &Feed) -> Option<Bytes> {
        feed.primer().filter(|_| self.session.revision() >= Some(Revision::V2025_11_25))
    }

    pub fn stream(&self, number: u64) -> Option<Arc<Feed>> {
        let streams = self.streams.lock();
        let mut feeds = [&self.standalone].into_iter().chain(streams.iter().map(|(feed, _)| feed));
        feeds.find(|feed| feed.number() == Some(number)).cloned()
    }
}
