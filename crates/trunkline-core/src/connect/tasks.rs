//! The tasks extension on top of a 2025-11-25 server's tasks.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use trunkline_proto::types::{Task, TaskStatus, TaskSupport};
use trunkline_proto::{Fault, Json, Method, Object, Reply, Request, RpcError, code, keys, translate};

use super::Connection;
use crate::drive::of_begun_task;
use crate::sync::Mutex;
use crate::{Context, Desk};

/// The tasks whose `tasks/result` we keep open, since that is where a legacy task's questions arrive.
#[derive(Default)]
pub(super) struct Waits(Mutex<HashMap<String, Arc<Desk>>>);

/// How long a poll waits for the question of a task that has just said it has one.
const QUESTION_TIME: Duration = Duration::from_millis(500);

impl Connection {
    pub(super) fn may_run_as_task(&self, call: &Request) -> bool {
        match self.0.tools.listed.load(Ordering::Relaxed) {
            true => self.0.tools.task_support(call) != TaskSupport::Forbidden,
            false => self.0.capabilities.has_tasks(),
        }
    }

    pub(super) async fn call_maybe_as_task(&self, mut request: Request, cx: &Context) -> Reply {
        if !self.0.tools.listed.load(Ordering::Relaxed) {
            self.learn_tools(cx).await;
        }
        let takes_tasks = cx.capabilities.has_tasks();
        match self.0.tools.task_support(&request) {
            TaskSupport::Required => {}
            TaskSupport::Optional if takes_tasks => {}
            _ => return self.send(request, cx).await,
        }
        request.params.set("task", Json::EMPTY_OBJECT);
        let result = self.send(request, cx).await?;
        let Some(task) = result.get("task").and_then(Json::to_object) else { return Ok(result) };
        let task: Task = translate::task_up(task).decode()?;
        if takes_tasks {
            return Ok(task.to_created());
        }
        let reply = self.task_result(&task.task_id, cx).await;
        if reply.as_ref().is_err_and(|error| matches!(error.fault, Some(Fault::Cancelled | Fault::TimedOut)))
        {
            let _ = self.send(Request::about_task(Method::CancelTask, &task.task_id), &cx.aside()).await;
        }
        reply.map_err(of_begun_task)
    }

    pub(super) async fn manage_task(&self, request: Request, cx: Context) -> Reply {
        if !cx.capabilities.has_tasks() {
            return Err(RpcError::missing_capability(&["extensions", keys::TASKS]));
        }
        let id = request.require_str("taskId")?;
        let mut task: Task =
            translate::task_up(self.send(Request::about_task(Method::GetTask, &id), &cx).await?).decode()?;
        match (&request.method, task.status) {
            (Method::GetTask, TaskStatus::InputRequired) => {
                let questions = self.task_questions(&id, &cx).await;
                task.status = if questions.is_empty() { TaskStatus::Working } else { task.status };
                task.input_requests = (!questions.is_empty()).then_some(questions);
            }
            (Method::GetTask, TaskStatus::Completed | TaskStatus::Failed) => {
                match self.task_result(&id, &cx).await {
                    Ok(result) => (task.status, task.result) = (TaskStatus::Completed, Some(result)),
                    Err(error) if error.fault.is_some() => return Err(error),
                    Err(error) => {
                        (task.status, task.error) = (TaskStatus::Failed, Some(error.to_object().to_json()))
                    }
                }
            }
            (Method::GetTask, _) => {}
            (Method::UpdateTask, _) => {
                let desk = self.0.legacy.tasks.0.lock().get(&*id).cloned();
                desk.map(|desk| desk.take_answers(&request)).transpose()?;
                return Ok(Object::complete());
            }
            _ => {
                // A legacy server refuses to cancel a task that has ended; the extension acknowledges.
                let cancelled = self.send(Request::about_task(Method::CancelTask, &id), &cx).await;
                return cancelled
                    .err()
                    .filter(|error| error.code != code::INVALID_PARAMS)
                    .map_or(Ok(Object::complete()), Err);
            }
        }
        Ok(task.to_result())
    }

    async fn task_result(&self, id: &str, cx: &Context) -> Reply {
        let mut result = self.send(Request::about_task(Method::TaskResult, id), cx).await?;
        result.edit("_meta", |meta| meta.remove(keys::RELATED_TASK));
        Ok(translate::result_up(&Method::CallTool, result))
    }

    async fn task_questions(&self, id: &str, cx: &Context) -> Object {
        let desk = self
            .0
            .legacy
            .tasks
            .0
            .lock()
            .entry(id.to_owned())
            .or_insert_with(|| self.await_questions(id, cx))
            .clone();
        if desk.questions().is_empty() {
            let _ = tokio::time::timeout(QUESTION_TIME, desk.asked()).await;
        }
        desk.questions()
    }

    fn await_questions(&self, id: &str, cx: &Context) -> Arc<Desk> {
        let desk = Arc::new(Desk::default());
        let (connection, id, cx) =
            (self.clone(), id.to_owned(), Context { answerer: Some(desk.clone()), ..cx.aside() });
        tokio::spawn(async move {
            let _ = connection.task_result(&id, &cx).await;
            connection.0.legacy.tasks.0.lock().remove(&id);
        });
        desk
    }
}
