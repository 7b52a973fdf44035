//! The record of each install, with backups, from which it is reversed.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use trunkline_secrets::redact_url;

use crate::apps::App;
use crate::edit::{Editor, edit_file};
use crate::environment::Environment;
use crate::error::{ConfigError, Result};
use crate::files::{lock_folder, read_bytes, read_versioned, write_private, write_versioned};

/// How many installs of one application can be reversed. Older backups are deleted.
const MAX_INSTALLS: usize = 32;
const FOLDER: &str = "installs";
const RECORD: &str = "record.json";

/// One key that an install set or removed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Change {
    pub keys: Vec<String>,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    files: Vec<ChangedFile>,
}

#[derive(Serialize, Deserialize)]
struct ChangedFile {
    path: PathBuf,
    /// The name of the copy from before, beside the record. `None` if the install created the file.
    backup: Option<String>,
    /// The name of the copy of what was written, by which later edits are noticed.
    written: String,
    changes: Vec<Change>,
}

impl Change {
    /// The change for showing. Old entries, `env` and headers may hold secrets, and are not spelled out.
    pub fn lines(&self) -> Vec<String> {
        let key = self.keys.join(".");
        let removed = self.before.as_ref().map(|_| format!("  - {key}"));
        removed
            .into_iter()
            .chain(self.after.as_ref().map(|value| format!("  + {key}: {}", outline(value))))
            .collect()
    }
}

fn outline(value: &Value) -> Value {
    match value {
        Value::String(text) if text.contains("://") => redact_url(text).into(),
        Value::Array(items) => items.iter().map(outline).collect(),
        Value::Object(members) => (members.iter())
            .map(|(key, member)| match member {
                Value::Object(inner) => (key, inner.keys().map(|name| (name, "...")).collect()),
                other => (key, outline(other)),
            })
            .collect(),
        other => other.clone(),
    }
}

/// The folders of an application's installs are numbered, oldest first. One process has it open at a time.
pub(super) struct Journal {
    folder: PathBuf,
    numbers: Vec<u64>,
    _turn: File,
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Every backup and record in a state folder.
pub(crate) fn kept_files(state: &Path) -> impl Iterator<Item = PathBuf> {
    entries(&state.join(FOLDER)).flat_map(|app| entries(&app)).flat_map(|install| entries(&install))
}

impl Journal {
    pub fn open(app: App, environment: &Environment) -> Result<Self> {
        let folder = environment.state_path()?.join(FOLDER).join(app.to_string().trim_start_matches('@'));
        let _turn = lock_folder(&folder)?;
        let mut numbers: Vec<_> =
            entries(&folder).filter_map(|it| it.file_name()?.to_str()?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(Self { folder, numbers, _turn })
    }

    fn folder(&self, number: u64) -> PathBuf {
        self.folder.join(number.to_string())
    }

    /// Records each file's change before it is made, and takes all back if one cannot be. Gives the backups.
    pub fn apply(&self, files: Vec<(PathBuf, Vec<Change>)>) -> Result<Vec<PathBuf>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let folder = self.folder(self.numbers.last().map_or(1, |last| last + 1));
        let mut record = Record::default();
        for (index, (path, changes)) in files.into_iter().enumerate() {
            let changed = Editor::change(&path, |editor| {
                record.files.truncate(index);
                record.files.push(ChangedFile::make(editor, &changes, &folder, index)?);
                write_versioned(&folder.join(RECORD), &record)
            });
            if let Err(error) = changed {
                record.files.iter().take(index).try_for_each(|file| file.reverse(&folder).map(drop))?;
                return delete(&folder).and(Err(error));
            }
        }
        self.numbers.iter().rev().skip(MAX_INSTALLS - 1).try_for_each(|old| delete(&self.folder(*old)))?;
        Ok(record.files.iter().filter_map(|file| Some(folder.join(file.backup.as_ref()?))).collect())
    }
}

fn delete(folder: &Path) -> Result<()> {
    let deleted = if folder.exists() { std::fs::remove_dir_all(folder) } else { Ok(()) };
    deleted.map_err(|error| ConfigError::io("delete", folder, error))
}

/// Reverses the latest install in `app`, and returns lines that say what was done.
///
/// A file that has not changed since is restored byte for byte. In one that has, only our change is undone.
pub fn uninstall(app: App, environment: &Environment) -> Result<Vec<String>> {
    let journal = Journal::open(app, environment)?;
    let Some((latest, earlier)) = journal.numbers.split_last() else {
        return Err(ConfigError(format!("there is no install in {app} to undo")));
    };
    let folder = journal.folder(*latest);
    let record: Record = read_versioned(&folder.join(RECORD))?;
    let mut lines = Vec::new();
    for file in &record.files {
        lines.extend(file.reverse(&folder)?);
    }
    delete(&folder)?;
    if !earlier.is_empty() {
        lines.push("an earlier install remains: undo again to reverse it too".into());
    }
    Ok(lines)
}

impl ChangedFile {
    /// Makes the changes in `editor`, and keeps copies from before and after in `folder`.
    fn make(editor: &mut Editor, changes: &[Change], folder: &Path, index: usize) -> Result<Self> {
        let document = editor.document()?;
        let now = |change: &Change| document.root().at(&change.keys).map(|node| node.value);
        if let Some(stale) = changes.iter().find(|change| now(change) != change.before.as_ref()) {
            let reason = format!("another program has just changed `{}`. Try again.", stale.keys.join("."));
            return Err(ConfigError::io("change", &editor.path, reason));
        }
        // Additions first, so that they stand where the old entries stood.
        changes.iter().rev().try_for_each(|change| editor.put(&change.keys, change.after.as_ref()))?;
        let keep = |when: &str, bytes: &[u8]| {
            let name = format!("{index}-{when}-{}", editor.path.file_name().unwrap_or_default().display());
            let path = folder.join(&name);
            write_private(&path, bytes).map(|()| name).map_err(|error| ConfigError::io("write", &path, error))
        };
        let backup = editor.original.as_ref().map(|bytes| keep("before", bytes)).transpose()?;
        let written = keep("after", &editor.bytes())?;
        Ok(Self { path: editor.path.clone(), backup, written, changes: changes.into() })
    }

    fn reverse(&self, folder: &Path) -> Result<Vec<String>> {
        let backup = self.backup.as_ref().map(|name| read_bytes(&folder.join(name))).transpose()?;
        let written = read_bytes(&folder.join(&self.written))?;
        let mut lines = Vec::new();
        edit_file(&self.path, |current| {
            let content;
            (content, lines) = match current {
                _ if current == backup.as_deref() => (backup.clone(), vec!["is as it was".into()]),
                Some(edited) if edited != written => self.reverse_keys(edited)?,
                _ => (backup.clone(), vec!["restored".into()]),
            };
            Ok::<_, ConfigError>(content)
        })?;
        Ok(lines.iter().map(|line| format!("{}: {line}", self.path.display())).collect())
    }

    fn reverse_keys(&self, edited: &[u8]) -> Result<(Option<Vec<u8>>, Vec<String>)> {
        let mut editor = Editor::new(&self.path, Some(edited))?;
        let document = editor.document()?;
        let mut lines = vec!["restored, keeping what has changed since".into()];
        for change in &self.changes {
            if change.after.is_some() || document.root().at(&change.keys).is_none() {
                editor.put(&change.keys, change.before.as_ref())?;
            } else {
                lines
                    .push(format!("`{}` was added again since, and is left as it is", change.keys.join(".")));
            }
        }
        editor.document()?;
        Ok((Some(editor.bytes()), lines))
    }
}
