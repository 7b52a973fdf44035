//! Lets one call at a time work in a folder, so that none is credited with another's changes.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use ring::digest::{Context, SHA256};
use tokio::sync::{Mutex as Queue, OwnedMutexGuard};
use trunkline_config::settings::UndoSettings;

use crate::{Result, UndoError, at, contents, platform};

/// How often a lock that another process holds is tried.
const RETRY: Duration = Duration::from_millis(10);

pub struct Turns {
    locks: PathBuf,
    /// Serves this process's calls in the order of their coming.
    queues: Mutex<HashMap<Vec<PathBuf>, Arc<Queue<()>>>>,
}

/// The system releases the locks if the process dies.
pub struct Turn {
    _locks: Vec<File>,
    _place: OwnedMutexGuard<()>,
}

impl Turns {
    pub fn new(state: &Path) -> Self {
        Self { locks: state.join("undo-locks"), queues: Mutex::default() }
    }

    pub async fn take(&self, folders: &[PathBuf], settings: &UndoSettings) -> Result<Turn> {
        let queue = self.queues.lock().entry(folders.into()).or_default().clone();
        let take = async {
            let place = queue.lock_owned().await;
            // A folder is locked alone and those above it shared, so nested folders exclude each other.
            // All lock in the order of their paths, so none deadlock.
            let mut wanted: BTreeMap<_, _> =
                folders.iter().flat_map(|f| f.ancestors()).map(|f| (f, false)).collect();
            wanted.extend(folders.iter().map(|folder| (folder.as_path(), true)));
            fs::create_dir_all(&self.locks).map_err(at(&self.locks))?;
            let mut locks = Vec::new();
            for (folder, alone) in wanted {
                locks.push(self.lock(folder, alone).await?);
            }
            Ok(Turn { _locks: locks, _place: place })
        };
        tokio::time::timeout(Duration::from_secs(settings.wait_seconds), take)
            .await
            .map_err(|_| UndoError::Busy)?
    }

    async fn lock(&self, folder: &Path, alone: bool) -> Result<File> {
        let mut name = Context::new(&SHA256);
        name.update(platform::bytes_of(folder));
        let path = self.locks.join(contents::name_of(name));
        let file = File::options().read(true).append(true).create(true).open(&path).map_err(at(&path))?;
        loop {
            match if alone { file.try_lock() } else { file.try_lock_shared() } {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(RETRY).await,
                Err(TryLockError::Error(error)) => return Err(at(path)(error)),
            }
        }
    }
}
