//! Streamable HTTP, with a connection and a session for each caller.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::{LEGACY, Link, MODERN, MODERN_META, Outgoing};
use crate::rows::Era;

const SESSION: &str = "mcp-session-id";

/// One kept-alive connection.
pub struct HttpLink {
    sender: SendRequest<Full<Bytes>>,
    path: &'static str,
    /// The headers that every request carries.
    headers: HeaderMap,
}

impl HttpLink {
    pub async fn connect(address: &str, path: &'static str, token: Option<&str>) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        let mut headers = HeaderMap::from_iter([
            (HOST, address.parse()?),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
        ]);
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, format!("Bearer {token}").parse()?);
        }
        Ok(Self { sender, path, headers })
    }

    /// Gives the id of the connection's session, and is free to open another.
    pub fn leave_session(&mut self) -> Option<HeaderValue> {
        self.headers.remove(SESSION)
    }

    /// Opens the stream of notices: a session's own, or without one a modern subscription.
    pub async fn listen(mut self, session: Option<HeaderValue>) -> Result<Incoming> {
        let method = "subscriptions/listen";
        let params = format!(r#"{{"notifications":{{"toolsListChanged":true}},{MODERN_META}}}"#);
        let (verb, era, json) = match session {
            Some(_) => (Method::GET, Era::Legacy, String::new()),
            None => (
                Method::POST,
                Era::Modern,
                format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#),
            ),
        };
        if let Some(session) = session {
            self.headers.insert(SESSION, session);
        }
        let response =
            self.send(verb, Outgoing { id: Some(1), era, method, tool: None, json: json.into() }).await?;
        ensure!(response.status().is_success(), "a stream was refused with {}", response.status());
        Ok(response.into_body())
    }

    async fn send(&mut self, verb: Method, message: Outgoing) -> Result<Response<Incoming>> {
        let mut request = Request::builder().method(verb).uri(self.path).body(Full::from(message.json))?;
        *request.headers_mut() = self.headers.clone();
        let mut set = |name, value| request.headers_mut().insert(name, HeaderValue::from_static(value));
        set("mcp-protocol-version", if message.era == Era::Modern { MODERN } else { LEGACY });
        if message.era == Era::Modern {
            set("mcp-method", message.method);
            if let Some(tool) = message.tool {
                set("mcp-name", tool);
            }
        }
        self.sender.ready().await?;
        Ok(self.sender.send_request(request).await?)
    }
}

impl Link for HttpLink {
    async fn exchange(&mut self, message: Outgoing) -> Result<Bytes> {
        let method = message.method;
        let (head, body) = self.send(Method::POST, message).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        let status = head.status;
        ensure!(status.is_success(), "`{method}` got {status}: {:.400}", String::from_utf8_lossy(&body));
        if let ("initialize", Some(session)) = (method, head.headers.get(SESSION)) {
            self.headers.insert(SESSION, session.clone());
        }
        if head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        {
            // The response is the stream's last event.
            let data = body.rsplit(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(b"data:"));
            return Ok(body.slice_ref(data.context("the event stream has no data")?));
        }
        Ok(body)
    }
}
