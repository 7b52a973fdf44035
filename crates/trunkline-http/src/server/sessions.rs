//! The legacy sessions of an endpoint.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use tokio::time::Instant;
use trunkline_core::accept::{Outlet, Session};
use trunkline_core::random_id;
use trunkline_proto::{Revision, RpcError};

use super::Visit;
use super::feed::Feed;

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
    pub session: Arc<Session>,
    pub standalone: Arc<Feed>,
    last_used: Mutex<Instant>,
    last_stream: AtomicU64,
    /// The calls' streams that can be resumed, each with the last time that it was known to be running.
    streams: Mutex<Vec<(Arc<Feed>, Instant)>>,
}

impl Table {
    pub fn open(&self, visit: &Visit<'_>, resumable: bool) -> Result<Arc<Entry>, RpcError> {
        let (options, user) = (&visit.shared.options, &visit.user);
        let mut sessions = self.0.write();
        let count = sessions.count_by_user.entry(user.name.clone()).or_default();
        if *count >= options.max_sessions {
            return Err(RpcError::busy(format_args!("you have {count} sessions already (maxSessions)")));
        }
        *count += 1;
        let standalone =
            Feed::new(visit.host.limits.max_queue_bytes, resumable.then_some((0, options.replay_bytes)));
        standalone.leave_unattended();
        let session = Session::new(visit.host.clone(), user.clone(), standalone.clone());
        let (last_stream, streams) = Default::default();
        let entry = Arc::new(Entry {
            id: random_id(),
            session,
            standalone,
            last_used: Mutex::new(Instant::now()),
            last_stream,
            streams,
        });
        sessions.by_id.insert(entry.id.clone(), entry.clone());
        if !std::mem::replace(&mut sessions.is_swept, true) {
            let (shared, idle) = (Arc::downgrade(visit.shared), options.session_idle);
            tokio::spawn(async move {
                while shared.upgrade().map(|shared| shared.sessions.sweep(idle)).is_some() {
                    tokio::time::sleep((idle / 4).clamp(Duration::from_millis(100), RESUME_TIME)).await;
                }
            });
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
        if sessions.by_id.remove(&entry.id).is_some() {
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

    fn sweep(&self, idle: Duration) {
        for entry in self.all() {
            entry.streams.lock().retain_mut(|(feed, running)| {
                *running = if feed.is_finished() { *running } else { Instant::now() };
                running.elapsed() < 2 * RESUME_TIME
            });
            if entry.session.is_busy() || entry.standalone.is_open() {
                *entry.last_used.lock() = Instant::now();
            } else if entry.last_used.lock().elapsed() >= idle {
                self.remove(&entry);
            }
        }
    }
}

impl Entry {
    pub fn id_header(&self) -> HeaderValue {
        HeaderValue::from_str(&self.id).expect("the id is hexadecimal")
    }

    pub fn new_feed(&self, visit: &Visit<'_>) -> Arc<Feed> {
        let number = self.last_stream.fetch_add(1, Ordering::Relaxed) + 1;
        Feed::new(visit.host.limits.max_queue_bytes, Some((number, visit.shared.options.replay_bytes)))
    }

    /// Gives the event to open the stream with.
    pub fn keep_for_resuming(&self, feed: &Arc<Feed>) -> Option<Bytes> {
        let mut streams = self.streams.lock();
        streams.push((feed.clone(), Instant::now()));
        let (mut ended, mut held) = (0, 0);
        streams.reverse();
        streams.retain(|(feed, _)| {
            if feed.is_finished() {
                (ended, held) = (ended + 1, held + feed.held_bytes());
            }
            !feed.is_finished() || (ended <= MAX_ENDED_STREAMS && held <= MAX_ENDED_BYTES)
        });
        streams.reverse();
        self.primer(feed)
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
