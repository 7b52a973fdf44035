//! A command in a form that can be read and changed.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone)]
pub struct Launch {
    /// An absolute path, with links unresolved: a virtual environment is found by the link.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
}

impl Launch {
    pub fn of(command: &Command) -> Result<Self, String> {
        let cwd = command.get_current_dir().unwrap_or(Path::new("."));
        let mut launch = Self {
            program: PathBuf::new(),
            args: command.get_args().map(Into::into).collect(),
            env: command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect(),
            cwd: cwd.canonicalize().map_err(|error| format!("its folder {}: {error}", cwd.display()))?,
        };
        launch.program = launch.find(command.get_program())?;
        Ok(launch)
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// The file that the child would run for `program`.
    pub fn find(&self, program: impl AsRef<OsStr>) -> Result<PathBuf, String> {
        let program = Path::new(program.as_ref());
        if program.components().count() > 1 {
            return Ok(self.cwd.join(program));
        }
        let path = self.variable("PATH").unwrap_or(OsStr::new("/usr/bin:/bin"));
        let runs = |file: &PathBuf| {
            file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        std::env::split_paths(path).map(|folder| self.cwd.join(folder).join(program)).find(runs).ok_or_else(
            || {
                let (program, path) = (program.display(), path.display());
                format!("`{program}` is not found in PATH ({path}). Install it, or give its full path")
            },
        )
    }

    /// Another program with the same variables, in `cwd`.
    pub fn sibling(
        &self,
        program: PathBuf,
        args: impl IntoIterator<Item: Into<OsString>>,
        cwd: &Path,
    ) -> Self {
        Self {
            program,
            args: args.into_iter().map(Into::into).collect(),
            env: self.env.clone(),
            cwd: cwd.into(),
        }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).env_clear().envs(&self.env).current_dir(&self.cwd);
        command
    }
}

/// The last part of `path`, or nothing if that is not text.
pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// What is in `folder`, or nothing if it cannot be listed.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
