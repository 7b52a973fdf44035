//! Brings a folder's index up to date, keeps new content, and credits the differences to a call.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Seek};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use trunkline_config::settings::UndoSettings;
use trunkline_store::Transaction;

use crate::node::{Entry, Node, is_folder};
use crate::tree::Tree;
use crate::{Result, UndoError, at, contents, history, platform};

/// Why a folder is scanned, which decides what happens to a file that cannot be kept.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Before a call. Such a file is an error.
    Cover,
    /// After this call. The change is recorded all the same, for undoing it needs only the old content.
    Credit(&'a str),
    /// Before a restore. These paths are kept past the quota, or it could not be undone in turn.
    Restore(&'a BTreeSet<PathBuf>),
}

pub struct Scan<'a> {
    pub tx: &'a Transaction<'a>,
    pub tree: &'a mut Tree,
    pub folder: &'a Path,
    /// Our state folder, which is left out.
    pub state: &'a Path,
    pub purpose: Purpose<'a>,
    pub settings: &'a UndoSettings,
    pub changes: usize,
}

/// The folder, or `None` if it is gone or a link has taken its place.
pub fn open_root(folder: &Path) -> Result<Option<Dir>> {
    match folder.canonicalize() {
        Ok(real) if real == folder && real.is_dir() => {
            Dir::open_ambient_dir(folder, cap_std::ambient_authority()).map(Some).map_err(at(folder))
        }
        Err(error) if !is_gone(&error) => Err(at(folder)(error)),
        _ => Ok(None),
    }
}

fn is_gone(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

impl Scan<'_> {
    pub fn run(&mut self) -> Result<()> {
        let Some(root) = open_root(self.folder)? else { return self.forget_below(Path::new("")) };
        let mut due: BTreeSet<_> = self.tree.suspects(&root).into_iter().collect();
        self.list(&root, Path::new(""), &mut due)?;
        while let Some(path) = due.pop_first() {
            let parent = path.parent().filter(|parent| *parent != Path::new(""));
            if parent.is_none_or(|parent| is_folder(self.tree.node(parent))) {
                let visited = self.visit(&root, &path, &mut due);
                self.tolerate(visited)?;
            }
            // A call that crosses the limit can still be undone.
            let slack = if matches!(self.purpose, Purpose::Cover) { 1 } else { 2 };
            if self.tree.len > self.settings.max_files.saturating_mul(slack) {
                return Err(UndoError::TooManyFiles(self.folder.into()));
            }
        }
        Ok(())
    }

    /// Whether the step succeeded, where its failure need not end the scan.
    fn tolerate(&self, step: Result<()>) -> Result<bool> {
        match step {
            Err(UndoError::File(..) | UndoError::Quota(_)) if !matches!(self.purpose, Purpose::Cover) => {
                Ok(false)
            }
            other => other.map(|()| true),
        }
    }

    /// Adds the names in a folder that are new. Those that are known are checked by their stamps.
    fn list(&self, root: &Dir, folder: &Path, due: &mut BTreeSet<PathBuf>) -> Result<()> {
        let failed = |error| at(self.folder.join(folder))(error);
        for entry in root.read_dir(Path::new(".").join(folder)).map_err(failed)? {
            let path = folder.join(entry.map_err(failed)?.file_name());
            if self.tree.node(&path).is_none() && self.folder.join(&path) != self.state {
                due.insert(path);
            }
        }
        Ok(())
    }

    fn visit(&mut self, root: &Dir, path: &Path, due: &mut BTreeSet<PathBuf>) -> Result<()> {
        let full = self.folder.join(path);
        let look = || {
            let parent = root.open_dir(Path::new(".").join(path.parent().unwrap_or(path)))?;
            let name = path.file_name().unwrap_or_default();
            // The stamp comes first, so that a change while we read shows in the next scan.
            Ok((platform::stamp(&parent, name)?, parent.symlink_metadata(name)?))
        };
        let (stamp, metadata) = match look() {
            Ok(found) => found,
            Err(error) if is_gone(&error) => return self.record(path, None),
            Err(error) => return Err(at(full)(error)),
        };
        let (access, is_settled) = (platform::access(&metadata), stamp.is_settled());
        let (node, step) = if metadata.is_dir() {
            (Node::Folder(access), self.list(root, path, due))
        } else if metadata.is_symlink() {
            let target = root.read_link_contents(path).map_err(at(full))?;
            (Node::Link(platform::bytes_of(&target).into()), Ok(()))
        } else if metadata.is_file() {
            let mut hash = None;
            let kept = self.keep(root, path, stamp.size, &mut hash);
            (Node::File { hash, access, shared: platform::shared_inode(&metadata) }, kept)
        } else {
            return self.record(path, None);
        };
        let is_whole = self.tolerate(step)?;
        self.record(path, Some(Entry { node, stamp, is_sure: is_whole && is_settled }))
    }

    /// Stores a file's content. Its hash is set even if the content then does not fit.
    fn keep(&self, root: &Dir, path: &Path, size: u64, found: &mut Option<String>) -> Result<()> {
        let full = self.folder.join(path);
        if matches!(self.purpose, Purpose::Cover) && size > self.settings.quota_bytes {
            return Err(UndoError::Quota(full));
        }
        let mut file = platform::open(root, path).map_err(at(&full))?;
        let (hash, size) = contents::read(&mut file, &full, |_| Ok(()))?;
        let hash = found.insert(hash);
        if contents::size(self.tx, hash)?.is_some() {
            return Ok(());
        }
        let is_owed = matches!(self.purpose, Purpose::Restore(paths) if paths.contains(path));
        if !is_owed && contents::total_size(self.tx)? + size > self.settings.quota_bytes {
            return Err(UndoError::Quota(full));
        }
        file.rewind().map_err(at(&full))?;
        contents::store(self.tx, hash, size, file, &full)
    }

    fn record(&mut self, path: &Path, entry: Option<Entry>) -> Result<()> {
        let after = entry.as_ref().map(|entry| entry.node.clone());
        if after.is_none() && self.tree.node(path).is_none() {
            return Ok(());
        }
        if !is_folder(after.as_ref()) {
            self.forget_below(path)?;
        }
        let before = self.tree.set(self.tx, path, entry)?;
        if let (Purpose::Credit(call), true) = (self.purpose, before != after) {
            self.changes += 1;
            history::credit(self.tx, call, self.folder, path, before.as_ref(), after.as_ref())?;
        }
        Ok(())
    }

    fn forget_below(&mut self, folder: &Path) -> Result<()> {
        let below: Vec<_> = self.tree.names(folder).map(|name| folder.join(name)).collect();
        below.iter().try_for_each(|path| self.record(path, None))
    }
}
