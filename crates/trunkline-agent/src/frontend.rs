//! What the host shows to a person, and asks of them.

use serde::Serialize;
use trunkline::types::{ElicitResult, Elicitation, ProgressReport, Sampling};
use trunkline::{BoxFuture, RawJson};

/// The person's side of a conversation: a terminal, a window or a script.
///
/// Events and questions hold text that a model or a server wrote. A question is withdrawn by dropping
/// its future.
pub trait Frontend: Send + Sync + 'static {
    /// Reports what is going on.
    fn show(&self, event: Event<'_>);

    /// Asks for permission.
    fn confirm<'a>(&'a self, wish: Wish<'a>) -> BoxFuture<'a, Decision>;

    /// Puts a server's question, or a rule's, to the person.
    fn elicit(&self, question: Elicitation) -> BoxFuture<'_, ElicitResult>;
}

/// Something that needs the person's permission.
#[derive(Clone, Copy, Debug)]
pub enum Wish<'a> {
    /// The model wants to call a tool that is not marked read-only.
    Call {
        /// The tool's offered name.
        tool: &'a str,
        /// The arguments, as the server will get them.
        arguments: &'a RawJson,
    },
    /// A server wants an answer from the model.
    Sample(&'a Sampling),
}

/// The answer to a [`Wish`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Yes, this time.
    Once,
    /// Yes, and for this tool (or for sampling) until the host stops.
    Always,
    /// No.
    No,
    /// There is nobody to ask, which counts as no.
    Unattended,
}

/// One step of a conversation.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event<'a> {
    /// The next piece of the model's reply.
    Text {
        /// The piece.
        text: &'a str,
    },
    /// The reply failed and will be asked for again. Its text so far is void.
    Retry {
        /// What went wrong.
        reason: &'a str,
        /// How long the wait is.
        seconds: f64,
    },
    /// A request to the model has ended, and took these tokens.
    Usage(Usage),
    /// The model calls a tool.
    ToolCall {
        /// What ties the call to its progress and its result.
        id: &'a str,
        /// The tool.
        name: &'a str,
        /// An object, or a string of what the model wrote instead.
        arguments: &'a RawJson,
    },
    /// A call has come further.
    Progress {
        /// The call.
        id: &'a str,
        /// How far.
        #[serde(flatten)]
        report: &'a ProgressReport,
    },
    /// A call has ended, or was refused.
    ToolResult {
        /// The call.
        id: &'a str,
        /// The tool.
        name: &'a str,
        /// Whether it failed.
        is_error: bool,
        /// The text of the result.
        text: &'a str,
    },
    /// Something was left out, and the conversation goes on.
    Warning {
        /// What, and why.
        message: &'a str,
    },
}

/// Tokens as the provider counts them. Where it does not, four bytes count as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// What the model read.
    pub input_tokens: u64,
    /// What the model wrote.
    pub output_tokens: u64,
}

impl Usage {
    /// Read and written together.
    pub fn total(self) -> u64 {
        self.input_tokens + self.output_tokens
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens += more.input_tokens;
        self.output_tokens += more.output_tokens;
    }
}
