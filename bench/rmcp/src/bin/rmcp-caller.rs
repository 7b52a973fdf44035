//! Calls `echo` through rmcp's typed client, in the modern era.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use bench_load::{Caller, Upstream};
use rmcp::model::{CallToolRequestParams, ContentBlock, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone)]
struct Rmcp(Rc<RunningService<RoleClient, ()>>);

impl Caller for Rmcp {
    async fn echo(&mut self, message: &str) -> Result<String> {
        let arguments = serde_json::Map::from_iter([("message".to_owned(), message.into())]);
        let mut result =
            self.0.call_tool(CallToolRequestParams::new("echo").with_arguments(arguments)).await?;
        match result.content.pop().context("the result is empty")? {
            ContentBlock::Text(content) => Ok(content.text),
            other => bail!("the result is not text: {other:?}"),
        }
    }
}

async fn connect(upstream: Upstream) -> Result<Rmcp> {
    let modern = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let client = match upstream {
        Upstream::Url(url) => {
            // rmcp's own HTTP client keeps no idle connection; reqwest's default is a pool.
            let pooled = reqwest::Client::builder().no_proxy().build()?;
            let config = StreamableHttpClientTransportConfig::with_uri(url);
            ().serve_with_lifecycle(StreamableHttpClientTransport::with_client(pooled, config), modern)
                .await?
        }
        Upstream::Command { program, args } => {
            let mut command = tokio::process::Command::new(program);
            command.args(args);
            ().serve_with_lifecycle(TokioChildProcess::new(command)?, modern).await?
        }
    };
    Ok(Rmcp(Rc::new(client)))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    bench_load::measure_client(connect).await
}
