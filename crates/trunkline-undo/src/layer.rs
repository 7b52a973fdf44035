//! The layer that covers calls.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use trunkline_config::settings::UndoSettings;
use trunkline_core::{BoxFuture, Context, Layer, Next, random_id};
use trunkline_proto::{Fault, Reply, Request, RpcError};
use trunkline_store::now_ms;

use crate::scan::Purpose;
use crate::{Call, Result, Undo, UndoError, at};

/// A server that was cut off may still be writing. Its turn lasts until the folder is quiet this long.
const QUIET: Duration = Duration::from_secs(2);
const MAX_QUIET_WAITS: usize = 15;

tokio::task_local! {
    static CALL_ID: String;
}

/// Has an [`UndoLayer`] within `call` record its changes under `id`, and not under one of its own.
pub async fn with_call_id<T>(id: String, call: impl Future<Output = T>) -> T {
    CALL_ID.scope(id, call).await
}

/// The id that [`with_call_id`] has set, to hand on with a call that another process will cover.
pub fn call_id() -> Option<String> {
    CALL_ID.try_with(Clone::clone).ok()
}

/// Records the changes of each tool call that is not read-only. A call that cannot be covered is refused.
pub struct UndoLayer {
    undo: Undo,
    settings: UndoSettings,
    folders: HashMap<String, Arc<[PathBuf]>>,
}

impl UndoLayer {
    /// A layer that covers no server yet.
    pub fn new(undo: Undo, settings: UndoSettings) -> Self {
        Self { undo, settings, folders: HashMap::new() }
    }

    /// Covers the calls to `server` in these folders too. One that does not exist yet counts as empty.
    pub fn cover(&mut self, server: &str, folders: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        let mut all = self.folders.get(server).map_or_else(Vec::new, |known| known.to_vec());
        for folder in folders {
            let folder = real(&std::path::absolute(&folder).map_err(at(&folder))?);
            if folder.exists() {
                folder.read_dir().map_err(at(&folder))?;
            }
            all.push(folder);
        }
        all.sort();
        all.dedup_by(|inner, outer| inner.starts_with(outer));
        self.folders.insert(server.into(), all.into());
        Ok(())
    }

    async fn covered(
        &self,
        folders: &Arc<[PathBuf]>,
        request: Request,
        mut cx: Context,
        next: Next<'_>,
    ) -> Reply {
        let refusal = |error: UndoError| {
            RpcError::internal(format_args!(
                "{} was not run, since it could not be undone: {error}",
                next.target.name
            ))
        };
        let _turn = tokio::select! {
            turn = self.undo.turns.take(folders, &self.settings) => turn.map_err(refusal)?,
            () = cx.cancel.cancelled() => return Err(RpcError::cancelled()),
        };
        let id = call_id().unwrap_or_else(random_id);
        let call = Call { id, time: now_ms(), user: cx.user.name.clone(), tool: next.target.name.clone() };
        let journal = self.undo.journal().await.map_err(refusal)?;
        journal.begin(&call, folders, &self.settings).await.map_err(refusal)?;
        self.undo.claim(&call.id, &self.settings).await;

        // A task would go on working after its call has returned.
        cx.capabilities = cx.capabilities.with_tasks(false);
        let reply =
            if cx.cancel.is_cancelled() { Err(RpcError::cancelled()) } else { next.call(request, cx).await };

        let is_cut_off = |error: &RpcError| matches!(error.fault, Some(Fault::Cancelled | Fault::TimedOut));
        if let Err(error) = self.end(&call.id, folders, reply.as_ref().is_err_and(is_cut_off)).await {
            tracing::warn!("the changes of call {} will be recorded before the next call: {error}", call.id);
        }
        reply
    }

    async fn end(&self, id: &str, folders: &Arc<[PathBuf]>, is_cut_off: bool) -> Result<()> {
        let journal = self.undo.journal().await?;
        let owned = || (id.to_owned(), folders.clone(), self.settings.clone());
        for _ in 0..if is_cut_off { MAX_QUIET_WAITS } else { 0 } {
            tokio::time::sleep(QUIET).await;
            let (id, folders, settings) = owned();
            let scan = journal.write(move |session| {
                folders.iter().map(|folder| session.scan(folder, Purpose::Credit(&id), &settings)).sum()
            });
            if matches!(scan.await?, 0_usize) {
                break;
            }
        }
        let (id, folders, settings) = owned();
        journal
            .write(move |session| folders.iter().try_for_each(|folder| session.close(&id, folder, &settings)))
            .await
    }
}

impl Layer for UndoLayer {
    fn call<'a>(&'a self, request: Request, cx: Context, next: Next<'a>) -> BoxFuture<'a, Reply> {
        let target = next.target;
        match self.folders.get(&target.server).filter(|_| !target.only_reads()) {
            Some(folders) => Box::pin(self.covered(folders, request, cx, next)),
            None => next.call(request, cx),
        }
    }

    fn runs_beside_server(&self) -> bool {
        true
    }
}

/// An absolute path with the links resolved in as much of it as exists.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real(parent).join(name),
        _ => path.into(),
    })
}
