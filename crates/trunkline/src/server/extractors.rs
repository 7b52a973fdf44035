//! The small things that a handler can take from its call.

use std::any::{TypeId, type_name};
use std::sync::Arc;

use serde::Serialize;
use trunkline_core::CancellationToken;
use trunkline_core::sync::Mutex;
use trunkline_proto::types::{Content, Level, LogMessage, ProgressReport};
use trunkline_proto::{Json, Method, Object, Request, RpcError, keys};

use crate::{Call, FromCall, Result, Server};

/// A value that was given to [`Server::state`].
pub struct State<T>(pub Arc<T>);

trunkline_core::opaque_debug!(State<T>);

impl<T> std::ops::Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + Sync + 'static> State<T> {
    fn of(server: &Server) -> Result<Self> {
        let found = server.0.states.get(&TypeId::of::<T>()).and_then(|value| value.clone().downcast().ok());
        found.map(Self).ok_or_else(|| {
            format!("it takes `State<{}>`: give one to `Server::state`", type_name::<T>()).into()
        })
    }
}

impl<T: Send + Sync + 'static> FromCall for State<T> {
    fn from_call(call: &Call) -> Result<Self> {
        Self::of(&call.0.server)
    }

    fn check(server: &Server) -> Result<()> {
        Self::of(server).map(drop)
    }
}

/// Says whether the caller has given up. A handler is never stopped from outside, so it can end cleanly.
#[derive(Clone)]
pub struct Cancel(CancellationToken);

trunkline_core::opaque_debug!(Cancel);

impl Cancel {
    /// Whether the caller has given up.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Waits until the caller gives up.
    pub async fn cancelled(&self) {
        self.0.cancelled().await;
    }

    /// Runs `work`, but drops it and fails if the caller gives up first.
    pub async fn or<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        Ok(self.0.run_until_cancelled(work).await.ok_or_else(RpcError::cancelled)?)
    }
}

impl FromCall for Cancel {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(Self(call.0.cx.cancel.clone()))
    }
}

/// Tells the caller how far the work has come, if it wants to know.
///
/// Each method waits while the caller is behind in reading.
pub struct Progress {
    call: Call,
    last: Mutex<Option<ProgressReport>>,
}

trunkline_core::opaque_debug!(Progress);

impl Progress {
    /// Reports `done` out of `total`.
    pub async fn report(&self, done: f64, total: impl Into<Option<f64>>) {
        self.send(Some((done, total.into())), None, None).await;
    }

    /// Reports `done` out of `total`, and what is going on.
    pub async fn report_with(&self, done: f64, total: impl Into<Option<f64>>, message: impl Into<String>) {
        self.send(Some((done, total.into())), Some(message.into()), None).await;
    }

    /// Sends a piece of the output early. Most clients ignore it, so the result must still be whole.
    pub async fn chunk(&self, piece: impl Into<Content>) {
        self.send(None, None, Some(piece.into())).await;
    }

    async fn send(&self, stand: Option<(f64, Option<f64>)>, message: Option<String>, chunk: Option<Content>) {
        let cx = &self.call.0.cx;
        let Some(sink) = cx.sink.as_ref().filter(|_| cx.wants_progress) else { return };
        // Nothing more may be sent about a call that was cancelled.
        if cx.cancel.run_until_cancelled(sink.ready()).await.is_none() {
            return;
        }
        let mut last = self.last.lock();
        let (done, total) = stand.unwrap_or((0.0, last.as_ref().and_then(|last| last.total)));
        // The specification wants each report greater than the last, even one that only carries a chunk.
        let least = last.as_ref().map_or(0.0, |last| last.progress + last.progress.max(1.0) * 1e-12);
        let report = last.insert(ProgressReport { progress: done.max(least), total, message });
        let mut notification = Request::new(Method::Progress, Object::of(report));
        notification.meta = Object::new().with_some(keys::CHUNK, chunk.as_ref().map(Json::of));
        sink.notify(notification);
    }
}

impl FromCall for Progress {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(Self { call: call.clone(), last: Mutex::default() })
    }
}

/// Sends log messages to the caller, at the levels that it has asked for.
#[derive(Clone)]
pub struct Log(Call);

trunkline_core::opaque_debug!(Log);

impl Log {
    /// Logs text, or any data.
    pub fn at(&self, level: Level, data: impl Serialize) {
        let cx = &self.0.0.cx;
        if cx.log_level.is_some_and(|lowest| level >= lowest) && !cx.cancel.is_cancelled() {
            let message =
                LogMessage { level, logger: None, data: Some(Json::encode(&data).unwrap_or(Json::NULL)) };
            cx.notify(Request::new(Method::Log, Object::of(&message)));
        }
    }

    /// Logs at the level `info`.
    pub fn info(&self, data: impl Serialize) {
        self.at(Level::Info, data);
    }

    /// Logs at the level `warning`.
    pub fn warn(&self, data: impl Serialize) {
        self.at(Level::Warning, data);
    }
}

impl FromCall for Log {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(Self(call.clone()))
    }
}
