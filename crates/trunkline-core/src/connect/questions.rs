//! A legacy server's requests to its client, given to a caller that can answer them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;
use trunkline_proto::{
    Fault, Json, Message, Method, Object, Reply, Request, Revision, RpcError, code, keys, translate,
};

use super::inbox::{Calls, Waiter};
use super::{Headers, Inbox};
use crate::{Answerer, CancellationToken};

const MAX_OPEN: usize = 1024;
/// A question usually comes this soon after the call, or the answer, that led to it.
const JUST_NOW: Duration = Duration::from_secs(1);
/// For this long after a call was given up, a question may still be that call's.
const AFTERMATH: Duration = Duration::from_secs(10);
/// The pauses between tries to deliver an answer, which double.
const FIRST_PAUSE: Duration = Duration::from_millis(125);
const LAST_PAUSE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(super) struct Open {
    by_id: HashMap<Json, CancellationToken>,
    /// The server wanted the roots when nobody was there to ask.
    pub roots_missed: bool,
    /// The roots as a caller gave them ahead of its call.
    pub roots_at_hand: Option<Object>,
}

/// Whether the questions that a call was given may be another's.
#[derive(Clone, Default)]
pub(super) struct Doubt(Arc<AtomicBool>);

impl Doubt {
    pub fn raise(&self) {
        self.0.store(true, Relaxed);
    }
}

/// The call that a question is given to.
struct Caller {
    id: u64,
    answerer: Arc<dyn Answerer>,
    doubt: Doubt,
}

impl Open {
    pub fn withdraw(&mut self, id: &Json) {
        if let Some(question) = self.by_id.remove(id) {
            question.cancel();
        }
    }

    pub fn withdraw_all(&mut self) {
        self.by_id.drain().for_each(|(_, question)| question.cancel());
    }
}

impl Calls {
    /// Stops waiting for a call. Says whether it had no reply yet.
    pub fn give_up(&mut self, id: u64) -> bool {
        let Some(waiter) = self.waiting.remove(&id) else { return false };
        if let Some(asker) = waiter.asker {
            self.given_up.retain(|_, (_, when)| when.elapsed() < AFTERMATH);
            self.given_up.insert(asker, (id, Instant::now()));
        }
        true
    }

    /// The client that has waited longest, if a question that names no call could be another client's too.
    fn first_of_several(&self) -> Option<u64> {
        let waiting = || self.waiting.iter().filter_map(|(id, waiter)| Some((id, waiter.asker?)));
        let (_, first) = waiting().min()?;
        let lingering = self.given_up.iter().filter(|(_, (_, when))| when.elapsed() < AFTERMATH);
        let mut askers = waiting().map(|(_, asker)| asker).chain(lingering.map(|(asker, _)| *asker));
        askers.any(|asker| asker != first).then_some(first)
    }
}

impl Inbox {
    pub(super) fn asked(self: &Arc<Self>, id: Json, question: Request, related: Option<u64>) {
        let withdrawn = self.closed.child_token();
        let mut open = self.questions.lock();
        if open.by_id.len() >= MAX_OPEN {
            return;
        }
        open.by_id.insert(id.clone(), withdrawn.clone());
        drop(open);
        // Chosen now, while the order of the server's questions is still known.
        let mut caller = self.choose_caller(&question, related);
        let inbox = self.clone();
        tokio::spawn(async move {
            let answer = loop {
                let call = caller.as_ref().ok().map(|caller| (caller.id, caller.doubt.clone()));
                let answer = withdrawn.run_until_cancelled(inbox.answer(question.clone(), caller)).await;
                let may_be_anothers =
                    call.is_some_and(|(call, doubt)| !inbox.question_closed(call) && doubt.0.load(Relaxed));
                // A wrong guess at whose question it was must not fail the call that it does belong to. But nobody
                // should be asked about a call that was given up.
                match answer {
                    Some(Err(error)) if may_be_anothers && error.fault == Some(Fault::Lost) => {
                        caller = inbox.choose_caller(&question, related)
                    }
                    answer => break answer,
                }
            };
            let Some(answer) = answer else { return };
            let delivering = inbox.deliver(Message::Reply(Some(id.clone()), answer));
            let Some(delivered) = withdrawn.run_until_cancelled(delivering).await else { return };
            inbox.questions.lock().by_id.remove(&id);
            if let (Err(error), Some(call)) = (delivered, related) {
                let why = format_args!("the answer to the server's question did not reach it: {error}");
                inbox.settle(call, Err(RpcError::fault(Fault::Lost, why)));
            }
        });
    }

    /// The server waits for this answer, and ignores it if it comes twice. So it is tried again for a while.
    async fn deliver(&self, answer: Message) -> Result<(), RpcError> {
        let Some(transport) = self.transport.get().and_then(|weak| weak.upgrade()) else { return Ok(()) };
        self.options.tap.iter().for_each(|tap| tap.message(true, &answer));
        let mut pause = FIRST_PAUSE;
        loop {
            let headers = Headers { revision: self.legacy_revision.get().copied(), ..Headers::default() };
            match transport.send(&answer, headers).await {
                Err(error) if pause <= LAST_PAUSE && error.may_pass() => tokio::time::sleep(pause).await,
                outcome => return outcome,
            }
            pause *= 2;
        }
    }

    /// Says whether the call is still waiting.
    fn question_closed(&self, call: u64) -> bool {
        let mut calls = self.calls.lock();
        let Some(waiter) = calls.waiting.get_mut(&call) else { return false };
        waiter.open_questions -= 1;
        waiter.last_heard = Instant::now();
        true
    }

    async fn answer(&self, question: Request, caller: Result<Caller, RpcError>) -> Reply {
        let (method, task) = (question.method.clone(), question.meta.get(keys::RELATED_TASK).cloned());
        let question = translate::question_up(question);
        let mut answer = match (&method, caller) {
            (Method::Ping, _) => return Ok(Object::new()),
            (_, Ok(caller)) => caller.answerer.answer(question).await?,
            (Method::ListRoots, Err(refusal)) if self.offers_roots() => {
                self.roots_outside_a_call(question, refusal).await?
            }
            (_, Err(refusal)) => return Err(refusal),
        };
        if let Some(task) = task {
            answer.edit("_meta", |meta| meta.set(keys::RELATED_TASK, task));
        }
        translate::answer_down(
            &method,
            answer,
            self.legacy_revision.get().copied().unwrap_or(Revision::LATEST_LEGACY),
        )
    }

    fn offers_roots(&self) -> bool {
        self.options.capabilities.has(&["roots"])
    }

    async fn roots_outside_a_call(&self, question: Request, refusal: RpcError) -> Reply {
        if let Some(roots) = self.questions.lock().roots_at_hand.take() {
            return Ok(roots);
        }
        let answer = match &self.options.roots {
            Some(answerer) => answerer.answer(question).await,
            None => Err(refusal),
        };
        self.questions.lock().roots_missed = answer.is_err();
        answer
    }

    /// On stdio a question does not name the call that caused it. Among one client's calls, the likeliest gets it.
    fn choose_caller(&self, question: &Request, related: Option<u64>) -> Result<Caller, RpcError> {
        let refuse =
            |why: &str| RpcError::new(code::METHOD_NOT_FOUND, format_args!("{}: {why}", question.method));
        if question.method == Method::Ping {
            return Err(refuse("it needs no client"));
        }
        if self.options.shared || (question.method == Method::ListRoots && !self.offers_roots()) {
            return Err(refuse("this server has several clients, and was not offered that"));
        }
        let task = question.meta.get(keys::RELATED_TASK).and_then(|related| related.at(&["taskId"]));
        let able = |id: u64, waiter: &Waiter| {
            let belongs = if task.is_some() {
                waiter.task == task
            } else {
                related.is_none_or(|related| related == id)
            };
            belongs
                && waiter
                    .answerer
                    .as_ref()
                    .is_some_and(|(_, capabilities)| capabilities.check(question).is_ok())
        };
        let mut calls = self.calls.lock();
        if let Some(first) = calls.first_of_several().filter(|_| task.is_none() && related.is_none()) {
            drop(calls);
            self.options.tap.iter().for_each(|tap| tap.clients_collided(first));
            return Err(refuse(
                "several clients have calls in progress, and it names none. Make the call again",
            ));
        }
        let mut candidates: Vec<_> =
            calls.waiting.iter_mut().filter(|(id, waiter)| able(**id, waiter)).collect();
        let (share, fewest_open) =
            (1.0 / candidates.len() as f64, candidates.iter().map(|(_, waiter)| waiter.open_questions).min());
        candidates.retain(|(_, waiter)| Some(waiter.open_questions) == fewest_open);
        if candidates.len() > 1 {
            candidates.iter_mut().for_each(|(_, waiter)| waiter.doubt.get_or_insert_default().raise());
        }
        let likeliest = candidates.into_iter().min_by_key(|(id, waiter)| {
            let recent = waiter.last_heard.elapsed() < JUST_NOW;
            (!recent, if recent { **id } else { u64::MAX - **id })
        });
        let (&id, waiter) =
            likeliest.ok_or_else(|| refuse("no waiting client has declared the capability for it"))?;
        let limits = &self.options.limits;
        // Questions that are open together count as one round.
        waiter.rounds += f64::from(waiter.open_questions == 0) * share;
        if waiter.rounds > limits.max_rounds as f64 {
            let _ = calls.waiting.remove(&id).map(|waiter| waiter.reply.send(Err(limits.too_many_rounds())));
            return Err(limits.too_many_rounds());
        }
        waiter.open_questions += 1;
        let (answerer, _) = waiter.answerer.clone().ok_or_else(|| refuse("nobody can answer"))?;
        Ok(Caller { id, answerer, doubt: waiter.doubt.get_or_insert_default().clone() })
    }
}
