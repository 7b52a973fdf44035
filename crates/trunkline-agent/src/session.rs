//! Conversations that outlive a run.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trunkline::types::SamplingMessage;
use trunkline_config::{create_private_dir, write_private};

use crate::Error;

const VERSION: u64 = 1;
const MAX_NAME_BYTES: usize = 100;

#[derive(Serialize, Deserialize)]
struct Saved<Messages> {
    version: u64,
    messages: Messages,
}

/// A named conversation's file, which one process has open at a time.
pub struct Session {
    path: PathBuf,
    _lock: File,
}

impl Session {
    /// Opens the session `name` in `folder`, and gives its messages: none if it is new.
    pub fn open(folder: &Path, name: &str) -> Result<(Self, Vec<SamplingMessage>), Error> {
        let plain = name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
        if !plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            let rule = format!("up to {MAX_NAME_BYTES} letters, digits, `-`, `_` and `.`");
            return Err(Error::Usage(format!("{name:?} cannot name a session: use {rule}")));
        }
        let path = folder.join(format!("{name}.json"));
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::Usage(format!("cannot open {}: {cause}. Choose another session name", path.display()))
        };
        let lock =
            create_private_dir(folder).and_then(|()| File::create(folder.join(format!("{name}.lock"))));
        let lock = lock.map_err(|error| unusable(&error))?;
        lock.try_lock().map_err(|_| unusable(&"another chat has it open"))?;
        let messages = match fs::read(&path) {
            Ok(bytes) => decode(&bytes).map_err(|cause| unusable(&cause))?,
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Err(error) => return Err(unusable(&error)),
        };
        Ok((Self { path, _lock: lock }, messages))
    }

    /// Replaces the file's messages, all at once.
    pub fn save(&self, messages: &[SamplingMessage]) -> Result<(), Error> {
        let json = trunkline::RawJson::of(&Saved { version: VERSION, messages });
        write_private(&self.path, json.as_bytes())
            .map_err(|error| Error::Usage(format!("cannot save {}: {error}", self.path.display())))
    }
}

fn decode(bytes: &[u8]) -> Result<Vec<SamplingMessage>, Box<dyn std::error::Error>> {
    match serde_json::from_slice::<Saved<Option<serde::de::IgnoredAny>>>(bytes)?.version {
        VERSION => Ok(serde_json::from_slice::<Saved<_>>(bytes)?.messages),
        other => Err(format!("it has version {other}, and this program reads version {VERSION}").into()),
    }
}
