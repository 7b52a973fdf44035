//! Runs the tool calls of one reply. Every call gets a result, since an API refuses a conversation
//! in which one has none.

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, stream};
use trunkline::types::{Content, Tool, ToolOutcome, ToolResult};
use trunkline::{CancellationToken, Client};

use crate::content::{Untrusted, clipped};
use crate::model::Call;
use crate::{Event, Frontend};

const MAX_AT_ONCE: usize = 16;
const MAX_QUOTED_BYTES: usize = 500;

pub(crate) struct Caller<'a> {
    pub client: &'a Client,
    pub frontend: &'a Arc<dyn Frontend>,
    pub tools: &'a [Tool],
    pub cancel: &'a CancellationToken,
}

impl Caller<'_> {
    /// Neighbouring reads run together. Any other call runs alone and in its place, as order may matter.
    pub async fn run(&self, calls: &[Call]) -> Vec<Content> {
        let mut results = Vec::new();
        for group in calls.chunk_by(|one, next| self.only_reads(one) && self.only_reads(next)) {
            let running: Vec<_> = group.iter().map(|call| self.run_one(call).boxed()).collect();
            results.extend(stream::iter(running).buffered(MAX_AT_ONCE).collect::<Vec<_>>().await);
        }
        results
    }

    fn tool(&self, call: &Call) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == call.record.name)
    }

    fn only_reads(&self, call: &Call) -> bool {
        self.tool(call).and_then(|tool| tool.annotations.as_ref()).is_some_and(|hints| hints.is_read_only())
    }

    async fn run_one(&self, call: &Call) -> Content {
        let (id, name) = (&call.record.id, &call.record.name);
        self.frontend.show(Event::ToolCall { id, name, arguments: &call.arguments });
        let show = |is_error, text: &str| self.frontend.show(Event::ToolResult { id, name, is_error, text });
        let (is_error, content) = match self.attempt(call).await {
            Ok((is_error, output)) => {
                show(is_error, &output.text);
                (is_error, output.fenced())
            }
            Err(own_words) => {
                show(true, &own_words);
                (true, vec![own_words.into()])
            }
        };
        let is_error = is_error.then_some(true);
        Content::ToolResult(ToolOutcome {
            tool_use_id: id.clone(),
            content,
            is_error,
            structured_content: None,
        })
    }

    /// What came from the gateway and whether it is a failure, or else why nothing did.
    async fn attempt(&self, call: &Call) -> Result<(bool, Untrusted), String> {
        if self.cancel.is_cancelled() {
            return Err("The user interrupted before this call ran.".into());
        }
        let Some(tool) = self.tool(call) else {
            let names: Vec<_> = self.tools.iter().map(|tool| tool.name.as_str()).collect();
            return Err(format!(
                "There is no tool `{}`. The tools are: {}.",
                call.record.name,
                names.join(", ")
            ));
        };
        if let Some(written) = call.arguments.as_str() {
            let written = clipped(written.into_owned(), MAX_QUOTED_BYTES);
            return Err(format!(
                "The call did not run: its arguments are not a valid JSON object. You wrote: {written}"
            ));
        }
        let (frontend, id) = (self.frontend.clone(), call.record.id.clone());
        let client = self.client.cancelled_by(self.cancel.clone());
        let client =
            client.on_progress(move |report| frontend.show(Event::Progress { id: &id, report: &report }));
        let unquoted = trunkline_proto::arguments::unquote(&tool.input_schema, &call.arguments);
        match client.call(&tool.name, unquoted.as_ref().unwrap_or(&call.arguments)).await {
            Ok(result) => Ok((result.is_error, Untrusted::new(blocks_of(result)))),
            Err(_) if self.cancel.is_cancelled() => {
                Err("The user interrupted this call. It may have had part of its effect.".into())
            }
            Err(error) => Ok((true, Untrusted::new([error.message.into()]))),
        }
    }
}

/// A server should repeat structured content as text. Where it has not, the model gets the JSON.
fn blocks_of(mut result: ToolResult) -> Vec<Content> {
    if !result.content.iter().any(|block| block.as_text().is_some_and(|text| !text.is_empty())) {
        result.content.extend(result.structured_content.map(|data| data.text().into()));
    }
    result.content
}
