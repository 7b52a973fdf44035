use serde::{Deserialize, Serialize};

use super::wire_struct;
use crate::{Json, Method, Notification};

/// How serious a log message is. Later levels compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Detail for finding faults.
    Debug,
    /// Ordinary events.
    #[default]
    Info,
    /// Ordinary events that matter.
    Notice,
    /// Something may be wrong.
    Warning,
    /// Something failed.
    Error,
    /// A part has failed.
    Critical,
    /// Someone must act now.
    Alert,
    /// Nothing works.
    Emergency,
}

impl Level {
    /// The level as a JSON string.
    pub fn to_json(self) -> Json {
        // Each call of a legacy client carries the default, so that one is kept ready.
        if self == Self::Info { Json::literal("\"info\"") } else { Json::of(&self) }
    }
}

wire_struct! {
    /// A server's log message.
    pub struct LogMessage {
        /// How serious it is.
        pub level: Level,
    }
    optional {
        /// The part of the server that it comes from.
        pub logger: String,
        /// The message: a string, or any data.
        pub data: Json,
    }
}

wire_struct! {
    /// How far a call has come.
    pub struct ProgressReport {
        /// The work done. It grows with each report.
        pub progress: f64,
    }
    optional {
        /// The whole work, if known.
        pub total: f64,
        /// What is going on.
        pub message: String,
    }
}

/// The change notices that a listener wants.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Filter {
    /// The list of tools changed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tools_list_changed: bool,
    /// The list of prompts changed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prompts_list_changed: bool,
    /// The list of resources changed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resources_list_changed: bool,
    /// One of these resources changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_subscriptions: Vec<String>,
    /// One of these tasks changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub task_ids: Vec<String>,
    /// What a legacy server sends outside any call, such as logs, and a legacy client expects to get.
    #[serde(rename = "dev.trunkline/unrelated", skip_serializing_if = "std::ops::Not::not")]
    pub unrelated: bool,
}

impl Filter {
    /// Changes to any of the three lists.
    pub fn lists() -> Self {
        Self {
            tools_list_changed: true,
            prompts_list_changed: true,
            resources_list_changed: true,
            ..Self::default()
        }
    }

    /// Changes to these resources.
    pub fn resources<T: Into<String>>(uris: impl IntoIterator<Item = T>) -> Self {
        Self { resource_subscriptions: uris.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Whether the listener wants this notice.
    pub fn admits(&self, notice: &Notification) -> bool {
        let subject = |key| notice.params.get_str(key).unwrap_or_default();
        match notice.method {
            Method::ToolsChanged => self.tools_list_changed,
            Method::PromptsChanged => self.prompts_list_changed,
            Method::ResourcesChanged => self.resources_list_changed,
            Method::ResourceUpdated => {
                let uri = subject("uri");
                self.resource_subscriptions.iter().any(|watched| covers(watched, &uri))
            }
            Method::TaskChanged => self.task_ids.iter().any(|id| *id == subject("taskId")),
            _ => self.unrelated,
        }
    }
}

/// An update may name a part of the resource that was subscribed to.
fn covers(watched: &str, updated: &str) -> bool {
    let rest = updated.strip_prefix(watched);
    rest.is_some_and(|rest| rest.is_empty() || watched.ends_with('/') || rest.starts_with(['/', '#', '?']))
}
