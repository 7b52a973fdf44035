//! The events of one SSE stream, between whoever sends them and the response that carries them.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use http_body::Frame;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, Sleep};
use trunkline_core::BoxFuture;
use trunkline_core::accept::Outlet;
use trunkline_proto::sse;

use super::body::BoxError;

/// Above this, senders that can wait do.
const COMFORTABLE_BYTES: usize = 1 << 20;

pub(super) struct Feed {
    state: Mutex<State>,
    has_room: Notify,
    max_unsent: usize,
    /// Set for a legacy stream that can be resumed: its number in the session, and how much to keep.
    resumable: Option<(u64, usize)>,
}

#[derive(Default)]
struct State {
    /// What is kept for replay, then what is still to send.
    events: VecDeque<Bytes>,
    /// The count of events dropped from the front, and so the position of `events[0]`.
    dropped: u64,
    /// The index of the first event still to send.
    next: usize,
    kept_bytes: usize,
    unsent_bytes: usize,
    finished: bool,
    overflowed: bool,
    /// Counts the readers: only the newest is served.
    reader: u64,
    /// Nobody reads, and nobody is about to.
    unattended: bool,
    waker: Option<Waker>,
}

impl Feed {
    pub fn new(max_unsent: usize, resumable: Option<(u64, usize)>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), has_room: Notify::new(), max_unsent, resumable })
    }

    /// Has a new feed number its events after `position`.
    pub fn begin_after(&self, position: u64) {
        self.state.lock().dropped = position;
    }

    /// Whether anything has been sent. If not, the task is woken when something is.
    pub fn poll_started(&self, cx: &Context<'_>) -> bool {
        let mut state = self.state.lock();
        state.waker = Some(cx.waker().clone());
        !state.events.is_empty() || state.overflowed
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().events.is_empty()
    }

    /// Says whether the reply can go out by itself, with no stream.
    pub fn finish_if_empty(&self) -> bool {
        let mut state = self.state.lock();
        state.finished = state.events.is_empty();
        state.finished
    }

    pub fn number(&self) -> Option<u64> {
        self.resumable.map(|(number, _)| number)
    }

    pub fn finish(&self) {
        let mut state = self.state.lock();
        state.finished = true;
        self.changed(&mut state);
    }

    /// Whether a call's reply will never reach a reader that resumes after position `after`.
    pub fn has_lost_reply(&self, after: u64) -> bool {
        let state = self.state.lock();
        state.overflowed || (state.finished && state.events.is_empty() && state.dropped > after)
    }

    /// Waits until the reader is cut off. One whose socket is full is not polled, and would never notice.
    pub async fn overflow(&self) {
        self.until(|state| state.overflowed).await;
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) {
        loop {
            let changed = self.has_room.notified();
            if holds(&self.state.lock()) {
                return;
            }
            changed.await;
        }
    }

    pub fn held_bytes(&self) -> usize {
        let state = self.state.lock();
        state.kept_bytes + state.unsent_bytes
    }

    pub fn leave_unattended(&self) {
        let mut state = self.state.lock();
        state.unattended = true;
        self.changed(&mut state);
    }

    fn changed(&self, state: &mut State) {
        state.waker.take().into_iter().for_each(Waker::wake);
        self.has_room.notify_waiters();
    }

    /// Takes over the stream: after the event at position `after`, or else where the last reader stopped.
    pub fn read(
        self: &Arc<Self>,
        after: Option<u64>,
        heartbeat: Duration,
        stop: BoxFuture<'static, ()>,
    ) -> Reader {
        let mut state = self.state.lock();
        if let Some(after) = after {
            state.next = usize::try_from(after.saturating_sub(state.dropped))
                .unwrap_or(usize::MAX)
                .min(state.events.len());
            let all = state.kept_bytes + state.unsent_bytes;
            state.kept_bytes = state.events.iter().take(state.next).map(Bytes::len).sum();
            state.unsent_bytes = all - state.kept_bytes;
        }
        state.reader += 1;
        state.unattended = false;
        self.changed(&mut state);
        let silence = Box::pin(tokio::time::sleep(heartbeat));
        Reader { feed: self.clone(), turn: state.reader, opening: None, heartbeat, silence, stop }
    }

    /// An event with no data, whose id lets the client resume before anything else has been sent.
    pub fn primer(&self) -> Option<Bytes> {
        let state = self.state.lock();
        Some(format!("id: {}-{}\ndata:\n\n", self.number()?, state.dropped + state.next as u64).into())
    }

    fn trim(&self, state: &mut State) {
        let keep = self.resumable.map_or(0, |(_, bytes)| bytes);
        while state.kept_bytes > keep {
            state.kept_bytes -= state.events.pop_front().map_or(0, |event| event.len());
            (state.next, state.dropped) = (state.next - 1, state.dropped + 1);
        }
    }
}

impl Outlet for Feed {
    fn send_with(&self, write: &dyn Fn(&mut Vec<u8>)) {
        let mut state = self.state.lock();
        if state.finished || state.overflowed {
            return;
        }
        // With nobody reading, what waits counts as replay, and the oldest of it gives way.
        let keep = self.resumable.map_or(0, |(_, bytes)| bytes);
        while state.unattended && state.unsent_bytes > keep {
            state.advance();
            self.trim(&mut state);
        }
        if state.unsent_bytes > self.max_unsent {
            tracing::warn!("a client is not reading its stream, and is cut off (maxQueueBytes)");
            *state = State {
                overflowed: true,
                dropped: state.dropped + state.events.len() as u64,
                waker: state.waker.take(),
                reader: state.reader,
                ..State::default()
            };
        } else {
            let position = state.dropped + state.events.len() as u64 + 1;
            let event =
                sse::event(self.number().map(|number| format!("{number}-{position}")).as_deref(), write);
            state.unsent_bytes += event.len();
            state.events.push_back(event);
        }
        self.changed(&mut state);
    }

    fn is_finished(&self) -> bool {
        self.state.lock().finished
    }

    fn is_open(&self) -> bool {
        !self.state.lock().unattended
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.until(|state| state.has_room(self.max_unsent)))
    }
}

impl State {
    fn has_room(&self, limit: usize) -> bool {
        self.unattended || self.finished || self.unsent_bytes <= COMFORTABLE_BYTES.min(limit)
    }

    fn advance(&mut self) -> Option<Bytes> {
        let event = self.events.get(self.next)?.clone();
        self.next += 1;
        self.unsent_bytes -= event.len();
        self.kept_bytes += event.len();
        Some(event)
    }
}

/// A feed as a response body.
pub(super) struct Reader {
    feed: Arc<Feed>,
    turn: u64,
    /// Sent before any event.
    pub opening: Option<Bytes>,
    heartbeat: Duration,
    silence: Pin<Box<Sleep>>,
    /// Ends the response early. It is dropped with the response, so it can also hold what waits for that.
    stop: BoxFuture<'static, ()>,
}

impl http_body::Body for Reader {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        if this.stop.as_mut().poll(cx).is_ready() {
            return Poll::Ready(None);
        }
        let mut state = this.feed.state.lock();
        if state.overflowed {
            // A session's own stream starts afresh when the client comes back.
            state.overflowed = this.feed.number() != Some(0);
            return Poll::Ready(Some(Err("the client fell too far behind".into())));
        }
        if state.reader != this.turn {
            return Poll::Ready(None);
        }
        let event = this.opening.take().or_else(|| state.advance());
        this.feed.trim(&mut state);
        let event = match event {
            Some(event) => event,
            None if state.finished => return Poll::Ready(None),
            None if this.silence.as_mut().poll(cx).is_ready() => Bytes::from_static(sse::HEARTBEAT),
            None => {
                state.waker = Some(cx.waker().clone());
                return Poll::Pending;
            }
        };
        this.feed.has_room.notify_waiters();
        this.silence.as_mut().reset(Instant::now() + this.heartbeat);
        Poll::Ready(Some(Ok(Frame::data(event))))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.feed.state.lock();
        if state.reader == self.turn {
            // A waker keeps its connection's task allocated, and a session may long outlast its stream.
            (state.unattended, state.waker) = (true, None);
        }
        self.feed.has_room.notify_waiters();
    }
}
