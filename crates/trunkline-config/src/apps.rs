//! The applications whose configs we read, and where they keep them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::environment::Environment;
use crate::error::{ConfigError, Result, suggest};
use crate::files::identity;

/// An application with an MCP config of its own. It parses from its name, with or without `@`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum App {
    /// `@claude-desktop`
    ClaudeDesktop,
    /// `@claude-code`
    ClaudeCode,
    /// `@cursor`
    Cursor,
    /// `@vscode`
    VsCode,
    /// `@codex`
    Codex,
    /// `@gemini`
    Gemini,
    /// `@windsurf`
    Windsurf,
    /// `@zed`
    Zed,
}

/// The first name of each application is the one that we print.
const NAMES: [(&str, App); 11] = [
    ("claude-desktop", App::ClaudeDesktop),
    ("claude-code", App::ClaudeCode),
    ("cursor", App::Cursor),
    ("vscode", App::VsCode),
    ("codex", App::Codex),
    ("gemini", App::Gemini),
    ("windsurf", App::Windsurf),
    ("zed", App::Zed),
    ("vs-code", App::VsCode),
    ("code", App::VsCode),
    ("gemini-cli", App::Gemini),
];

/// A config file, and what follows from its place.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub path: PathBuf,
    /// The application that the file belongs to, if it is in one's own place.
    pub app: Option<App>,
    /// Where relative paths start.
    pub base: PathBuf,
}

impl App {
    /// The file that holds the user's servers for all projects.
    pub(crate) fn user_file(self, environment: &Environment) -> Result<PathBuf> {
        Ok(match self {
            Self::ClaudeDesktop => environment.config_folder()?.join("Claude/claude_desktop_config.json"),
            Self::ClaudeCode => environment.folder_or("CLAUDE_CONFIG_DIR", "")?.join(".claude.json"),
            Self::Cursor => environment.user_home()?.join(".cursor/mcp.json"),
            Self::VsCode => environment.config_folder()?.join("Code/User/mcp.json"),
            Self::Codex => environment.folder_or("CODEX_HOME", ".codex")?.join("config.toml"),
            Self::Gemini => environment.user_home()?.join(".gemini/settings.json"),
            Self::Windsurf => environment.user_home()?.join(".codeium/windsurf/mcp_config.json"),
            Self::Zed if cfg!(windows) => environment.config_folder()?.join("Zed/settings.json"),
            Self::Zed => environment.folder_or("XDG_CONFIG_HOME", ".config")?.join("zed/settings.json"),
        })
    }

    pub(crate) fn is_user_file(self, path: &Path, environment: &Environment) -> bool {
        let by_name = self == Self::ClaudeCode && path.ends_with(".claude.json");
        by_name || self.user_file(environment).is_ok_and(|file| identity(&file) == identity(path))
    }

    /// The file that holds one project's servers, from the project's root.
    fn project_file(self) -> Option<&'static Path> {
        Some(Path::new(match self {
            Self::ClaudeCode => ".mcp.json",
            Self::Cursor => ".cursor/mcp.json",
            Self::VsCode => ".vscode/mcp.json",
            Self::Codex => ".codex/config.toml",
            Self::Gemini => ".gemini/settings.json",
            Self::Zed => ".zed/settings.json",
            Self::ClaudeDesktop | Self::Windsurf => return None,
        }))
    }

    /// Where it keeps permissions for tools, apart from the files with its servers.
    pub(crate) fn permission_files(self, environment: &Environment) -> Vec<PathBuf> {
        let (folder, user, project): (_, &[_], &[_]) = match self {
            Self::ClaudeCode => (
                environment.folder_or("CLAUDE_CONFIG_DIR", ".claude"),
                &["settings.json"],
                &[".claude/settings.json", ".claude/settings.local.json"],
            ),
            Self::Cursor => (
                environment.user_home().map(|home| home.join(".cursor")),
                &["cli-config.json", "permissions.json"],
                &[".cursor/cli.json"],
            ),
            _ => return Vec::new(),
        };
        let user = folder.iter().flat_map(|folder| user.iter().map(|file| folder.join(file)));
        let mut files: Vec<_> = user.chain(project.iter().map(|file| environment.cwd.join(file))).collect();
        files.retain(|file| file.exists());
        files.dedup();
        files
    }

    /// The files that it would read in the working folder, existing or not. The later one prevails.
    pub(crate) fn sources(self, environment: &Environment) -> Result<Vec<Source>> {
        let mut paths = vec![self.user_file(environment)?];
        paths.extend(self.project_file().map(|file| environment.cwd.join(file)));
        paths.dedup_by_key(|path| identity(path));
        Ok(paths
            .into_iter()
            .map(|path| Source { path, app: Some(self), base: environment.cwd.clone() })
            .collect())
    }
}

impl Source {
    /// Recognises an application's own file by its absolute path.
    pub fn of(path: PathBuf, environment: &Environment) -> Self {
        let apps = NAMES.map(|(_, app)| app);
        if let Some(app) = apps.into_iter().find(|app| app.is_user_file(&path, environment)) {
            return Self { path, app: Some(app), base: environment.cwd.clone() };
        }
        let project = apps.into_iter().find_map(|app| {
            let file = app.project_file().filter(|file| path.ends_with(file))?;
            Some((app, file.components().count()))
        });
        let base = path.ancestors().nth(project.map_or(1, |(_, depth)| depth)).unwrap_or(&environment.cwd);
        Self { base: base.into(), app: project.map(|(app, _)| app), path }
    }
}

impl FromStr for App {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.strip_prefix('@').unwrap_or(text).to_lowercase();
        if let Some((_, app)) = NAMES.iter().find(|(known, _)| *known == name) {
            return Ok(*app);
        }
        Err(ConfigError(if name.starts_with("cherry") {
            "Cherry Studio keeps no config file. Copy the JSON from its MCP settings to a file, and name that."
                .into()
        } else {
            format!("unknown application `{text}`.{}", suggest(&name, NAMES.map(|(name, _)| name)))
        }))
    }
}

impl fmt::Display for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", NAMES.iter().find(|(_, app)| app == self).map_or("", |(name, _)| name))
    }
}
