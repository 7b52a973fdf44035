//! A bare HTTP client. It never retries, so that whatever runs twice was repeated by the fleet.

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;
use trunkline_proto::MessageLimits;
use trunkline_proto::sse::Decoder;

/// One connection, opened when it is needed.
#[derive(Default)]
pub struct Wire(Option<SendRequest<Full<Bytes>>>);

/// A response, as the messages in it.
pub struct Messages {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Incoming,
    events: Option<Decoder>,
}

impl Wire {
    pub async fn send(&mut self, address: &str, request: Request<Full<Bytes>>) -> Result<Messages> {
        let mut sender = match self.0.take() {
            Some(sender) if sender.is_ready() => sender,
            _ => {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                let (sender, connection) = handshake(TokioIo::new(stream)).await?;
                tokio::spawn(connection);
                sender
            }
        };
        let (head, body) = sender.send_request(request).await?.into_parts();
        self.0 = Some(sender);
        let is_stream = head.headers.get("content-type").is_some_and(|kind| kind == "text/event-stream");
        let events = is_stream.then(|| Decoder::new(MessageLimits::default()));
        Ok(Messages { status: head.status, headers: head.headers, body, events })
    }
}

impl Messages {
    /// Text that is no JSON, such as nginx's own error page, is no message.
    pub async fn next(&mut self) -> Result<Option<Value>> {
        let Some(events) = &mut self.events else {
            return Ok(serde_json::from_slice(&(&mut self.body).collect().await?.to_bytes()).ok());
        };
        loop {
            while let Some(event) = events.next_event()? {
                if let Ok(message) = serde_json::from_slice(&event.data) {
                    return Ok(Some(message));
                }
            }
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            events.push(&frame?.into_data().unwrap_or_default());
        }
    }
}
