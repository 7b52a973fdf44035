//! Tool calls of a legacy client, and the tasks of 2025-11-25 on top of the tasks extension.

use std::collections::VecDeque;
use std::sync::Arc;

use trunkline_proto::types::{ResultType, Task, TaskStatus};
use trunkline_proto::{Json, Method, Object, Reply, Request, RpcError, keys, translate};

use super::Session;
use crate::{Answerer, BoxFuture, Context, await_task, drive, random_id, timestamp};

const MAX_KNOWN: usize = 256;
const MAX_FINISHED_BYTES: usize = 64 << 20;

/// The tasks that this session made, oldest first. The extension has no list, so the session keeps one.
///
/// A call that was asked for as a task but finished at once is held whole, since no server knows it.
#[derive(Default)]
pub(super) struct Known(pub VecDeque<(String, Option<Task>)>);

impl Known {
    fn add(&mut self, id: String, finished: Option<Task>) {
        self.0.push_back((id, finished));
        let held = |known: &Self| -> usize {
            known.0.iter().filter_map(|(_, task)| Some(task.as_ref()?.result.as_ref()?.size_hint())).sum()
        };
        while self.0.len() > MAX_KNOWN || (self.0.len() > 1 && held(self) > MAX_FINISHED_BYTES) {
            self.0.pop_front();
        }
    }

    fn finished(&self, id: &str) -> Option<Task> {
        self.0.iter().find(|(known, _)| known == id)?.1.clone()
    }
}

impl Session {
    pub(super) async fn start_task(&self, request: &Request, cx: Context) -> Reply {
        let result = drive(&*self.host.service, request, &cx.with_tasks(), &self.host.limits).await?;
        let (task, finished) = if ResultType::of(&result) == ResultType::Task {
            (result.decode()?, None)
        } else {
            let now = timestamp();
            let task = Task {
                task_id: random_id(),
                created_at: now.clone(),
                last_updated_at: now,
                ..Task::default()
            };
            (task.clone(), Some(Task { status: TaskStatus::Completed, result: Some(result), ..task }))
        };
        self.state.lock().tasks.add(task.task_id.clone(), finished);
        Ok(Object::new().with("task", translate::task_down(&task)))
    }

    pub(super) async fn serve_task(&self, request: Request, cx: Context) -> Reply {
        let cx = cx.with_tasks();
        if request.method == Method::ListTasks {
            let ids: Vec<_> = self.state.lock().tasks.0.iter().map(|(id, _)| id.clone()).collect();
            let tasks = futures_util::future::join_all(ids.iter().map(|id| self.task(id, &cx))).await;
            let listed = tasks.iter().flatten().map(|task| translate::task_down(task).to_json());
            return Ok(Object::new().with("tasks", Json::array(listed)));
        }
        let id = request.require_str("taskId")?;
        match request.method {
            Method::TaskResult => self.task_result(&id, cx).await,
            Method::CancelTask => {
                let task = self.task(&id, &cx).await?;
                if task.status.is_final() {
                    return Err(RpcError::invalid_params("the task has ended, and cannot be cancelled"));
                }
                self.host.service.call(Request::about_task(Method::CancelTask, &id), cx).await?;
                // In this revision a cancelled task stays so, whatever the work goes on to do.
                let task = Task { status: TaskStatus::Cancelled, last_updated_at: timestamp(), ..task };
                let mut state = self.state.lock();
                state.tasks.0.retain(|(known, _)| *known != id);
                state.tasks.add(id.into_owned(), Some(task.clone()));
                Ok(translate::task_down(&task))
            }
            _ => Ok(translate::task_down(&self.task(&id, &cx).await?)),
        }
    }

    async fn task(&self, id: &str, cx: &Context) -> Result<Task, RpcError> {
        let finished = self.state.lock().tasks.finished(id);
        match finished {
            Some(task) => Ok(task),
            None => Ok(self
                .host
                .service
                .call(Request::about_task(Method::GetTask, id), cx.clone())
                .await?
                .decode()?),
        }
    }

    async fn task_result(&self, id: &str, mut cx: Context) -> Reply {
        let related = Object::new().with("taskId", id).to_json();
        cx.answerer = cx.answerer.map(|inner| Arc::new(Related(inner, related.clone())) as _);
        let finished = self.state.lock().tasks.finished(id);
        let result = match finished {
            Some(task) => task.result.ok_or_else(|| RpcError::internal("the task was cancelled"))?,
            None => await_task(&*self.host.service, id, &cx).await?,
        };
        let mut result = translate::result_down(&Method::CallTool, result, cx.revision);
        result.edit("_meta", |meta| meta.set(keys::RELATED_TASK, related));
        Ok(result)
    }
}

/// Marks each question with the task that asks it.
struct Related(Arc<dyn Answerer>, Json);

impl Answerer for Related {
    fn answer(&self, mut question: Request) -> BoxFuture<'_, Reply> {
        question.meta.set(keys::RELATED_TASK, self.1.clone());
        self.0.answer(question)
    }
}
