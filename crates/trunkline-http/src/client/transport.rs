//! One POST for each message.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use parking_lot::Mutex;
use trunkline_core::connect::{Headers, Inbox, Transport};
use trunkline_core::{BoxFuture, CancellationToken};
use trunkline_proto::{
    Fault, Json, Message, MessageLimits, Method, Packet, Revision, RpcError, headers, scan,
};

use super::origin::{Origin, Request, Response};
use crate::wire::{self, EVENT_STREAM, JSON, METHOD, NAME, PROTOCOL_VERSION, SESSION_ID, Whole};

const BOTH_FORMATS: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");
const GOODBYE_TIME: Duration = Duration::from_secs(1);

pub(super) struct Http(Arc<Peer>);

pub(super) struct Peer {
    pub origin: Origin,
    pub inbox: Arc<Inbox>,
    pub session: Mutex<Session>,
    /// Where messages go, once the server has turned out to speak HTTP+SSE.
    pub old_sse: OnceLock<Uri>,
}

#[derive(Default)]
pub(super) struct Session {
    pub id: Option<HeaderValue>,
    pub revision: Option<Revision>,
    /// Ends the session's own stream.
    pub listening: CancellationToken,
}

impl Http {
    pub fn new(origin: Origin, inbox: Arc<Inbox>) -> Self {
        Self(Arc::new(Peer { origin, inbox, session: Mutex::default(), old_sse: OnceLock::new() }))
    }
}

impl Transport for Http {
    fn send<'a>(&'a self, message: &'a Message, headers: Headers) -> BoxFuture<'a, Result<(), RpcError>> {
        Box::pin(async move {
            let outcome = self.0.post(message, &headers).await;
            let refused_opening = |error: &RpcError| {
                headers.revision.is_none() && matches!(error.fault, Some(Fault::Http(400 | 404 | 405)))
            };
            match outcome {
                Err(refusal) if refused_opening(&refusal) && self.0.old_sse.get().is_none() => {
                    Box::pin(async {
                        self.0.open_old_sse().await.map_err(|_| refusal)?;
                        self.0.post(message, &headers).await
                    })
                    .await
                }
                outcome => outcome,
            }
        })
    }

    fn is_http(&self) -> bool {
        true
    }

    fn session_opened(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.0.listen())
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let session = std::mem::take(&mut *self.0.session.lock());
            if session.id.is_some() {
                let goodbye = self
                    .0
                    .origin
                    .fetch(http::Method::DELETE, None, |request| session.add_to(request.headers_mut()));
                let _ = tokio::time::timeout(GOODBYE_TIME, goodbye).await;
            }
        })
    }
}

impl Session {
    pub fn add_to(&self, headers: &mut HeaderMap) {
        name_session(headers, self.id.as_ref(), self.revision);
    }
}

fn name_session(headers: &mut HeaderMap, id: Option<&HeaderValue>, revision: Option<Revision>) {
    headers.extend(id.map(|id| (SESSION_ID, id.clone())));
    headers.extend(revision.map(|revision| (PROTOCOL_VERSION, HeaderValue::from_static(revision.as_str()))));
}

impl Peer {
    async fn fetch(
        &self,
        message: &Message,
        about: &Headers,
        session: Option<&HeaderValue>,
    ) -> Result<Response, RpcError> {
        let fill = |request: &mut Request| {
            *request.body_mut() = Whole(message.to_pieces());
            let headers = request.headers_mut();
            headers.insert(header::CONTENT_TYPE, JSON);
            headers.insert(header::ACCEPT, BOTH_FORMATS);
            match about.revision {
                Some(revision) if revision.is_modern() => mirror(message, about, headers),
                revision => name_session(headers, session, revision),
            }
        };
        self.origin.fetch(http::Method::POST, self.old_sse.get().cloned(), fill).await
    }

    async fn post(self: &Arc<Self>, message: &Message, about: &Headers) -> Result<(), RpcError> {
        let is_modern = about.revision.is_some_and(Revision::is_modern);
        let in_session = about.revision.is_some() && !is_modern;
        let session = in_session.then(|| {
            let mut session = self.session.lock();
            session.revision = about.revision;
            session.id.clone()
        });
        let session = session.flatten();
        let response = self.fetch(message, about, session.as_ref()).await?;
        let id = match message {
            Message::Request(id, _) => Some(id),
            _ => None,
        };
        if !response.status().is_success() {
            return Err(Box::pin(self.refusal(response, id, session.as_ref())).await);
        }
        if matches!(message, Message::Request(_, request) if request.method == Method::Initialize) {
            self.session.lock().id = response.headers().get(SESSION_ID).cloned();
        }
        let is_stream = wire::has_media_type(response.headers(), &EVENT_STREAM);
        let accepted = response.status() == 202 || self.old_sse.get().is_some();
        match id {
            Some(id) if is_stream => Box::pin(self.follow_response(response, id, !is_modern)).await,
            None if is_stream => Ok(()),
            _ => {
                let body = wire::read_body(response.into_body(), &self.inbox.limits().message).await;
                let Some(id) = id else { return Ok(()) };
                let body = body.map_err(|error| {
                    RpcError::fault(Fault::Lost, format_args!("the reply cannot be read: {error}"))
                })?;
                // A legacy server may take the request now, and reply on the session's stream.
                if !is_modern && (accepted || body.is_empty()) && !body.trim_ascii().starts_with(b"{") {
                    return Ok(());
                }
                self.inbox.receive(&body, Some(id));
                match self.inbox.is_waiting(id) && !accepted {
                    true => Err(RpcError::fault(
                        Fault::Lost,
                        format_args!("the response is not an MCP reply: {}", excerpt(&body)),
                    )),
                    false => Ok(()),
                }
            }
        }
    }

    /// An error status. With our id in its body it is the server's answer; without, a failure on the way.
    pub async fn refusal(
        &self,
        response: Response,
        id: Option<&Json>,
        session: Option<&HeaderValue>,
    ) -> RpcError {
        let (head, body) = response.into_parts();
        let limits = MessageLimits { max_bytes: 1 << 20, ..self.inbox.limits().message };
        let body = wire::read_body(body, &limits).await.unwrap_or_default();
        let status = head.status.as_u16();
        let (answered, mut error) = match scan(&body, &limits) {
            Ok(Packet::One(Message::Reply(about, Err(error)))) => {
                (about.is_some() && about.as_ref() == id, error)
            }
            _ => (false, RpcError::internal(excerpt(&body))),
        };
        // Many servers say 400 where the specification asks for 404.
        let forgotten = status == 404 || (status == 400 && error.message.to_lowercase().contains("session"));
        // An answer may be the tool's own, about some other session. Then the call has run.
        if session.is_some() && forgotten && !(answered && self.may_know(session).await) {
            error.fault = Some(Fault::SessionGone);
        } else if answered && matches!(status, 400 | 404) {
            return error;
        } else {
            error.fault = Some(Fault::Http(status));
        }
        error.message =
            format!("HTTP {}: {}", head.status, error.message).trim_end_matches([':', ' ']).into();
        error.challenge =
            head.headers.get(header::WWW_AUTHENTICATE).and_then(|value| value.to_str().ok()).map(Into::into);
        error
    }

    /// Whether the server may still have `session`, by what it says to a ping.
    async fn may_know(&self, session: Option<&HeaderValue>) -> bool {
        let ping = Message::Request("session-check".into(), trunkline_proto::Request::bare(Method::Ping));
        let about = Headers { revision: self.session.lock().revision, ..Headers::default() };
        let response = self.fetch(&ping, &about, session).await;
        !response.is_ok_and(|response| matches!(response.status().as_u16(), 400 | 404))
    }
}

fn mirror(message: &Message, about: &Headers, all: &mut HeaderMap) {
    let mut add = |name, text: &str| {
        if let Ok(value) = HeaderValue::from_str(text) {
            all.insert(name, value);
        }
    };
    if let Some(revision) = about.revision {
        add(PROTOCOL_VERSION, revision.as_str());
    }
    let (Message::Request(_, request) | Message::Notification(request)) = message else { return };
    add(METHOD, &headers::encode(request.method.as_str()));
    if let Some(name) = request.subject() {
        add(NAME, &headers::encode(&name));
    }
    for (name, text) in &about.mirrored {
        HeaderName::try_from(name).into_iter().for_each(|name| add(name, text));
    }
}

fn excerpt(body: &[u8]) -> String {
    trunkline_core::excerpt(body, 200).split_whitespace().collect::<Vec<_>>().join(" ")
}
