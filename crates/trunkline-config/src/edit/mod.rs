//! Changing a config while its comments, its layout and all its other keys stay as they are.

mod file;
mod json;
mod settle;
mod toml;

use std::path::{Path, PathBuf};

pub use file::edit_file;
use serde_json::Value;

use crate::document::{Document, is_toml};
use crate::error::{ConfigError, Result};
use crate::files::decode;

/// A file with changes that are not saved yet.
pub(crate) struct Editor {
    pub path: PathBuf,
    /// The bytes that were read. `None` if the file does not exist.
    pub original: Option<Vec<u8>>,
    /// Its text, with Unix line ends.
    text: String,
    crlf: bool,
}

impl Editor {
    /// The config as it is now, for trying a change out.
    pub fn open(path: &Path) -> Result<Self> {
        let content = if path.exists() { settle::settled(path)? } else { None };
        Self::new(path, content.as_deref())
    }

    /// Makes a change, as [`edit_file`] does. Gives what `change` gave when it was last called.
    pub fn change<T>(path: &Path, mut change: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let mut outcome = None;
        edit_file(path, |content| {
            let mut editor = Self::new(path, content)?;
            let before = editor.text.clone();
            outcome = Some(change(&mut editor)?);
            editor.document()?;
            Ok::<_, ConfigError>(if editor.text == before { editor.original } else { Some(editor.bytes()) })
        })?;
        Ok(outcome.expect("a file is edited only after the change has been worked out"))
    }

    pub fn new(path: &Path, content: Option<&[u8]>) -> Result<Self> {
        let text = decode(path, content.unwrap_or_default())?;
        Document::parse(path, &text)?;
        Ok(Self {
            path: path.into(),
            original: content.map(Into::into),
            crlf: text.contains("\r\n"),
            text: text.replace("\r\n", "\n"),
        })
    }

    /// Sets the value that `keys` lead to, creating the objects on the way, or removes it.
    /// Comments outside a removed value stay.
    pub fn put(&mut self, keys: &[String], value: Option<&Value>) -> Result<()> {
        let edited = match (is_toml(&self.path), value) {
            (true, Some(value)) => toml::set(&self.text, keys, value),
            (true, None) => toml::remove(&self.text, keys),
            (false, Some(value)) => json::set(&self.text, keys, value),
            (false, None) => json::remove(&self.text, keys),
        };
        let reason = || format!("`{}` is not inside an object", keys.join("."));
        self.text = edited.ok_or_else(|| ConfigError::io("change", &self.path, reason()))?;
        Ok(())
    }

    /// The file as it would be read after saving.
    pub fn document(&self) -> Result<Document> {
        Document::parse(&self.path, &self.text)
    }

    /// What would be saved: UTF-8 without a byte-order mark, which some applications refuse.
    pub fn bytes(&self) -> Vec<u8> {
        if self.crlf { self.text.replace('\n', "\r\n") } else { self.text.clone() }.into_bytes()
    }
}
