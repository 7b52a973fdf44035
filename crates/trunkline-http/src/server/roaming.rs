//! Legacy sessions that several processes serve. Each is held by one; the others pass its requests on, and
//! take it over when its holder has gone.

use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::request::Parts;
use http_body::Frame;
use trunkline_core::accept::Work;
use trunkline_core::{Binding, BoxFuture, CancellationToken};
use trunkline_proto::{Fault, Json, Message, Packet, RpcError, Unreadable, sse};

use super::body::BoxError;
use super::handing_over::Hold;
use super::sessions::Entry;
use super::{Body, Response, Shared, Visit, refusal};
use crate::wire::{self, EVENT_STREAM};

/// Knows which process holds each session. A session's `key` stands for its id, user and path together.
pub trait Directory: Send + Sync + 'static {
    /// Records that this process holds a new session. One without a `state` ends with its holder.
    fn enter<'a>(&'a self, key: &'a str, state: Option<Json>) -> BoxFuture<'a, Result<(), RpcError>>;

    /// Records a change to a session, unless it has ended or moved on.
    fn save<'a>(&'a self, key: &'a str, state: Option<Json>) -> BoxFuture<'a, Result<(), RpcError>>;

    /// Records that a session has ended.
    fn forget<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<(), RpcError>>;

    /// Leaves a session to the next process that gets a request for it.
    fn release<'a>(&'a self, key: &'a str, state: Option<Json>) -> BoxFuture<'a, Result<(), RpcError>>;

    /// Deals with a request for a session that this process does not hold.
    fn find<'a>(
        &'a self,
        key: &'a str,
        head: &'a Parts,
        body: Bytes,
    ) -> BoxFuture<'a, Result<Found, RpcError>>;

    /// Fires when the others have taken this process for gone, so that the sessions here are no longer its own.
    fn tenure(&self) -> CancellationToken;

    /// Ends when [`Directory::tenure`] is up to date, which after a pause it is not. Each request waits for this.
    fn catch_up(&self) -> BoxFuture<'_, ()>;

    /// This process is draining, and should be given nothing more. Ends when the others no longer need it.
    /// It is called again after the last request.
    fn leave(&self) -> BoxFuture<'_, ()>;
}

/// The error for a call whose session's holder went away before it had replied.
pub fn holder_is_gone() -> RpcError {
    RpcError::fault(Fault::Lost, "the node that held this session is gone: the call may have run")
}

/// What a [`Directory`] made of a request.
pub enum Found {
    /// The session's holder has answered.
    Answered(Response),
    /// The session had no holder, and is now this process's.
    Ours {
        /// What was last saved.
        state: Json,
        /// How often it has changed hands.
        moves: u64,
    },
    /// There is no such session.
    Unknown,
}

trunkline_core::opaque_debug!(Found);

impl Visit<'_> {
    pub(super) fn session_key(&self, id: &str) -> String {
        Binding::new(&[id, &self.user.name, self.head.uri.path().trim_end_matches('/')]).to_text()
    }

    /// Gives the response if the request's session is elsewhere. Otherwise it is here for as long as the hold, or
    /// unknown everywhere.
    pub(super) async fn reach_session(
        &self,
        directory: &dyn Directory,
        id: Option<&str>,
        body: Bytes,
        packet: Option<&Result<Packet, Unreadable>>,
    ) -> ControlFlow<Response, Option<Hold>> {
        // A request without a session waits too: a server that runs here may have been replaced as well.
        directory.catch_up().await;
        let Some(id) = id else { return Continue(None) };
        let (request_id, answered) = match packet {
            Some(Ok(Packet::One(Message::Request(id, _)))) => (Some(id.clone()), None),
            Some(Ok(Packet::One(Message::Reply(id, _)))) => (None, id.as_ref()),
            _ => (None, None),
        };
        let (hold, entry) = loop {
            let (hold, entry) = self.hold_session(id, request_id.is_some()).await;
            if let Some(entry) = entry {
                break (hold, entry);
            }
            let tenure = directory.tenure();
            let adopted = match directory.find(&self.session_key(id), self.head, body.clone()).await {
                Ok(Found::Answered(response)) => return Break(self.pass_back(response, request_id)),
                Ok(Found::Ours { state, moves }) => {
                    self.shared.sessions.adopt(id, &state, moves, tenure, self)
                }
                Ok(Found::Unknown) => return Continue(None),
                Err(error) => Err(error),
            };
            match adopted {
                Ok(entry) if entry.is_lost() => {}
                Ok(entry) => break (hold, entry),
                Err(error) => return Break(refusal(request_id, error)),
            }
        };
        // Accepting it would leave the client waiting for a call that has never heard its answer.
        if answered.is_some_and(|id| !entry.session.has_asked(id)) {
            let why = "another node asked that question, and has lost the session: make the call again";
            return Break(refusal(None, RpcError::invalid_request(why).with_status(409)));
        }
        Continue(Some(hold))
    }

    fn pass_back(&self, response: Response, unanswered: Option<Json>) -> Response {
        if !wire::has_media_type(response.headers(), &EVENT_STREAM) {
            return response;
        }
        let relay =
            |stop| response.map(|events| Body::wrap(Relayed { events: Some(events), unanswered, stop }));
        match self.head.method {
            http::Method::GET => {
                self.standing(relay(Box::pin(self.shared.draining.clone().cancelled_owned())))
            }
            _ => relay(Box::pin(std::future::pending())),
        }
    }
}

/// Has a new session entered before its reply goes out. One that the others could not find is refused.
pub(super) fn entering(shared: &Shared, entry: &Arc<Entry>, hold: Hold, work: Work) -> Work {
    let Some(directory) = shared.options.directory.clone() else { return work };
    let entry = entry.clone();
    Box::pin(async move {
        let _until_entered = hold;
        match work.await? {
            Message::Reply(id, Ok(result)) => {
                let entered = directory.enter(&entry.key, entry.session.save()).await;
                Some(Message::Reply(id, entered.map(|()| result)))
            }
            refusal => Some(refusal),
        }
    })
}

/// Has a change to the session saved before its reply goes out.
pub(super) fn saving<T: Send + 'static>(shared: &Shared, entry: &Arc<Entry>, work: Work<T>) -> Work<T> {
    let Some(directory) = shared.options.directory.clone() else { return work };
    let entry = entry.clone();
    Box::pin(async move {
        let reply = work.await;
        if let Err(error) = entry.save_changes(&*directory).await {
            tracing::warn!("a change to a session is only in memory, until the store is back: {error}");
        }
        reply
    })
}

impl Entry {
    /// If this fails, the session serves on from memory, and its next request or sweep tries again.
    pub(super) async fn save_changes(&self, directory: &dyn Directory) -> Result<(), RpcError> {
        if !self.session.is_unsaved() || !self.is_resumable() {
            return Ok(());
        }
        let _in_order = self.saving.lock().await;
        directory.save(&self.key, self.session.save()).await.inspect_err(|_| self.session.mark_unsaved())
    }
}

impl Shared {
    /// Ends a session for good. While that cannot be recorded it stays, or it would come back elsewhere.
    pub(super) async fn end_session(&self, entry: &Entry) -> Result<(), RpcError> {
        if let Some(directory) = &self.options.directory {
            directory.forget(&entry.key).await?;
        }
        self.sessions.remove(entry);
        Ok(())
    }
}

/// Another process's stream. If it breaks, the caller is told, or it would wait for its reply in vain.
struct Relayed {
    events: Option<Body>,
    unanswered: Option<Json>,
    stop: BoxFuture<'static, ()>,
}

impl http_body::Body for Relayed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let Some(events) = &mut this.events else { return Poll::Ready(None) };
        if this.stop.as_mut().poll(cx).is_ready() {
            this.events = None;
            return Poll::Ready(None);
        }
        match ready!(Pin::new(events).poll_frame(cx)) {
            Some(Err(_)) => this.events = None,
            frame => return Poll::Ready(frame),
        }
        Poll::Ready(this.unanswered.take().map(|id| {
            let event = sse::event(None, |out| Message::Reply(Some(id), Err(holder_is_gone())).write(out));
            // The blank line ends an event that was cut short.
            Ok(Frame::data([b"\n\n", &event[..]].concat().into()))
        }))
    }
}
