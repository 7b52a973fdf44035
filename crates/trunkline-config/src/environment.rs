//! The variables and folders that a config is read in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::error::{ConfigError, Result};
use crate::files::create_private_dir;

/// All that reading a config depends on, apart from files. It can be sent to another process.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    /// The variables. The user's folders and `TRUNKLINE_HOME` are taken from them.
    pub vars: BTreeMap<String, String>,
    /// The working folder, as an absolute path.
    pub cwd: PathBuf,
}

/// The state folder of this process, created for its owner only.
pub fn home() -> io::Result<PathBuf> {
    Environment::current().home()
}

impl Environment {
    /// The environment of this process. Variables that are not Unicode are left out.
    pub fn current() -> Self {
        let mut vars: BTreeMap<_, _> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        // A service manager may set no HOME; the account database still knows it.
        if let Some(home) = std::env::home_dir().and_then(|home| home.into_os_string().into_string().ok()) {
            vars.entry(HOME.into()).or_insert(home);
        }
        Self { vars, cwd: std::env::current_dir().unwrap_or_else(|_| ".".into()) }
    }

    /// The state folder, created for its owner only: `TRUNKLINE_HOME`, or one in the platform's data folder.
    pub fn home(&self) -> io::Result<PathBuf> {
        let path = self.state_path().map_err(io::Error::other)?;
        create_private_dir(&path)
            .map_err(|error| io::Error::new(error.kind(), ConfigError::io("create", &path, error)))?;
        Ok(path)
    }

    pub(crate) fn state_path(&self) -> Result<PathBuf> {
        if let Some(path) = self.folder("TRUNKLINE_HOME") {
            return Ok(path);
        }
        let data = self.platform_folder(("LOCALAPPDATA", "AppData/Local"), ("XDG_DATA_HOME", ".local/share"));
        Ok(data?.join("trunkline"))
    }

    /// Where desktop applications keep their settings.
    pub(crate) fn config_folder(&self) -> Result<PathBuf> {
        self.platform_folder(("APPDATA", "AppData/Roaming"), ("XDG_CONFIG_HOME", ".config"))
    }

    /// Each pair is a variable, and the folder in the user's home that stands in for it.
    fn platform_folder(&self, windows: (&str, &str), xdg: (&str, &str)) -> Result<PathBuf> {
        if cfg!(target_os = "macos") {
            return Ok(self.user_home()?.join("Library/Application Support"));
        }
        let (variable, fallback) = if cfg!(windows) { windows } else { xdg };
        self.folder_or(variable, fallback)
    }

    /// The folder that `variable` names, or else `fallback` in the user's home.
    pub(crate) fn folder_or(&self, variable: &str, fallback: &str) -> Result<PathBuf> {
        self.folder(variable).map_or_else(|| Ok(self.user_home()?.join(fallback)), Ok)
    }

    pub(crate) fn user_home(&self) -> Result<PathBuf> {
        self.folder(HOME).ok_or_else(|| ConfigError(format!("the home folder is unknown: set {HOME}")))
    }

    pub(crate) fn folder(&self, variable: &str) -> Option<PathBuf> {
        self.var(variable).filter(|value| !value.is_empty()).map(|value| resolve(&self.cwd, value))
    }

    pub(crate) fn var(&self, name: &str) -> Option<&str> {
        let any_case = || self.vars.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|pair| pair.1);
        self.vars.get(name).or_else(|| cfg!(windows).then(any_case).flatten()).map(String::as_str)
    }

    /// `text` with a leading `~` replaced by the user's home.
    pub(crate) fn expand_tilde(&self, text: &str) -> Result<String> {
        match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with(std::path::is_separator) => {
                Ok(format!("{}{rest}", self.user_home()?.display()))
            }
            _ => Ok(text.into()),
        }
    }
}

const HOME: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };

/// `path` as seen from `base`, without `.` components.
pub(crate) fn resolve(base: &Path, path: impl AsRef<Path>) -> PathBuf {
    base.join(path).components().collect()
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").field("vars", &self.vars.keys()).field("cwd", &self.cwd).finish()
    }
}
