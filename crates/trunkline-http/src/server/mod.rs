//! Serving on HTTP. An [`Endpoint`] is one MCP URL and mounts anywhere; a [`Site`] listens by itself.

mod body;
mod call;
mod connection;
mod feed;
mod guard;
mod handing_over;
mod legacy;
mod listener;
mod lobby;
mod modern;
mod roaming;
mod sessions;
mod site;
mod standing;
#[cfg(feature = "server-tls")]
mod tls;
mod upload;

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Poll;
use std::time::Duration;

pub use body::{Body, Response, refusal, text};
pub use guard::Guard;
use http::{Method, Request, header};
pub use roaming::{Directory, Found, holder_is_gone};
pub use site::Site;
#[cfg(feature = "server-tls")]
pub use tls::Tls;
use tokio_util::task::TaskTracker;
use trunkline_core::accept::{Host, claims_modern};
use trunkline_core::{BoxFuture, CancellationToken, User};
use trunkline_proto::{Message, Packet, Revision, RpcError, Unreadable, keys, scan};

use crate::wire::{self, JSON, PROTOCOL_VERSION, SESSION_ID};

/// How an endpoint treats its clients.
#[derive(Clone)]
pub struct Options {
    /// Who gets in.
    pub guard: Guard,
    /// The longest silence on a response before a comment is sent to keep proxies from closing it.
    pub heartbeat: Duration,
    /// How long a legacy session lasts without a request or an open stream.
    pub session_idle: Duration,
    /// The most legacy sessions of one user.
    pub max_sessions: usize,
    /// The most bytes in one user's requests in progress. Those of up to 64 KiB are not counted.
    pub max_pending_bytes: usize,
    /// The most connections to a [`Site`] that have shown no token. Past that, the oldest is closed.
    pub max_anonymous_connections: usize,
    /// How many bytes of a legacy stream are kept for a client that reconnects.
    pub replay_bytes: usize,
    /// How long calls in progress may take to finish at shutdown.
    pub drain_time: Duration,
    /// How long a [`Site`] goes on serving at shutdown with `/readyz` failing, for a balancer to notice.
    pub drain_notice: Duration,
    /// Lets several processes serve the same legacy sessions.
    pub directory: Option<Arc<dyn Directory>>,
    /// What a proxy in front puts before our paths, such as `/gateway`.
    pub public_path: String,
}

trunkline_core::opaque_debug!(Options);

impl Default for Options {
    fn default() -> Self {
        Self {
            guard: Guard::default(),
            heartbeat: Duration::from_secs(15),
            session_idle: Duration::from_secs(1800),
            max_sessions: 20_000,
            max_pending_bytes: 512 << 20,
            max_anonymous_connections: 1024,
            replay_bytes: 256 << 10,
            drain_time: Duration::from_secs(30),
            drain_notice: Duration::ZERO,
            directory: None,
            public_path: String::new(),
        }
    }
}

/// One MCP URL, for clients of both eras. It is a tower service, so it mounts in an axum application.
#[derive(Clone)]
pub struct Endpoint {
    host: Arc<Host>,
    shared: Arc<Shared>,
}

trunkline_core::opaque_debug!(Endpoint);

struct Shared {
    options: Options,
    sessions: sessions::Table,
    releases: handing_over::Releases,
    pending: upload::Pending,
    /// Shutdown has begun: `/readyz` fails, and no connection is kept for another request.
    is_leaving: AtomicBool,
    /// Streams that would never end by themselves end now.
    draining: CancellationToken,
    /// Time is up: the calls that remain are cancelled.
    stopping: CancellationToken,
    /// Connections, and calls that have left theirs.
    tasks: TaskTracker,
}

impl Endpoint {
    /// An endpoint for `host`.
    pub fn new(host: Host, options: Options) -> Self {
        let (sessions, releases, pending, is_leaving, draining, stopping, tasks) = Default::default();
        let shared = Shared { options, sessions, releases, pending, is_leaving, draining, stopping, tasks };
        Self { host: Arc::new(host), shared: Arc::new(shared) }
    }

    /// Answers one HTTP request, after checking its Host, Origin and token.
    pub async fn handle<B: RequestBody>(&self, request: Request<B>) -> Response {
        self.admit(request, &self.host, false).await
    }

    /// Ends the streams that would never end by themselves. An application that has mounted the
    /// endpoint calls this when it begins to shut down, or it would wait for them for ever.
    pub fn drain(&self) {
        self.shared.draining.cancel();
    }

    async fn admit<B: RequestBody>(&self, request: Request<B>, host: &Arc<Host>, old_sse: bool) -> Response {
        let guard = &self.shared.options.guard;
        let (head, body) = request.into_parts();
        let cross_origin = guard.cross_origin(&head.headers);
        let outcome = async {
            guard.check_address(&head)?;
            if head.method == Method::OPTIONS && cross_origin.is_some() {
                return Ok(guard::preflight(&head.headers));
            }
            let visit = Visit {
                shared: &self.shared,
                host,
                user: guard.authenticate(&head.headers).await?,
                head: &head,
            };
            head.extensions.get().into_iter().for_each(lobby::Pass::stamp);
            match head.method {
                Method::POST => visit.post(body).await,
                Method::GET | Method::DELETE if head.headers.contains_key(SESSION_ID) => {
                    Box::pin(visit.visit_session()).await
                }
                Method::GET if old_sse => Box::pin(visit.open_old_sse()).await,
                _ => Err(RpcError::invalid_request("MCP requests are sent by POST").with_status(405)),
            }
        };
        let mut response = outcome.await.unwrap_or_else(|error| refusal(None, error));
        if let Some(origin) = cross_origin {
            guard::allow_cross_origin(origin, response.headers_mut());
        }
        response
    }
}

/// Any request body that hyper or axum gives.
pub trait RequestBody: http_body::Body<Data: Send, Error: std::fmt::Display + Send> + Send + 'static {}

impl<B: http_body::Body<Data: Send, Error: std::fmt::Display + Send> + Send + 'static> RequestBody for B {}

impl<B: RequestBody> tower_service::Service<Request<B>> for Endpoint {
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let endpoint = self.clone();
        Box::pin(async move { Ok(endpoint.handle(request).await) })
    }
}

/// An HTTP request that has been let in.
struct Visit<'a> {
    shared: &'a Arc<Shared>,
    host: &'a Arc<Host>,
    user: Arc<User>,
    head: &'a http::request::Parts,
}

impl Visit<'_> {
    async fn post<B: RequestBody>(&self, body: B) -> Result<Response, RpcError> {
        let (headers, limits) = (&self.head.headers, &self.host.limits.message);
        if !wire::has_media_type(headers, &JSON) {
            return Err(RpcError::invalid_request("Content-Type must be application/json").with_status(415));
        }
        let body = self.upload(body).await?;
        let packet = scan(&body, limits);
        let old_sse = self.head.uri.query().and_then(|query| query.strip_prefix(legacy::OLD_SSE_QUERY));
        let hold = match self.shared.options.directory.as_deref() {
            Some(directory) => {
                let id = old_sse.or(self.joined_session(&packet));
                match Box::pin(self.reach_session(directory, id, body, Some(&packet))).await {
                    ControlFlow::Break(response) => return Ok(response),
                    ControlFlow::Continue(hold) => hold,
                }
            }
            None => {
                drop(body);
                None
            }
        };
        if let Some(session) = old_sse {
            return self.post_old_sse(session, packet);
        }
        let call = match packet {
            Ok(Packet::One(Message::Request(id, request))) if self.is_modern(&request) => {
                match self.begin_modern(id.clone(), request) {
                    Ok(call) => call,
                    Err(error) => return Ok(refusal(Some(id), error)),
                }
            }
            Err(unreadable) if !unreadable.is_reply => return Ok(refusal(unreadable.id, *unreadable.error)),
            packet => match self.begin_legacy(packet) {
                Ok(call) => call,
                Err(response) => return Ok(*response),
            },
        };
        drop(hold);
        Ok(call.respond(self).await)
    }

    /// The session that a POST belongs to. An opening or modern request belongs to none, whatever its headers say.
    fn joined_session(&self, packet: &Result<Packet, Unreadable>) -> Option<&str> {
        match packet {
            Ok(Packet::One(Message::Request(_, request)))
                if request.method == trunkline_proto::Method::Initialize || claims_modern(request) =>
            {
                None
            }
            _ => self.header(&SESSION_ID),
        }
    }

    fn is_modern(&self, request: &trunkline_proto::Request) -> bool {
        let may_open = request.method == trunkline_proto::Method::Initialize;
        let needs_no_session = || {
            let modern_header = self
                .header(&PROTOCOL_VERSION)
                .is_some_and(|name| Revision::parse(name).is_none_or(Revision::is_modern));
            !may_open && (modern_header || request.meta.has(keys::PROTOCOL_VERSION))
        };
        claims_modern(request) || (!self.head.headers.contains_key(SESSION_ID) && needs_no_session())
    }

    fn header(&self, name: &http::HeaderName) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    /// A client that names its formats and leaves streams out gets only the reply.
    fn takes_streams(&self) -> bool {
        let mut formats = self
            .head
            .headers
            .get_all(header::ACCEPT)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .peekable();
        formats.peek().is_none() || formats.any(|format| format.contains("text/") || format.contains("*/*"))
    }
}
