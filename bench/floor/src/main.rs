//! The least that a call can cost: hyper or a blocking loop, one borrowed parse, and no MCP checks.
//! It is also the gateways' and clients' upstream, so it answers the openings of both eras.

use std::io::{BufRead, BufReader, Write};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, Response, StatusCode, body::Incoming, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::value::RawValue;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const INITIALIZE: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"floor","version":"1"}}"#;
const DISCOVER: &str = r#"{"resultType":"complete","ttlMs":0,"cacheScope":"public","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"floor","version":"1"}}}"#;
const TOOLS: &str = r#"{"resultType":"complete","ttlMs":0,"cacheScope":"public","tools":[{"name":"echo","description":"Returns the message.","inputSchema":{"type":"object","properties":{"message":{"type":"string"}},"required":["message"]}}]}"#;

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    message: &'a RawValue,
}

/// Appends the reply to `request` as a line, or nothing for a notification.
fn reply(request: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let Message { id: Some(id), method, params } = serde_json::from_slice(request)? else { return Ok(()) };
    let outcome: &[&str] = match (method, params.arguments) {
        ("tools/call", Some(arguments)) => &[
            r#","result":{"resultType":"complete","content":[{"type":"text","text":"#,
            arguments.message.get(),
            "}]}",
        ],
        ("initialize", _) => &[r#","result":"#, INITIALIZE],
        ("server/discover", _) => &[r#","result":"#, DISCOVER],
        ("tools/list", _) => &[r#","result":"#, TOOLS],
        ("ping", _) => &[r#","result":{}"#],
        _ => &[r#","error":{"code":-32601,"message":"Method not found"}"#],
    };
    for part in [r#"{"jsonrpc":"2.0","id":"#, id.get()].iter().chain(outcome).chain(&["}\n"]) {
        out.extend_from_slice(part.as_bytes());
    }
    Ok(())
}

async fn respond(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    if request.method() != Method::POST {
        return Ok(Response::builder().status(StatusCode::METHOD_NOT_ALLOWED).body(Full::default())?);
    }
    let body = request.into_body().collect().await?.to_bytes();
    let mut out = Vec::with_capacity(body.len() + 128);
    reply(&body, &mut out)?;
    let status = if out.is_empty() { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok(Response::builder().status(status).header(CONTENT_TYPE, "application/json").body(out.into())?)
}

fn serve_stdio() -> Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, std::io::stdin());
    let (mut line, mut out) = (Vec::new(), Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 {
        reply(&line, &mut out)?;
        line.clear();
        // One write answers all the requests that came in one read.
        if !input.buffer().contains(&b'\n') {
            std::io::stdout().write_all(&out)?;
            out.clear();
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Some(listener) = bench_load::listener().await? else { return serve_stdio() };
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service_fn(respond)));
    }
}
