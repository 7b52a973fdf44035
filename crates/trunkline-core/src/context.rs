use std::any::Any;
use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxBuildHasher;
use trunkline_proto::headers::Received;
use trunkline_proto::types::Level;
use trunkline_proto::{Capabilities, Json, Notification, Reply, Request, Revision};

use crate::connect::Options;
use crate::{BoxFuture, CancellationToken, User};

/// Who is calling, and the ways back to them while the call runs.
#[derive(Clone)]
#[non_exhaustive]
pub struct Context {
    /// The revision that the caller speaks. Only the adapters have reason to look.
    pub revision: Revision,
    /// What the caller can do.
    pub capabilities: Capabilities,
    /// The caller's own word on its name and version.
    pub client_info: Option<Json>,
    /// The lowest level of log message that the caller wants, if it wants any.
    pub log_level: Option<Level>,
    /// Whether the caller wants progress reports.
    pub wants_progress: bool,
    /// The authenticated user.
    pub user: Arc<User>,
    /// The caller's session or stdio connection, if it has one.
    pub client: Option<Arc<ClientLink>>,
    /// Fires when the caller gives up.
    pub cancel: CancellationToken,
    /// Where notifications for this call go.
    pub sink: Option<Arc<dyn Sink>>,
    /// Who answers questions while this call waits. Without one, a service returns `input_required`.
    pub answerer: Option<Arc<dyn Answerer>>,
    /// The `Mcp-Param-*` headers, if the transport requires them.
    pub mirrored: Option<Vec<Received>>,
    /// What earlier layers have to tell the later ones.
    pub extensions: Extensions,
}

crate::opaque_debug!(Context);

/// Values by their type, for one call.
#[derive(Clone, Default)]
pub struct Extensions(Vec<Arc<dyn Any + Send + Sync>>);

crate::opaque_debug!(Extensions);

impl Extensions {
    /// Adds a value, which hides any earlier one of its type.
    pub fn insert<T: Any + Send + Sync>(&mut self, value: Arc<T>) {
        self.0.push(value);
    }

    /// The value of this type.
    pub fn get<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.0.iter().rfind(|value| value.is::<T>())?.clone().downcast().ok()
    }
}

/// A client that stays for more than one request.
pub struct ClientLink {
    /// Unique within this process.
    pub id: u64,
    /// Fires when the client has gone.
    pub closed: CancellationToken,
    /// Ticks when the client says that its roots have changed.
    pub roots_changed: tokio::sync::Notify,
    /// Asks the client a question that belongs to no call.
    pub answerer: Arc<dyn Answerer>,
}

crate::opaque_debug!(ClientLink);

/// Takes a call's notifications. It adds the caller's own progress token or subscription id.
pub trait Sink: Send + Sync {
    /// Queues a notification without waiting. A receiver that has fallen too far behind is cut off.
    fn notify(&self, notification: Notification);

    /// Waits until the receiver has room, for senders that can slow down.
    fn ready(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::ready(()))
    }
}

impl<F: Fn(Notification) + Send + Sync> Sink for F {
    fn notify(&self, notification: Notification) {
        self(notification);
    }
}

/// Answers elicitation, sampling and roots questions. Dropping the future withdraws the question.
pub trait Answerer: Send + Sync {
    /// Asks one question.
    fn answer(&self, question: Request) -> BoxFuture<'_, Reply>;
}

impl Context {
    /// A call by `user` that takes no notifications and answers no questions.
    pub fn new(user: Arc<User>) -> Self {
        Self {
            revision: Revision::LATEST,
            capabilities: Capabilities::default(),
            client_info: None,
            log_level: None,
            wants_progress: false,
            user,
            client: None,
            cancel: CancellationToken::new(),
            sink: None,
            answerer: None,
            mirrored: None,
            extensions: Extensions::default(),
        }
    }

    /// What tells one client of a user from another: its session, or without one its `clientInfo`.
    pub fn client_key(&self) -> u64 {
        // A client that names none is passed on under our name, and must have the same key at the next node.
        static OURS: LazyLock<Json> = LazyLock::new(|| Json::of(&Options::default().client_info));
        match &self.client {
            Some(client) => client.id,
            None => FxBuildHasher.hash_one(self.client_info.as_ref().unwrap_or(&OURS).as_bytes()),
        }
    }

    /// Sends the caller a notification, if it takes any.
    pub fn notify(&self, notification: Notification) {
        if let Some(sink) = &self.sink {
            sink.notify(notification);
        }
    }

    /// The same call, from a caller that takes tasks.
    #[must_use]
    pub fn with_tasks(mut self) -> Self {
        self.capabilities = self.capabilities.with_tasks(true);
        self
    }

    /// The same caller, for work that outlives this call or is done on the side.
    #[must_use]
    pub fn aside(&self) -> Self {
        Self {
            revision: self.revision,
            capabilities: self.capabilities.clone(),
            client_info: self.client_info.clone(),
            client: self.client.clone(),
            ..Self::new(self.user.clone())
        }
    }
}

impl Default for Context {
    fn default() -> Self {
        Self::new(User::local())
    }
}
