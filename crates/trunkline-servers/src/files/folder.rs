//! From a path that a client has written to a place in the folder.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, OpenOptions};
use trunkline::{Error, Result};
use url::Url;

/// The served folder.
pub struct Folder {
    pub dir: Arc<Dir>,
    /// Its path, without links.
    pub root: PathBuf,
    /// Its path as the user gave it, which clients may know it by.
    alias: PathBuf,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let unusable = |error| format!("cannot open the folder {}: {error}", path.display());
        let root = path.canonicalize().map_err(unusable)?;
        let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority()).map_err(unusable)?;
        Ok(Self { dir: Arc::new(dir), root, alias: std::path::absolute(path).map_err(unusable)? })
    }

    /// `path` from the folder, without `.` and `..`, if it is spelled as one inside.
    pub fn relative(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix(&self.root).or_else(|_| path.strip_prefix(&self.alias)).unwrap_or(path);
        rest.components().try_fold(PathBuf::new(), |mut plain, component| {
            match component {
                Component::Normal(name) => plain.push(name),
                Component::CurDir => {}
                Component::ParentDir if plain.pop() => {}
                _ => return None,
            }
            Some(plain)
        })
    }

    pub fn uri(&self, relative: &Path) -> String {
        Url::from_file_path(self.root.join(relative)).expect("the root is absolute").into()
    }
}

/// The path that a `file:` URI names.
pub fn path_of(uri: &str) -> Option<PathBuf> {
    Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// The part of the folder that one call may use.
pub struct Scope {
    pub folder: Arc<Folder>,
    /// The client's roots, none inside another. If there are none, the whole folder.
    pub roots: Vec<Place>,
}

impl Scope {
    pub fn place(&self, path: impl AsRef<Path>) -> Result<Place> {
        let relative = self.relative(path.as_ref())?;
        if self.roots.is_empty() {
            return Ok(Place { base: self.folder.dir.clone(), rest: relative.clone(), relative });
        }
        let inside = self.roots.iter().find_map(|root| {
            let rest = relative.strip_prefix(&root.relative).ok()?.into();
            Some(Place { base: root.base.clone(), rest, relative: relative.clone() })
        });
        inside.ok_or_else(|| {
            let roots: Vec<_> = self.roots.iter().map(Place::to_string).collect();
            format!("{} is outside the client's roots. Use a path in: {}", shown(&relative), roots.join(", "))
                .into()
        })
    }

    /// The roots that lie below `path`, which is then not itself in scope.
    pub fn roots_below(&self, path: &str) -> Result<Vec<Place>> {
        let relative = self.relative(path.as_ref())?;
        let is_below = |root: &&Place| root.relative.starts_with(&relative) && root.relative != relative;
        Ok(self.roots.iter().filter(is_below).cloned().collect())
    }

    /// All that is in scope at or below `path`.
    pub fn places(&self, path: &str) -> Result<Vec<Place>> {
        let below = self.roots_below(path)?;
        if below.is_empty() { Ok(vec![self.place(path)?]) } else { Ok(below) }
    }

    fn relative(&self, path: &Path) -> Result<PathBuf> {
        self.folder.relative(path).ok_or_else(|| {
            let root = self.folder.root.display();
            format!("{} is outside the served folder. Give a path inside {root}.", shown(path)).into()
        })
    }
}

/// A file or folder, which need not exist.
#[derive(Clone)]
pub struct Place {
    /// The folder that it cannot leave.
    pub base: Arc<Dir>,
    /// Its path from `base`.
    pub rest: PathBuf,
    /// Its path from the served folder.
    pub relative: PathBuf,
}

impl Place {
    /// The path to give to `base`.
    pub fn path(&self) -> &Path {
        if self.is_base() { Path::new(".") } else { &self.rest }
    }

    pub fn is_base(&self) -> bool {
        self.rest.as_os_str().is_empty()
    }

    /// An error of the system, with the path and what to do.
    pub fn fault(&self, error: io::Error) -> Error {
        match error.kind() {
            ErrorKind::NotFound => format!("{self} does not exist. Look for it with find_files."),
            // cap-std's own refusal has no system code.
            ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
                format!("{self} goes through a link that is absolute or leads outside the served folder.")
            }
            _ => format!("{self}: {error}"),
        }
        .into()
    }

    /// Opens a plain file, and gives its size.
    pub fn open(&self) -> Result<(File, u64)> {
        let file = open_to_read(&self.base, self.path()).map_err(|error| self.fault(error))?;
        match file.metadata().map_err(|error| self.fault(error))? {
            about if about.is_file() => Ok((file, about.len())),
            about if about.is_dir() => Err(format!("{self} is a folder. Use list_directory.").into()),
            _ => Err(format!("{self} is a device, pipe or socket, not a file.").into()),
        }
    }

    /// All of a file that has at most `limit` bytes.
    pub fn read_whole(&self, limit: u64) -> Result<Vec<u8>> {
        let (file, size) = self.open()?;
        let mut bytes = Vec::new();
        if size <= limit {
            file.take(limit + 1).read_to_end(&mut bytes).map_err(|error| self.fault(error))?;
        }
        if size.max(bytes.len() as u64) > limit {
            return Err(format!("{self} has {size} bytes, and the limit here is {limit}.").into());
        }
        Ok(bytes)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&shown(&self.relative))
    }
}

/// Opens without waiting, as a named pipe would for ever.
pub fn open_to_read(dir: &Dir, path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::custom_flags(
        &mut options,
        rustix::fs::OFlags::NONBLOCK.bits().cast_signed(),
    );
    Ok(dir.open_with(path, options.read(true))?.into_std())
}

/// A path for one line of a result. A name with a line break cannot pass for two.
pub fn shown(path: &Path) -> String {
    match path.to_string_lossy() {
        text if text.is_empty() => ".".into(),
        text if text.contains(char::is_control) => format!("{text:?}"),
        text => text.replace(std::path::MAIN_SEPARATOR, "/"),
    }
}
