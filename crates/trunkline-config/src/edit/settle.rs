//! Reading a file that another program may be saving.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::error::{ConfigError, Result};
use crate::files::{folder_of, read_if_present};

/// How long a file must have been as it is. An editor empties a file, or moves it away, before it writes it.
const QUIET_WHEN_WHOLE: Duration = Duration::from_millis(30);
const QUIET_WHEN_MISSING: Duration = Duration::from_secs(1);
const QUIET_WHEN_EMPTY: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The content of a file once nobody is in the middle of saving it. `None` if there is no such file.
pub(crate) fn settled(path: &Path) -> Result<Option<Vec<u8>>> {
    let began = Instant::now();
    let (mut seen, mut since) = (read_if_present(path)?, began);
    loop {
        let (changed, quiet) = match &seen {
            None => (folder_of(path), QUIET_WHEN_MISSING),
            Some(bytes) if bytes.is_empty() => (path, QUIET_WHEN_EMPTY),
            Some(_) => (path, QUIET_WHEN_WHOLE),
        };
        // The folder may be busy with other files, and a file's time may be in the future.
        let age = changed
            .metadata()
            .and_then(|it| it.modified())
            .map_or(quiet, |it| it.elapsed().unwrap_or_default());
        let is_quiet = age.max(since.elapsed()) >= quiet && !is_open_for_writing(path);
        let now = read_if_present(path)?;
        if now != seen {
            (seen, since) = (now, Instant::now());
        } else if is_quiet {
            return Ok(seen);
        }
        if began.elapsed() > PATIENCE {
            return Err(ConfigError::io("change", path, "another program keeps writing to it. Try again."));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Linux shows each process's open files as links, which are writable if the file is open for writing.
#[cfg(target_os = "linux")]
fn is_open_for_writing(path: &Path) -> bool {
    let Ok(file) = path.canonicalize() else { return false };
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut links = entries(Path::new("/proc")).flat_map(|process| entries(&process.join("fd")));
    links.any(|link| {
        link.read_link().is_ok_and(|target| target == file)
            && link.symlink_metadata().is_ok_and(|link| !link.permissions().readonly())
    })
}

#[cfg(not(target_os = "linux"))]
fn is_open_for_writing(_: &Path) -> bool {
    false
}
