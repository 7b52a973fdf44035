//! Serving clients of either era. A transport hands in messages; the service sees modern calls.

mod modern;
mod notices;
mod questions;
mod saved;
mod session;
mod stream;
mod tasks;

use std::sync::Arc;

pub use modern::{ModernCall, claims_modern};
pub use session::{Session, Work};
pub use stream::serve_stream;
use trunkline_proto::types::Level;
use trunkline_proto::{Json, Message, Method, Notification, Request, Revision, keys};

use crate::{BoxFuture, Limits, Service, Sink, User};

/// A service, and the terms on which it is served.
#[derive(Clone)]
pub struct Host {
    /// What answers.
    pub service: Arc<dyn Service>,
    /// Bounds on each client.
    pub limits: Limits,
    /// The revisions on offer, newest first.
    pub revisions: Vec<Revision>,
    /// The `_meta` that each modern result gets: the server's name and version.
    pub signature: Option<Json>,
}

crate::opaque_debug!(Host);

impl Host {
    /// Serves `service` in every revision, with the default limits.
    pub fn new(service: impl Service) -> Self {
        Self {
            service: Arc::new(service),
            limits: Limits::default(),
            revisions: Revision::ALL.into(),
            signature: None,
        }
    }
}

/// A transport's way of sending a client anything but the reply that it is waiting for.
pub trait Outlet: Send + Sync + 'static {
    /// Queues a message without waiting. A client that has fallen too far behind is cut off.
    fn send(&self, message: &Message) {
        self.send_with(&|out| message.write(out));
    }

    /// Queues whatever `write` appends, which is one line of JSON.
    fn send_with(&self, write: &dyn Fn(&mut Vec<u8>));

    /// Whether a client is reading now.
    fn is_open(&self) -> bool {
        true
    }

    /// Whether it takes nothing more, as a call's stream after its reply.
    fn is_finished(&self) -> bool {
        false
    }

    /// Waits until the client has caught up.
    fn ready(&self) -> BoxFuture<'_, ()>;
}

/// A request as a transport received it.
pub struct Incoming {
    /// Its id.
    pub id: Json,
    /// What it asks.
    pub request: Request,
    /// Who sent it.
    pub user: Arc<User>,
    /// Where the messages that belong to it go.
    pub outlet: Arc<dyn Outlet>,
}

crate::opaque_debug!(Incoming);

/// The way back to one caller: it puts the caller's own token and id on what the service sends.
struct Caller {
    outlet: Arc<dyn Outlet>,
    progress_token: Option<Json>,
    subscription: Option<Json>,
    log_level: Option<Level>,
    /// Set for a legacy caller, whose session carries its questions.
    session: Option<Arc<Session>>,
}

impl Sink for Caller {
    fn notify(&self, mut notification: Notification) {
        match (&notification.method, &self.progress_token) {
            (Method::Progress, Some(token)) => notification.params.set(keys::PROGRESS_TOKEN, token.clone()),
            (Method::Progress, None) => return,
            (Method::Log, _) if !wants_log(self.log_level, &notification) => return,
            _ => {}
        }
        if let Some(id) = &self.subscription {
            notification.meta.set(keys::SUBSCRIPTION_ID, id.clone());
        }
        self.outlet.send(&Message::Notification(notification));
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.outlet.ready()
    }
}

fn wants_log(lowest: Option<Level>, log: &Notification) -> bool {
    let level = log.params.get("level").and_then(|level| level.decode().ok());
    lowest.is_some_and(|lowest| level.unwrap_or(Level::Info) >= lowest)
}

fn take_progress_token(request: &mut Request) -> Option<Json> {
    request.meta.remove(keys::PROGRESS_TOKEN).filter(|token| token.is_string() || token.is_number())
}
