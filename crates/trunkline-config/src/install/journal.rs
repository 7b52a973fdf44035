//! The record of each install, with backups, from which it is reversed.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::apps::App;
use crate::edit::{Editor, read_if_present};
use crate::environment::Environment;
use crate::error::{ConfigError, Result};
use crate::files::{read_bytes, read_versioned, replace, write_private, write_versioned};
use crate::sensitive::redact_url;

/// How many installs of one application can be reversed. Older backups are deleted.
const MAX_INSTALLS: usize = 32;

/// One key that an install set or removed.
#[derive(Serialize, Deserialize)]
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

/// The folders of an application's installs are numbered, oldest first.
struct Journal {
    folder: PathBuf,
    numbers: Vec<u64>,
}

impl Journal {
    fn open(app: App, environment: &Environment) -> Result<Self> {
        let folder = environment.state_path()?.join("installs").join(app.to_string().trim_start_matches('@'));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let mut numbers: Vec<_> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(Self { folder, numbers })
    }

    fn folder(&self, number: u64) -> PathBuf {
        self.folder.join(number.to_string())
    }
}

fn delete(folder: &Path) -> Result<()> {
    std::fs::remove_dir_all(folder).map_err(|error| ConfigError::io("delete", folder, error))
}

/// Records the install before any file changes, and takes it back if one cannot be written.
pub(super) fn apply(
    app: App,
    files: Vec<(Editor, Vec<Change>)>,
    environment: &Environment,
) -> Result<Vec<PathBuf>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let journal = Journal::open(app, environment)?;
    let folder = journal.folder(journal.numbers.last().map_or(1, |last| last + 1));
    let keep = |name: String, bytes: &[u8]| {
        let path = folder.join(&name);
        write_private(&path, bytes).map(|()| name).map_err(|error| ConfigError::io("write", &path, error))
    };
    let mut record = Record::default();
    let mut editors = Vec::new();
    for (index, (editor, changes)) in files.into_iter().enumerate() {
        let name = editor.path.file_name().unwrap_or_default().to_string_lossy();
        let backup = editor
            .original
            .as_ref()
            .map(|bytes| keep(format!("{index}-before-{name}"), bytes))
            .transpose()?;
        let written = keep(format!("{index}-after-{name}"), &editor.bytes())?;
        record.files.push(ChangedFile { path: editor.path.clone(), backup, written, changes });
        editors.push(editor);
    }
    write_versioned(&folder.join("record.json"), &record)?;
    for (index, editor) in editors.iter().enumerate() {
        if let Err(error) = editor.save() {
            record.files[..index].iter().try_for_each(|file| file.reverse(&folder).map(drop))?;
            delete(&folder)?;
            return Err(error);
        }
    }
    journal.numbers.iter().rev().skip(MAX_INSTALLS - 1).try_for_each(|old| delete(&journal.folder(*old)))?;
    Ok(record.files.iter().filter_map(|file| Some(folder.join(file.backup.as_ref()?))).collect())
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
    let record: Record = read_versioned(&folder.join("record.json"))?;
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
    fn reverse(&self, folder: &Path) -> Result<Vec<String>> {
        let shown = self.path.display();
        let current = read_if_present(&self.path)?;
        let backup = self.backup.as_ref().map(|name| read_bytes(&folder.join(name))).transpose()?;
        if current == backup {
            return Ok(vec![format!("{shown}: is as it was")]);
        }
        if current.is_none() || current == Some(read_bytes(&folder.join(&self.written))?) {
            match backup {
                Some(bytes) => replace(&self.path, &bytes)?,
                None => {
                    std::fs::remove_file(&self.path).map_err(|e| ConfigError::io("delete", &self.path, e))?
                }
            }
            return Ok(vec![format!("{shown}: restored")]);
        }

        let mut editor = Editor::open(&self.path)?;
        let document = editor.document()?;
        let mut lines = vec![format!("{shown}: restored, keeping what has changed since")];
        for change in &self.changes {
            let now = document.root().at(&change.keys).map(|node| node.value);
            if change.after.is_some() || now.is_none() {
                editor.put(&change.keys, change.before.as_ref())?;
            } else {
                lines.push(format!(
                    "{shown}: `{}` was added again since, and is left as it is",
                    change.keys.join(".")
                ));
            }
        }
        editor.save()?;
        Ok(lines)
    }
}
