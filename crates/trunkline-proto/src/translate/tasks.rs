use crate::Object;
use crate::types::{Task, TaskStatus};

/// A 2025-11-25 task in the extension's terms. Its result and questions are fetched apart.
pub fn task_up(mut task: Object) -> Object {
    task.rename("ttl", "ttlMs");
    task.rename("pollInterval", "pollIntervalMs");
    task
}

/// A task of the extension in the terms of 2025-11-25, where a tool's error counts as a failure.
pub fn task_down(task: &Task) -> Object {
    let tool_failed = task.result.as_ref().is_some_and(|result| result.is_true("isError"));
    let status = if tool_failed { TaskStatus::Failed } else { task.status };
    let summary = Task { status, input_requests: None, result: None, error: None, ..task.clone() };
    let mut legacy = Object::of(&summary);
    legacy.rename("ttlMs", "ttl");
    legacy.rename("pollIntervalMs", "pollInterval");
    legacy
}
