//! A sampling request in the provider library's terms.

use std::collections::HashMap;

use genai::chat::{
    ChatMessage, ChatOptions, ChatRequest, ChatRole, ContentPart, ToolCall, ToolChoice, ToolResponse,
};
use serde_json::Value;
use trunkline::types::{Content, Media, Role, Sampling, ToolUse};

use super::Wire;
use super::endpoint::Endpoint;
use super::reply::{MADE_ID, THOUGHTS};
use super::tools::{Toolbox, wire_name};
use crate::content::describe;

/// What all three providers take: these formats, up to this many bytes of Base64.
const IMAGE_TYPES: [&str; 3] = ["image/png", "image/jpeg", "image/webp"];
const MAX_IMAGE_BYTES: usize = 5 << 20;

pub(super) fn options(question: &Sampling, toolbox: &Toolbox) -> ChatOptions {
    let tool_choice = match question.tool_choice.as_ref().and_then(|choice| choice["mode"].as_str()) {
        Some("required") => Some(ToolChoice::Required),
        Some("none") => Some(ToolChoice::None),
        _ => None,
    };
    ChatOptions {
        temperature: question.temperature,
        max_tokens: question.max_tokens.try_into().ok().filter(|&tokens| tokens > 0),
        stop_sequences: question.stop_sequences.clone().unwrap_or_default(),
        tool_choice: tool_choice.filter(|_| !toolbox.offered.is_empty()),
        ..ChatOptions::default()
    }
}

pub(super) fn messages(question: &Sampling, toolbox: &Toolbox, endpoint: &Endpoint) -> ChatRequest {
    let mut request = ChatRequest {
        system: question.system_prompt.clone().filter(|prompt| !prompt.is_empty()),
        tools: (!toolbox.offered.is_empty()).then(|| toolbox.offered.clone()),
        ..ChatRequest::default()
    };
    let mut called = HashMap::new();
    for message in &question.messages {
        let (mut results, mut parts) = (Vec::new(), Vec::new());
        for block in &message.content {
            match block {
                Content::ToolUse(call) => {
                    called.insert(&call.id, wire_name(&call.name));
                    parts.splice(..0, thoughts(call, endpoint));
                    parts.push(ContentPart::ToolCall(ToolCall {
                        call_id: wire_id(&call.id, endpoint),
                        fn_name: wire_name(&call.name),
                        fn_arguments: Value::Object(call.input.clone()),
                        thought_signatures: None,
                    }));
                }
                Content::ToolResult(result) => {
                    let mut lines = Vec::new();
                    for block in &result.content {
                        // A result is text on most wires, so its images follow it as the user's.
                        parts.extend(image(block, endpoint));
                        lines.push(describe(block));
                    }
                    let failed = if result.is_error == Some(true) { "Error: " } else { "" };
                    results.push(ContentPart::ToolResponse(ToolResponse {
                        call_id: wire_id(&result.tool_use_id, endpoint),
                        fn_name: called.get(&result.tool_use_id).cloned(),
                        content: format!("{failed}{}", lines.join("\n")),
                    }));
                }
                Content::Text(blank) if blank.text.trim().is_empty() => {}
                other => {
                    parts.push(image(other, endpoint).unwrap_or_else(|| describe(other).into_owned().into()))
                }
            }
        }
        request.messages.extend((!results.is_empty()).then(|| ChatMessage::tool(results)));
        let role = if message.role == Role::User { ChatRole::User } else { ChatRole::Assistant };
        match request.messages.last_mut() {
            _ if parts.is_empty() => {}
            // Many chat templates refuse two messages in a row from one side.
            Some(last) if last.role == role => last.content.extend(parts),
            _ => request.messages.push(ChatMessage::new(role, parts)),
        }
    }
    request
}

/// Gemini pairs results with calls by name where it gave no ids.
fn wire_id(id: &str, endpoint: &Endpoint) -> String {
    if endpoint.wire == Wire::Gemini && id.starts_with(MADE_ID) { String::new() } else { id.into() }
}

/// Signed reasoning is valid only for the model that wrote it.
fn thoughts(call: &ToolUse, endpoint: &Endpoint) -> Vec<ContentPart> {
    let kept = call.meta.as_ref().and_then(|meta| meta.get(THOUGHTS));
    let kept = kept.filter(|kept| kept["model"] == *endpoint.model);
    kept.and_then(|kept| serde_json::from_value(kept["parts"].clone()).ok()).unwrap_or_default()
}

fn image(block: &Content, endpoint: &Endpoint) -> Option<ContentPart> {
    let Content::Image(Media { data, mime_type, .. }) = block else { return None };
    (endpoint.takes_images && IMAGE_TYPES.contains(&mime_type.as_str()) && data.len() <= MAX_IMAGE_BYTES)
        .then(|| ContentPart::from_binary_base64(mime_type, data.as_str(), None))
}
