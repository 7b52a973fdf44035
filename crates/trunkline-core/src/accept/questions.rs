//! Putting questions to a legacy client, as requests of our own.

use std::sync::Weak;

use rustc_hash::FxHashMap;
use tokio::sync::oneshot;
use trunkline_proto::{Fault, Json, Message, Method, Object, Reply, Request, Revision, RpcError, translate};

use super::{Caller, Outlet, Session};
use crate::{Answerer, BoxFuture, random_id};

#[derive(Default)]
pub(super) struct OpenQuestions {
    /// The ids of all that were asked here, open or not, are after the first of these and up to the second.
    base_id: u64,
    last_id: u64,
    waiting: FxHashMap<u64, oneshot::Sender<Reply>>,
    client_has_left: bool,
}

impl OpenQuestions {
    pub fn number_after(&mut self, id: u64) {
        (self.base_id, self.last_id) = (id, id);
    }

    pub fn settle(&mut self, id: Option<&Json>, reply: Reply) {
        if let Some(waiter) = id.and_then(Json::as_u64).and_then(|id| self.waiting.remove(&id)) {
            let _ = waiter.send(reply);
        }
    }

    pub fn refuse_all(&mut self) {
        self.client_has_left = true;
        self.waiting.clear();
    }

    fn open(&mut self, limit: usize) -> Result<(u64, oneshot::Receiver<Reply>), RpcError> {
        if self.client_has_left {
            return Err(client_gone());
        }
        if self.waiting.len() >= limit {
            return Err(RpcError::busy(format_args!("{limit} questions are open already (maxCalls)")));
        }
        let (sender, receiver) = oneshot::channel();
        self.last_id += 1;
        self.waiting.insert(self.last_id, sender);
        Ok((self.last_id, receiver))
    }
}

fn client_gone() -> RpcError {
    RpcError::fault(Fault::Lost, "the client has gone")
}

/// Tells the client that an unanswered question no longer matters.
struct Withdraw<'a>(&'a Session, &'a dyn Outlet, u64);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        let Self(session, outlet, id) = *self;
        if session.state.lock().questions.waiting.remove(&id).is_some() {
            outlet.send(&Message::Notification(Request::new(
                Method::Cancelled,
                Object::new().with("requestId", id),
            )));
        }
    }
}

impl Session {
    /// Whether a question with this id was asked here, and not by a process that held the session at another time.
    pub fn has_asked(&self, id: &Json) -> bool {
        let questions = &self.state.lock().questions;
        id.as_u64().is_some_and(|id| questions.base_id < id && id <= questions.last_id)
    }

    async fn ask(&self, outlet: &dyn Outlet, question: Request) -> Reply {
        if outlet.is_finished() {
            return Err(client_gone());
        }
        let limits = &self.host.limits;
        let revision = self.revision().filter(|revision| !Revision::is_modern(*revision));
        let revision =
            revision.ok_or_else(|| RpcError::internal("this client answers questions only during a call"))?;
        let sent = translate::question_down(question.clone(), revision, &random_id())?;
        let (id, answer) = self.state.lock().questions.open(limits.max_calls)?;
        let _withdraw = Withdraw(self, outlet, id);
        outlet.send(&Message::Request(id.into(), sent));
        let late = |_| RpcError::fault(Fault::TimedOut, "no answer came in time (stateSeconds)");
        let answer = tokio::time::timeout(limits.state_lifetime, answer).await.map_err(late)?;
        Ok(translate::answer_up(&question, answer.map_err(|_| client_gone())??))
    }
}

impl Answerer for Caller {
    fn answer(&self, question: Request) -> BoxFuture<'_, Reply> {
        Box::pin(async { self.session.as_ref().ok_or_else(client_gone)?.ask(&*self.outlet, question).await })
    }
}

/// Asks on the session's own stream, outside any call.
pub(super) struct Standalone(pub Weak<Session>);

impl Answerer for Standalone {
    fn answer(&self, question: Request) -> BoxFuture<'_, Reply> {
        Box::pin(async {
            let session =
                self.0.upgrade().filter(|session| session.standalone.is_open()).ok_or_else(client_gone)?;
            session.ask(&*session.standalone, question).await
        })
    }
}
