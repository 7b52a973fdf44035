//! Everything that a server sends, sorted to whoever waits for it. Nothing here ever waits.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;
use tokio::time::Instant;
use trunkline_proto::{
    Capabilities, Fault, Json, Message, Method, Notification, Packet, Reply, Revision, RpcError, Unreadable,
    keys, scan,
};

use super::{Options, Transport, own_id, questions};
use crate::sync::Mutex;
use crate::{Answerer, CancellationToken, Hub, Limits, Sink};

/// The receiving side of a connection.
pub struct Inbox {
    pub(super) options: Options,
    pub(super) calls: Mutex<Calls>,
    /// A legacy server's notices, which come unasked.
    pub(super) hub: Hub,
    pub(super) questions: Mutex<questions::Open>,
    pub(super) transport: OnceLock<Weak<dyn Transport>>,
    pub(super) legacy_revision: OnceLock<Revision>,
    /// Fires when the connection has ended.
    pub closed: CancellationToken,
}

crate::opaque_debug!(Inbox);

#[derive(Default)]
pub(super) struct Calls {
    pub last_id: u64,
    pub waiting: FxHashMap<u64, Waiter>,
    /// By client: its latest call that was given up, and when. The server may still be at work on it.
    pub given_up: FxHashMap<u64, (u64, Instant)>,
    pub ended: Option<RpcError>,
}

/// A request that has been sent and not yet answered.
pub(super) struct Waiter {
    pub reply: oneshot::Sender<Reply>,
    pub sink: Option<Arc<dyn Sink>>,
    pub answerer: Option<(Arc<dyn Answerer>, Capabilities)>,
    pub wants_logs: bool,
    pub client: Option<u64>,
    /// The client's key, if the request may make a legacy server ask a question.
    pub asker: Option<u64>,
    /// The legacy task whose result this waits for.
    pub task: Option<Json>,
    pub last_heard: Instant,
    pub open_questions: usize,
    /// Rounds of questions. One that any of several calls may have caused counts as its share.
    pub rounds: f64,
    /// Made for its first question, and shared with each.
    pub doubt: Option<questions::Doubt>,
}

impl Inbox {
    pub(super) fn new(options: Options) -> Arc<Self> {
        let (calls, hub, questions, transport, legacy_revision, closed) = Default::default();
        Arc::new(Self { options, calls, hub, questions, transport, legacy_revision, closed })
    }

    /// The bounds on this connection.
    pub fn limits(&self) -> &Limits {
        &self.options.limits
    }

    /// Takes a line, a body or an event. `related` is the id of the request whose response it came in.
    pub fn receive(self: &Arc<Self>, text: &Bytes, related: Option<&Json>) {
        let limits = &self.options.limits.message;
        let packet = scan(text, limits).or_else(|unreadable| match String::from_utf8_lossy(text) {
            std::borrow::Cow::Owned(repaired) => scan(&repaired.into(), limits),
            _ => Err(unreadable),
        });
        let related = related.and_then(own_id);
        let take = |message| match message {
            Ok(message) => self.dispatch(message, related),
            Err(unreadable) => self.skip(unreadable, text),
        };
        match packet {
            Ok(Packet::One(message)) => take(Ok(message)),
            Ok(Packet::Batch(messages)) => messages.into_iter().for_each(take),
            Err(unreadable) => take(Err(unreadable)),
        }
    }

    /// Passes over something that is no message. If it was a reply, that call fails and does not hang.
    pub(super) fn skip(&self, unreadable: Unreadable, text: &[u8]) {
        let start = crate::excerpt(text, 500);
        match &self.options.tap {
            Some(tap) => tap.noise(&start, &unreadable.error),
            None => tracing::warn!("skipped {start:?} from the server: {}", unreadable.error),
        }
        if let Some(id) = unreadable.id.as_ref().filter(|_| unreadable.is_reply).and_then(own_id) {
            let message = format!("the server's reply cannot be read: {}", unreadable.error);
            self.settle(id, Err(RpcError::fault(Fault::Lost, message)));
        }
    }

    /// Whether the request with this id still has no reply.
    pub fn is_waiting(&self, id: &Json) -> bool {
        own_id(id).is_some_and(|id| self.calls.lock().waiting.contains_key(&id))
    }

    /// Ends the connection: every waiting call fails with `cause`, and every later one is not sent.
    pub fn end(&self, cause: RpcError) {
        let mut calls = self.calls.lock();
        let mut cause = calls.ended.get_or_insert(cause).clone();
        // Whatever could not be sent, it was not these.
        cause.fault = cause.fault.map(|fault| if fault == Fault::NotSent { Fault::Lost } else { fault });
        let waiting = std::mem::take(&mut calls.waiting);
        drop(calls);
        self.closed.cancel();
        for waiter in waiting.into_values() {
            let _ = waiter.reply.send(Err(cause.clone()));
        }
    }

    /// The server has forgotten the session, and may offer other things in the next.
    /// Listeners are told that every list has changed, and their asking opens that session.
    pub fn session_lost(&self) {
        for change in [Method::ToolsChanged, Method::PromptsChanged, Method::ResourcesChanged] {
            self.hub.publish(&Notification::bare(change));
        }
    }

    pub(super) async fn ended(&self) -> RpcError {
        self.closed.cancelled().await;
        self.calls.lock().ended.clone().unwrap_or_else(RpcError::cancelled)
    }

    fn dispatch(self: &Arc<Self>, message: Message, related: Option<u64>) {
        if let Some(tap) = &self.options.tap {
            tap.message(false, &message);
        }
        match message {
            Message::Reply(id, reply) => {
                if let Some(id) = id.as_ref().and_then(own_id).or(related.filter(|_| reply.is_err())) {
                    self.settle(id, reply);
                }
            }
            Message::Notification(notification) => self.notified(notification, related),
            Message::Request(id, question) => self.asked(id.detached(), question, related),
        }
    }

    pub(super) fn settle(&self, id: u64, reply: Reply) {
        let mut calls = self.calls.lock();
        let Some(waiter) = calls.waiting.remove(&id) else {
            return calls.given_up.retain(|_, (call, _)| *call != id);
        };
        drop(calls);
        // A server does not reply to a call whose question it still waits on.
        waiter.doubt.iter().for_each(questions::Doubt::raise);
        let _ = waiter.reply.send(reply);
    }

    fn notified(&self, mut notification: Notification, related: Option<u64>) {
        let subscription = notification.meta.remove(keys::SUBSCRIPTION_ID);
        let call = match notification.method {
            Method::Cancelled => return self.cancelled(notification.params.get("requestId")),
            Method::Progress => {
                Some(notification.params.remove(keys::PROGRESS_TOKEN).as_ref().and_then(own_id))
            }
            _ if subscription.is_some() => Some(subscription.as_ref().and_then(own_id)),
            Method::ToolsChanged
            | Method::PromptsChanged
            | Method::ResourcesChanged
            | Method::ResourceUpdated
                if self.legacy_revision.get().is_some() =>
            {
                return self.hub.publish(&notification);
            }
            // The legacy way to learn this is a poll, which is what the extension's callers do.
            Method::TaskStatus => return,
            _ => related.map(Some),
        };
        let Some(call) = call else { return self.spread(&notification) };
        let sink = call.and_then(|id| {
            let mut calls = self.calls.lock();
            let waiter = calls.waiting.get_mut(&id)?;
            if notification.method == Method::Progress {
                waiter.last_heard = Instant::now();
            }
            waiter.sink.clone()
        });
        if let Some(sink) = sink {
            sink.notify(notification);
        }
    }

    /// A log on stdio does not say which call it is about, so each waiting client gets it once.
    fn spread(&self, notification: &Notification) {
        if self.options.shared {
            return;
        }
        let mut told = HashSet::new();
        let calls = self.calls.lock();
        let wanting =
            calls.waiting.values().filter(|waiter| waiter.wants_logs || notification.method != Method::Log);
        let sinks: Vec<_> = wanting
            .filter_map(|waiter| {
                waiter.sink.clone().filter(|_| waiter.client.is_none_or(|client| told.insert(client)))
            })
            .collect();
        drop(calls);
        sinks.iter().for_each(|sink| sink.notify(notification.clone()));
        if sinks.is_empty() {
            self.hub.publish(notification);
        }
    }

    /// A legacy server withdraws a question; a modern one ends a subscription.
    fn cancelled(&self, id: Option<&Json>) {
        match (id, self.legacy_revision.get()) {
            (Some(id), Some(_)) => self.questions.lock().withdraw(id),
            (Some(id), None) => own_id(id).into_iter().for_each(|id| {
                self.settle(id, Err(RpcError::fault(Fault::Lost, "the server cancelled the request")));
            }),
            (None, _) => {}
        }
    }
}
