//! Writing, moving and deleting.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, OpenOptions};
use trunkline::Call;
use trunkline::prelude::*;

use super::blocking;
use super::folder::{Place, Scope};
use super::roots::scope;

/// Changes take turns, so that two edits of one file both count.
#[derive(Default)]
pub struct Turn(tokio::sync::Mutex<()>);

/// Makes a change when no other is under way.
pub async fn in_turn<T: Send + 'static>(
    call: &Call,
    change: impl FnOnce(Scope) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (scope, turn) = (scope(call).await?, call.get::<State<Turn>>()?);
    let _turn = call.get::<Cancel>()?.or(turn.0.0.lock()).await?;
    blocking(move || change(scope)).await
}

/// Creates a text file, with any folders above it, or replaces all of one. Use it for a new file or a
/// full rewrite. To change part of a file, use edit_file.
#[tool(destructive, idempotent, closed_world)]
pub async fn write_file(
    #[from_call] call: Call,
    server: Server,
    /// The file, relative to the served folder.
    path: String,
    /// All of the file's text. It is written exactly as given.
    content: String,
) -> Result<String> {
    in_turn(&call, move |scope| {
        let place = scope.place(path)?;
        if replace(&place, content.as_bytes())? == Written::Created {
            server.resources_changed();
        }
        Ok(format!("Wrote {} bytes to {place}.", content.len()))
    })
    .await
}

/// Moves or renames a file or folder. Use it instead of writing a copy and deleting the original.
/// It never replaces what is already there.
#[tool(destructive, closed_world)]
pub async fn move_path(
    #[from_call] call: Call,
    server: Server,
    /// What to move, relative to the served folder.
    path: String,
    /// Its new path, with its name. Missing folders are created.
    destination: String,
) -> Result<String> {
    in_turn(&call, move |scope| {
        let (from, to) = (scope.place(path)?, scope.place(destination)?);
        removable(&from)?;
        if to.base.symlink_metadata(to.path()).is_ok() {
            return Err(format!("{to} already exists. Delete it first, or choose another name.").into());
        }
        if to.relative.starts_with(&from.relative) {
            return Err(format!("{from} cannot move into itself.").into());
        }
        create_parent(&to.base, to.path()).map_err(|error| to.fault(error))?;
        from.base.rename(from.path(), &to.base, to.path()).map_err(|error| from.fault(error))?;
        server.resources_changed();
        Ok(format!("Moved {from} to {to}."))
    })
    .await
}

/// Deletes a file, a link or a folder, for good. Use it only for what is no longer wanted.
#[tool(destructive, idempotent, closed_world)]
pub async fn delete_path(
    #[from_call] call: Call,
    server: Server,
    /// What to delete, relative to the served folder.
    path: String,
    /// Whether a folder may go with all that is in it. The default is to delete only an empty one.
    recursive: Option<bool>,
) -> Result<String> {
    in_turn(&call, move |scope| {
        let place = scope.place(path)?;
        let deleted = match (removable(&place)?.is_dir(), recursive) {
            (false, _) => place.base.remove_file(place.path()),
            (true, Some(true)) => place.base.remove_dir_all(place.path()),
            (true, _) => place.base.remove_dir(place.path()),
        };
        deleted.map_err(|error| match error.kind() {
            ErrorKind::DirectoryNotEmpty => {
                format!("{place} is not empty. Set `recursive` to delete it all.").into()
            }
            _ => place.fault(error),
        })?;
        server.resources_changed();
        Ok(format!("Deleted {place}."))
    })
    .await
}

fn removable(place: &Place) -> Result<Metadata> {
    if place.is_base() {
        return Err("The served folder itself, or a root, cannot be moved or deleted.".into());
    }
    place.base.symlink_metadata(place.path()).map_err(|error| place.fault(error))
}

fn create_parent(base: &Dir, path: &Path) -> io::Result<Dir> {
    let parent = Path::new(".").join(path.parent().unwrap_or(path));
    base.open_dir(&parent).or_else(|error| {
        if error.kind() != ErrorKind::NotFound {
            return Err(error);
        }
        base.create_dir_all(&parent)?;
        base.open_dir(&parent)
    })
}

#[derive(PartialEq)]
pub enum Written {
    Created,
    Replaced,
}

/// Puts a new file in the old one's place in one step, so that no reader or crash finds half of it.
pub fn replace(place: &Place, content: &[u8]) -> Result<Written> {
    let (path, old) = existing(place).map_err(|error| place.fault(error))?;
    match &old {
        Some(old) if !old.is_file() => return Err(format!("{place} exists, and is not a file.").into()),
        // A rename would not notice.
        Some(old) if old.permissions().readonly() => return Err(format!("{place} is read-only.").into()),
        _ => {}
    }
    let swap = || {
        let parent = create_parent(&place.base, &path)?;
        let draft = format!(".trunkline-{:016x}.tmp", RandomState::new().hash_one(()));
        let file = create_like(&parent, &draft, old.as_ref())?;
        let name = path.file_name().unwrap_or_default();
        let swapped = fill(file, content, old.as_ref()).and_then(|()| parent.rename(&draft, &parent, name));
        swapped.inspect_err(|_| _ = parent.remove_file(&draft))
    };
    swap().map_err(|error| place.fault(error))?;
    Ok(if old.is_some() { Written::Replaced } else { Written::Created })
}

/// Where the file really is, so that a link to it stays a link, and what is there now.
fn existing(place: &Place) -> io::Result<(PathBuf, Option<Metadata>)> {
    match place.base.symlink_metadata(place.path()) {
        Ok(about) if about.is_symlink() => {
            let real = place.base.canonicalize(place.path())?;
            place.base.metadata(&real).map(|about| (real, Some(about)))
        }
        Ok(about) => Ok((place.path().into(), Some(about))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok((place.path().into(), None)),
        Err(error) => Err(error),
    }
}

/// Creates a file that nobody can open who could not open `old`.
fn create_like(parent: &Dir, name: &str, old: Option<&Metadata>) -> io::Result<cap_std::fs::File> {
    let mut options = OpenOptions::new();
    if old.is_some() {
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    parent.open_with(name, options.write(true).create_new(true))
}

fn fill(mut file: cap_std::fs::File, content: &[u8], old: Option<&Metadata>) -> io::Result<()> {
    file.write_all(content)?;
    if let Some(old) = old {
        #[cfg(unix)]
        {
            use cap_std::fs::MetadataExt;
            // Each is kept where the system lets us: only root may give a file away.
            _ = std::os::unix::fs::fchown(&file, None, Some(old.gid()));
            _ = std::os::unix::fs::fchown(&file, Some(old.uid()), None);
        }
        file.set_permissions(old.permissions())?;
    }
    file.sync_all()
}
