//! Carries out a plan. Each file appears whole or not at all, so an interrupted restore can go on.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use trunkline_store::Transaction;

use crate::history::{self, Change};
use crate::node::{Access, Node, is_folder};
use crate::plan::{FolderPlan, Plan, draft_name};
use crate::scan::open_root;
use crate::{Result, at, contents, platform};

pub fn apply(plan: &Plan, tx: &Transaction) -> Result<()> {
    let draft = draft_name(&plan.restore_id);
    for FolderPlan { folder, changes, twins } in &plan.folders {
        std::fs::create_dir_all(folder).map_err(at(folder))?;
        let replaced = || at(folder)(io::Error::other("a link has taken the folder's place"));
        let root = open_root(folder)?.ok_or_else(replaced)?;
        // An earlier attempt may have left a draft.
        for left in history::changes(tx, &plan.restore_id, folder)? {
            if left.path.ends_with(&draft) {
                root.remove_file(&left.path).or_else(unless_missing).map_err(at(folder.join(&left.path)))?;
            }
        }
        Restore { tx, root, folder, draft: &draft, twins: twins.clone() }.run(changes)?;
    }
    Ok(())
}

fn unless_missing(error: io::Error) -> io::Result<()> {
    if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
}

struct Restore<'a> {
    tx: &'a Transaction<'a>,
    /// No link leads out of it.
    root: Dir,
    folder: &'a Path,
    draft: &'a str,
    twins: HashMap<u64, PathBuf>,
}

impl Restore<'_> {
    fn run(&mut self, changes: &[Change]) -> Result<()> {
        let folder = self.folder;
        let failed = |path: &Path| at(folder.join(path));
        for Change { path, after, .. } in changes {
            if let Some(Node::Folder(access)) = after.as_ref() {
                let open = Access { mode: access.mode | 0o700, ..*access };
                platform::set_access(&self.root, path, open).map_err(failed(path))?;
            }
        }
        for Change { path, before, after } in changes.iter().rev() {
            let removed = match (is_folder(before.as_ref()), is_folder(after.as_ref())) {
                (false, true) => self.root.remove_dir(path),
                (is_wanted, false) if after.is_some() && (is_wanted || before.is_none()) => {
                    self.root.remove_file(path)
                }
                _ => continue,
            };
            removed.map_err(failed(path))?;
        }
        for Change { path, before, after } in changes {
            match before {
                Some(Node::Folder(_)) if !is_folder(after.as_ref()) => {
                    self.root.create_dir(path).map_err(failed(path))?;
                    // Nobody else may look in before it has its mode.
                    let found = self.root.metadata(path).map(|found| platform::access(&found));
                    let closed = found.and_then(|found| {
                        platform::set_access(&self.root, path, Access { mode: 0o700, ..found })
                    });
                    closed.map_err(failed(path))?;
                }
                Some(node @ (Node::File { .. } | Node::Link(_))) => self.replace(path, node)?,
                _ => {}
            }
        }
        for Change { path, before, .. } in changes.iter().rev() {
            if let Some(Node::Folder(access)) = before {
                platform::set_access(&self.root, path, *access).map_err(failed(path))?;
            }
        }
        Ok(())
    }

    fn replace(&mut self, path: &Path, node: &Node) -> Result<()> {
        let (draft, full) = (path.with_file_name(self.draft), self.folder.join(path));
        let placed = self.write(&draft, node, &full);
        let placed = placed.and_then(|()| self.root.rename(&draft, &self.root, path).map_err(at(&full)));
        // Also after success: renaming one name of a file onto another leaves both.
        let _ = self.root.remove_file(&draft);
        if let Node::File { shared: Some(inode), .. } = node {
            self.twins.entry(*inode).or_insert_with(|| path.into());
        }
        placed
    }

    fn write(&self, draft: &Path, node: &Node, full: &Path) -> Result<()> {
        match node {
            Node::File { shared: Some(inode), .. } if self.twins.contains_key(inode) => {
                self.root.hard_link(&self.twins[inode], &self.root, draft).map_err(at(full))
            }
            Node::File { hash, access, .. } => {
                let mut file = platform::create_private(&self.root, draft).map_err(at(full))?;
                contents::copy(self.tx, hash.as_deref().unwrap_or_default(), &mut file, full)?;
                file.sync_data()
                    .and_then(|()| platform::set_access(&self.root, draft, *access))
                    .map_err(at(full))
            }
            Node::Link(target) => {
                platform::link(&self.root, &platform::path_from(target), draft).map_err(at(full))
            }
            Node::Folder(_) => Ok(()),
        }
    }
}
