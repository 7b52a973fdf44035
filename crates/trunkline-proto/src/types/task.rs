use serde::{Deserialize, Serialize};

use super::wire_struct;
use crate::{Fault, Json, Object, Reply, RpcError};

/// Where a task stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    /// It is running.
    #[default]
    Working,
    /// It waits for answers.
    InputRequired,
    /// It has a result, which may be a tool's error.
    Completed,
    /// It has a protocol error.
    Failed,
    /// It was stopped.
    Cancelled,
}

impl TaskStatus {
    /// Whether the task will not change again.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Working | Self::InputRequired)
    }
}

wire_struct! {
    /// A call that goes on by itself, and that its caller polls.
    pub struct Task {
        /// What to poll it by.
        pub task_id: String,
        /// Where it stands.
        pub status: TaskStatus,
        /// When it began, in ISO 8601.
        #[serde(default)]
        pub created_at: String,
        /// When it last changed, in ISO 8601.
        #[serde(default)]
        pub last_updated_at: String,
        /// For how many milliseconds from its beginning it is kept; `None` for ever.
        #[serde(default)]
        pub ttl_ms: Option<u64>,
    }
    optional {
        /// Its state in words.
        pub status_message: String,
        /// How many milliseconds to leave between polls.
        pub poll_interval_ms: u64,
        /// The open questions by key, while input is required.
        pub input_requests: Object,
        /// The result, once completed.
        pub result: Object,
        /// The error, once failed.
        pub error: Json,
    }
}

impl Task {
    /// What the call would have given, once the task has ended.
    pub fn outcome(&self) -> Option<Reply> {
        match self.status {
            TaskStatus::Working | TaskStatus::InputRequired => None,
            TaskStatus::Completed => Some(Ok(self.result.clone().unwrap_or_default())),
            TaskStatus::Failed => {
                let said = || Json::from(self.status_message.as_deref().unwrap_or("the task failed"));
                Some(Err(RpcError::from_json(&self.error.clone().unwrap_or_else(said))))
            }
            TaskStatus::Cancelled => Some(Err(RpcError::fault(Fault::Cancelled, "the task was cancelled"))),
        }
    }

    /// The result of the call that made this task.
    pub fn to_created(&self) -> Object {
        let mut created = Object::of(self).with("resultType", "task");
        for detail in ["inputRequests", "result", "error"] {
            created.remove(detail);
        }
        created
    }

    /// The result of `tasks/get`.
    pub fn to_result(&self) -> Object {
        Object::of(self).with("resultType", "complete")
    }
}
