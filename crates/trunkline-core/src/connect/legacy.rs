//! The legacy adapter on the calling side: sessions, log levels and subscriptions.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use trunkline_proto::types::{Filter, Level};
use trunkline_proto::{Fault, Json, Method, Object, Reply, Request, RpcError, code, translate};

use super::{Connection, handshake, park, tasks};
use crate::sync::Mutex;
use crate::{BoxFuture, Context, wanted_notices};

#[derive(Default)]
pub(super) struct State {
    /// Counts the sessions, so that of many calls that find one gone, one opens the next.
    session: AtomicU64,
    reopening: tokio::sync::Mutex<()>,
    log_level: Mutex<Option<Level>>,
    /// How many listeners watch each resource.
    watched: tokio::sync::Mutex<HashMap<String, usize>>,
    pub parked: park::Lot,
    pub tasks: tasks::Waits,
}

impl Connection {
    pub(super) fn call_legacy(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        match request.method {
            Method::Listen => Box::pin(self.listen_legacy(request, cx)),
            Method::GetTask | Method::UpdateTask | Method::CancelTask => {
                Box::pin(self.manage_task(request, cx))
            }
            _ if self.must_park(&request, &cx) => Box::pin(self.call_parking(request, cx)),
            _ => Box::pin(self.forward(request, cx)),
        }
    }

    /// Sends a request that can wait for its answers, and gives a modern reply.
    pub(super) async fn forward(&self, mut request: Request, cx: Context) -> Reply {
        let method = request.method.clone();
        let uri = request.params.get("uri").cloned();
        request.params.remove("requestState");
        request.params.remove("inputResponses");
        if self.wants_more_logs(&cx) || self.0.wire.inbox.questions.lock().roots_missed {
            Box::pin(self.prepare(&method, &cx)).await;
        }
        let reply = match method == Method::CallTool && self.may_run_as_task(&request) {
            true => Box::pin(self.call_maybe_as_task(request, &cx)).await,
            false => self.send(request, &cx).await,
        };
        let mut result = reply.map_err(|error| translate::error_up(error, uri.as_ref()))?;
        if method == Method::ListTools {
            self.0.tools.learn(&mut result, false);
        }
        // Only in the modern revision is `null` a value here, and not a way to leave the field out.
        if !result.has("structuredContent") {
            result.remove("structuredContent");
        }
        Ok(translate::result_up(&method, result))
    }

    /// One exchange. If the server has forgotten the session, it is opened again, once.
    pub(super) async fn send(&self, request: Request, cx: &Context) -> Reply {
        let link = &self.0;
        let session = link.legacy.session.load(Ordering::Acquire);
        let spare = link.wire.transport.is_http().then(|| request.clone());
        match (link.wire.exchange(request, link.headers(), cx).await, spare) {
            (Err(error), Some(request)) if error.fault == Some(Fault::SessionGone) => {
                Box::pin(async {
                    self.reopen(session).await?;
                    link.wire.exchange(request, link.headers(), cx).await
                })
                .await
            }
            (reply, _) => reply,
        }
    }

    async fn reopen(&self, gone: u64) -> Result<(), RpcError> {
        let (link, state) = (&self.0, &self.0.legacy);
        let _turn = state.reopening.lock().await;
        if state.session.load(Ordering::Acquire) != gone {
            return Ok(());
        }
        // The next session's questions may have the same ids.
        link.wire.inbox.questions.lock().withdraw_all();
        let opened = tokio::time::timeout(
            link.options().limits.start_timeout,
            handshake::initialize(&link.wire, link.revision),
        );
        if let Err(error) = opened.await.unwrap_or_else(|late| Err(RpcError::internal(late))) {
            let error = RpcError::fault(
                Fault::NotSent,
                format_args!("the session ended, and no new one opens: {error}"),
            );
            link.wire.inbox.end(error.clone());
            return Err(error);
        }
        state.session.fetch_add(1, Ordering::Release);
        *state.log_level.lock() = None;
        let connection = self.clone();
        tokio::spawn(async move {
            for uri in connection.0.legacy.watched.lock().await.keys() {
                let link = &connection.0;
                let _ = link
                    .wire
                    .exchange(about(Method::Subscribe, uri), link.headers(), &Context::default())
                    .await;
                // It may have changed while nobody listened.
                link.wire.inbox.hub.publish(&about(Method::ResourceUpdated, uri));
            }
        });
        link.wire.inbox.session_lost();
        Ok(())
    }

    fn wants_more_logs(&self, cx: &Context) -> bool {
        cx.log_level.is_some_and(|wanted| self.0.legacy.log_level.lock().is_none_or(|set| wanted < set))
    }

    /// Brings the session's state up to what this caller needs. The level only falls: each caller filters.
    async fn prepare(&self, method: &Method, cx: &Context) {
        let (link, inbox) = (&self.0, &self.0.wire.inbox);
        if let Some(level) = cx.log_level.filter(|_| self.wants_more_logs(cx)) {
            *link.legacy.log_level.lock() = Some(level);
            if link.capabilities.has(&["logging"]) && !link.options().shared {
                let set = Request::new(Method::SetLevel, Object::new().with("level", level.to_json()));
                let _ = tokio::time::timeout(PREPARE_TIME, self.send(set, &cx.aside())).await;
            }
        }
        let answerer = cx.answerer.as_ref().filter(|_| method.may_ask() && cx.capabilities.has(&["roots"]));
        if let Some(answerer) = answerer.filter(|_| std::mem::take(&mut inbox.questions.lock().roots_missed))
        {
            let roots =
                cx.cancel.run_until_cancelled(answerer.answer(Request::bare(Method::ListRoots))).await;
            inbox.questions.lock().roots_at_hand = roots.and_then(Result::ok);
            self.roots_changed().await;
            // The server asks before it answers this, so it has its roots by the time of the call.
            self.is_responsive(PREPARE_TIME).await;
        }
    }

    async fn listen_legacy(&self, request: Request, cx: Context) -> Reply {
        let (wanted, inbox) = (wanted_notices(&request, &cx)?, &self.0.wire.inbox);
        let mut agreed =
            Filter { resource_subscriptions: Vec::new(), task_ids: Vec::new(), ..wanted.clone() };
        let mut outcome = Ok(Object::complete());
        // A refused resource is left out of the agreement. If it is all that was wanted, the refusal says why.
        let wants_others = wanted.resource_subscriptions.len() > 1 || agreed != Filter::default();
        for uri in wanted.resource_subscriptions {
            match self.watch(&uri, &cx).await {
                Ok(()) => agreed.resource_subscriptions.push(uri),
                Err(error)
                    if error.code == code::METHOD_NOT_FOUND || (wants_others && error.fault.is_none()) => {}
                Err(error) => outcome = Err(translate::error_up(error, Some(&Json::from(uri)))),
            }
        }
        if outcome.is_ok() {
            let _listening = inbox.hub.join(agreed.clone(), &cx);
            outcome = cx.cancel.run_until_cancelled(inbox.ended()).await.map_or(outcome, Err);
        }
        for uri in &agreed.resource_subscriptions {
            self.unwatch(uri, &cx).await;
        }
        outcome
    }

    async fn watch(&self, uri: &str, cx: &Context) -> Result<(), RpcError> {
        let mut watched = self.0.legacy.watched.lock().await;
        if !watched.contains_key(uri) {
            self.send(about(Method::Subscribe, uri), &cx.aside()).await?;
        }
        *watched.entry(uri.to_owned()).or_default() += 1;
        Ok(())
    }

    async fn unwatch(&self, uri: &str, cx: &Context) {
        let mut watched = self.0.legacy.watched.lock().await;
        let Some(listeners) = watched.get_mut(uri) else { return };
        *listeners -= 1;
        if *listeners == 0 {
            watched.remove(uri);
            let _ =
                tokio::time::timeout(PREPARE_TIME, self.send(about(Method::Unsubscribe, uri), &cx.aside()))
                    .await;
        }
    }
}

/// How long a request that we make on the side may hold up a call.
const PREPARE_TIME: std::time::Duration = std::time::Duration::from_secs(2);

fn about(method: Method, uri: &str) -> Request {
    Request::new(method, Object::new().with("uri", uri))
}
