//! Reading text as editors save it, and writing files whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::error::{ConfigError, Result};

/// `~/.claude.json` holds history too, and reaches tens of megabytes.
const MAX_FILE_BYTES: u64 = 128 << 20;

/// Creates a folder, and any missing parents, that only its owner can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Writes a file that only its owner can read. Readers see the old content or the new, never a part.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    staged_beside(path, content)?.persist(path)?;
    Ok(())
}

/// A private file with `content`, on the disk and ready to be renamed to `path`.
pub(crate) fn staged_beside(path: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    create_private_dir(folder_of(path))?;
    let mut file = NamedTempFile::new_in(folder_of(path))?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file)
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Waits until none of our other processes works in `folder`, and keeps them out while the file is open.
pub(crate) fn lock_folder(folder: &Path) -> Result<File> {
    // Windows cannot lock a folder. There, one lock stands for all folders of a name.
    let stand_in = || {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        File::create(std::env::temp_dir().join(format!("trunkline-{name}.lock")))
    };
    create_private_dir(folder)
        .and_then(|()| if cfg!(unix) { File::open(folder) } else { stand_in() })
        .and_then(|file| file.lock().map(|()| file))
        .map_err(|error| ConfigError::io("lock", folder, error))
}

/// One spelling for each file, so that paths can be compared.
pub(crate) fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    read_bytes(path).map(Some).or_else(|error| if path.exists() { Err(error) } else { Ok(None) })
}

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::io("read", path, error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(ConfigError::io("read", path, format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(bytes)
}

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    decode(path, &read_bytes(path)?)
}

pub(crate) fn decode(path: &Path, bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let fault = text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER));
    match fault {
        None => Ok(text.into_owned()),
        Some(offset) => Err(ConfigError(format!(
            "{}, line {}: the encoding is neither UTF-8 nor UTF-16 with a byte-order mark. Save the file as UTF-8.",
            path.display(),
            text[..offset].matches('\n').count() + 1,
        ))),
    }
}

/// The format of the files that this crate keeps in the state folder.
const STATE_VERSION: u64 = 1;

/// Reads one of our own state files. A missing one is empty.
pub(crate) fn read_versioned<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    if !path.exists() {
        return Ok(T::default());
    }
    // The parser's own message is withheld, because it may quote a secret.
    let damaged = |_| ConfigError::io("read", path, "it is damaged. Restore it, or delete it.");
    let value: serde_json::Value = serde_json::from_slice(&read_bytes(path)?).map_err(damaged)?;
    if value["version"].as_u64().is_some_and(|version| version > STATE_VERSION) {
        return Err(ConfigError::io("read", path, "a newer Trunkline wrote it. Upgrade this one."));
    }
    serde_json::from_value(value).map_err(damaged)
}

pub(crate) fn write_versioned(path: &Path, content: &impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u64,
        #[serde(flatten)]
        content: T,
    }
    let failed = |error| ConfigError::io("write", path, error);
    let bytes = serde_json::to_vec_pretty(&Versioned { version: STATE_VERSION, content });
    let bytes = bytes.map_err(io::Error::from).map_err(failed)?;
    // It could never be read again, even to take something out.
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(failed(io::Error::other(format!("it would be over {} MiB", MAX_FILE_BYTES >> 20))));
    }
    write_private(path, &bytes).map_err(failed)
}
