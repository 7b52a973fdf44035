//! Opens and closes calls. Each step is one transaction, so a crash leaves a state that the next can finish.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trunkline_config::settings::UndoSettings;
use trunkline_core::random_id;
use trunkline_store::{Store, Transaction, now_ms, params};

use crate::history::{self, Call};
use crate::platform::{bytes_of, path_from};
use crate::scan::{Purpose, Scan};
use crate::tree::Tree;
use crate::{Result, UndoError, at};

const PRUNE_EVERY: Duration = Duration::from_secs(3600);

pub struct Journal {
    store: Store,
    state: Arc<Path>,
    trees: Arc<Mutex<HashMap<PathBuf, Tree>>>,
    pruned: Mutex<Option<Instant>>,
}

/// One transaction, with the indexes that mirror it.
pub struct Session<'a> {
    pub tx: &'a Transaction<'a>,
    state: &'a Path,
    trees: &'a mut HashMap<PathBuf, Tree>,
}

impl Journal {
    pub async fn open(store: Store) -> Result<Self> {
        store.migrate(history::TABLES).await?;
        let state = store.folder().canonicalize().map_err(at(store.folder()))?.into();
        Ok(Self { store, state, trees: Arc::default(), pruned: Mutex::default() })
    }

    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (state, trees) = (self.state.clone(), self.trees.clone());
        self.store
            .transaction(move |tx| work(&mut Session { tx, state: &state, trees: &mut trees.lock() }))
            .await
    }

    /// Keeps all that is in `folders`, and marks them as being changed by `call`.
    pub async fn begin(&self, call: &Call, folders: &Arc<[PathBuf]>, settings: &UndoSettings) -> Result<()> {
        let days = settings.keep_days;
        let prune = || self.write(move |session| history::prune(session.tx, days));
        let begin = || {
            let (call, folders, settings) = (call.clone(), folders.clone(), settings.clone());
            self.write(move |session| {
                for folder in folders.iter() {
                    session.recover(folder, &settings)?;
                    session.scan(folder, Purpose::Cover, &settings)?;
                }
                session.open(&call, folders.iter())
            })
        };
        if self.pruned.lock().is_none_or(|last| last.elapsed() > PRUNE_EVERY) {
            *self.pruned.lock() = Some(Instant::now());
            prune().await?;
        }
        match begin().await {
            Err(UndoError::Quota(_)) => {
                prune().await?;
                begin().await
            }
            other => other,
        }
    }
}

impl Session<'_> {
    pub fn tree(&self, folder: &Path) -> &Tree {
        &self.trees[folder]
    }

    /// Updates a folder's index, and says how many changes were credited.
    pub fn scan(&mut self, folder: &Path, purpose: Purpose, settings: &UndoSettings) -> Result<usize> {
        let touch = "INSERT INTO folders (path, version, used) VALUES (?1, ?2, ?3)
                     ON CONFLICT (path) DO UPDATE SET used = ?3 RETURNING id, version";
        let row = self.tx.query(touch, params![bytes_of(folder), random_id(), now_ms()])?.remove(0);
        let version: String = row.get(1)?;
        // An index is put back under a version that only a commit makes current.
        let mut tree = match self.trees.remove(folder).filter(|tree| tree.version == version) {
            Some(tree) => tree,
            None => Tree::load(self.tx, row.get(0)?, version)?,
        };
        let (tx, state) = (self.tx, self.state);
        let mut scan = Scan { tx, tree: &mut tree, folder, state, purpose, settings, changes: 0 };
        scan.run()?;
        let changes = scan.changes;
        if std::mem::take(&mut tree.is_dirty) {
            tree.version = random_id();
            tx.execute("UPDATE folders SET version = ?2 WHERE id = ?1", params![tree.id, &tree.version])?;
        }
        self.trees.insert(folder.into(), tree);
        Ok(changes)
    }

    pub fn open<'f>(&self, call: &Call, folders: impl Iterator<Item = &'f PathBuf>) -> Result<()> {
        history::add_call(self.tx, call)?;
        for folder in folders {
            self.tx.execute(
                "UPDATE folders SET open_call = ?2 WHERE path = ?1",
                params![bytes_of(folder), &call.id],
            )?;
        }
        Ok(())
    }

    /// Credits a call with the rest of its changes in `folder`, and ends it there.
    pub fn close(&mut self, call: &str, folder: &Path, settings: &UndoSettings) -> Result<()> {
        self.scan(folder, Purpose::Credit(call), settings)?;
        self.tx.execute("UPDATE folders SET open_call = NULL WHERE path = ?1", params![bytes_of(folder)])?;
        history::drop_if_idle(self.tx, call)
    }

    /// Closes the calls that died in, above or below a folder whose turn is ours.
    pub fn recover(&mut self, folder: &Path, settings: &UndoSettings) -> Result<()> {
        for row in
            self.tx.query("SELECT path, open_call FROM folders WHERE open_call IS NOT NULL", params![])?
        {
            let other = path_from(&row.get::<Vec<u8>>(0)?);
            if other.starts_with(folder) || folder.starts_with(&other) {
                self.close(&row.get::<String>(1)?, &other, settings)?;
            }
        }
        Ok(())
    }
}
