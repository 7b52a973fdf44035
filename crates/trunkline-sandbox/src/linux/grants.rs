//! The paths that a server may reach, and those that it never may.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use trunkline_config::settings::SandboxSettings;

use super::launch::{Launch, children};
use crate::Places;

/// All paths here are canonical.
pub struct Grants {
    pub read: BTreeSet<PathBuf>,
    pub write: BTreeSet<PathBuf>,
    /// Folders in which names can be listed, but no file opened.
    pub list: BTreeSet<PathBuf>,
    /// What the server may look for under `$HOME`, as it would spell it.
    expected: BTreeSet<PathBuf>,
    home: Option<PathBuf>,
    state: PathBuf,
    /// Folders that no runtime is taken to be, or to contain.
    personal: Vec<PathBuf>,
}

impl Grants {
    pub fn new(launch: &Launch, state: &Path) -> Self {
        let home = launch.variable("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        let homes = home.iter().cloned().chain(std::env::home_dir());
        let personal = homes
            .flat_map(|home| [home.join(".local/share"), home.join(".config"), home])
            .chain([std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), state.into()]);
        Self {
            read: BTreeSet::new(),
            write: BTreeSet::new(),
            list: BTreeSet::new(),
            expected: BTreeSet::new(),
            personal: personal.map(|folder| real(&folder)).collect(),
            state: real(state),
            home,
        }
    }

    pub fn add_settings(&mut self, settings: &SandboxSettings, places: Places) -> Result<(), String> {
        for path in &settings.read {
            let path = self.named("read", path, places.base)?;
            self.read_around_state(path);
        }
        for path in &settings.write {
            let path = self.named("write", path, places.base)?;
            // A link to the config can be replaced, just as the file can be changed.
            let configs = places.config_files.iter().flat_map(|file| [real(file), real_parent(file)]);
            if let Some(inside) = configs.chain([self.state.clone()]).find(|ours| ours.starts_with(&path)) {
                return Err(format!(
                    "`write` names {}, which holds {}, so the server could turn its own guards off. \
                     Name a narrower folder, or move that out of it",
                    path.display(),
                    inside.display()
                ));
            }
            self.write.insert(path);
        }
        Ok(())
    }

    fn named(&mut self, key: &str, path: &Path, base: &Path) -> Result<PathBuf, String> {
        let path = match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => base.join(path),
        };
        let found = path.canonicalize().map_err(|error| {
            format!("`{key}` names {}: {error}. Create it, or correct the setting", path.display())
        })?;
        if found.starts_with(&self.state) {
            return Err(format!(
                "`{key}` names {}, which is Trunkline's own state. Remove it",
                path.display()
            ));
        }
        self.expected.insert(path);
        Ok(found)
    }

    /// Landlock can only allow, so a folder that holds our state is granted piece by piece.
    fn read_around_state(&mut self, path: PathBuf) {
        if !self.state.starts_with(&path) {
            self.read.insert(path);
        } else if path != self.state {
            children(&path)
                .filter(|child| !child.is_symlink())
                .for_each(|child| self.read_around_state(child));
        }
    }

    /// Whether `folder` is or holds a home, the shared temporary folder or our state.
    pub fn is_personal(&self, folder: &Path) -> bool {
        let folder = real(folder);
        self.personal.iter().any(|personal| personal.starts_with(&folder))
    }

    /// Grants a part of the system, if it exists.
    pub fn system(&mut self, path: impl AsRef<Path>) {
        if let Ok(path) = path.as_ref().canonicalize() {
            self.read_around_state(path);
        }
    }

    /// Grants a part of the server's runtime, if it exists and is nobody's personal folder.
    pub fn runtime(&mut self, path: impl AsRef<Path>) {
        let Ok(path) = path.as_ref().canonicalize() else { return };
        let is_ours = path.starts_with(&self.state) && !path.starts_with(self.state.join(PACKAGES));
        if !is_ours && !self.personal.iter().any(|personal| personal.starts_with(&path)) {
            self.read.insert(path);
        }
    }

    /// Grants a part of the runtime that programs find by way of `$HOME`.
    pub fn runtime_in_home(&mut self, path: PathBuf) {
        if path.exists() && !self.is_personal(&path) {
            self.runtime(&path);
            self.expected.insert(path);
        }
    }

    pub fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// The outermost expected paths below the home folder: relative to it, and in full.
    pub fn within_home(&self) -> impl Iterator<Item = (&Path, &Path)> {
        let below_home =
            |path: &'_ Path| self.home().is_some_and(|home| path != home && path.starts_with(home));
        self.expected.iter().filter_map(move |path| {
            let relative = path.strip_prefix(self.home()?).ok()?;
            let is_plain = relative.iter().all(|part| part != "..");
            let is_covered = path.ancestors().skip(1).any(|up| below_home(up) && self.expected.contains(up));
            (below_home(path) && is_plain && !is_covered).then_some((relative, path.as_path()))
        })
    }
}

/// The part of the state folder that holds fetched packages. A server reads only its own.
pub const PACKAGES: &str = "packages";

/// `path` with the links resolved in as much of it as exists.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| real_parent(path))
}

fn real_parent(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real(parent).join(name),
        _ => path,
    }
}
