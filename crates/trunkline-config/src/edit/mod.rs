//! Changing a config while its comments, its layout and all its other keys stay as they are.

mod json;
mod toml;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::document::{Document, is_toml};
use crate::error::{ConfigError, Result};
use crate::files::{decode, read_bytes, replace};

/// A file with changes that are not saved yet.
pub(crate) struct Editor {
    pub path: PathBuf,
    /// The bytes that were read. `None` if the file does not exist.
    pub original: Option<Vec<u8>>,
    /// Its text, with Unix line ends.
    text: String,
    crlf: bool,
}

pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    path.exists().then(|| read_bytes(path)).transpose()
}

impl Editor {
    pub fn open(path: &Path) -> Result<Self> {
        let original = read_if_present(path)?;
        let text = decode(path, original.as_deref().unwrap_or_default())?;
        Document::parse(path, &text)?;
        Ok(Self {
            path: path.into(),
            original,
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

    pub fn save(&self) -> Result<()> {
        self.document()?;
        if read_if_present(&self.path)? != self.original {
            return Err(ConfigError::io(
                "write",
                &self.path,
                "another program has just changed it. Try again.",
            ));
        }
        replace(&self.path, &self.bytes())
    }
}
