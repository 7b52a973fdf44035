//! Records what each call changes in a folder, and takes it back.
//!
//! A folder is compared with its index before and after each call, so it does not matter which
//! server made a change, or how. Calls take turns in a folder, across processes too.

mod contents;
mod history;
mod journal;
mod layer;
mod node;
mod plan;
mod platform;
mod restore;
mod scan;
mod tree;
mod turn;
mod whereabouts;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use trunkline_config::settings::UndoSettings;
use trunkline_core::User;
use trunkline_proto::RpcError;
use trunkline_store::Store;

pub use history::Call;
use journal::Journal;
pub use layer::{UndoLayer, call_id, with_call_id};
pub use plan::{Effect, Preview, Step};
use turn::Turns;
use whereabouts::Whereabouts;

/// Why a call cannot be covered or undone.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UndoError {
    /// Nothing is recorded under this id.
    #[error(
        "nothing to undo for {0}: it changed no file in an `undo` folder, or is older than `undo.keepDays`"
    )]
    Unknown(String),
    /// Another node has the folder, and the records.
    #[error(
        "call {call} ran on the machine {machine:?}, with the state folder {state:?}. \
         Run `trunkline undo` there, or with that node's own address as --url"
    )]
    Elsewhere {
        /// The call's id.
        call: String,
        /// The name of that node's machine.
        machine: String,
        /// Its state folder.
        state: String,
    },
    /// These have changed since the call, so undoing it would lose later work.
    #[error("nothing was undone, because of later changes to {0:?}. Undo the later calls first")]
    ChangedSince(Vec<PathBuf>),
    /// The content of a file does not fit.
    #[error(
        "{0:?} does not fit in `undo.quotaBytes`. Raise that, or free room with `trunkline undo --prune DAYS`"
    )]
    Quota(PathBuf),
    /// A folder has too many files.
    #[error("{0:?} has more files than `undo.maxFiles`. Raise that, or name a narrower folder")]
    TooManyFiles(PathBuf),
    /// Other calls kept the folder for too long.
    #[error("other calls have been busy in its folders for longer than `undo.waitSeconds`. Try again")]
    Busy,
    /// A file could not be read or written.
    #[error("{0:?}: {1}")]
    File(PathBuf, std::io::Error),
    /// The records could not be read or written.
    #[error(transparent)]
    Store(#[from] trunkline_store::Error),
}

impl From<UndoError> for RpcError {
    fn from(error: UndoError) -> Self {
        match error {
            UndoError::Unknown(_) | UndoError::Elsewhere { .. } | UndoError::ChangedSince(_) => {
                Self::invalid_params(error)
            }
            _ => Self::internal(error),
        }
    }
}

type Result<T, E = UndoError> = std::result::Result<T, E>;

/// Names the file in an error.
fn at(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> UndoError {
    |error| UndoError::File(path.into(), error)
}

/// The undo records in one state folder. Clones share them.
#[derive(Clone)]
pub struct Undo {
    state: Arc<Path>,
    opened: Arc<tokio::sync::OnceCell<Journal>>,
    turns: Arc<Turns>,
    whereabouts: Option<Whereabouts>,
}

impl Undo {
    /// The records in `state`, which must exist. They are opened at their first use.
    pub fn new(state: &Path) -> Self {
        Self {
            state: state.into(),
            opened: Arc::default(),
            turns: Arc::new(Turns::new(state)),
            whereabouts: None,
        }
    }

    /// The records in a store's state folder. If the store is shared, it learns which node has each call.
    pub async fn beside(store: &Store) -> trunkline_store::Result<Self> {
        let whereabouts = if store.is_shared() { Some(Whereabouts::open(store).await?) } else { None };
        Ok(Self { whereabouts, ..Self::new(store.folder()) })
    }

    /// The latest calls that changed something, newest first.
    pub async fn recent(&self, limit: u32) -> Result<Vec<Call>> {
        self.journal().await?.write(move |session| history::recent(session.tx, limit)).await
    }

    /// What [`Undo::restore`] would do now.
    pub async fn preview(&self, id: &str, settings: &UndoSettings) -> Result<Preview> {
        let (_turn, id, settings) = (self.turn_for(id, settings).await?, id.to_owned(), settings.clone());
        self.journal().await?.write(move |session| session.plan(&id, &settings)?.preview(session.tx)).await
    }

    /// Takes back what the call changed, and gives the id under which that can be undone in turn.
    /// If it is interrupted, the same request finishes the work. `None` means that nothing was left to do.
    pub async fn restore(&self, id: &str, by: &User, settings: &UndoSettings) -> Result<Option<String>> {
        let (_turn, id, settings) = (self.turn_for(id, settings).await?, id.to_owned(), settings.clone());
        let journal = self.journal().await?;
        let (user, limits) = (by.name.clone(), settings.clone());
        let Some(plan) = journal.write(move |session| session.begin_restore(&id, user, &limits)).await?
        else {
            return Ok(None);
        };
        self.claim(&plan.restore_id, &settings).await;
        let finish = journal.write(move |session| {
            // What was done before a failure is recorded all the same.
            let done = restore::apply(&plan, session.tx);
            session.finish_restore(&plan, done.is_ok(), &settings)?;
            Ok(done.map(|()| Some(plan.restore_id)))
        });
        finish.await?
    }

    /// Forgets the calls that are more than `days` old, and says how many there were.
    pub async fn prune(&self, days: u32) -> Result<usize> {
        self.journal().await?.write(move |session| history::prune(session.tx, days)).await
    }

    async fn turn_for(&self, id: &str, settings: &UndoSettings) -> Result<turn::Turn> {
        let call = id.to_owned();
        let folders =
            self.journal().await?.write(move |session| history::folders_of(session.tx, &call)).await;
        if let (Err(UndoError::Unknown(_)), Some(whereabouts)) = (&folders, &self.whereabouts)
            && let Some((machine, state)) = whereabouts.elsewhere(id).await?
        {
            return Err(UndoError::Elsewhere { call: id.into(), machine, state });
        }
        self.turns.take(&folders?, settings).await
    }

    async fn claim(&self, id: &str, settings: &UndoSettings) {
        if let Some(whereabouts) = &self.whereabouts {
            whereabouts.claim(id, settings.keep_days).await;
        }
    }

    /// The database is apart from the main store: it is large, and its paths mean something only here.
    async fn journal(&self) -> Result<&Journal> {
        let open = || async {
            Journal::open(Box::pin(Store::open(&self.state, Some(("sqlite:undo.db", &self.state)))).await?)
                .await
        };
        self.opened.get_or_try_init(open).await
    }
}
