//! An open connection to a copy of a server, and the right to use it for a call.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::TryFutureExt;
use trunkline_core::connect::Connection;
use trunkline_core::{BoxFuture, CancellationToken, Context, Limits, Service};
use trunkline_fleet::{Tenure, unpack_failure};
use trunkline_proto::{Fault, Object, Reply, Request, Revision, RpcError};

use super::screen::Screen;
use super::{Instance, relay};

/// The status with which a home turns a call away because the copy has moved on.
pub(super) const MOVED: u16 = 421;

pub(crate) struct Running {
    pub connection: Connection,
    /// What the server said of itself, without secrets.
    pub discovery: Object,
    pub(super) screen: Arc<Screen>,
    /// What the server itself speaks. Nodes speak the modern revision to each other.
    pub revision: Revision,
    pub place: Place,
    /// Fires when new calls belong on another connection. Those in progress finish on this one.
    pub superseded: CancellationToken,
}

/// Where a copy runs, in a fleet.
pub(crate) enum Place {
    /// It is this node's alone: there is no fleet, or nothing in the copy that another node could need.
    Private,
    /// Here, for all nodes.
    Home { node: Arc<str>, has_diverged: AtomicBool },
    /// On another node. `is_fresh` says that it lists what a new copy would.
    Borrowed { node: Arc<str>, is_fresh: bool },
}

impl Running {
    /// A connection to the server itself. With a `tenure`, this node is its home.
    pub(super) fn direct(connection: Connection, screen: &Arc<Screen>, tenure: Option<Tenure>) -> Self {
        let (place, superseded) = match tenure {
            Some(Tenure { node, ended }) => {
                (Place::Home { node, has_diverged: false.into() }, ended.child_token())
            }
            None => (Place::Private, CancellationToken::new()),
        };
        let (revision, discovery) = (connection.revision(), screen.discovery(&connection));
        Self { connection, discovery, screen: screen.clone(), revision, place, superseded }
    }

    pub fn node(&self) -> Option<&str> {
        match &self.place {
            Place::Private => None,
            Place::Home { node, .. } | Place::Borrowed { node, .. } => Some(node),
        }
    }

    pub fn is_borrowed(&self) -> bool {
        matches!(self.place, Place::Borrowed { .. })
    }

    pub fn has_moved(&self) -> bool {
        self.node().is_some() && self.superseded.is_cancelled()
    }

    fn failure_at_home(&self, error: RpcError) -> RpcError {
        if error.fault == Some(Fault::Lost) {
            return RpcError::fault(Fault::Lost, "the node that ran it is gone");
        }
        let mut error = unpack_failure(error);
        if error.status.take_if(|status| *status == MOVED).is_some() {
            self.superseded.cancel();
        }
        error
    }
}

impl Service for Running {
    fn call(&self, mut request: Request, mut cx: Context) -> BoxFuture<'_, Reply> {
        if !self.is_borrowed() {
            return Box::pin(self.screen.call(&self.connection, request, cx));
        }
        // Its home screens it.
        relay::depart(&mut request, &mut cx);
        Box::pin(self.connection.call(request, cx).map_err(|error| self.failure_at_home(error)))
    }
}

/// A connection in use. While any is held, its server is not stopped for idleness or by a reload.
pub(crate) struct Lease {
    pub instance: Arc<Instance>,
    pub running: Arc<Running>,
}

impl Lease {
    pub(super) fn new(instance: &Arc<Instance>, running: Arc<Running>) -> Self {
        instance.calls.fetch_add(1, Relaxed);
        Self { instance: instance.clone(), running }
    }

    pub fn server(&self) -> &str {
        self.instance.upstream.name()
    }

    pub fn limits(&self) -> &Limits {
        &self.instance.upstream.limits
    }

    pub async fn call(&self, request: Request, cx: Context) -> Reply {
        if self.is_borrowed() || !request.method.may_ask() {
            return self.send(request, cx).await;
        }
        let open = &self.instance.upstream.around.open_questions;
        let client = cx.client_key();
        let asker = request.params.get("requestState").and_then(|state| open.answered(self, client, state));
        let lease = asker.as_ref().unwrap_or(self);
        let result = lease.send(request, cx).await?;
        if let Some(state) = result.get("requestState").filter(|state| state.is_string()) {
            open.asked(lease, client, state);
        }
        Ok(result)
    }

    async fn send(&self, request: Request, cx: Context) -> Reply {
        let fleet = self.instance.upstream.around.setup.fleet.as_ref();
        let questions =
            fleet.filter(|_| matches!(self.place, Place::Home { .. })).map(|fleet| &fleet.questions);
        let resumed = questions.and_then(|_| request.params.get("requestState").cloned());
        let reply = self.running.call(request, cx).await;
        if let Some(questions) = questions {
            resumed.into_iter().for_each(|state| questions.answered(state.text()));
            let asked = reply.as_ref().ok().and_then(|result| result.get("requestState"));
            asked.into_iter().for_each(|state| questions.asked(state.text()));
        }
        reply.map_err(|error| {
            if error.fault == Some(Fault::TimedOut) {
                self.instance.suspect.notify_one();
            }
            if error.fault.is_some() { self.instance.explain(error) } else { error }
        })
    }
}

impl Service for Lease {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        Box::pin(Self::call(self, request, cx))
    }
}

impl Deref for Lease {
    type Target = Running;

    fn deref(&self) -> &Running {
        &self.running
    }
}

impl Clone for Lease {
    fn clone(&self) -> Self {
        Self::new(&self.instance, self.running.clone())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.instance.used.store(true, Relaxed);
        self.instance.calls.fetch_sub(1, Relaxed);
    }
}
