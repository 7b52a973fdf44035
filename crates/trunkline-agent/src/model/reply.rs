//! Reads a model's streamed reply, within limits.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use genai::chat::{ChatOptions, ChatStream, ChatStreamEvent, ContentPart, StopReason, StreamEnd};
use parking_lot::Mutex;
use serde_json::{Value, json};
use trunkline::RawJson;
use trunkline::types::{Content, Map, Sampling, ToolUse};

use super::Wire;
use super::fragments::Fragments;
use super::retry::Failure;
use super::tools::Toolbox;
use crate::{Event, Usage};

pub(super) const MAX_CALLS: usize = 128;
/// Begins the id of a call whose own id was missing, taken, or of a form that some API refuses.
pub(super) const MADE_ID: &str = "made_";
/// The key in a call's `_meta` for the reasoning that its model wants back with the result.
pub(super) const THOUGHTS: &str = "trunkline/thoughts";
const MAX_STREAM_BYTES: usize = 64 << 20;
/// A local model may read a long conversation for minutes before it writes.
const MAX_SILENCE: Duration = Duration::from_secs(600);
const BYTES_PER_TOKEN: u64 = 4;

/// What a model said.
pub(crate) struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
    pub finish: Finish,
    pub usage: Usage,
}

/// A tool call of the model's.
pub(crate) struct Call {
    /// The call as the conversation keeps it. Unreadable arguments are empty here: no API takes them back.
    pub record: ToolUse,
    /// An object with every digit as written, or else a string of what was written.
    pub arguments: RawJson,
}

/// Why the model stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Finish {
    Complete,
    Length,
    Refused,
}

impl Reply {
    pub fn content(&self) -> Vec<Content> {
        let text = (!self.text.trim().is_empty()).then(|| Content::text(&self.text));
        text.into_iter().chain(self.calls.iter().map(|call| Content::ToolUse(call.record.clone()))).collect()
    }
}

/// A call as it came.
#[derive(Default)]
pub(super) struct WrittenCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

#[derive(Default)]
struct Frames {
    bytes: usize,
    fragments: Fragments,
}

pub(super) struct Reader {
    wire: Wire,
    request_bytes: usize,
    frames: Arc<Mutex<Frames>>,
}

impl Reader {
    /// A reader, and the options that its request must be sent with.
    pub fn new(options: ChatOptions, wire: Wire, request_bytes: usize) -> (ChatOptions, Self) {
        let frames = Arc::new(Mutex::new(Frames::default()));
        let reader = Self { wire, request_bytes, frames: frames.clone() };
        let options = options
            .with_capture_usage(true)
            .with_capture_reasoning_content(true)
            .with_capture_tool_calls(wire != Wire::OpenAiChat)
            .with_raw_frame_fn(move |_, frame| {
                let mut frames = frames.lock();
                frames.bytes += frame.data.len();
                if wire == Wire::OpenAiChat {
                    frames.fragments.add(&frame.json().unwrap_or_default());
                }
            });
        (options, reader)
    }

    pub async fn read(
        self,
        mut stream: ChatStream,
        budget: u64,
        show: &(dyn Fn(Event<'_>) + Sync),
    ) -> Result<Streamed, Failure> {
        let (mut text, mut written) = (String::new(), 0);
        let end = loop {
            let event = tokio::time::timeout(MAX_SILENCE, stream.next()).await;
            let event =
                event.map_err(|_| Failure::lasting(format!("silent for {} s", MAX_SILENCE.as_secs())))?;
            match event.transpose()? {
                Some(ChatStreamEvent::Chunk(piece)) => {
                    show(Event::Text { text: &piece.content });
                    text.push_str(&piece.content);
                    written += piece.content.len() as u64;
                }
                Some(ChatStreamEvent::ReasoningChunk(piece)) => written += piece.content.len() as u64,
                Some(ChatStreamEvent::End(end)) => break Some(end),
                Some(_) => {}
                None => break None,
            }
            if self.frames.lock().bytes > MAX_STREAM_BYTES {
                return Err(Failure::lasting(format!("the reply is over {} MiB", MAX_STREAM_BYTES >> 20)));
            }
            if written / BYTES_PER_TOKEN > budget {
                let captured_stop_reason = Some(StopReason::MaxTokens(String::new()));
                break Some(StreamEnd { captured_stop_reason, ..StreamEnd::default() });
            }
        };
        self.finish(text, written, end)
    }

    fn finish(self, text: String, written: u64, end: Option<StreamEnd>) -> Result<Streamed, Failure> {
        let fragments = std::mem::take(&mut self.frames.lock().fragments);
        // On other wires `genai` makes up an end for a stream that was cut, so only a reason counts.
        let said_done = self.wire == Wire::OpenAiChat && end.is_some();
        let end = end.unwrap_or_default();
        let finish = match end.captured_stop_reason.or(fragments.finish_reason.map(StopReason::from)) {
            Some(StopReason::MaxTokens(_)) => Finish::Length,
            Some(StopReason::ContentFilter(_)) => Finish::Refused,
            Some(StopReason::Other(reason)) if text.is_empty() && reason == "MALFORMED_FUNCTION_CALL" => {
                return Err(Failure::passing("the provider could not read the model's tool call"));
            }
            None if !said_done => return Err(Failure::passing("the reply was cut short")),
            _ => Finish::Complete,
        };
        let mut calls: Vec<_> = fragments.calls.into_iter().map(|(_, call)| call).collect();
        let mut thoughts = Vec::new();
        for part in end.captured_content.into_iter().flatten() {
            match part {
                ContentPart::ToolCall(call) => calls.push(WrittenCall {
                    id: call.call_id,
                    name: call.fn_name,
                    arguments: match call.fn_arguments {
                        Value::String(unreadable) => unreadable,
                        value => value.to_string(),
                    },
                }),
                ContentPart::Text(_) => {}
                thought => thoughts.push(thought),
            }
        }
        if finish == Finish::Refused {
            calls.clear();
        }
        if calls.len() > MAX_CALLS {
            return Err(Failure::lasting(format!("the reply has over {MAX_CALLS} tool calls")));
        }
        if self.wire == Wire::OpenAiChat {
            thoughts.extend(end.captured_reasoning_content.map(ContentPart::ReasoningContent));
        }
        let written = written + calls.iter().map(|call| call.arguments.len() as u64).sum::<u64>();
        let counted = end.captured_usage.unwrap_or_default();
        let tokens = |counted: Option<i32>, bytes: u64| {
            counted.and_then(|count| count.try_into().ok()).unwrap_or(bytes.div_ceil(BYTES_PER_TOKEN))
        };
        let usage = Usage {
            input_tokens: tokens(counted.prompt_tokens, self.request_bytes as u64),
            output_tokens: tokens(counted.completion_tokens, written),
        };
        Ok(Streamed { text, calls, thoughts, finish, usage })
    }
}

/// A whole reply, still in the provider's names and ids.
pub(super) struct Streamed {
    text: String,
    calls: Vec<WrittenCall>,
    thoughts: Vec<ContentPart>,
    finish: Finish,
    usage: Usage,
}

impl Streamed {
    pub fn into_reply(self, question: &Sampling, toolbox: &Toolbox, model: &str) -> Reply {
        let earlier = question.messages.iter().flat_map(|message| &message.content);
        let mut taken: HashSet<_> = earlier
            .filter_map(|block| if let Content::ToolUse(call) = block { Some(call.id.clone()) } else { None })
            .collect();
        let mut meta = (!self.thoughts.is_empty())
            .then(|| Map::from_iter([(THOUGHTS.into(), json!({ "model": model, "parts": self.thoughts }))]));
        let calls = self.calls.into_iter().map(|call| {
            let usable = super::tools::is_plain(&call.id) && taken.insert(call.id.clone());
            let id = if usable { call.id } else { format!("{MADE_ID}{}", trunkline_core::random_id()) };
            let arguments = read_arguments(&call.arguments, self.finish);
            let input = arguments.decode().unwrap_or_default();
            let name = toolbox.real_name(&call.name).into();
            Call { record: ToolUse { id, name, input, meta: meta.take() }, arguments }
        });
        Reply { text: self.text, calls: calls.collect(), finish: self.finish, usage: self.usage }
    }
}

fn read_arguments(written: &str, finish: Finish) -> RawJson {
    if matches!(written.trim(), "" | "null") && finish == Finish::Complete {
        return RawJson::EMPTY_OBJECT;
    }
    // Decoded first, since that limits the depth.
    let object = match serde_json::from_str(written) {
        Ok(Value::Object(_)) => RawJson::parse(written.trim()).ok(),
        Ok(Value::String(quoted)) if quoted.starts_with('{') => return read_arguments(&quoted, finish),
        _ => None,
    };
    object.unwrap_or_else(|| RawJson::string(written))
}
