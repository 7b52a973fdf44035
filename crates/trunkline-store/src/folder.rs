//! The state folder, and the small files in it that are made once.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::{Error, Result};

/// `TRUNKLINE_HOME`, else our folder in the platform's data folder. It may not exist yet.
pub fn state_folder() -> Result<PathBuf> {
    match env::var_os("TRUNKLINE_HOME").filter(|home| !home.is_empty()) {
        Some(home) => std::path::absolute(&home).map_err(Error::file(home.as_ref())),
        None => dirs::data_local_dir()
            .map(|data| data.join("trunkline"))
            .ok_or_else(|| Error::Setting("this account has no home folder: set TRUNKLINE_HOME".into())),
    }
}

/// Makes `folder` if it is missing, and closes it to all but its owner.
pub fn create_private_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(Error::file(folder))?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        const STICKY: u32 = 0o1000;
        let mode = fs::metadata(folder).map_err(Error::file(folder))?.permissions().mode();
        if mode & STICKY != 0 {
            let folder = folder.display();
            let problem =
                format!("{folder} is shared by all users: set TRUNKLINE_HOME to a folder of its own");
            return Err(Error::Setting(problem));
        }
        // A mounted volume may belong to another account. Each file in it is owner-only all the same.
        if mode & 0o077 != 0
            && let Err(cause) = fs::set_permissions(folder, fs::Permissions::from_mode(0o700))
            && cause.kind() != ErrorKind::PermissionDenied
        {
            return Err(Error::file(folder)(cause));
        }
    }
    Ok(())
}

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
