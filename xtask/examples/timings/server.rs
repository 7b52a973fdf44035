//! The server behind the gateway.

use std::ops::Range;

use serde_json::Value;
use trunkline::prelude::*;
use trunkline::{Revision, ToolDef, serde_json};

const VERBS: [&str; 10] =
    ["create", "list", "update", "delete", "export", "share", "archive", "approve", "merge", "restore"];
const NOUNS: [&str; 10] =
    ["invoice", "ticket", "branch", "calendar", "report", "contact", "bucket", "order", "alert", "photo"];

/// Serves the tools below and `extra` more, on stdio.
pub async fn serve(extra: usize, era: &str) -> anyhow::Result<()> {
    let tools =
        [echo, image, weigh, count, announce, ask].into_iter().map(|tool| tool()).chain(made_up(0..extra));
    let server = tools.fold(Server::new("sample").resource(note).prompt(greet), Server::tool);
    let server = if era == "legacy" { server.revisions(&[Revision::LATEST_LEGACY]) } else { server };
    server.serve_stdio().await.map_err(|error| anyhow::anyhow!("{error}"))
}

/// Tools of a usual size. Each verb and noun is in a tenth of them, however many there are.
fn made_up(numbers: Range<usize>) -> impl Iterator<Item = ToolDef> {
    numbers.map(|number| {
        let (verb, noun, team) = (VERBS[number % 10], NOUNS[number / 10 % 10], number / 100);
        let text = |about: &str| json!({ "type": "string", "description": format!("The {noun}'s {about}.") });
        let properties = json!({ "id": text("id"), "owner": text("owner, by name"), "note": text("note") });
        let schema = json!({ "type": "object", "properties": properties, "required": ["id"] });
        ToolDef::with_schema(format!("{verb}_{noun}_team{team}"), schema, |_, _| async {})
            .description(format!("Use this to {verb} one {noun} of team{team}. It gives the new state."))
    })
}

/// Says the message back.
#[tool(read_only)]
fn echo(message: String) -> String {
    message
}

/// Gives an image of this many bytes.
#[tool(read_only)]
fn image(bytes: usize) -> Content {
    Content::image(vec![0x5a; bytes], "image/png")
}

/// Counts the leaves of a tree.
#[tool(read_only)]
fn weigh(tree: Value) -> usize {
    leaves(&tree)
}

fn leaves(tree: &Value) -> usize {
    match tree {
        Value::Array(items) => items.iter().map(leaves).sum(),
        Value::Object(members) => members.values().map(leaves).sum(),
        _ => 1,
    }
}

/// Reports progress this many times.
#[tool(read_only)]
async fn count(progress: Progress, to: u32) {
    for number in 1..=to {
        progress.chunk(number.to_string()).await;
    }
}

/// Says that the note has changed.
#[tool(read_only)]
fn announce(server: Server) {
    server.resource_updated("note://hello");
}

/// Asks this many questions, one after the other.
#[tool(read_only)]
fn ask(mut input: Input, rounds: usize) -> Result<usize> {
    (0..rounds)
        .map(|round| {
            Ok(usize::from(input.sample(&round.to_string(), &Sampling::new("Go on?", 1))?.text() == "yes"))
        })
        .sum()
}

/// A note.
#[resource("note://hello")]
fn note() -> &'static str {
    "Hello."
}

/// A greeting.
#[prompt]
fn greet() -> &'static str {
    "Hello."
}
