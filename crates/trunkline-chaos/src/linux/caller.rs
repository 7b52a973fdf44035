//! A client of either era. Every call has a tag of its own, which all that comes back must bear.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, anyhow, bail, ensure};
use bytes::Bytes;
use http::{Method, Request, StatusCode};
use http_body_util::Full;
use serde_json::{Value, json};

use super::cluster::Entrance;
use super::upstream::TICKER;
use super::wire::{Messages, Wire};

const MODERN: &str = "2026-07-28";

/// A message for one call reached another.
#[derive(Debug)]
pub struct Astray(pub String);

impl std::fmt::Display for Astray {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Astray {}

pub struct Caller {
    entrance: Arc<Entrance>,
    user: usize,
    pub is_legacy: bool,
    session: Option<String>,
    /// How often its session was no longer known.
    pub sessions_lost: u64,
    /// Every caller counts from 1, so that ids and progress tokens collide.
    last_id: u64,
    wire: Wire,
}

impl Caller {
    pub fn new(entrance: &Arc<Entrance>, user: usize, is_legacy: bool) -> Self {
        let (entrance, user) = (entrance.clone(), user % entrance.users.len());
        Self { entrance, user, is_legacy, session: None, sessions_lost: 0, last_id: 0, wire: Wire::default() }
    }

    /// `USER TOOL NUMBER`
    pub fn new_tag(&self, tool: &str) -> String {
        static LAST: AtomicU64 = AtomicU64::new(0);
        format!("{} {tool} {}", self.entrance.users[self.user].0, LAST.fetch_add(1, Relaxed))
    }

    /// Makes a call in all its rounds. `tool` is its name at the gateway.
    pub async fn call(&mut self, tool: &str, tag: &str) -> Result<()> {
        self.open_session().await?;
        let mut params = json!({ "name": tool, "arguments": { "tag": tag } });
        loop {
            let mut result = self.exchange("tools/call", params.clone(), tag).await?;
            if result["resultType"] != "input_required" {
                let text = &result["content"][0]["text"];
                ensure!(result["isError"] != true, "the tool failed: {text}");
                return belongs(text, tag);
            }
            let questions = result["inputRequests"].as_object().into_iter().flatten();
            let answers = questions.map(|(key, question)| Ok((key.clone(), answer(question, tag)?)));
            params["inputResponses"] = answers.collect::<Result<_>>()?;
            params["requestState"] = result["requestState"].take();
        }
    }

    /// Opens a stream that has no end of its own, and with `ticks` gets a notice every few seconds.
    pub async fn listen(&mut self, ticks: bool) -> Result<Messages> {
        self.open_session().await?;
        let request = if self.is_legacy {
            if ticks {
                self.exchange("resources/subscribe", json!({ "uri": TICKER }), "").await?;
            }
            self.head(Method::GET).body(Full::default())?
        } else {
            let uris = if ticks { &[TICKER][..] } else { &[] };
            let wanted = json!({ "toolsListChanged": true, "resourceSubscriptions": uris });
            self.request("subscriptions/listen", json!({ "notifications": wanted }))?.map(Into::into)
        };
        let stream = self.send(request).await?;
        ensure!(stream.status == StatusCode::OK, "HTTP {}", stream.status);
        Ok(stream)
    }

    pub async fn end_session(&mut self) -> Result<()> {
        if self.session.is_some() {
            self.send(self.head(Method::DELETE).body(Full::default())?).await?;
        }
        Ok(())
    }

    /// The bytes of a call, for sending badly.
    pub async fn written(&mut self, tool: &str, tag: &str) -> Result<Vec<u8>> {
        self.open_session().await?;
        let (head, body) =
            self.request("tools/call", json!({ "name": tool, "arguments": { "tag": tag } }))?.into_parts();
        let mut text = format!("POST /mcp HTTP/1.1\r\ncontent-length: {}\r\n", body.len());
        for (name, value) in &head.headers {
            text += &format!("{name}: {}\r\n", value.to_str()?);
        }
        Ok(format!("{text}\r\n{body}").into())
    }

    async fn open_session(&mut self) -> Result<()> {
        if !self.is_legacy || self.session.is_some() {
            return Ok(());
        }
        let params = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "elicitation": { "form": {} } },
            "clientInfo": { "name": "chaos", "version": "1" },
        });
        let request = self.request("initialize", params)?;
        let mut opened = self.send(request.map(Into::into)).await?;
        while opened.next().await?.is_some() {}
        let id = opened.headers.get("mcp-session-id").ok_or(anyhow!("no session: HTTP {}", opened.status))?;
        self.session = Some(id.to_str()?.into());
        self.tell(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await
    }

    async fn exchange(&mut self, method: &str, params: Value, tag: &str) -> Result<Value> {
        let request = self.request(method, params)?;
        let (mut messages, mut reply) = (self.send(request.map(Into::into)).await?, None);
        while let Some(message) = messages.next().await? {
            match message["method"].as_str() {
                Some("notifications/progress") => belongs(&message["params"]["message"], tag)?,
                Some("elicitation/create") => {
                    self.tell(
                        json!({ "jsonrpc": "2.0", "id": message["id"], "result": answer(&message, tag)? }),
                    )
                    .await?
                }
                Some(_) => {}
                None if message["id"] == self.last_id || message["id"].is_null() => {
                    _ = reply.get_or_insert(message)
                }
                None => return Err(Astray(format!("{message} came for id {}", self.last_id)).into()),
            }
        }
        match reply.ok_or(anyhow!("no reply: HTTP {}", messages.status))? {
            failure if failure.get("error").is_some() => bail!("{}", failure["error"]["message"]),
            mut success => Ok(success["result"].take()),
        }
    }

    /// On a connection of its own, since a call's stream may be open.
    async fn tell(&self, message: Value) -> Result<()> {
        let request = self.head(Method::POST).body(message.to_string().into())?;
        let status = Wire::default().send(&self.entrance.address, request).await?.status;
        ensure!(status == StatusCode::ACCEPTED, "a message was not accepted: HTTP {status}");
        Ok(())
    }

    async fn send(&mut self, request: Request<Full<Bytes>>) -> Result<Messages> {
        let messages = self.wire.send(&self.entrance.address, request).await?;
        if messages.status == StatusCode::NOT_FOUND && self.session.take().is_some() {
            self.sessions_lost += 1;
        }
        Ok(messages)
    }

    fn head(&self, method: Method) -> http::request::Builder {
        let head = Request::builder().method(method).uri("/mcp").header("host", "mcp.example.com");
        let head = head.header("authorization", format!("Bearer {}", self.entrance.users[self.user].1));
        let head = head.header("content-type", "application/json");
        let head = head.header("accept", "application/json, text/event-stream");
        self.session.iter().fold(head, |head, id| head.header("mcp-session-id", id))
    }

    fn request(&mut self, method: &str, mut params: Value) -> Result<Request<String>> {
        self.last_id += 1;
        let mut head = self.head(Method::POST);
        params["_meta"]["progressToken"] = self.last_id.into();
        if !self.is_legacy {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                json!({ "elicitation": { "form": {} } });
            head = head.header("mcp-protocol-version", MODERN).header("mcp-method", method);
            head = params["name"].as_str().into_iter().fold(head, |head, name| head.header("mcp-name", name));
        }
        Ok(head.body(
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }).to_string(),
        )?)
    }
}

fn belongs(said: &Value, tag: &str) -> Result<()> {
    if said == tag { Ok(()) } else { Err(Astray(format!("{said} came for {tag:?}")).into()) }
}

/// A legacy server on stdio does not say which call asks, and the modern callers of one user count as one client.
fn answer(question: &Value, tag: &str) -> Result<Value> {
    let message = question["params"]["message"].as_str().unwrap_or_default();
    let (_server, about) = message.split_once(": ").unwrap_or_default();
    belongs(&about.split(' ').next().into(), tag.split(' ').next().unwrap_or_default())?;
    let fields = question["params"]["requestedSchema"]["properties"].as_object().into_iter().flatten();
    Ok(
        json!({ "action": "accept", "content": fields.map(|(name, _)| (name.clone(), true)).collect::<Value>() }),
    )
}
