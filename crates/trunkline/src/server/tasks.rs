//! Calls that go on by themselves while their callers poll.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use trunkline_core::sync::Mutex;
use trunkline_core::{BoxFuture, CancellationToken, Context, Desk, drive, random_id, timestamp};
use trunkline_proto::types::{Task, TaskStatus, Tool};
use trunkline_proto::{Method, Object, Reply, Request, RpcError, keys};

use super::dispatch::Invoke;
use super::registry::Entry;
use crate::Server;

const POLL_INTERVAL_MS: u64 = 500;
const MAX_KEPT_TASKS: usize = 10_000;
const MAX_KEPT_BYTES: usize = 256 << 20;

/// Where tasks are kept, so that a caller can fetch a result on another connection, or after a restart.
pub trait TaskStore: Send + Sync + 'static {
    /// Saves a task of `owner`, in place of any with its id. It may be forgotten after its `ttl_ms`.
    fn put<'a>(&'a self, owner: &'a str, task: &'a Task) -> BoxFuture<'a, Result<(), RpcError>>;

    /// The task with this id, if it is `owner`'s.
    fn get<'a>(&'a self, owner: &'a str, id: &'a str) -> BoxFuture<'a, Result<Option<Task>, RpcError>>;
}

/// The default store. For each user it takes no new task beyond 10,000, or 256 MiB of results.
#[derive(Default)]
pub struct MemoryTasks(Mutex<HashMap<String, TasksOfOneUser>>);

trunkline_core::opaque_debug!(MemoryTasks);

/// By id, each with its expiry.
type TasksOfOneUser = HashMap<String, (Task, Instant)>;

impl TaskStore for MemoryTasks {
    fn put<'a>(&'a self, owner: &'a str, task: &'a Task) -> BoxFuture<'a, Result<(), RpcError>> {
        Box::pin(async move {
            let (mut all, now) = (self.0.lock(), Instant::now());
            let tasks = all.entry(owner.into()).or_default();
            if task.status == TaskStatus::Working {
                tasks.retain(|_, (_, expiry)| *expiry > now);
                let held: usize =
                    tasks.values().filter_map(|(task, _)| Some(task.result.as_ref()?.size_hint())).sum();
                if tasks.len() >= MAX_KEPT_TASKS || held > MAX_KEPT_BYTES {
                    return Err(RpcError::busy(format_args!(
                        "you have {MAX_KEPT_TASKS} tasks, or {} MiB of results: wait until some expire",
                        MAX_KEPT_BYTES >> 20
                    )));
                }
            }
            let lifetime = Duration::from_millis(task.ttl_ms.unwrap_or(u32::MAX.into()));
            tasks.insert(task.task_id.clone(), (task.clone(), now + lifetime));
            Ok(())
        })
    }

    fn get<'a>(&'a self, owner: &'a str, id: &'a str) -> BoxFuture<'a, Result<Option<Task>, RpcError>> {
        let all = self.0.lock();
        let found =
            all.get(owner).and_then(|tasks| tasks.get(id)).filter(|(_, expiry)| *expiry > Instant::now());
        Box::pin(std::future::ready(Ok(found.map(|(task, _)| task.clone()))))
    }
}

/// The tasks whose handlers run in this process.
#[derive(Default)]
pub(super) struct RunningTasks(Mutex<HashMap<String, (Arc<Desk>, CancellationToken)>>);

impl Server {
    pub(super) async fn start_task(
        &self,
        entry: Arc<Entry<Tool>>,
        request: Request,
        mut cx: Context,
    ) -> Reply {
        let (limits, now) = (self.0.limits, timestamp());
        if self.0.registry.tasks.0.lock().len() >= limits.max_calls {
            return Err(RpcError::busy(format_args!(
                "{} tasks are running already (maxCalls)",
                limits.max_calls
            )));
        }
        let mut task = Task {
            task_id: random_id(),
            created_at: now.clone(),
            last_updated_at: now,
            ttl_ms: limits.max_call_time.as_millis().try_into().ok(),
            poll_interval_ms: Some(POLL_INTERVAL_MS),
            ..Task::default()
        };
        self.0.task_store.put(&cx.user.name, &task).await?;
        let (created, desk) = (task.to_created(), Arc::new(Desk::default()));
        cx.answerer = Some(desk.clone());
        self.0.registry.tasks.0.lock().insert(task.task_id.clone(), (desk.clone(), cx.cancel.clone()));

        let invoke = Invoke { server: self.clone(), entry, in_task: true };
        tokio::spawn(async move {
            let (server, deadline) = (&invoke.server, Instant::now() + limits.max_call_time);
            let mut work = std::pin::pin!(drive(&invoke, &request, &cx, &limits));
            let reply = loop {
                tokio::select! {
                    reply = &mut work => break reply,
                    () = desk.asked() => server.announce_task(&with_questions(task.clone(), &desk), &cx),
                    () = tokio::time::sleep_until(deadline), if !cx.cancel.is_cancelled() => cx.cancel.cancel(),
                }
            };
            let gave_up =
                cx.cancel.is_cancelled() && reply.as_ref().map_or(true, |result| result.is_true("isError"));
            match reply {
                _ if gave_up => task.status = TaskStatus::Cancelled,
                Ok(result) => (task.status, task.result) = (TaskStatus::Completed, Some(result)),
                Err(error) => {
                    (task.status, task.error) = (TaskStatus::Failed, Some(error.to_object().to_json()));
                    task.status_message = Some(error.message);
                }
            }
            task.last_updated_at = timestamp();
            if let Err(error) = server.0.task_store.put(&cx.user.name, &task).await {
                eprintln!("the outcome of task {} could not be stored: {error}", task.task_id);
            }
            server.0.registry.tasks.0.lock().remove(&task.task_id);
            server.announce_task(&task, &cx);
        });
        Ok(created)
    }

    pub(super) async fn manage_task(&self, request: Request, cx: Context) -> Reply {
        if !cx.capabilities.has_tasks() {
            return Err(RpcError::missing_capability(&["extensions", keys::TASKS]));
        }
        let id = request.require_str("taskId")?;
        let stored = self.0.task_store.get(&cx.user.name, &id).await?;
        let task =
            stored.ok_or_else(|| RpcError::invalid_params("no such task: it has expired, or never was"))?;
        let running = self.0.registry.tasks.0.lock().get(&*id).cloned().filter(|_| !task.status.is_final());
        match (&request.method, running) {
            (Method::GetTask, Some((desk, _))) => return Ok(with_questions(task, &desk).to_result()),
            (Method::GetTask, None) => return Ok(task.to_result()),
            (Method::UpdateTask, Some((desk, _))) => desk.take_answers(&request)?,
            (_, Some((_, cancel))) => cancel.cancel(),
            (_, None) => {}
        }
        Ok(Object::complete())
    }

    fn announce_task(&self, task: &Task, owner: &Context) {
        let notice = Request::new(Method::TaskChanged, Object::of(task));
        self.0.registry.hub.publish_to(&notice, |listener| listener.user.name == owner.user.name);
    }
}

fn with_questions(task: Task, desk: &Desk) -> Task {
    match desk.questions() {
        none if none.is_empty() => task,
        open => Task { status: TaskStatus::InputRequired, input_requests: Some(open), ..task },
    }
}

#[cfg(test)]
mod tests {
    use trunkline_proto::Json;

    use super::*;

    #[tokio::test]
    async fn a_user_at_either_limit_starts_no_task_and_others_do() {
        let mebibyte = Object::new().with("text", Json::string(&"x".repeat((1 << 20) - 100)));
        for (fitting, result) in [(MAX_KEPT_TASKS - 1, Object::new()), (256, mebibyte)] {
            let store = MemoryTasks::default();
            let working = |id: usize| Task { task_id: id.to_string(), ..Task::default() };
            let done =
                |id| Task { status: TaskStatus::Completed, result: Some(result.clone()), ..working(id) };
            for id in 0..fitting {
                store.put("ada", &done(id)).await.unwrap();
            }
            store.put("ada", &working(fitting)).await.unwrap();
            store.put("ada", &done(fitting)).await.unwrap();
            let refusal = store.put("ada", &working(fitting + 1)).await.unwrap_err();
            assert!(refusal.message.contains("10000 tasks, or 256 MiB"), "{refusal}");
            store.put("bob", &working(0)).await.unwrap();
        }
    }
}
