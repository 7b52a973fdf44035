//! The echo server on rmcp, tuned as its documentation allows: the tool router is built once, replies
//! are JSON, legacy clients get no session, hosts are not checked and stdio uses non-blocking pipes.

use std::sync::{Arc, LazyLock};

use axum::serve::ListenerExt;
use rmcp::handler::server::{router::tool::ToolRouter, wrapper::Parameters};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService, io::stdio_pipes};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static TOOLS: LazyLock<ToolRouter<Echo>> = LazyLock::new(Echo::tool_router);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {
    message: String,
}

#[derive(Clone)]
struct Echo;

#[tool_router]
impl Echo {
    #[tool(description = "Returns the message.")]
    fn echo(&self, Parameters(arguments): Parameters<Arguments>) -> String {
        arguments.message
    }
}

#[tool_handler(router = TOOLS)]
impl ServerHandler for Echo {}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Some(listener) = bench_load::listener().await? else {
        Echo.serve(stdio_pipes()).await?.waiting().await?;
        return Ok(());
    };
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let service = StreamableHttpService::new(|| Ok(Echo), Arc::new(NeverSessionManager::default()), config);
    let listener = listener.tap_io(|socket| socket.set_nodelay(true).expect("TCP_NODELAY"));
    Ok(axum::serve(listener, axum::Router::new().route_service("/mcp", service)).await?)
}
