//! The load generator's side of MCP: just enough of each era to open a connection and call one tool.

mod http;
mod stdio;

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use bench_load::Caller;
use bytes::Bytes;
pub use http::HttpLink;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
pub use stdio::StdioLink;

use crate::rows::Era;

const MODERN: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";
const MODERN_META: &str = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},"io.modelcontextprotocol/clientCapabilities":{}}"#;
const INITIALIZE: &str =
    r#""protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}"#;

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// A message to send, with what a transport needs to know of it.
pub struct Outgoing {
    /// `None` for a notification.
    id: Option<u64>,
    era: Era,
    method: &'static str,
    tool: Option<&'static str>,
    json: Vec<u8>,
}

/// A connection to the subject.
pub trait Link {
    /// Sends a message and gives its response, which is empty for a notification.
    async fn exchange(&mut self, message: Outgoing) -> Result<Bytes>;
}

/// A caller whose connection has been opened.
#[derive(Clone)]
pub struct Mcp<L> {
    pub link: L,
    era: Era,
    tool: &'static str,
}

#[derive(Deserialize)]
struct Response<T> {
    id: u64,
    result: T,
}

#[derive(Deserialize)]
struct ToolResult {
    content: [Text; 1],
    #[serde(default, rename = "isError")]
    is_error: bool,
}

#[derive(Deserialize)]
struct Text {
    text: String,
}

impl<L: Link> Mcp<L> {
    pub async fn open(link: L, era: Era, tool: &'static str) -> Result<Self> {
        let mut caller = Self { link, era, tool };
        // A modern caller needs no opening, and mcp-proxy refuses `server/discover`.
        if era == Era::Legacy {
            caller.request::<IgnoredAny>("initialize", |json| json.write_all(INITIALIZE.as_bytes())).await?;
            let method = "notifications/initialized";
            let json = format!(r#"{{"jsonrpc":"2.0","method":"{method}"}}"#).into_bytes();
            caller.link.exchange(Outgoing { id: None, era, method, tool: None, json }).await?;
        }
        Ok(caller)
    }

    /// Sends a request, the members of whose params `write_params` writes, and decodes its result.
    async fn request<T: DeserializeOwned>(
        &mut self,
        method: &'static str,
        write_params: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>,
    ) -> Result<T> {
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let mut json = Vec::with_capacity(512);
        write!(json, r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{"#)?;
        write_params(&mut json)?;
        json.extend(b"}}");
        let tool = (method == "tools/call").then_some(self.tool);
        let reply = self.link.exchange(Outgoing { id: Some(id), era: self.era, method, tool, json }).await?;
        let response: Response<T> = serde_json::from_slice(&reply).with_context(|| {
            format!("`{method}` was answered with {:.400}", String::from_utf8_lossy(&reply))
        })?;
        ensure!(response.id == id, "request {id} got the response to {}", response.id);
        Ok(response.result)
    }
}

impl<L: Link> Caller for Mcp<L> {
    async fn echo(&mut self, message: &str) -> Result<String> {
        let (era, tool) = (self.era, self.tool);
        let params = |json: &mut Vec<u8>| {
            write!(json, r#""name":"{tool}","arguments":{{"message":"#)?;
            serde_json::to_writer(&mut *json, message)?;
            if era == Era::Modern { write!(json, "}},{MODERN_META}") } else { write!(json, "}}") }
        };
        let ToolResult { content: [Text { text }], is_error } = self.request("tools/call", params).await?;
        ensure!(!is_error, "the tool failed: {text:.400}");
        Ok(text)
    }
}
