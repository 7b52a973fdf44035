//! A legacy session as data, so that another process can carry it on.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trunkline_proto::types::{Filter, Level, Task};
use trunkline_proto::{Capabilities, Json, Method, Object, Request, Revision, RpcError};

use super::Session;
use super::session::Handshake;
use crate::{Context, Sink, listen};

/// How much of the results that only the session holds is saved, newest first.
const MAX_RESULT_BYTES: usize = 1 << 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct Saved {
    revision: String,
    capabilities: Json,
    client_info: Option<Json>,
    log_level: Level,
    subscriptions: Vec<String>,
    tasks: Vec<(String, Option<Task>)>,
}

/// A tool call is served here only when it is asked for as a task.
pub(super) fn changes_session(method: &Method) -> bool {
    use Method::{CallTool, CancelTask, Initialize, SetLevel, Subscribe, Unsubscribe};
    matches!(method, Initialize | SetLevel | Subscribe | Unsubscribe | CallTool | CancelTask)
}

impl Session {
    /// Whether the client has changed the session since [`Session::save`].
    pub fn is_unsaved(&self) -> bool {
        self.state.lock().is_unsaved
    }

    /// What [`Session::save`] gave could not be kept.
    pub fn mark_unsaved(&self) {
        self.state.lock().is_unsaved = true;
    }

    /// All that outlasts a call, once the client has sent `initialize`.
    pub fn save(&self) -> Option<Json> {
        let mut state = self.state.lock();
        state.is_unsaved = false;
        let Handshake { revision, capabilities, client_info } = state.handshake.clone()?;
        let mut room = MAX_RESULT_BYTES;
        let fits = |(_, task): &&(String, Option<Task>)| {
            let size = task.as_ref().and_then(|task| task.result.as_ref()).map_or(0, Object::size_hint);
            room.checked_sub(size).map(|left| room = left).is_some()
        };
        Some(Json::of(&Saved {
            revision: revision.to_string(),
            capabilities: capabilities.as_json().clone(),
            client_info,
            log_level: state.log_level,
            subscriptions: state.subscriptions.keys().cloned().collect(),
            tasks: state.tasks.0.iter().rev().filter(fits).cloned().collect(),
        }))
    }

    /// Carries on from what [`Session::save`] gave. Questions are numbered after `last_id`, so that a late
    /// answer to the former holder matches none.
    ///
    /// Changes may have passed unheard during the move, so the client is told that all it follows has changed.
    pub fn restore(self: &Arc<Self>, saved: &Json, last_id: u64) -> Result<(), RpcError> {
        let saved: Saved = saved.decode()?;
        let revision = Revision::parse(&saved.revision)
            .ok_or_else(|| RpcError::unsupported_version(&saved.revision, &self.host.revisions))?;
        let capabilities = Capabilities::new(saved.capabilities).unwrap_or_default();
        let mut state = self.state.lock();
        state.handshake = Some(Handshake { revision, capabilities, client_info: saved.client_info });
        state.log_level = saved.log_level;
        state.questions.number_after(last_id);
        state.tasks.0 = saved.tasks.into_iter().rev().collect();
        for uri in saved.subscriptions {
            let mut cx = self.context(&state, self.user.clone(), true);
            cx.cancel = self.link.closed.child_token();
            state.subscriptions.insert(uri.clone(), cx.cancel.clone());
            tokio::spawn(cx.cancel.clone().run_until_cancelled_owned(self.clone().subscribe_again(uri, cx)));
        }
        drop(state);
        for change in [Method::ToolsChanged, Method::PromptsChanged, Method::ResourcesChanged] {
            self.notice_sink().notify(Request::bare(change));
        }
        Ok(())
    }

    /// The client will not ask again, so this goes on trying while the resource's server is away.
    async fn subscribe_again(self: Arc<Self>, uri: String, cx: Context) {
        let (filter, mut pause) = (Filter::resources([uri.clone()]), Duration::from_millis(250));
        loop {
            let attempt = Context { cancel: cx.cancel.child_token(), ..cx.clone() };
            let stop = attempt.cancel.clone();
            match listen(self.host.service.clone(), &filter, attempt, self.notice_sink()).await {
                Ok((agreed, _)) if !agreed.resource_subscriptions.is_empty() => break,
                _ => stop.cancel(),
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        self.notice_sink().notify(Request::new(Method::ResourceUpdated, Object::new().with("uri", uri)));
    }
}
