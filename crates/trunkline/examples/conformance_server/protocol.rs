//! Logs, progress, change notices, mirrored headers and schemas.

use std::time::Duration;

use tokio::time::sleep;
use trunkline::ToolDef;
use trunkline::prelude::*;

const STEP: Duration = Duration::from_millis(50);

pub fn register(server: Server) -> Server {
    [
        test_tool_with_logging,
        test_tool_with_progress,
        test_trigger_tool_change,
        test_trigger_prompt_change,
        test_custom_headers,
        schema_tool,
    ]
    .into_iter()
    .fold(server, Server::tool)
    .tool(test_tool_with_logging().name("test_logging_tool"))
}

/// Logs three messages as it runs.
#[tool(read_only)]
async fn test_tool_with_logging(log: Log) -> &'static str {
    for message in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
        log.info(message);
        sleep(STEP).await;
    }
    "Logged three messages."
}

/// Reports its progress three times.
#[tool(read_only)]
async fn test_tool_with_progress(progress: Progress) -> &'static str {
    for done in [0.0, 50.0, 100.0] {
        progress.report(done, 100.0).await;
        sleep(STEP).await;
    }
    "Reported three times."
}

/// Comes and goes.
#[tool(read_only)]
fn passing_tool() {}

/// Comes and goes.
#[prompt]
fn passing_prompt() -> &'static str {
    "Passing by."
}

/// Adds or removes `passing_tool`. Use it to test that listeners are told.
#[tool(additive)]
fn test_trigger_tool_change(server: Server) {
    if !server.remove_tool("passing_tool") {
        server.add_tool(passing_tool);
    }
}

/// Adds or removes `passing_prompt`. Use it to test that listeners are told.
#[tool(additive)]
fn test_trigger_prompt_change(server: Server) {
    if !server.remove_prompt("passing_prompt") {
        server.add_prompt(passing_prompt);
    }
}

/// Has an argument that travels in a header too.
#[tool(read_only)]
fn test_custom_headers(
    /// Any text.
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: String,
) -> String {
    region
}

fn schema_tool() -> ToolDef {
    let text = json!({ "type": "string" });
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": { "address": { "$anchor": "addressDef", "type": "object", "properties": { "street": text, "city": text } } },
        "properties": {
            "name": text,
            "address": { "$ref": "#/$defs/address" },
            "contactMethod": { "type": "string", "enum": ["phone", "email"] },
            "phone": text,
            "email": text,
        },
        "allOf": [{ "anyOf": [{ "required": ["phone"] }, { "required": ["email"] }] }],
        "if": { "properties": { "contactMethod": { "const": "phone" } }, "required": ["contactMethod"] },
        "then": { "required": ["phone"] },
        "else": { "required": ["email"] },
        "additionalProperties": false,
    });
    ToolDef::with_schema("json_schema_2020_12_tool", schema, |given, _| async move { given.to_string() })
        .description("Gives its arguments back. Use it to test that 2020-12 keywords survive a listing.")
        .read_only()
}
