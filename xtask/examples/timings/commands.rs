//! How long each command takes when it has next to nothing to do.

use anyhow::Result;
use bench_load::Timing;
use trunkline::prelude::json;

use crate::jobs::openapi_description;
use crate::stage::{Stage, sample};

pub const PART: &str = "start-up";

/// Those that are missing wait for a person, a model or a running gateway. The servers find their input closed.
const LINES: &[&str] = &[
    "--version",
    "serve mcp.json",
    "list mcp.json",
    "call mcp.json s0__echo message=hello",
    "read mcp.json note://hello",
    "prompt mcp.json s0__greet",
    "import other.json merged.json",
    "check mcp.json",
    "secret list",
    "schema",
    "lint mcp.json",
    "lock mcp.json",
    "bench mcp.json s0__echo message=hello --calls 1",
    "keys list",
    "audit",
    "approve",
    "block",
    "undo",
    "rules test mcp.json s0__echo",
    "files .",
    "sql sqlite:empty.db",
    "openapi api.json",
    "completions bash",
];

pub async fn time_each(stage: &Stage) -> Result<()> {
    stage.configure([sample(0, "modern")], json!({}))?;
    stage.write("other.json", json!({ "mcpServers": { "other": sample(0, "modern") } }).to_string())?;
    stage.write("empty.db", "")?;
    stage.write("api.json", openapi_description(1))?;
    for line in LINES {
        let mut timing = Timing::new(PART, line.split(' ').next().unwrap_or(line), None);
        timing.add(1, "run", stage.time(async || stage.run(line).map(drop)).await?);
        timing.print();
    }
    Ok(())
}
