//! The lock file: the definitions that someone has read and accepted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trunkline_config::{Config, ConfigError, edit_file};
use trunkline_proto::Json;
use trunkline_secrets::{Masker, Treatment};

use crate::{Listing, SetupError};

const VERSION: u64 = 1;

/// The definitions that a config's servers were accepted with.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Lock {
    /// What each server offered.
    pub servers: BTreeMap<String, Pins>,
}

/// One server's definitions, by its own names for them. Keys are sorted at every level.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pins {
    /// Its tools.
    pub tools: BTreeMap<String, Value>,
    /// Its prompts.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub prompts: BTreeMap<String, Value>,
    /// Its resource templates.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub templates: BTreeMap<String, Value>,
    /// Its instructions, which may be empty. A lock of 0.2.0 has none, and pins neither them nor templates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
}

impl Pins {
    /// Pins all that a server offers.
    pub fn of(listing: &Listing) -> Self {
        // Of two with one name the gateway offers the first, so that one must go into the map last.
        let pin = |all: &[Json], key| {
            all.iter().rev().filter_map(|definition| canonical(definition, key)).collect()
        };
        Self {
            tools: pin(&listing.tools, "name"),
            prompts: pin(&listing.prompts, "name"),
            templates: pin(&listing.templates, "uriTemplate"),
            instructions: Some(listing.instructions()),
        }
    }
}

impl Lock {
    /// Where the lock of `config` is kept. The file is watched, whether or not it exists.
    pub fn path(config: &Config) -> Option<PathBuf> {
        Some(config.files.first()?.with_extension("lock"))
    }

    /// The lock of `config`, if it has one. One that cannot be read is an error, and never no lock.
    pub fn load(config: &Config) -> Result<Option<Self>, SetupError> {
        let Some(path) = Self::path(config) else { return Ok(None) };
        match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(ConfigError::io("use the lock", &path, error).into()),
            Ok(bytes) => Ok(Some(Self::read(&path, &bytes, config)?)),
        }
    }

    /// Has `change` make a new lock of the present one. Whoever may read the config may read it.
    pub fn update<E: From<ConfigError>>(
        config: &Config,
        path: &Path,
        mut change: impl FnMut(Self) -> Result<Self, E>,
    ) -> Result<(), E> {
        let is_new = !path.exists();
        edit_file(path, |old| {
            let old = old.map(|bytes| Self::read(path, bytes, config)).transpose()?;
            Ok::<_, E>(Some(change(old.unwrap_or_default())?.to_text().into_bytes()))
        })?;
        let like_config = |file: &PathBuf| std::fs::set_permissions(path, file.metadata()?.permissions());
        let shared = config.files.first().filter(|_| is_new).map_or(Ok(()), like_config);
        Ok(shared.map_err(|error| ConfigError::io("write", path, error))?)
    }

    /// A lock of 0.2.0 may hold a secret where a list now has a marker.
    fn read(path: &Path, bytes: &[u8], config: &Config) -> Result<Self, ConfigError> {
        let (text, masker) = (String::from_utf8_lossy(bytes), Masker::new(config.secrets.clone()));
        let lock = Self::parse(&masker.json(&text, &|_| Treatment::Search));
        lock.map_err(|why| ConfigError::io("use the lock", path, why))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let damaged =
            |why: &dyn std::fmt::Display| format!("{why}. Restore it, or delete it and run `trunkline lock`");
        let json = Json::parse(text.trim_start_matches('\u{feff}')).map_err(|error| damaged(&error))?;
        match json.at(&["version"]).and_then(|version| version.as_u64()) {
            Some(VERSION) => json.decode().map_err(|error| damaged(&error)),
            Some(version) if version > VERSION => Err(format!("it has version {version}: upgrade Trunkline")),
            _ => Err(damaged(&"it has no version")),
        }
    }

    /// It has a value to a line, and spells out what a reviewer could not see.
    fn to_text(&self) -> String {
        let mut text = String::new();
        for character in format!("{:#}\n", json!({ "version": VERSION, "servers": self.servers })).chars() {
            match character != '\n' && is_unseen(character) {
                true => text
                    .extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
                false => text.push(character),
            }
        }
        text
    }

    /// Whether `server` may offer a tool with this definition.
    pub fn admits_tool(&self, server: &str, tool: &Json) -> bool {
        self.servers.get(server).is_some_and(|pins| is_pinned(&pins.tools, tool, "name"))
    }

    /// Whether `server` may offer a prompt with this definition.
    pub fn admits_prompt(&self, server: &str, prompt: &Json) -> bool {
        self.servers.get(server).is_some_and(|pins| is_pinned(&pins.prompts, prompt, "name"))
    }

    /// Whether `server` may offer a resource template with this definition.
    pub fn admits_template(&self, server: &str, template: &Json) -> bool {
        let admits =
            |pins: &Pins| pins.instructions.is_none() || is_pinned(&pins.templates, template, "uriTemplate");
        self.servers.get(server).is_some_and(admits)
    }

    /// Whether `server` may give these instructions.
    pub fn admits_instructions(&self, server: &str, instructions: &str) -> bool {
        let admits = |pins: &Pins| pins.instructions.as_ref().is_none_or(|pinned| pinned == instructions);
        self.servers.get(server).is_some_and(admits)
    }
}

fn is_pinned(pins: &BTreeMap<String, Value>, definition: &Json, key: &str) -> bool {
    canonical(definition, key).is_some_and(|(name, definition)| pins.get(&name) == Some(&definition))
}

fn is_unseen(character: char) -> bool {
    !matches!(character, '"' | '\'' | '\\') && character.escape_debug().len() > 1
}

/// A definition's name, and the form in which it is pinned. One that no tree can hold is pinned as its text.
fn canonical(definition: &Json, key: &str) -> Option<(String, Value)> {
    let name = definition.to_object()?.get_str(key)?.into_owned();
    let mut value = definition.decode().unwrap_or_else(|_| Value::from(definition.text()));
    value.sort_all_objects();
    Some((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lock_of(tool: &'static str) -> Lock {
        let listing = Listing { tools: vec![Json::literal(tool)], ..Listing::default() };
        let lock = Lock { servers: [("s".into(), Pins::of(&listing))].into() };
        Lock::parse(&lock.to_text()).unwrap()
    }

    #[test]
    fn only_the_pinned_definition_of_the_pinned_server_is_admitted() {
        let lock = lock_of(r#"{"name":"t","inputSchema":{"maximum":0.1234567890123456789,"title":"é"}}"#);
        let reordered =
            Json::literal(r#"{"inputSchema":{"title":"\u00e9","maximum":0.1234567890123456789},"name":"t"}"#);
        assert!(lock.admits_tool("s", &reordered) && !lock.admits_tool("other", &reordered));
        assert!(!lock.admits_tool("s", &Json::literal(r#"{"name":"t","inputSchema":{}}"#)));
    }

    #[test]
    fn a_number_too_large_for_a_tree_hides_no_change() {
        let (before, after) =
            (r#"{"name":"t","x":1e999,"title":"a"}"#, r#"{"name":"t","x":1e999,"title":"b"}"#);
        assert!(lock_of(before).admits_tool("s", &Json::literal(before)));
        assert!(!lock_of(before).admits_tool("s", &Json::literal(after)));
    }

    #[test]
    fn the_file_shows_hidden_characters() {
        let text = lock_of("{\"name\":\"t\",\"title\":\"天\u{202e}\u{e0041}\u{fe01}\"}").to_text();
        assert!(text.contains(r#""title": "天\u202e\udb40\udc41\ufe01""#), "{text}");
    }

    #[test]
    fn a_damaged_or_later_file_is_refused() {
        assert!(Lock::parse("<<<<<<< HEAD").unwrap_err().contains("Restore it"));
        assert!(Lock::parse(r#"{"version":2}"#).unwrap_err().contains("upgrade"));
    }
}
