//! The tasks extension.

use std::time::Duration;

use tokio::time::sleep;
use trunkline::RpcError;
use trunkline::prelude::*;

use crate::questions::ask_for;

pub fn register(server: Server) -> Server {
    [greet, slow_compute, failing_job, protocol_error_job, confirm_delete, multi_input, test_tool_with_task]
        .into_iter()
        .fold(server, Server::tool)
}

/// Answers with a greeting at once. Use it to test a call that never becomes a task.
#[tool(read_only)]
fn greet(
    /// Whom to greet.
    name: String,
) -> String {
    format!("Hello, {name}!")
}

/// Sleeps, and then answers. Use it to test polling and cancelling a task.
#[tool(read_only, task)]
async fn slow_compute(
    cancel: Cancel,
    /// For how long.
    seconds: f64,
    /// What to call the result.
    label: Option<String>,
) -> Result<String> {
    cancel.or(sleep(Duration::try_from_secs_f64(seconds)?)).await?;
    Ok(format!("Computed {} in {seconds} s.", label.as_deref().unwrap_or("it")))
}

/// Fails as a tool after a second.
#[tool(read_only, task_required)]
async fn failing_job() -> Result<()> {
    sleep(Duration::from_secs(1)).await;
    Err("The job failed.".into())
}

/// Fails with a JSON-RPC error. Use it to test a task whose status becomes `failed`.
#[tool(read_only, task)]
fn protocol_error_job() -> Result<()> {
    Err(RpcError::internal("The job broke.").into())
}

/// Asks before pretending to delete.
#[tool(destructive, task)]
fn confirm_delete(
    mut input: Input,
    /// What to ask about.
    filename: Option<String>,
) -> Result<String> {
    let file = filename.unwrap_or("the file".into());
    Ok(format!(
        "{} {file}.",
        if input.confirm("sure", format!("Delete {file}?"))? { "Deleted" } else { "Kept" }
    ))
}

/// Has two questions open at once.
#[tool(read_only, task)]
fn multi_input(mut input: Input) -> Result<String> {
    let (first, second) = (input.confirm("first", "The first?"), input.confirm("second", "The second?"));
    Ok(format!("{} and {}", first?, second?))
}

/// Asks for a name, and then greets it in a task.
#[tool(read_only, task_required, asks_first)]
fn test_tool_with_task(mut input: Input) -> Result<String> {
    let name = ask_for(&mut input, "user_name", "What is your name?", "name")?;
    input.detach()?;
    Ok(format!("Hello, {name}!"))
}
