//! Sessions on Streamable HTTP, and the HTTP+SSE transport of 2024-11-05.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use bytes::Bytes;
use trunkline_core::accept::Outlet;
use trunkline_core::{BoxFuture, random_id};
use trunkline_proto::{Message, Method, Packet, Revision, RpcError, Unreadable, sse};

use super::call::{Call, Era, Pending};
use super::handing_over::Hold;
use super::roaming::{entering, saving};
use super::sessions::Entry;
use super::{Response, Shared, Visit, body};
use crate::wire::{LAST_EVENT_ID, PROTOCOL_VERSION, SESSION_ID};

pub(super) const OLD_SSE_QUERY: &str = "sessionId=";

impl Visit<'_> {
    /// Gives the call that a POST begins, or the response if there is nothing to wait for.
    pub(super) fn begin_legacy(&self, packet: Result<Packet, Unreadable>) -> Result<Call, Box<Response>> {
        let (id, opens) = match &packet {
            Ok(Packet::One(Message::Request(id, request))) => {
                (Some(id.clone()), request.method == Method::Initialize)
            }
            // The modern revision has nothing to be notified of on HTTP, and says to accept it.
            Ok(Packet::One(Message::Notification(_))) if self.is_sessionless_modern() => {
                return Err(Box::new(body::empty(202)));
            }
            _ => (None, false),
        };
        let refuse = |error| Box::new(body::refusal(id.clone(), error));
        let new_id = opens.then(random_id);
        let hold = new_id.as_deref().map(|id| Hold::new(self.shared, id));
        let entry = new_id.map_or_else(|| self.session(), |id| self.shared.sessions.open(id, self, true));
        let entry = entry.map_err(refuse)?;
        let feed = entry.new_feed(self);
        // A client that takes no stream here can still get questions and progress on the session's own.
        let outlet: Arc<dyn Outlet> =
            if self.takes_streams() { feed.clone() } else { entry.standalone.clone() };
        let session = &entry.session;
        let pending = match packet {
            Ok(Packet::One(message)) => {
                let record = |work| match hold {
                    Some(hold) => entering(self.shared, &entry, hold, work),
                    None => saving(self.shared, &entry, work),
                };
                session.receive(Ok(message), &self.user, &outlet).map(record).map(Pending::One)
            }
            Ok(Packet::Batch(batch)) => {
                (session.receive_batch(batch, &self.user, &outlet).map_err(refuse)?)
                    .map(|work| Pending::Batch(saving(self.shared, &entry, work)))
            }
            Err(reply) => {
                let error = (*reply.error).clone();
                session.receive(Err(reply), &self.user, &outlet);
                return Err(refuse(error));
            }
        };
        let pending = Some(pending.ok_or_else(|| Box::new(body::empty(202)))?);
        Ok(Call { pending, feed, era: Era::Legacy { session: entry, opens }, shared: self.shared.clone() })
    }

    fn is_sessionless_modern(&self) -> bool {
        self.header(&SESSION_ID).is_none()
            && self.header(&PROTOCOL_VERSION).and_then(Revision::parse).is_some_and(Revision::is_modern)
    }

    fn session(&self) -> Result<Arc<Entry>, RpcError> {
        let missing =
            || RpcError::invalid_request("the request has no Mcp-Session-Id: send `initialize` first");
        let entry = self.shared.sessions.find(self.header(&SESSION_ID).ok_or_else(missing)?, self)?;
        match self.header(&PROTOCOL_VERSION).filter(|name| Revision::parse(name).is_none()) {
            Some(unknown) => Err(RpcError::unsupported_version(unknown, &self.host.revisions)),
            None => Ok(entry),
        }
    }

    /// A GET or a DELETE with a session's id.
    pub(super) async fn visit_session(&self) -> Result<Response, RpcError> {
        let _hold = match self.shared.options.directory.as_deref() {
            Some(directory) => {
                match self.reach_session(directory, self.header(&SESSION_ID), Bytes::new(), None).await {
                    Break(response) => return Ok(response),
                    Continue(hold) => hold,
                }
            }
            None => None,
        };
        match self.head.method {
            http::Method::GET => self.open_stream(),
            _ => self.shared.end_session(&*self.session()?).await.map(|()| body::empty(200)),
        }
    }

    /// Opens the session's own stream, or resumes the one that `Last-Event-ID` belongs to.
    fn open_stream(&self) -> Result<Response, RpcError> {
        let entry = self.session()?;
        let last_event = self.header(&LAST_EVENT_ID).and_then(|id| id.split_once('-'));
        let resumed =
            last_event.and_then(|(stream, position)| Some((stream.parse().ok()?, position.parse().ok()?)));
        let gone = || RpcError::invalid_request("that stream can no longer be resumed");
        let feed = entry.stream(resumed.map_or(0, |(stream, _)| stream)).ok_or_else(gone)?;
        if resumed.is_some_and(|(stream, position)| stream != 0 && feed.has_lost_reply(position)) {
            return Err(gone());
        }
        let after = resumed.map(|(_, position)| position);
        let stop =
            if feed.number() == Some(0) { self.until_draining(None) } else { Box::pin(self.revoked(false)) };
        let mut reader = feed.read(after, self.shared.options.heartbeat, stop);
        // Some clients and proxies wait for the first bytes before they take the stream as open.
        reader.opening = Some(entry.primer(&feed).unwrap_or(Bytes::from_static(sse::HEARTBEAT)));
        entry.session.follow_lists();
        Ok(self.standing(body::events(reader)))
    }

    pub(super) async fn open_old_sse(&self) -> Result<Response, RpcError> {
        let entry = self.shared.sessions.open(random_id(), self, false)?;
        let stop = self.until_draining(Some(EndsSession(self.shared.clone(), entry.clone())));
        if let Some(directory) = &self.shared.options.directory {
            directory.enter(&entry.key, None).await?;
        }
        let mut reader = entry.standalone.read(None, self.shared.options.heartbeat, stop);
        let (prefix, path) = (&self.shared.options.public_path, self.head.uri.path());
        reader.opening =
            Some(format!("event: endpoint\ndata: {prefix}{path}?{OLD_SSE_QUERY}{}\n\n", entry.id).into());
        Ok(self.standing(body::events(reader)))
    }

    pub(super) fn post_old_sse(
        &self,
        id: &str,
        packet: Result<Packet, Unreadable>,
    ) -> Result<Response, RpcError> {
        if let Some(work) = self.shared.sessions.find(id, self)?.session.receive_shared(packet, &self.user) {
            self.shared.tasks.spawn(work);
        }
        Ok(body::empty(202))
    }

    fn until_draining(&self, only_stream_of: Option<EndsSession>) -> BoxFuture<'static, ()> {
        let (revoked, draining) = (self.revoked(true), self.shared.draining.clone());
        Box::pin(async move {
            let drained = async {
                draining.cancelled().await;
                // On HTTP+SSE the replies travel on this stream, so it outlasts the calls.
                while only_stream_of.as_ref().is_some_and(|EndsSession(_, entry)| {
                    entry.session.is_busy() || !entry.standalone.is_empty()
                }) {
                    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
                }
            };
            tokio::select! { () = revoked => {}, () = drained => {} }
        })
    }
}

/// An HTTP+SSE session lasts as long as its stream.
struct EndsSession(Arc<Shared>, Arc<Entry>);

impl Drop for EndsSession {
    fn drop(&mut self) {
        let (shared, entry) = (self.0.clone(), self.1.clone());
        shared.sessions.remove(&entry);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { shared.end_session(&entry).await });
        }
    }
}
