//! The index of one folder: in memory, and mirrored in the `files` table.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use cap_std::fs::Dir;
use trunkline_store::{Transaction, params};

use crate::node::{Entry, Node, decode, encode, hash_of};
use crate::{Result, platform};

/// How many files a thread checks before it takes more work.
const BATCH: usize = 2048;
const MAX_THREADS: usize = 8;

/// Paths are relative to the folder, which itself has no entry.
pub struct Tree {
    /// Its row in `folders`.
    pub id: i64,
    /// Changes with each write, so that another process's copy is known to be stale.
    pub version: String,
    pub is_dirty: bool,
    pub len: usize,
    folders: BTreeMap<PathBuf, BTreeMap<OsString, Entry>>,
}

fn split(path: &Path) -> (&Path, &OsStr) {
    (path.parent().unwrap_or(path), path.file_name().unwrap_or_default())
}

impl Tree {
    pub fn load(tx: &Transaction, id: i64, version: String) -> Result<Self> {
        let mut tree = Self { id, version, is_dirty: false, len: 0, folders: BTreeMap::new() };
        for row in tx.query("SELECT path, entry FROM files WHERE folder = ?1", params![id])? {
            tree.insert(&platform::path_from(&row.get::<Vec<u8>>(0)?), decode(&row.get::<String>(1)?)?);
        }
        Ok(tree)
    }

    fn insert(&mut self, path: &Path, entry: Entry) -> Option<Entry> {
        let (folder, name) = split(path);
        let old = self.folders.entry(folder.into()).or_default().insert(name.into(), entry);
        self.len += usize::from(old.is_none());
        old
    }

    pub fn node(&self, path: &Path) -> Option<&Node> {
        let (folder, name) = split(path);
        Some(&self.folders.get(folder)?.get(name)?.node)
    }

    pub fn names(&self, folder: &Path) -> impl Iterator<Item = &OsString> {
        self.folders.get(folder).into_iter().flat_map(BTreeMap::keys)
    }

    /// Every entry, with its inode.
    pub fn files(&self) -> impl Iterator<Item = (PathBuf, u64, &Node)> {
        self.folders.iter().flat_map(|(folder, entries)| {
            entries.iter().map(|(name, entry)| (folder.join(name), entry.stamp.inode, &entry.node))
        })
    }

    /// Sets or removes an entry, and gives what was there.
    pub fn set(&mut self, tx: &Transaction, path: &Path, entry: Option<Entry>) -> Result<Option<Node>> {
        self.is_dirty = true;
        let key = platform::bytes_of(path);
        let Some(entry) = entry else {
            tx.execute("DELETE FROM files WHERE folder = ?1 AND path = ?2", params![self.id, key])?;
            let (folder, name) = split(path);
            let old = self.folders.get_mut(folder).and_then(|entries| entries.remove(name));
            self.len -= usize::from(old.is_some());
            self.folders.remove(path);
            return Ok(old.map(|old| old.node));
        };
        let upsert = "INSERT INTO files VALUES (?1, ?2, ?3, ?4)
                      ON CONFLICT (folder, path) DO UPDATE SET entry = ?3, hash = ?4";
        tx.execute(upsert, params![self.id, key, encode(&entry), hash_of(Some(&entry.node))])?;
        Ok(self.insert(path, entry).map(|old| old.node))
    }

    /// The paths that may have changed, parents first. This is nearly all the work of a scan.
    pub fn suspects(&self, root: &Dir) -> Vec<PathBuf> {
        let batches: Vec<_> = (self.folders.iter())
            .flat_map(|(folder, entries)| {
                entries
                    .keys()
                    .step_by(BATCH)
                    .map(move |first| (folder, entries.range::<OsString, _>(first..)))
            })
            .collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let mut found = Vec::new();
            while let Some((folder, entries)) = batches.get(next.fetch_add(1, Ordering::Relaxed)) {
                let opened = root.open_dir(Path::new(".").join(folder));
                for (name, entry) in entries.clone().take(BATCH) {
                    let stamp = opened.as_ref().ok().and_then(|folder| platform::stamp(folder, name).ok());
                    if !entry.is_sure || stamp != Some(entry.stamp) {
                        found.push(folder.join(name));
                    }
                }
            }
            found
        };
        let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let threads = if self.len > BATCH { cores() } else { 1 };
        let mut found = std::thread::scope(|scope| {
            let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
            let mut found = work();
            found.extend(others.into_iter().flat_map(|other| other.join().expect("checking does not panic")));
            found
        });
        found.sort();
        found
    }
}
