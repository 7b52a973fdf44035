//! A legacy server asks in mid-call, and a modern caller can answer only by calling again.
//! So the call waits here, and the caller holds a sealed ticket for it.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;
use trunkline_proto::{Json, Method, Object, Reply, Request, RpcError, code, translate};

use super::Connection;
use crate::sync::Mutex;
use crate::{Binding, CancellationToken, Context, Desk, random_id};

/// The parked calls by ticket, each with the timer that ends it.
#[derive(Default)]
pub(super) struct Lot(Mutex<HashMap<String, (Parked, DropGuard)>>);

struct Parked {
    call: JoinHandle<Reply>,
    desk: Arc<Desk>,
    _cancel_when_dropped: DropGuard,
}

impl Drop for Parked {
    fn drop(&mut self) {
        self.desk.close();
    }
}

impl Connection {
    pub(super) fn must_park(&self, request: &Request, cx: &Context) -> bool {
        let may_be_asked = || cx.capabilities.answers_questions() || request.params.has("requestState");
        cx.answerer.is_none() && request.method.may_ask() && may_be_asked()
    }

    pub(super) async fn call_parking(&self, request: Request, cx: Context) -> Reply {
        let options = self.0.options();
        let binding = || Binding::call("parked call", &cx.user, &request);
        let ticket = request.params.get_str("requestState");
        let mut parked = match ticket
            .map(|ticket| options.sealer.open::<Option<String>>(&binding(), &ticket))
            .transpose()?
        {
            Some(Some(ticket)) => self.resume(&ticket, &request)?,
            Some(None) if declined_a_visit(&request) => {
                return Err(RpcError::invalid_params(
                    "the user declined to open the page that the server requires",
                ));
            }
            _ => self.start(request.clone(), &cx),
        };
        parked.desk.relay_to(cx.sink.clone());
        let (questions, ticket) = loop {
            let questions = parked.desk.questions();
            if !questions.is_empty() && !parked.call.is_finished() {
                break (questions, Some(self.park(parked)?));
            }
            tokio::select! {
                biased;
                reply = &mut parked.call => match reply.map_err(RpcError::internal)? {
                    Err(error) if error.code == code::URL_REQUIRED => break (visits(&error, &cx)?, None),
                    reply => return reply,
                },
                () = parked.desk.asked() => {}
                () = cx.cancel.cancelled() => return Err(RpcError::cancelled()),
            }
        };
        Ok(Object::input_required(
            questions,
            Some(options.sealer.seal(&binding(), options.limits.state_lifetime, &ticket)),
        ))
    }

    fn start(&self, request: Request, cx: &Context) -> Parked {
        let (desk, cancel) = (Arc::new(Desk::default()), CancellationToken::new());
        desk.relay_to(cx.sink.clone());
        let cx = Context {
            cancel: cancel.clone(),
            sink: Some(desk.clone()),
            answerer: Some(desk.clone()),
            ..cx.clone()
        };
        let connection = self.clone();
        let call = tokio::spawn(async move { connection.forward(request, cx).await });
        Parked { call, desk, _cancel_when_dropped: cancel.drop_guard() }
    }

    fn resume(&self, ticket: &str, request: &Request) -> Result<Parked, RpcError> {
        let mut lot = self.0.legacy.parked.0.lock();
        let gone = || {
            RpcError::invalid_params("requestState has been used, or its call has ended: make the call again")
        };
        // The call stays parked if the answers are refused.
        lot.get(ticket).ok_or_else(gone)?.0.desk.take_answers(request)?;
        lot.remove(ticket).map(|(parked, _timer)| parked).ok_or_else(gone)
    }

    fn park(&self, parked: Parked) -> Result<String, RpcError> {
        let limits = self.0.options().limits;
        let mut lot = self.0.legacy.parked.0.lock();
        if lot.len() >= limits.max_parked_calls {
            let limit = limits.max_parked_calls;
            return Err(RpcError::busy(format_args!(
                "{limit} calls wait for answers already (maxParkedCalls)"
            )));
        }
        parked.desk.relay_to(None);
        let (ticket, resumed) = (random_id(), CancellationToken::new());
        lot.insert(ticket.clone(), (parked, resumed.clone().drop_guard()));
        let (link, expiring) = (Arc::downgrade(&self.0), ticket.clone());
        tokio::spawn(resumed.run_until_cancelled_owned(async move {
            tokio::time::sleep(limits.state_lifetime).await;
            link.upgrade().map(|link| link.legacy.parked.0.lock().remove(&expiring).is_some())
        }));
        Ok(ticket)
    }
}

/// The retired error "visit these pages first", as questions.
fn visits(error: &RpcError, cx: &Context) -> Result<Object, RpcError> {
    let pages = error.data.as_ref().and_then(|data| data.at(&["elicitations"])).unwrap_or(Json::NULL);
    let mut questions = Object::new();
    for (index, mut page) in pages.items().filter_map(|page| page.to_object()).enumerate() {
        page.remove("elicitationId");
        let question = translate::question_up(Request::new(Method::Elicit, page));
        cx.capabilities.check(&question).map_err(|missing| missing.about(error))?;
        questions.set(format!("visit-{index}"), question.to_json());
    }
    if questions.is_empty() { Err(RpcError::internal(error)) } else { Ok(questions) }
}

fn declined_a_visit(request: &Request) -> bool {
    let accepted = |answer: &Json| {
        answer.at(&["action"]).is_some_and(|action| action.as_str().as_deref() == Some("accept"))
    };
    !request.params.get_object("inputResponses").iter().all(|(_, answer)| accepted(answer))
}
