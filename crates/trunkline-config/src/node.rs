//! A value in a document that knows where it stands, so that every error can say so.

use std::fmt::Display;

use serde_json::Value;

use crate::document::{Document, KeyPath};
use crate::error::{ConfigError, Result};

#[derive(Clone)]
pub(crate) struct Node<'a> {
    pub document: &'a Document,
    pub path: KeyPath,
    pub value: &'a Value,
}

impl<'a> Node<'a> {
    fn child(&self, key: &str, value: &'a Value) -> Self {
        Self { document: self.document, path: [&self.path[..], &[key.into()]].concat(), value }
    }

    /// The member under `key`. A `null` counts as absent.
    pub fn get(&self, key: &str) -> Option<Self> {
        self.value.get(key).filter(|value| !value.is_null()).map(|value| self.child(key, value))
    }

    /// The node that `keys` lead to.
    pub fn at(&self, keys: &[impl AsRef<str>]) -> Option<Self> {
        keys.iter().try_fold(self.clone(), |node, key| node.get(key.as_ref()))
    }

    /// The members that are present among several spellings of one key.
    pub fn any(&self, keys: &[&str]) -> impl Iterator<Item = Self> {
        keys.iter().filter_map(|key| self.get(key))
    }

    pub fn key(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    pub fn members(&self) -> Result<Vec<Self>> {
        let members = self.value.as_object().ok_or_else(|| self.error("expected an object"))?;
        let present = members.iter().filter(|(_, value)| !value.is_null());
        Ok(present.map(|(key, value)| self.child(key, value)).collect())
    }

    pub fn items(&self) -> Result<Vec<Self>> {
        let items =
            self.value.as_array().ok_or_else(|| self.error("expected a list, such as [\"a\", \"b\"]"))?;
        Ok(items.iter().enumerate().map(|(index, value)| self.child(&index.to_string(), value)).collect())
    }

    /// A string, or a number or boolean as text.
    pub fn text(&self) -> Result<String> {
        match self.value {
            Value::String(text) => Ok(text.clone()),
            Value::Number(_) | Value::Bool(_) => {
                Ok(self.document.spellings.get(&self.path).cloned().unwrap_or_else(|| self.value.to_string()))
            }
            _ => Err(self.error("expected a string")),
        }
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        self.items()?.iter().map(Self::text).collect()
    }

    /// A boolean, quoted or not.
    pub fn flag(&self) -> Result<bool> {
        let flag = self.text().ok().and_then(|text| text.to_lowercase().parse().ok());
        flag.ok_or_else(|| self.error("expected true or false"))
    }

    /// Fails if this key, or one below it, stands twice: one of the two would be dropped.
    pub fn refuse_repeats(&self) -> Result<()> {
        match self.document.repeated.iter().find(|path| path.starts_with(&self.path)) {
            Some(path) => {
                Err(self.document.root().error_at(path, "this key stands twice. Keep one of them."))
            }
            None => Ok(()),
        }
    }

    /// The file and line.
    pub fn place(&self) -> String {
        let line = (1..=self.path.len()).rev().find_map(|depth| self.document.lines.get(&self.path[..depth]));
        format!("{}, line {}", self.document.path.display(), line.unwrap_or(&1))
    }

    pub fn error(&self, message: impl Display) -> ConfigError {
        if self.path.is_empty() {
            return ConfigError(format!("{}: {message}", self.place()));
        }
        let key = self.path.join(".").replace(char::is_control, "\u{fffd}");
        ConfigError(format!("{}: `{key}`: {message}", self.place()))
    }

    /// An error about a key below this one.
    pub fn error_at(&self, keys: &[String], message: impl Display) -> ConfigError {
        Self { path: [&self.path[..], keys].concat(), ..self.clone() }.error(message)
    }
}
