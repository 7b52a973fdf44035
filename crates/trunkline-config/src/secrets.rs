//! The values behind `${secret:NAME}` and VS Code's `${input:NAME}`.
//!
//! `secrets.json` in the state folder lists them. On macOS and Windows the values are in the system's
//! keychain, unless `TRUNKLINE_HOME` is set; otherwise they are in that file, which only its owner can read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trunkline_secrets::{Masker, secrets_of_value};

use crate::environment::Environment;
use crate::error::{ConfigError, Result};
use crate::files::{create_private_dir, folder_of, read_text, read_versioned, write_versioned};
use crate::install;

const MAX_SECRETS: usize = 4096;
const MAX_SECRET_BYTES: usize = 64 << 10;

/// One person's secrets.
#[derive(Debug)]
pub struct Secrets {
    path: PathBuf,
    use_keychain: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Index {
    secrets: BTreeMap<String, Kept>,
}

impl Index {
    pub(crate) fn get(&self, name: &str) -> Result<Option<String>> {
        match self.secrets.get(name) {
            None => Ok(None),
            Some(Kept::Value(value)) => Ok(Some(value.clone())),
            Some(Kept::Keychain) => keychain::get(name).map(Some),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Kept {
    Keychain,
    Value(String),
}

/// Asks for a secret without echo, or reads it from standard input where that is no terminal.
///
/// A value is never an argument, which the shell's history and other users could see.
pub fn read_value(name: &str) -> io::Result<String> {
    if io::stdin().is_terminal() {
        return rpassword::prompt_password(format!("Value of {name}: "));
    }
    let mut value = String::new();
    // With room for a mark and a line end, so that what is too long is refused and not cut.
    io::stdin().take(MAX_SECRET_BYTES as u64 + 8).read_to_string(&mut value)?;
    Ok(value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}

impl Secrets {
    /// The secrets of the environment's state folder. Nothing is opened or created yet.
    pub fn of(environment: &Environment) -> Result<Self> {
        Ok(Self {
            path: environment.state_path()?.join("secrets.json"),
            use_keychain: environment.folder("TRUNKLINE_HOME").is_none(),
        })
    }

    /// The file that changes whenever a secret does.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The names of all secrets, sorted.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self.index()?.secrets.into_keys().collect())
    }

    /// The value of a secret, if it is set.
    pub fn get(&self, name: &str) -> Result<Option<String>> {
        self.index()?.get(name)
    }

    /// All the secrets, for a reader that needs many.
    pub(crate) fn index(&self) -> Result<Index> {
        read_versioned(&self.path)
    }

    /// Sets a secret, in place of any earlier value.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        self.update(|index| self.insert(index, name, value))
    }

    /// Keeps a value as `stem`, or with a number if that is another value's name. Gives the name.
    pub(crate) fn keep(&self, stem: &str, value: &str) -> Result<String> {
        self.update(|index| {
            let mut name = stem.to_owned();
            for number in 2.. {
                if index.get(&name)?.is_none_or(|kept| kept == value) {
                    break;
                }
                name = format!("{stem}-{number}");
            }
            self.insert(index, &name, value).map(|()| name)
        })
    }

    fn insert(&self, index: &mut Index, name: &str, value: &str) -> Result<()> {
        if name.is_empty() || name.len() > 128 || name.contains(|c: char| c.is_control() || "{}".contains(c))
        {
            return Err(ConfigError("a secret's name has 1 to 128 bytes, and no braces".into()));
        }
        if value.is_empty() || value.len() > MAX_SECRET_BYTES {
            return Err(ConfigError(format!("type the value, or pipe it in: 1 to {MAX_SECRET_BYTES} bytes")));
        }
        if index.secrets.len() >= MAX_SECRETS && !index.secrets.contains_key(name) {
            return Err(ConfigError(format!("there are {MAX_SECRETS} secrets already. Remove one first.")));
        }
        let in_keychain = self.use_keychain && keychain::set(name, value);
        index
            .secrets
            .insert(name.into(), if in_keychain { Kept::Keychain } else { Kept::Value(value.into()) });
        Ok(())
    }

    /// Forgets a secret. Gives the backups of installs that still hold its value, since undoing them needs it.
    pub fn remove(&self, name: &str) -> Result<Vec<PathBuf>> {
        let value = self.update(|index| {
            let value = index.get(name).ok().flatten();
            match index.secrets.remove(name) {
                None => Err(ConfigError(format!(
                    "there is no secret `{name}`. `trunkline secret list` names them."
                ))),
                Some(Kept::Keychain) => keychain::remove(name).map(|()| value),
                Some(Kept::Value(_)) => Ok(value),
            }
        })?;
        let masker = Masker::new(value.iter().flat_map(|value| secrets_of_value(name, value)));
        let holds_it = |file: &PathBuf| read_text(file).is_ok_and(|text| masker.log(&text, false) != text);
        Ok(install::kept_files(folder_of(&self.path)).filter(holds_it).collect())
    }

    /// Changes the index under a lock, so that two commands at once lose nothing.
    fn update<T>(&self, change: impl FnOnce(&mut Index) -> Result<T>) -> Result<T> {
        let lock_path = self.path.with_extension("lock");
        let _lock = create_private_dir(folder_of(&self.path))
            .and_then(|()| File::create(&lock_path))
            .and_then(|file| file.lock().map(|()| file))
            .map_err(|error| ConfigError::io("lock", &lock_path, error))?;
        let mut index = self.index()?;
        let outcome = change(&mut index)?;
        write_versioned(&self.path, &index).map(|()| outcome)
    }
}

#[cfg(any(target_os = "macos", windows))]
mod keychain {
    use super::{ConfigError, Result};

    fn with<T>(name: &str, action: impl FnOnce(keyring::Entry) -> keyring::Result<T>) -> Result<T> {
        (keyring::Entry::new("trunkline", name).and_then(action))
            .map_err(|error| ConfigError(format!("the keychain refused the secret `{name}`: {error}")))
    }

    pub fn get(name: &str) -> Result<String> {
        with(name, |entry| entry.get_password())
    }

    /// Whether the keychain took it. One that is locked, as over SSH, does not.
    pub fn set(name: &str, value: &str) -> bool {
        with(name, |entry| entry.set_password(value)).is_ok()
    }

    pub fn remove(name: &str) -> Result<()> {
        with(name, |entry| match entry.delete_credential() {
            Err(keyring::Error::NoEntry) => Ok(()),
            outcome => outcome,
        })
    }
}

#[cfg(not(any(target_os = "macos", windows)))]
mod keychain {
    use super::{ConfigError, Result};

    pub fn get(name: &str) -> Result<String> {
        Err(ConfigError(format!("the secret `{name}` is in another system's keychain. Set it again.")))
    }

    pub fn set(_name: &str, _value: &str) -> bool {
        false
    }

    pub fn remove(_name: &str) -> Result<()> {
        Ok(())
    }
}
