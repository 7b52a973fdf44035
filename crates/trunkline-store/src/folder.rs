//! Files in the state folder, which several processes may make at once.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::{Error, Result};

/// The trimmed text of the file at `path`. If there is none, it is first written, owner-only, from `make`.
/// Processes that race all get the winner's text.
pub fn kept_text(path: &Path, make: impl FnOnce() -> String) -> Result<String> {
    create_once(path, make)?;
    Ok(fs::read_to_string(path).map_err(Error::file(path))?.trim().to_owned())
}

/// Writes the file at `path`, owner-only and all at once, unless it holds `text` already.
pub fn keep_text(path: &Path, text: &str) -> Result<()> {
    if fs::read_to_string(path).is_ok_and(|kept| kept == text) {
        return Ok(());
    }
    draft(path, text).and_then(|draft| draft.persist(path).map_err(Into::into)).map_err(Error::file(path))
}

/// The file appears whole or not at all. It is closed before it gets its name, because closing any
/// descriptor of a database drops the locks that this process holds on it.
pub(crate) fn create_once(path: &Path, make: impl FnOnce() -> String) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    match draft(path, &make()).and_then(|draft| draft.persist_noclobber(path).map_err(Into::into)) {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => Err(Error::file(path)(cause)),
        _ => Ok(()),
    }
}

fn draft(path: &Path, text: &str) -> io::Result<tempfile::TempPath> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.into_temp_path())
}
