//! One request and its reply, with time limits and cancellation, in any revision.

use std::pin::pin;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use trunkline_proto::{Fault, Json, Message, Method, Object, Reply, Request, Revision, RpcError, keys};

use super::inbox::Waiter;
use super::{Dial, Headers, Inbox, Options, Transport};
use crate::Context;

/// A transport with its inbox. Dropping it closes both.
pub(super) struct Wire {
    pub transport: Arc<dyn Transport>,
    pub inbox: Arc<Inbox>,
    pub client_info: Json,
}

/// Cancels a request at the server unless it was answered, however its caller stops waiting.
struct Unanswered<'a> {
    wire: &'a Wire,
    id: u64,
    revision: Option<Revision>,
    worth_cancelling: bool,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        let Self { wire, id, revision, worth_cancelling } = *self;
        let waited = wire.inbox.calls.lock().give_up(id);
        let hanging_up_cancels = wire.transport.is_http() && revision.is_some_and(Revision::is_modern);
        if let (true, Ok(runtime)) =
            (waited && worth_cancelling && !hanging_up_cancels, tokio::runtime::Handle::try_current())
        {
            let notice =
                Message::Notification(Request::new(Method::Cancelled, Object::new().with("requestId", id)));
            wire.inbox.options.tap.iter().for_each(|tap| tap.message(true, &notice));
            let (transport, closed) = (wire.transport.clone(), wire.inbox.closed.clone());
            let headers = Headers { revision, ..Headers::default() };
            runtime.spawn(async move { closed.run_until_cancelled(transport.send(&notice, headers)).await });
        }
    }
}

impl Wire {
    pub fn dial(dial: &dyn Dial, options: Options) -> Result<Self, RpcError> {
        let client_info = Json::of(&options.client_info);
        let inbox = Inbox::new(options);
        let transport = dial.dial(inbox.clone())?;
        inbox.transport.get_or_init(|| Arc::downgrade(&transport));
        Ok(Self { transport, inbox, client_info })
    }

    /// Adds what each modern request carries.
    pub fn stamp(&self, mut request: Request, revision: Revision, cx: &Context) -> Request {
        let meta = &mut request.meta;
        meta.set(keys::PROTOCOL_VERSION, revision.to_json());
        meta.set(keys::CLIENT_CAPABILITIES, cx.capabilities.as_json().clone());
        meta.set(keys::CLIENT_INFO, cx.client_info.as_ref().unwrap_or(&self.client_info).clone());
        if let Some(level) = cx.log_level {
            meta.set(keys::LOG_LEVEL, level.to_json());
        }
        request
    }

    pub async fn notify(&self, notification: Request, headers: Headers) -> Result<(), RpcError> {
        let message = Message::Notification(notification);
        self.inbox.options.tap.iter().for_each(|tap| tap.message(true, &message));
        self.transport.send(&message, headers).await
    }

    pub async fn exchange(&self, mut request: Request, headers: Headers, cx: &Context) -> Reply {
        let started = Instant::now();
        let (id, mut reply) = self.register(&request, cx, started)?;
        let is_opening = matches!(request.method, Method::Initialize | Method::Discover);
        let is_timed = !is_opening && request.method != Method::Listen;
        let mut unanswered =
            Unanswered { wire: self, id, revision: headers.revision, worth_cancelling: !is_opening };
        let wire_id = Json::from(id);
        if cx.wants_progress {
            request.meta.set(keys::PROGRESS_TOKEN, wire_id.clone());
        }
        let message = Message::Request(wire_id, request);
        self.inbox.options.tap.iter().for_each(|tap| tap.message(true, &message));

        let limits = self.inbox.limits();
        let mut sending = self.transport.send(&message, headers);
        let mut sent = false;
        let mut deadline = pin!(sleep_until(started + limits.call_timeout.min(limits.max_call_time)));
        let mut cancelled = pin!(cx.cancel.cancelled());
        loop {
            tokio::select! {
                biased;
                outcome = &mut sending, if !sent => match outcome {
                    Ok(()) => sent = true,
                    Err(error) => {
                        unanswered.worth_cancelling &= error.fault == Some(Fault::Lost);
                        return reply.try_recv().unwrap_or(Err(error));
                    }
                },
                reply = &mut reply => return reply.unwrap_or_else(|_| Err(RpcError::cancelled())),
                () = &mut cancelled => return Err(RpcError::cancelled()),
                () = &mut deadline, if is_timed => deadline.as_mut().reset(self.next_deadline(id, started)?),
            }
        }
    }

    fn register(
        &self,
        request: &Request,
        cx: &Context,
        now: Instant,
    ) -> Result<(u64, oneshot::Receiver<Reply>), RpcError> {
        if cx.cancel.is_cancelled() {
            return Err(RpcError::cancelled());
        }
        let (sender, receiver) = oneshot::channel();
        let answerer = cx.answerer.as_ref().filter(|_| request.method != Method::Listen);
        let method = &request.method;
        let may_ask = method.may_ask() || matches!(method, Method::TaskResult | Method::Other(_));
        let waiter = Waiter {
            asker: (may_ask && self.inbox.legacy_revision.get().is_some()).then(|| cx.client_key()),
            reply: sender,
            sink: cx.sink.clone(),
            answerer: answerer.map(|answerer| (answerer.clone(), cx.capabilities.clone())),
            wants_logs: cx.log_level.is_some(),
            client: cx.client.as_ref().map(|client| client.id),
            task: request.params.get("taskId").filter(|_| request.method == Method::TaskResult).cloned(),
            last_heard: now,
            open_questions: 0,
            rounds: 0.0,
            doubt: None,
        };
        let (mut calls, limit) = (self.inbox.calls.lock(), self.inbox.limits().max_calls);
        if let Some(cause) = &calls.ended {
            return Err(RpcError::fault(Fault::NotSent, cause));
        }
        if calls.waiting.len() >= limit {
            return Err(RpcError::busy(format_args!(
                "{limit} calls are waiting for the server already (maxCalls)"
            )));
        }
        calls.last_id += 1;
        let id = calls.last_id;
        calls.waiting.insert(id, waiter);
        Ok((id, receiver))
    }

    /// Progress moves the deadline, and so does a question that the caller is still answering, or a task.
    fn next_deadline(&self, id: u64, started: Instant) -> Result<Instant, RpcError> {
        let (now, limits) = (Instant::now(), self.inbox.limits());
        let calls = self.inbox.calls.lock();
        let expected =
            calls.waiting.get(&id).filter(|waiter| waiter.open_questions == 0 && waiter.task.is_none());
        let heard = expected.map_or(now, |waiter| waiter.last_heard);
        let (silence, whole) = (heard + limits.call_timeout, started + limits.max_call_time);
        match (silence <= now, whole <= now) {
            (_, true) => Err(limits.call_too_long()),
            (true, _) => Err(RpcError::fault(
                Fault::TimedOut,
                format_args!(
                    "timed out: no reply or progress for {:?} (callTimeoutSeconds)",
                    limits.call_timeout
                ),
            )),
            _ => Ok(silence.min(whole)),
        }
    }

    pub async fn close(&self) {
        self.inbox.end(closed_by_us());
        self.transport.close().await;
    }
}

fn closed_by_us() -> RpcError {
    RpcError::fault(Fault::Lost, "the connection was closed")
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.inbox.end(closed_by_us());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let transport = self.transport.clone();
            runtime.spawn(async move { transport.close().await });
        }
    }
}
