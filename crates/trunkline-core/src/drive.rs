//! Calling on behalf of someone who can answer questions in mid-call.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::try_join_all;
use trunkline_proto::types::{ResultType, Task};
use trunkline_proto::{Fault, Method, Object, Reply, Request, RpcError, code, keys};

use crate::{Context, Limits, Service};

const MAX_QUESTIONS_IN_A_ROUND: usize = 64;

/// Calls `service`, and as long as it returns `input_required`, has `cx` answer and calls again.
pub async fn drive(service: &dyn Service, request: &Request, cx: &Context, limits: &Limits) -> Reply {
    match service.call(request.clone(), cx.clone()).await? {
        asking if asks(request, &asking) => {
            Box::pin(answer_rounds(service, request.clone(), asking, cx, limits)).await
        }
        result => Ok(result),
    }
}

fn asks(request: &Request, result: &Object) -> bool {
    request.method.may_ask() && ResultType::of(result) == ResultType::InputRequired
}

async fn answer_rounds(
    service: &dyn Service,
    mut request: Request,
    mut result: Object,
    cx: &Context,
    limits: &Limits,
) -> Reply {
    for round in 0..limits.max_rounds {
        let questions = result.get_object("inputRequests");
        request.params.remove("inputResponses");
        request.params.remove("requestState");
        if questions.is_empty() {
            // State without a question means "not yet", so do not spend the rounds all at once.
            pause(Duration::from_millis(25 << round.min(6)), cx).await?;
        } else {
            request.params.set("inputResponses", answer_all(questions, cx).await?);
        }
        request.params = request.params.with_some("requestState", result.remove("requestState"));
        result = service.call(request.clone(), cx.clone()).await?;
        if !asks(&request, &result) {
            return Ok(result);
        }
    }
    Err(limits.too_many_rounds())
}

/// Whether `error` says that the tool runs only as a task.
pub fn needs_tasks(error: &RpcError) -> bool {
    let path = ["requiredCapabilities", "extensions", keys::TASKS];
    error.code == code::MISSING_CAPABILITY && error.data.as_ref().is_some_and(|data| data.at(&path).is_some())
}

/// As [`drive`], for a caller that wants a tool's result and no task. If the tool runs only as one,
/// the waiting is done here.
pub async fn drive_to_end(service: &dyn Service, request: &Request, cx: &Context, limits: &Limits) -> Reply {
    let begun = match drive(service, request, cx, limits).await {
        Ok(result) if ResultType::of(&result) != ResultType::Task => return Ok(result),
        Err(error) if !needs_tasks(&error) => return Err(error),
        begun => begun.ok(),
    };
    Box::pin(async {
        let cx = cx.clone().with_tasks();
        let result = match begun {
            Some(task) => task,
            None => drive(service, request, &cx, limits).await?,
        };
        outcome_of(service, result, &cx, limits).await
    })
    .await
}

/// A result as it is, unless it is a task: that is waited for, and cancelled if the waiting fails.
pub async fn outcome_of(service: &dyn Service, result: Object, cx: &Context, limits: &Limits) -> Reply {
    let Some(id) = result.get_str("taskId").filter(|_| ResultType::of(&result) == ResultType::Task) else {
        return Ok(result);
    };
    let waiting = tokio::time::timeout(limits.max_call_time, await_task(service, &id, cx));
    let reply = waiting.await.unwrap_or_else(|_| Err(limits.call_too_long()));
    if reply.is_err() {
        let _ = service.call(Request::about_task(Method::CancelTask, &id), cx.aside()).await;
    }
    reply.map_err(of_begun_task)
}

/// A request about a task that was turned away, as the failure of the call that began the task. That call was
/// sent, and nobody may take it for one that can be sent again.
pub(crate) fn of_begun_task(error: RpcError) -> RpcError {
    match error.fault {
        Some(Fault::NotSent | Fault::SessionGone | Fault::Http(_)) => {
            RpcError::fault(Fault::Lost, format_args!("{error}, after the call had begun as a task"))
        }
        _ => error,
    }
}

/// Polls a task to its end, and has `cx` answer its questions. Gives what the call would have given.
pub async fn await_task(service: &dyn Service, task_id: &str, cx: &Context) -> Reply {
    let about = |method| Request::about_task(method, task_id);
    let mut answered = HashSet::new();
    // Short tasks are common, so begin faster than the server's own pace.
    let mut wait = Duration::from_millis(20);
    loop {
        let task: Task = service.call(about(Method::GetTask), cx.clone()).await?.decode()?;
        if let Some(outcome) = task.outcome() {
            return outcome;
        }
        let asked = task.input_requests.into_iter().flatten();
        let fresh: Object = asked.filter(|(key, _)| answered.insert(key.clone())).collect();
        if !fresh.is_empty() {
            let mut update = about(Method::UpdateTask);
            update.params.set("inputResponses", answer_all(fresh, cx).await?);
            service.call(update, cx.clone()).await?;
            wait = Duration::from_millis(20);
        }
        pause(wait, cx).await?;
        wait = (wait * 2).min(Duration::from_millis(task.poll_interval_ms.unwrap_or(1000).clamp(20, 60_000)));
    }
}

async fn pause(length: Duration, cx: &Context) -> Result<(), RpcError> {
    cx.cancel.run_until_cancelled(tokio::time::sleep(length)).await.ok_or_else(RpcError::cancelled)
}

async fn answer_all(questions: Object, cx: &Context) -> Result<Object, RpcError> {
    if questions.len() > MAX_QUESTIONS_IN_A_ROUND {
        return Err(RpcError::internal(format_args!(
            "the server asks over {MAX_QUESTIONS_IN_A_ROUND} questions at once"
        )));
    }
    let mut checked = Vec::new();
    for (key, question) in questions {
        let question = Request::from_json(&question).ok_or_else(|| {
            RpcError::internal(format_args!("the server's question `{key}` is not a request"))
        })?;
        cx.capabilities.check(&question)?;
        checked.push((key, question));
    }
    let answerer =
        cx.answerer.as_ref().ok_or_else(|| RpcError::internal("the caller cannot answer questions"))?;
    let answers = try_join_all(checked.into_iter().map(|(key, question)| async move {
        let method = question.method.clone();
        let answer = answerer.answer(question).await;
        let failed = |error| RpcError::internal(format_args!("the client did not answer {method}: {error}"));
        answer.map(|answer| (key, answer)).map_err(failed)
    }));
    Ok(cx.cancel.run_until_cancelled(answers).await.ok_or_else(RpcError::cancelled)??.into_iter().collect())
}
