use serde::de::DeserializeOwned;

use super::content::decode_blocks;
use super::{Content, Map, ResourceContents, Role, or_default, wire_struct};
use crate::{Json, JsonError, Object};

/// What kind of result a modern server gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultType {
    /// The request is done.
    Complete,
    /// The server has questions, and wants the request again with the answers.
    InputRequired,
    /// The work goes on as a task.
    Task,
    /// A kind that an extension defines.
    Other,
}

impl ResultType {
    /// The kind of `result`. Without a `resultType` it is complete.
    pub fn of(result: &Object) -> Self {
        match result
            .get("resultType")
            .filter(|kind| kind.as_bytes() != b"\"complete\"")
            .and_then(Json::as_str)
            .as_deref()
        {
            None | Some("complete") => Self::Complete,
            Some("input_required") => Self::InputRequired,
            Some("task") => Self::Task,
            Some(_) => Self::Other,
        }
    }
}

impl Object {
    /// A result that says only that the request is done.
    pub fn complete() -> Self {
        Self::new().with("resultType", Json::literal("\"complete\""))
    }

    /// A result that asks for the request again, with answers to `questions` and with `state`.
    pub fn input_required(questions: Object, state: Option<String>) -> Self {
        Self::new()
            .with("resultType", Json::literal("\"input_required\""))
            .with_some("inputRequests", (!questions.is_empty()).then_some(questions))
            .with_some("requestState", state)
    }

    /// A tool's result of one block of text.
    pub fn tool_text(text: &str) -> Self {
        Self::complete().with("content", Json::around_string("[{\"type\":\"text\",\"text\":", text, "}]"))
    }

    /// A tool's failure, in words that a model can act on.
    pub fn tool_error(text: &str) -> Self {
        Self::tool_text(text).with("isError", true)
    }

    /// This result with cache hints, unless it has its own: stale at once, and for this caller only.
    #[must_use]
    pub fn uncached(mut self) -> Self {
        self.set_default("ttlMs", Json::literal("0"));
        self.set_default("cacheScope", Json::literal("\"private\""));
        self
    }
}

wire_struct! {
    /// What a tool returned.
    pub struct ToolResult {
        /// The result for a model or a person to read.
        #[serde(default, deserialize_with = "or_default")]
        pub content: Vec<Content>,
        /// Whether the tool failed.
        #[serde(default, deserialize_with = "or_default", skip_serializing_if = "std::ops::Not::not")]
        pub is_error: bool,
    }
    optional {
        /// The result as data, fitting the tool's output schema.
        pub structured_content: Json,
        /// Metadata.
        #[serde(rename = "_meta")]
        pub meta: Json,
    }
}

impl ToolResult {
    /// Reads a result member by member, so that large contents are not copied on the way.
    pub fn from_result(mut result: Object) -> Result<Self, JsonError> {
        let content = result.get("content").map(decode_blocks).transpose()?.unwrap_or_default();
        let structured_content = result.remove("structuredContent");
        Ok(Self {
            content,
            is_error: result.is_true("isError"),
            structured_content,
            meta: result.remove("_meta"),
        })
    }

    /// The text blocks, joined by line feeds.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
    }

    /// The structured content, decoded.
    pub fn structured<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        self.structured_content
            .as_ref()
            .ok_or(JsonError("the result has no structured content".into()))?
            .decode()
    }
}

wire_struct! {
    /// One message of a prompt.
    pub struct PromptMessage {
        /// Who says it.
        pub role: Role,
        /// What is said.
        pub content: Content,
    }
    optional {}
}

impl Default for Content {
    fn default() -> Self {
        Self::text("")
    }
}

impl PromptMessage {
    /// A message from the person.
    pub fn user(content: impl Into<Content>) -> Self {
        Self { role: Role::User, content: content.into() }
    }

    /// A message from the model.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self { role: Role::Assistant, content: content.into() }
    }
}

wire_struct! {
    /// A prompt with its arguments filled in.
    pub struct PromptResult {
        /// The conversation.
        pub messages: Vec<PromptMessage>,
    }
    optional {
        /// What it is for.
        pub description: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        pub meta: Map,
    }
}

wire_struct! {
    /// What reading a resource gave.
    pub struct ResourceResult {
        /// The resource's contents, or those of several, as for a folder.
        pub contents: Vec<ResourceContents>,
    }
    optional {
        /// For how many milliseconds the result stays fresh.
        pub ttl_ms: u64,
        /// `public` if any caller may be given this result, else `private`.
        pub cache_scope: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        pub meta: Map,
    }
}

wire_struct! {
    /// Suggestions for an argument's value.
    pub struct Completion {
        /// At most 100, best first.
        pub values: Vec<String>,
    }
    optional {
        /// How many there are in all.
        pub total: u64,
        /// Whether some were left out.
        pub has_more: bool,
    }
}
