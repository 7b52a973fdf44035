//! A call runs inside its HTTP request, with no task or channel, until it needs a stream or its
//! client leaves. Only then does it move to a task, where it finishes whatever happens.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use trunkline_core::accept::{Outlet, Work};
use trunkline_core::{CancellationToken, fired, let_ready_tasks_run};
use trunkline_proto::{Json, Message, Output, Pieces};

use super::feed::Feed;
use super::sessions::Entry;
use super::{Response, Shared, Visit, body};
use crate::wire::SESSION_ID;

pub(super) enum Pending {
    One(Work),
    Batch(Work<Json>),
}

enum Answer {
    One(Message),
    Batch(Json),
}

pub(super) enum Era {
    /// Hanging up cancels.
    Modern { cancel: CancellationToken, never_ends: bool },
    /// Hanging up cancels nothing, and the stream can be resumed. `opens` marks `initialize`.
    Legacy { session: Arc<Entry>, opens: bool },
}

pub(super) struct Call {
    pub pending: Option<Pending>,
    pub feed: Arc<Feed>,
    pub era: Era,
    pub shared: Arc<Shared>,
}

impl Pending {
    fn poll(&mut self, cx: &mut std::task::Context<'_>) -> Poll<Option<Answer>> {
        match self {
            Self::One(work) => work.as_mut().poll(cx).map(|reply| reply.map(Answer::One)),
            Self::Batch(work) => work.as_mut().poll(cx).map(|replies| replies.map(Answer::Batch)),
        }
    }
}

impl Answer {
    fn write(&self, out: &mut impl Output) {
        match self {
            Self::One(message) => message.write(out),
            Self::Batch(replies) => out.put(replies),
        }
    }
}

impl Call {
    /// The headers wait for the first notification, the reply or a heartbeat, so that an error can set the status.
    pub async fn respond(mut self, visit: &Visit<'_>) -> Response {
        // Under load the connections then take each step together: reading, answering, writing. The code of
        // one step stays in the processor's cache, as that of all three does not.
        let_ready_tasks_run().await;
        let mut silence = pin!(None);
        let first = poll_fn(|cx| {
            if let Some(Poll::Ready(answer)) = self.pending.as_mut().map(|pending| pending.poll(cx)) {
                self.pending = None;
                return Poll::Ready(Some(answer));
            }
            if silence.is_none() {
                if !visit.takes_streams() {
                    // Nobody will read the notifications, so the handler must not wait for that.
                    self.feed.leave_unattended();
                }
                silence.set(Some(tokio::time::sleep(self.shared.options.heartbeat)));
            }
            let quiet_too_long =
                silence.as_mut().as_pin_mut().is_some_and(|silence| silence.poll(cx).is_ready());
            match (self.feed.poll_started(cx) || quiet_too_long) && visit.takes_streams() {
                true => Poll::Ready(None),
                false => Poll::Pending,
            }
        });
        let first = first.await;
        let failed = matches!(first, Some(Some(Answer::One(Message::Reply(_, Err(_))))));
        let mut response = match first {
            Some(Some(answer)) if self.feed.finish_if_empty() || !visit.takes_streams() => match answer {
                Answer::One(Message::Reply(id, Err(error))) => body::refusal(id, error),
                answer => {
                    let mut text = Pieces::default();
                    answer.write(&mut text);
                    body::json(text)
                }
            },
            Some(answer) => {
                let response = self.stream(visit);
                finish(&self.feed, answer, self.session());
                response
            }
            None => self.stream(visit),
        };
        match &self.era {
            Era::Legacy { session, opens: true } if failed => self.shared.sessions.remove(session),
            Era::Legacy { session, opens: true } => {
                _ = response.headers_mut().insert(SESSION_ID, session.id_header())
            }
            _ => {}
        }
        if silence.is_none() {
            let_ready_tasks_run().await;
        }
        response
    }

    fn stream(&mut self, visit: &Visit<'_>) -> Response {
        let hang_up = match &self.era {
            Era::Modern { cancel, .. } => Some(cancel.clone().drop_guard()),
            Era::Legacy { .. } => None,
        };
        let is_endless = matches!(self.era, Era::Modern { never_ends: true, .. });
        let revoked = visit.revoked(is_endless);
        let stop = async move {
            let _cancels_when_dropped = hang_up;
            revoked.await;
        };
        let mut reader = self.feed.read(None, self.shared.options.heartbeat, Box::pin(stop));
        if let Era::Legacy { session, .. } = &self.era {
            reader.opening = session.keep_for_resuming(&self.feed);
        }
        self.move_to_task();
        if is_endless { visit.standing(body::events(reader)) } else { body::events(reader) }
    }

    fn session(&self) -> Option<&Arc<Entry>> {
        match &self.era {
            Era::Legacy { session, .. } => Some(session),
            Era::Modern { .. } => None,
        }
    }

    fn move_to_task(&mut self) {
        let (Some(mut work), Ok(runtime)) = (self.pending.take(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let (feed, session) = (self.feed.clone(), self.session().cloned());
        let shutdown = match &self.era {
            Era::Modern { cancel, never_ends } => {
                let signal = if *never_ends { &self.shared.draining } else { &self.shared.stopping };
                Some((signal.clone(), cancel.clone()))
            }
            Era::Legacy { .. } => None,
        };
        let finishing = async move {
            let cancel_if_cut = async {
                if let Some((signal, cancel)) = shutdown {
                    signal.run_until_cancelled(feed.overflow()).await;
                    cancel.cancel();
                }
                pending().await
            };
            let answer = tokio::select! { answer = poll_fn(|cx| work.poll(cx)) => answer, never = cancel_if_cut => never };
            finish(&feed, answer, session.as_ref());
        };
        self.shared.tasks.spawn_on(finishing, &runtime);
    }
}

fn finish(feed: &Feed, answer: Option<Answer>, session: Option<&Arc<Entry>>) {
    if let Some(answer) = answer {
        feed.send_with(&|out| answer.write(out));
    }
    feed.finish();
    session.inspect(|session| session.trim_streams());
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.pending.is_some() {
            self.feed.leave_unattended();
            if let Era::Modern { cancel, .. } = &self.era {
                cancel.cancel();
            }
            self.move_to_task();
        }
    }
}

impl Visit<'_> {
    /// Ends when the caller's credential stops being good for this stream.
    ///
    /// An OAuth token lapses every few minutes as a matter of course. That ends a stream with no end of
    /// its own, which the client opens again, but must not cost a call its result.
    pub(super) fn revoked(&self, is_endless: bool) -> impl Future<Output = ()> + use<> {
        let revoked = self.user.revoked.clone().filter(|_| is_endless || !self.user.lapses);
        let doubted = self.user.doubted.clone().filter(|_| is_endless);
        async move {
            tokio::select! { () = fired(revoked.as_ref()) => {}, () = fired(doubted.as_ref()) => {} }
        }
    }
}
