//! The lock file: the definitions that someone has read and accepted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trunkline_config::Config;
use trunkline_proto::Json;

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
}

impl Pins {
    /// Pins all that a server offers.
    pub fn of(listing: &Listing) -> Self {
        // Of two with one name the gateway offers the first, so that one must go into the map last.
        let pin = |definitions: &[Json]| definitions.iter().rev().filter_map(canonical).collect();
        Self { tools: pin(&listing.tools), prompts: pin(&listing.prompts) }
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
        let lock = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            Err(error) => Err(error.to_string()),
            Ok(text) => Self::parse(&text),
        };
        lock.map(Some)
            .map_err(|why| SetupError::new(format_args!("cannot use the lock {}: {why}", path.display())))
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

    /// Writes the file in one step, so that a running gateway never reads half of it.
    /// Whoever may read `config_file` may read it.
    pub fn save(&self, path: &Path, config_file: &Path) -> std::io::Result<()> {
        trunkline_config::write_private(path, self.to_text().as_bytes())?;
        std::fs::set_permissions(path, config_file.metadata()?.permissions())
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
    pub fn admits(&self, server: &str, tool: &Json) -> bool {
        let pins = self.servers.get(server);
        canonical(tool).zip(pins).is_some_and(|((name, tool), pins)| pins.tools.get(&name) == Some(&tool))
    }
}

fn is_unseen(character: char) -> bool {
    !matches!(character, '"' | '\'' | '\\') && character.escape_debug().len() > 1
}

/// A definition's name, and the form in which it is pinned. One that no tree can hold is pinned as its text.
fn canonical(definition: &Json) -> Option<(String, Value)> {
    let name = definition.to_object()?.get_str("name")?.into_owned();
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
        assert!(lock.admits("s", &reordered) && !lock.admits("other", &reordered));
        assert!(!lock.admits("s", &Json::literal(r#"{"name":"t","inputSchema":{}}"#)));
    }

    #[test]
    fn a_number_too_large_for_a_tree_hides_no_change() {
        let (before, after) =
            (r#"{"name":"t","x":1e999,"title":"a"}"#, r#"{"name":"t","x":1e999,"title":"b"}"#);
        assert!(lock_of(before).admits("s", &Json::literal(before)));
        assert!(!lock_of(before).admits("s", &Json::literal(after)));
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
