//! Works out what undoing a call takes, and whether that is safe.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trunkline_config::settings::UndoSettings;
use trunkline_core::random_id;
use trunkline_store::{Transaction, now_ms, params};

use crate::history::{self, Call, Change};
use crate::journal::Session;
use crate::node::{Node, hash_of, is_folder};
use crate::scan::Purpose;
use crate::tree::Tree;
use crate::{Result, UndoError, contents, platform};

/// Larger files are shown by their size alone.
const MAX_DIFF_BYTES: u64 = 1 << 20;

/// What undoing a call would do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preview {
    /// The call.
    pub call: Call,
    /// What would change, parents first.
    pub steps: Vec<Step>,
    /// What has changed since the call. If anything has, it cannot be undone.
    pub conflicts: Vec<String>,
}

/// What would happen to one path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// The full path.
    pub path: String,
    /// What would happen.
    pub effect: Effect,
    /// From now to then: a unified diff of text, else a line for each. It may hold control characters.
    pub diff: String,
}

/// What a restore does to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    /// The call deleted it.
    Recreate,
    /// The call changed it.
    Revert,
    /// The call created it.
    Remove,
}

pub struct Plan {
    pub call: Call,
    pub restore_id: String,
    pub folders: Vec<FolderPlan>,
    is_resumed: bool,
    conflicts: Vec<PathBuf>,
}

pub struct FolderPlan {
    pub folder: PathBuf,
    /// Parents first. Each `after` is what is there now.
    pub changes: Vec<Change>,
    /// Files that are still as they were, by the inode that a file to be restored shared with them.
    pub twins: HashMap<u64, PathBuf>,
}

/// What a file is called while it is being written.
pub fn draft_name(restore_id: &str) -> String {
    format!(".trunkline-undo-{restore_id}")
}

impl Session<'_> {
    pub fn plan(&mut self, id: &str, settings: &UndoSettings) -> Result<Plan> {
        let call = history::call(self.tx, id)?;
        let restoring = self.tx.query("SELECT restoring FROM calls WHERE id = ?1", params![id])?[0].get(0)?;
        let is_resumed = Option::is_some(&restoring);
        let restore_id = restoring.unwrap_or_else(|| random_id()[..16].into());
        let mut plan = Plan { call, restore_id, folders: Vec::new(), is_resumed, conflicts: Vec::new() };
        for folder in history::folders_of(self.tx, id)? {
            self.recover(&folder, settings)?;
            let changes = history::changes(self.tx, id, &folder)?;
            let paths = changes.iter().map(|change| change.path.clone()).collect();
            self.scan(&folder, Purpose::Restore(&paths), settings)?;
            plan.add(self.tree(&folder), folder, changes, &paths);
        }
        Ok(plan)
    }

    pub fn begin_restore(&mut self, id: &str, user: String, settings: &UndoSettings) -> Result<Option<Plan>> {
        let plan = self.plan(id, settings)?;
        if !plan.conflicts.is_empty() {
            return Err(UndoError::ChangedSince(plan.conflicts));
        }
        if !plan.is_resumed && plan.folders.iter().all(|folder| folder.changes.is_empty()) {
            return Ok(None);
        }
        let restore = Call { id: plan.restore_id.clone(), time: now_ms(), user, tool: format!("undo {id}") };
        self.open(&restore, plan.folders.iter().map(|folder| &folder.folder))?;
        self.tx.execute("UPDATE calls SET restoring = ?2 WHERE id = ?1", params![id, &restore.id])?;
        Ok(Some(plan))
    }

    pub fn finish_restore(&mut self, plan: &Plan, is_done: bool, settings: &UndoSettings) -> Result<()> {
        plan.folders.iter().try_for_each(|folder| self.close(&plan.restore_id, &folder.folder, settings))?;
        if is_done {
            self.tx.execute("UPDATE calls SET restoring = NULL WHERE id = ?1", params![&plan.call.id])?;
        }
        Ok(())
    }
}

impl Plan {
    fn add(&mut self, tree: &Tree, folder: PathBuf, changes: Vec<Change>, paths: &BTreeSet<PathBuf>) {
        let draft = draft_name(&self.restore_id);
        let mut due = Vec::new();
        for Change { path, before, after } in changes {
            let now = tree.node(&path);
            if now == before.as_ref() {
                continue;
            }
            // A folder gets its mode last, and a path is briefly empty when a folder and a file swap.
            let is_halfway = (is_folder(now) && (is_folder(before.as_ref()) || is_folder(after.as_ref())))
                || (now.is_none() && is_folder(before.as_ref()) != is_folder(after.as_ref()));
            if now != after.as_ref() && !(self.is_resumed && is_halfway) {
                self.conflicts.push(folder.join(&path));
            }
            if !is_folder(before.as_ref()) {
                let inside = tree.names(&path).filter(|name| **name != *draft).map(|name| path.join(name));
                self.conflicts
                    .extend(inside.filter(|path| !paths.contains(path)).map(|path| folder.join(path)));
            }
            let parent = path.parent().filter(|parent| *parent != Path::new("") && !paths.contains(*parent));
            if let Some(parent) = parent.filter(|parent| !is_folder(tree.node(parent))) {
                self.conflicts.push(folder.join(parent));
            }
            due.push(Change { after: now.cloned(), path, before });
        }
        self.conflicts.dedup();
        self.folders.push(FolderPlan { twins: twins(tree, &due), folder, changes: due });
    }

    pub fn preview(&self, tx: &Transaction) -> Result<Preview> {
        let mut steps = Vec::new();
        for FolderPlan { folder, changes, .. } in &self.folders {
            for change in changes {
                let effect = match (&change.before, &change.after) {
                    (None, _) => Effect::Remove,
                    (_, None) => Effect::Recreate,
                    _ => Effect::Revert,
                };
                let path = folder.join(&change.path).display().to_string();
                steps.push(Step { path, effect, diff: diff(tx, change)? });
            }
        }
        let conflicts = self.conflicts.iter().map(|path| path.display().to_string()).collect();
        Ok(Preview { call: self.call.clone(), steps, conflicts })
    }
}

fn twins(tree: &Tree, due: &[Change]) -> HashMap<u64, PathBuf> {
    let shared = |node: &Node| if let Node::File { shared, .. } = node { *shared } else { None };
    let wanted: HashMap<_, _> =
        due.iter().flat_map(|c| &c.before).filter_map(|node| Some((shared(node)?, node))).collect();
    if wanted.is_empty() {
        return HashMap::new();
    }
    let leaving: BTreeSet<_> = due.iter().map(|change| &change.path).collect();
    let staying =
        tree.files().filter(|(path, inode, node)| wanted.get(inode) == Some(node) && !leaving.contains(path));
    staying.map(|(path, inode, _)| (inode, path)).collect()
}

fn diff(tx: &Transaction, change: &Change) -> Result<String> {
    let (now, then) = (change.after.as_ref(), change.before.as_ref());
    let texts = text(tx, now)?.zip(text(tx, then)?);
    let mut out = String::new();
    let lines = [describe(tx, now, texts.is_none())?, describe(tx, then, texts.is_none())?];
    if texts.is_none() || (now.is_some() && then.is_some() && lines[0] != lines[1]) {
        for (sign, line) in ["-", "+"].iter().zip(lines) {
            out.extend(line.map(|line| format!("{sign}({line})\n")));
        }
    }
    if let Some((now, then)) = texts {
        let mut differ = similar::TextDiff::configure();
        differ.timeout(std::time::Duration::from_millis(500));
        out += &differ.diff_lines(&now, &then).unified_diff().to_string();
    }
    Ok(out)
}

/// A file's content if it is short text; the empty text for no file.
fn text(tx: &Transaction, node: Option<&Node>) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    match hash_of(node) {
        Some(hash) if contents::size(tx, hash)?.is_some_and(|size| size <= MAX_DIFF_BYTES) => {
            contents::copy(tx, hash, &mut bytes, Path::new(hash))?;
        }
        _ if node.is_some() => return Ok(None),
        _ => {}
    }
    Ok(String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')))
}

fn describe(tx: &Transaction, node: Option<&Node>, with_size: bool) -> Result<Option<String>> {
    let size =
        hash_of(node).filter(|_| with_size).map(|hash| contents::size(tx, hash)).transpose()?.flatten();
    let size = size.map(|size| format!(", {size} bytes")).unwrap_or_default();
    Ok(node.map(|node| match node {
        Node::File { access, .. } => format!("file, mode {:o}{size}", access.mode),
        Node::Folder(access) => format!("folder, mode {:o}", access.mode),
        Node::Link(target) => format!("link to {}", platform::path_from(target).display()),
    }))
}
