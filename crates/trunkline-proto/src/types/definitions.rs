use serde_json::Value;

use super::{Annotations, Map, wire_struct};

wire_struct! {
    /// The name and version of a client or a server.
    pub struct Implementation {
        /// Its name for programs.
        #[serde(default)]
        pub name: String,
        /// Its version.
        #[serde(default)]
        pub version: String,
    }
    optional {
        /// Its name for people.
        pub title: String,
        /// What it is.
        pub description: String,
        /// Its home page.
        pub website_url: String,
        /// Its icons.
        pub icons: Vec<Icon>,
    }
}

impl Implementation {
    /// A name and a version.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { name: name.into(), version: version.into(), ..Self::default() }
    }
}

wire_struct! {
    /// A picture that stands for a tool, a prompt, a resource or a server.
    pub struct Icon {
        /// An `https:` or `data:` URI.
        pub src: String,
    }
    optional {
        /// Its format.
        pub mime_type: String,
        /// Such as `48x48`, or `any`.
        pub sizes: Vec<String>,
        /// The background that it suits: `light` or `dark`.
        pub theme: String,
    }
}

wire_struct! {
    /// A tool, as listed.
    pub struct Tool {
        /// The name to call it by.
        pub name: String,
        /// The JSON Schema of its arguments.
        #[serde(default)]
        pub input_schema: Value,
    }
    optional {
        /// Its name for people.
        pub title: String,
        /// What it does and when to use it.
        pub description: String,
        /// The JSON Schema of its structured result.
        pub output_schema: Value,
        /// Hints on its effects.
        pub annotations: ToolAnnotations,
        /// Whether it runs as a task.
        pub execution: Execution,
        /// Its icons.
        pub icons: Vec<Icon>,
        /// Metadata.
        #[serde(rename = "_meta")]
        pub meta: Map,
    }
}

wire_struct! {
    /// A server's hints on what a tool does.
    pub struct ToolAnnotations {}
    optional {
        /// Its name for people.
        pub title: String,
        /// It changes nothing. The default is false.
        pub read_only_hint: bool,
        /// It may delete or overwrite. The default is true.
        pub destructive_hint: bool,
        /// A second call with the same arguments changes nothing more. The default is false.
        pub idempotent_hint: bool,
        /// It reaches outside the server's own data. The default is true.
        pub open_world_hint: bool,
    }
}

impl ToolAnnotations {
    /// Whether the tool is marked as changing nothing.
    pub fn is_read_only(&self) -> bool {
        self.read_only_hint == Some(true)
    }

    /// Whether the tool may delete or overwrite, as the specification's defaults have it.
    pub fn is_destructive(&self) -> bool {
        !self.is_read_only() && self.destructive_hint != Some(false)
    }

    /// Whether a call that may have run can be sent again.
    pub fn is_repeatable(&self) -> bool {
        self.is_read_only() || self.idempotent_hint == Some(true)
    }
}

wire_struct! {
    /// How a tool runs.
    pub struct Execution {
        /// Whether it runs as a task.
        #[serde(default)]
        pub task_support: TaskSupport,
    }
    optional {}
}

/// Whether a tool runs as a task, which the caller polls, and not as a call that it waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskSupport {
    /// Never.
    #[default]
    Forbidden,
    /// For callers that take tasks.
    Optional,
    /// Always.
    Required,
}

wire_struct! {
    /// A resource, as listed.
    pub struct Resource {
        /// Its address.
        pub uri: String,
        /// Its name for programs.
        #[serde(default)]
        pub name: String,
    }
    optional {
        /// Its name for people.
        pub title: String,
        /// What it holds.
        pub description: String,
        /// Its format.
        pub mime_type: String,
        /// Its length in bytes.
        pub size: u64,
        /// Hints on its use.
        pub annotations: Annotations,
        /// Its icons.
        pub icons: Vec<Icon>,
        /// Metadata.
        #[serde(rename = "_meta")]
        pub meta: Map,
    }
}

wire_struct! {
    /// A family of resources, as listed.
    pub struct ResourceTemplate {
        /// Their addresses, as an RFC 6570 template.
        pub uri_template: String,
        /// Its name for programs.
        #[serde(default)]
        pub name: String,
    }
    optional {
        /// Its name for people.
        pub title: String,
        /// What they hold.
        pub description: String,
        /// Their format.
        pub mime_type: String,
        /// Hints on their use.
        pub annotations: Annotations,
        /// Its icons.
        pub icons: Vec<Icon>,
        /// Metadata.
        #[serde(rename = "_meta")]
        pub meta: Map,
    }
}

wire_struct! {
    /// A prompt, as listed.
    pub struct Prompt {
        /// The name to get it by.
        pub name: String,
    }
    optional {
        /// Its name for people.
        pub title: String,
        /// What it is for.
        pub description: String,
        /// What it takes.
        pub arguments: Vec<PromptArgument>,
        /// Its icons.
        pub icons: Vec<Icon>,
        /// Metadata.
        #[serde(rename = "_meta")]
        pub meta: Map,
    }
}

wire_struct! {
    /// One argument of a prompt. Its value is always a string.
    pub struct PromptArgument {
        /// Its name for programs.
        pub name: String,
    }
    optional {
        /// Its name for people.
        pub title: String,
        /// What it means.
        pub description: String,
        /// Whether it must be given.
        pub required: bool,
    }
}
