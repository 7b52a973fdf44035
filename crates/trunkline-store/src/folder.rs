//! Files that are made once, by whichever process comes first.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use crate::{Error, Result};

/// The trimmed text of the file at `path`. If there is none, it is first written, owner-only, from `make`.
/// Processes that race all get the winner's text.
pub fn kept_text(path: &Path, make: impl FnOnce() -> String) -> Result<String> {
    create_once(path, make)?;
    Ok(fs::read_to_string(path).map_err(Error::file(path))?.trim().to_owned())
}

/// The file appears whole or not at all. It is closed before it gets its name, because closing any
/// descriptor of a database drops the locks that this process holds on it.
pub(crate) fn create_once(path: &Path, make: impl FnOnce() -> String) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    let create = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(make().as_bytes())?;
        file.as_file().sync_all()?;
        file.into_temp_path().persist_noclobber(path).map_err(|refusal| refusal.error)
    };
    match create() {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => Err(Error::file(path)(cause)),
        _ => Ok(()),
    }
}
