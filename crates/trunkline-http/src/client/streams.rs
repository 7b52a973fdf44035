//! Reading a server's event streams, and picking them up again when they break.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use trunkline_proto::sse::{Decoder, Event};
use trunkline_proto::{Fault, Json, RpcError};

use super::origin::{Request, Response};
use super::transport::Peer;
use crate::wire::{self, EVENT_STREAM, LAST_EVENT_ID};

const RETRY_TIME: Duration = Duration::from_millis(500);
const LONGEST_RETRY_TIME: Duration = Duration::from_secs(30);
const MAX_FAILED_RESUMES: usize = 3;
/// How long the handshake waits for the session's stream. Some servers hold its headers back.
const OPENING_TIME: Duration = Duration::from_millis(300);
const ENDPOINT_TIME: Duration = Duration::from_secs(10);

fn lost(message: impl std::fmt::Display) -> RpcError {
    RpcError::fault(Fault::Lost, message)
}

/// The next event, or `None` when the stream has ended or broken.
async fn next_event(body: &mut Incoming, decoder: &mut Decoder) -> Result<Option<Event>, RpcError> {
    loop {
        if let Some(event) = decoder.next_event().map_err(lost)? {
            return Ok(Some(event));
        }
        let Some(Ok(frame)) = body.frame().await else { return Ok(None) };
        decoder.push(&frame.into_data().unwrap_or_default());
    }
}

impl Peer {
    /// Reads a request's stream up to its reply.
    pub(super) async fn follow_response(
        &self,
        response: Response,
        id: &Json,
        resumable: bool,
    ) -> Result<(), RpcError> {
        let (mut body, mut decoder) = (response.into_body(), Decoder::new(self.inbox.limits().message));
        loop {
            while let Some(event) = next_event(&mut body, &mut decoder).await? {
                self.deliver(event, Some(id));
                if !self.inbox.is_waiting(id) {
                    // The connection can be used again only once the body has been read to its end.
                    tokio::spawn(timeout(RETRY_TIME, async move {
                        while let Some(Ok(_)) = body.frame().await {}
                    }));
                    return Ok(());
                }
            }
            if !resumable || decoder.last_id.is_none() {
                return Err(lost("the response ended before the reply"));
            }
            decoder.restart();
            let mut failures = 0;
            body = loop {
                sleep(decoder.retry.unwrap_or(RETRY_TIME).min(LONGEST_RETRY_TIME)).await;
                match self.open_stream(&decoder).await {
                    Ok(body) => break body,
                    Err(error) if failures < MAX_FAILED_RESUMES && error.fault == Some(Fault::NotSent) => {
                        failures += 1
                    }
                    // Whatever the cause, the call itself was sent, and must not be sent again.
                    Err(error) => {
                        return Err(lost(format_args!(
                            "the response broke off, and cannot be resumed: {error}"
                        )));
                    }
                }
            };
        }
    }

    /// Keeps the session's own stream open, if the server has one.
    pub(super) async fn listen(self: &Arc<Self>) {
        if self.old_sse.get().is_some() {
            return;
        }
        let (listening, peer) = (self.inbox.closed.child_token(), self.clone());
        std::mem::replace(&mut self.session.lock().listening, listening.clone()).cancel();
        let (opening, opened) = oneshot::channel::<()>();
        tokio::spawn(listening.run_until_cancelled_owned(async move {
            let (mut opening, mut decoder, mut pause) =
                (Some(opening), Decoder::new(peer.inbox.limits().message), RETRY_TIME);
            loop {
                let stream = peer.open_stream(&decoder).await;
                let was_open = opening.take().is_none();
                match stream {
                    Ok(mut body) => {
                        pause = RETRY_TIME;
                        peer.deliver_all(&mut body, &mut decoder).await;
                        decoder.restart();
                    }
                    Err(error) => match error.fault {
                        Some(Fault::SessionGone) if was_open => return peer.inbox.session_lost(),
                        fault if error.may_pass() || fault == Some(Fault::Http(409)) => pause *= 2,
                        _ if decoder.last_id.take().is_some() => {}
                        _ => return,
                    },
                }
                pause = pause.min(LONGEST_RETRY_TIME);
                sleep(decoder.retry.unwrap_or_default().clamp(pause, LONGEST_RETRY_TIME)).await;
            }
        }));
        let _ = timeout(OPENING_TIME, opened).await;
    }

    /// Opens the one stream of HTTP+SSE, whose first event says where messages go.
    pub(super) async fn open_old_sse(self: &Arc<Self>) -> Result<(), RpcError> {
        let mut decoder = Decoder::new(self.inbox.limits().message);
        let mut body = self.open_stream(&decoder).await?;
        let first = timeout(ENDPOINT_TIME, next_event(&mut body, &mut decoder)).await.map_err(lost)??;
        let endpoint = first
            .filter(|event| event.name.as_deref() == Some("endpoint"))
            .ok_or_else(|| lost("no endpoint"))?;
        let messages = self.origin.resolve(&String::from_utf8_lossy(&endpoint.data))?;
        self.old_sse.get_or_init(|| messages);
        let peer = self.clone();
        tokio::spawn(self.inbox.closed.clone().run_until_cancelled_owned(async move {
            peer.deliver_all(&mut body, &mut decoder).await;
            peer.inbox.end(lost("the server ended its event stream"));
        }));
        Ok(())
    }

    async fn open_stream(&self, decoder: &Decoder) -> Result<Incoming, RpcError> {
        let fill = |request: &mut Request| {
            let headers = request.headers_mut();
            headers.insert(header::ACCEPT, EVENT_STREAM);
            let last_id = decoder.last_id.as_deref().and_then(|id| HeaderValue::from_str(id).ok());
            headers.extend(last_id.map(|id| (LAST_EVENT_ID, id)));
            self.session.lock().add_to(headers);
        };
        let response = self.origin.fetch(http::Method::GET, None, fill).await?;
        let session = self.session.lock().id.clone();
        match response.status().is_success() && wire::has_media_type(response.headers(), &EVENT_STREAM) {
            true => Ok(response.into_body()),
            false => Err(self.refusal(response, None, session.as_ref()).await),
        }
    }

    async fn deliver_all(&self, body: &mut Incoming, decoder: &mut Decoder) {
        while let Ok(Some(event)) = next_event(body, decoder).await {
            self.deliver(event, None);
        }
    }

    fn deliver(&self, event: Event, related: Option<&Json>) {
        if event.name.is_none() {
            self.inbox.receive(&event.data, related);
        }
    }
}
