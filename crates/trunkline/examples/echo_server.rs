//! The smallest server: one tool, on stdio or with `--listen 127.0.0.1:8080`.

use trunkline::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Says the message back. Use it to test a connection.
#[tool(read_only, closed_world)]
async fn echo(
    /// The text to say back.
    message: String,
) -> String {
    message
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    Server::new("echo").tool(echo).serve().await
}
