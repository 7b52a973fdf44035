//! Calling a server of either era. A [`Connection`] is a modern [`Service`], whatever the server speaks.

mod exchange;
mod handshake;
mod inbox;
mod legacy;
mod modern;
mod park;
mod questions;
mod stream;
mod tasks;
mod tool_facts;

use std::sync::Arc;

pub use inbox::Inbox;
pub(crate) use stream::StreamTransport;
pub use stream::over_stream;
use trunkline_proto::types::Implementation;
use trunkline_proto::{Capabilities, Json, Message, Method, Object, Reply, Request, Revision, RpcError};

use crate::{Answerer, BoxFuture, Context, Limits, Sealer, Service};

/// Carries messages to a server. Whatever comes back goes to the connection's [`Inbox`].
pub trait Transport: Send + Sync + 'static {
    /// Sends one message. On HTTP the future lasts as long as the response, and dropping it hangs up.
    fn send<'a>(&'a self, message: &'a Message, headers: Headers) -> BoxFuture<'a, Result<(), RpcError>>;

    /// Whether each request has its own HTTP exchange, with headers that mirror its body.
    fn is_http(&self) -> bool {
        false
    }

    /// A legacy handshake is complete, so the server may now have things to say by itself.
    fn session_opened(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::ready(()))
    }

    /// Ends the session, and stops the server if it is a child.
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// What an HTTP transport needs to know beside the message.
#[derive(Default)]
pub struct Headers {
    /// The revision in use, unless this is the handshake that settles it.
    pub revision: Option<Revision>,
    /// The `Mcp-Param-*` headers.
    pub mirrored: Vec<(String, String)>,
}

crate::opaque_debug!(Headers);

/// A way to reach a server, as often as needed.
pub trait Dial: Send + Sync {
    /// Starts the server, or prepares to talk to it.
    fn dial(&self, inbox: Arc<Inbox>) -> Result<Arc<dyn Transport>, RpcError>;
}

/// Sees each message that crosses a connection, and each line that is not one.
pub trait Tap: Send + Sync {
    /// A message was sent or received.
    fn message(&self, _sent: bool, _message: &Message) {}

    /// The server sent something that is no message.
    fn noise(&self, text: &str, _cause: &RpcError);

    /// A question was refused, because any of several clients may have caused it. `first` is the
    /// [`Context::client_key`] of the one that has waited longest.
    fn clients_collided(&self, _first: u64) {}
}

/// How to behave towards one server.
#[derive(Clone)]
pub struct Options {
    /// Our name and version.
    pub client_info: Implementation,
    /// What a legacy server is told that we can do. A modern one is told call by call.
    pub capabilities: Capabilities,
    /// Speak this revision, and do not probe.
    pub revision: Option<Revision>,
    /// The server was legacy last time, so try `initialize` first.
    pub expect_legacy: bool,
    /// Several users share this connection, so a message that names no call goes to nobody.
    pub shared: bool,
    /// Answers a legacy server's question about roots when no call is waiting.
    pub roots: Option<Arc<dyn Answerer>>,
    /// Bounds on the server.
    pub limits: Limits,
    /// Seals the tickets of parked calls.
    pub sealer: Sealer,
    /// Sees the traffic.
    pub tap: Option<Arc<dyn Tap>>,
}

crate::opaque_debug!(Options);

impl Default for Options {
    fn default() -> Self {
        Self {
            client_info: Implementation::new("trunkline", env!("CARGO_PKG_VERSION")),
            capabilities: Capabilities::default(),
            revision: None,
            expect_legacy: false,
            shared: false,
            roots: None,
            limits: Limits::default(),
            sealer: Sealer::default(),
            tap: None,
        }
    }
}

/// An open connection to a server. Dropping the last clone closes it.
#[derive(Clone)]
pub struct Connection(Arc<Link>);

crate::opaque_debug!(Connection);

struct Link {
    wire: exchange::Wire,
    revision: Revision,
    /// The result of `server/discover`, or of `initialize` in that form.
    discovery: Object,
    capabilities: Capabilities,
    tools: tool_facts::ToolFacts,
    legacy: legacy::State,
}

impl Connection {
    /// Reaches the server and finds out which revision it speaks.
    pub async fn open(dial: &dyn Dial, options: Options) -> Result<Self, RpcError> {
        let (wire, revision, discovery) = handshake::open(dial, options).await?;
        let capabilities = discovery.get_object("capabilities").into();
        let (tools, legacy) = Default::default();
        Ok(Self(Arc::new(Link { wire, revision, discovery, capabilities, tools, legacy })))
    }

    /// The revision in use.
    pub fn revision(&self) -> Revision {
        self.0.revision
    }

    /// What the server said of itself, in the form of a `server/discover` result.
    pub fn discovery(&self) -> &Object {
        &self.0.discovery
    }

    /// What the server can do.
    pub fn capabilities(&self) -> &Capabilities {
        &self.0.capabilities
    }

    /// Whether the server still answers within `patience`. An error is an answer too.
    pub async fn is_responsive(&self, patience: std::time::Duration) -> bool {
        let (link, cx) = (&self.0, Context::default());
        let probe = match link.revision.is_modern() {
            true => link.wire.stamp(Request::bare(Method::Discover), link.revision, &cx),
            false => Request::bare(Method::Ping),
        };
        let reply = tokio::time::timeout(patience, link.wire.exchange(probe, link.headers(), &cx)).await;
        reply.is_ok_and(|reply| reply.err().is_none_or(|error| error.fault.is_none()))
    }

    /// Tells a legacy server to ask for the roots again.
    pub async fn roots_changed(&self) {
        if !self.0.revision.is_modern() {
            let _ = self.0.wire.notify(Request::bare(Method::RootsChanged), self.0.headers()).await;
        }
    }

    /// Whether the connection has ended.
    pub fn is_closed(&self) -> bool {
        self.0.wire.inbox.closed.is_cancelled()
    }

    /// Waits until the connection ends, and says why it did.
    pub async fn closed(&self) -> RpcError {
        self.0.wire.inbox.ended().await
    }

    /// Ends the connection, and waits until a child has gone.
    pub async fn close(&self) {
        self.0.wire.close().await;
    }
}

impl Link {
    fn headers(&self) -> Headers {
        Headers { revision: Some(self.revision), mirrored: Vec::new() }
    }

    fn options(&self) -> &Options {
        &self.wire.inbox.options
    }
}

impl Service for Connection {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        match (&request.method, self.0.revision.is_modern()) {
            (Method::Discover, _) => Box::pin(std::future::ready(Ok(self.0.discovery.clone()))),
            (_, true) => Box::pin(self.call_modern(request, cx)),
            (_, false) => self.call_legacy(request, cx),
        }
    }
}

/// The number in one of our own ids. A few servers give it back as a string.
fn own_id(id: &Json) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}
