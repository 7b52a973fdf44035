//! The one way in which a user's file is changed.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::settle::settled;
use crate::error::ConfigError;
use crate::files::{folder_of, identity, lock_folder, read_if_present, staged_beside};

const MAX_TRIES: usize = 100;
const MAX_LINKS: usize = 40;

/// A file's bytes, or `None` where there is no such file.
type Content = Option<Vec<u8>>;

/// Gives `change` the content of a file, and puts what it returns in that content's place.
///
/// Our other processes wait their turn. If another program saves the file meanwhile, `change` is called again with
/// what it saved. The file keeps its owner, its permissions and its links. A new one is private.
pub fn edit_file<E: From<ConfigError>>(
    path: &Path,
    mut change: impl FnMut(Option<&[u8]>) -> Result<Content, E>,
) -> Result<(), E> {
    let file = behind_links(path);
    let _turn = lock_folder(folder_of(&file))?;
    let failed = |error: io::Error| ConfigError::io("write", path, error);
    // A save that our write has pushed aside, and what we wrote.
    let mut overtaken: Option<(Content, Content)> = None;
    for _ in 0..MAX_TRIES {
        let found = settled(&file)?;
        overtaken.take_if(|(_, ours)| *ours != found);
        let theirs = overtaken.as_ref().map_or(&found, |(save, _)| save).clone();
        let (wanted, outcome) = match change(theirs.as_deref()) {
            Ok(changed) => (changed, Ok(())),
            Err(error) => (theirs, Err(error)),
        };
        if wanted == found {
            return outcome;
        }
        let staged = wanted.as_deref().map(|bytes| stage(&file, bytes)).transpose().map_err(failed)?;
        if read_if_present(&file)? != found {
            continue;
        }
        match commit(&file, staged, found.is_some()) {
            Err(error) if matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound) => {}
            Err(error) => return Err(failed(error).into()),
            Ok(None) => return outcome,
            Ok(Some(old)) => match settled(&old) {
                Ok(save) if save == found => return outcome,
                Ok(save) => overtaken = Some((save, wanted)),
                Err(busy) => {
                    return Err(old.persist(&file).map_or_else(|it| failed(it.error), |()| busy).into());
                }
            },
        }
    }
    Err(ConfigError::io("change", path, "another program keeps changing it. Try again.").into())
}

/// The file that `path` leads to, which need not exist.
fn behind_links(path: &Path) -> PathBuf {
    let hops = std::iter::successors(Some(path.into()), |link: &PathBuf| {
        Some(folder_of(link).join(link.read_link().ok()?))
    });
    identity(&hops.take(MAX_LINKS).last().unwrap_or_default())
}

enum Staged<'a> {
    /// A file that can take the old one's place.
    Twin(TempPath),
    /// A new file would lose the old one's owner or its other names.
    InPlace(&'a [u8]),
}

fn stage<'a>(file: &Path, bytes: &'a [u8]) -> io::Result<Staged<'a>> {
    let twin = staged_beside(file, bytes)?;
    if let Ok(old) = file.metadata() {
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        if !take_over(twin.as_file(), &old) {
            return Ok(Staged::InPlace(bytes));
        }
        twin.as_file().set_permissions(old.permissions())?;
    }
    Ok(Staged::Twin(twin.into_temp_path()))
}

/// Gives `twin` the owner of the old file. Says whether it can now stand for that file.
#[cfg(unix)]
fn take_over(twin: &File, old: &Metadata) -> bool {
    use std::os::unix::fs::{MetadataExt, fchown};
    old.nlink() == 1 && fchown(twin, Some(old.uid()), Some(old.gid())).is_ok()
}

#[cfg(not(unix))]
fn take_over(_: &File, _: &Metadata) -> bool {
    true
}

/// Gives the old file if it is still there, so that a save which began a moment ago is not lost with it.
fn commit(file: &Path, staged: Option<Staged>, exists: bool) -> io::Result<Option<TempPath>> {
    match staged {
        None => fs::remove_file(file)?,
        Some(Staged::Twin(twin)) if !exists => twin.persist_noclobber(file)?,
        Some(Staged::Twin(twin)) if exchange(&twin, file) => return Ok(Some(twin)),
        Some(Staged::Twin(twin)) => twin.persist(file)?,
        Some(Staged::InPlace(bytes)) => {
            let mut open = File::options().write(true).open(file)?;
            open.write_all(bytes)?;
            open.set_len(bytes.len() as u64)?;
            open.sync_all()?;
        }
    }
    Ok(None)
}

/// Swaps two files in one step, if the file system can.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(one: &Path, other: &Path) -> bool {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE).is_ok()
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_: &Path, _: &Path) -> bool {
    false
}
