//! Long work: it reports progress, streams its output, can be cancelled, and runs as a task for
//! clients that take one.

use std::time::Duration;

use trunkline::prelude::*;

/// Counts slowly, a line at a time. Use it to try progress and cancellation.
#[tool(read_only, closed_world, task)]
async fn count(
    progress: Progress,
    cancel: Cancel,
    /// The number to stop at.
    #[schemars(range(min = 1, max = 1000))]
    to: u32,
) -> Result<String> {
    let mut whole = String::new();
    for number in 1..=to {
        cancel.or(tokio::time::sleep(Duration::from_millis(100))).await?;
        let line = format!("{number}\n");
        whole.push_str(&line);
        progress.report_with(number.into(), f64::from(to), "counting").await;
        progress.chunk(line).await;
    }
    Ok(whole)
}

#[tokio::main]
async fn main() -> Result<()> {
    Server::new("counter").tool(count).serve().await
}
