//! The error of this crate, and the wording that its messages share.

use std::fmt::Display;
use std::path::Path;

/// A config cannot be read or changed. The message names the file, line and key, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);

pub(crate) type Result<T> = std::result::Result<T, ConfigError>;

impl ConfigError {
    /// A failure to `verb` the file at `path`.
    pub fn io(verb: &str, path: &Path, cause: impl Display) -> Self {
        Self(format!("cannot {verb} {}: {cause}", path.display()))
    }
}

/// How many edits lie between two names, whatever their case and separators.
pub fn distance(a: &str, b: &str) -> usize {
    let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase().chars().take(64).collect::<String>();
    strsim::osa_distance(&plain(a), &plain(b))
}

/// A sentence that offers the known name nearest to `name`, led by a space. Empty if none is known.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    // A name without its prefix, such as a group's or a server's, is nearest to the name with it.
    let ends_so = |known: &str| [":", "__"].iter().any(|mark| known.ends_with(&format!("{mark}{name}")));
    let nearest =
        known.into_iter().min_by_key(|known| if ends_so(known) { 0 } else { distance(name, known) });
    nearest.map(|known| format!(" Did you mean `{}`?", known.escape_debug())).unwrap_or_default()
}
