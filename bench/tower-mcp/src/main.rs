//! The echo server on tower-mcp, tuned as its documentation allows: origins and hosts are not checked
//! and results do not name the server. JSON replies and non-blocking pipes are its defaults.

use axum::serve::ListenerExt;
use tower_mcp::{CallToolResult, HttpTransport, McpRouter, StdioTransport, ToolBuilder};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {
    message: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let echo = ToolBuilder::new("echo")
        .description("Returns the message.")
        .handler(|arguments: Arguments| async move { Ok(CallToolResult::text(arguments.message)) })
        .build();
    let router = McpRouter::new().server_info("echo", "1").tool(echo);
    let Some(listener) = bench_load::listener().await? else {
        return Ok(StdioTransport::new(router).run().await?);
    };
    let transport = HttpTransport::new(router)
        .disable_origin_validation()
        .disable_host_validation()
        .stamp_server_info(false);
    let listener = listener.tap_io(|socket| socket.set_nodelay(true).expect("TCP_NODELAY"));
    Ok(axum::serve(listener, transport.into_router_at("/mcp")).await?)
}
