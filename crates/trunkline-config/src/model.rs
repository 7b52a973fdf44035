//! What a target means, once it has been read.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use trunkline_secrets::{Secret, redact_url, secrets_in, secrets_in_args};

use crate::settings::{ServerSettings, Settings};

/// The servers behind a target, and our settings for them.
#[derive(Clone, Default)]
pub struct Config {
    /// The files that it depends on, the config itself first. A later one, such as an `envFile`, may not
    /// exist yet. Empty for a URL or a command.
    pub files: Vec<PathBuf>,
    /// The folder that relative paths start at.
    pub base: PathBuf,
    /// Whether the target is a URL or a command, whose one server is passed through as it is.
    pub passthrough: bool,
    /// The servers, in the file's order.
    pub servers: Vec<ServerEntry>,
    /// The `trunkline` section.
    pub settings: Settings,
    /// What is odd but harmless.
    pub warnings: Vec<String>,
    /// The values to mask: stored secrets, and what looks like a credential among variables, arguments, `env`,
    /// headers and URLs.
    pub secrets: Vec<Secret>,
}

/// One server. A reload restarts it only if its entry has changed.
#[derive(Clone, PartialEq)]
pub struct ServerEntry {
    /// Its key in the file.
    pub name: String,
    /// Where it stands, such as `mcp.json, line 4`. Clear it before comparing entries.
    pub place: String,
    /// How to reach it, or why it is off.
    pub launch: Result<Launch, Off>,
    /// How long it may take to start, if the application's entry says.
    pub start_timeout: Option<Duration>,
    /// How long a call may take, if the application's entry says.
    pub call_timeout: Option<Duration>,
    /// Its part of the `trunkline` section, with the entry's own tool filters merged in.
    pub settings: ServerSettings,
}

/// Why a server is not started.
#[derive(Clone, Debug, PartialEq)]
pub enum Off {
    /// The config turns it off.
    Disabled,
    /// Its entry is wrong, or has a restriction that we cannot honour. The message names file, line and key.
    Broken(String),
}

/// How to reach a server. Variables are filled in, but for `${user:NAME}` in `env` and `headers`.
#[derive(Clone, PartialEq)]
pub enum Launch {
    /// A child process on stdio.
    Command {
        /// The program. `trunkline` means this executable.
        program: String,
        /// Its arguments.
        args: Vec<String>,
        /// What the entry adds to the base environment.
        env: Vec<(String, String)>,
        /// The folder that it starts in.
        cwd: PathBuf,
    },
    /// A server on HTTP.
    Url {
        /// Its endpoint.
        url: String,
        /// Headers for each request.
        headers: Vec<(String, String)>,
        /// Whether the entry says that it speaks HTTP+SSE. Otherwise that is probed.
        sse: bool,
    },
}

impl Launch {
    /// The entry's variables, or its headers.
    pub fn pairs(&self) -> &[(String, String)] {
        let (Self::Command { env: pairs, .. } | Self::Url { headers: pairs, .. }) = self;
        pairs
    }

    /// Every text that the server is given.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let words = match self {
            Self::Command { args, .. } => args.as_slice(),
            Self::Url { url, .. } => std::slice::from_ref(url),
        };
        words.iter().chain(self.pairs().iter().map(|(_, value)| value)).map(String::as_str)
    }

    /// What looks like a credential in it.
    pub fn secrets(&self) -> Vec<Secret> {
        let named = self.pairs().iter().flat_map(|(name, value)| secrets_in(name, value));
        let others = match self {
            Self::Command { args, .. } => secrets_in_args(args),
            Self::Url { url, .. } => secrets_in("url", url),
        };
        named.chain(others).collect()
    }
}

// Settings, arguments and values may all hold secrets, so `Debug` shows none of them.

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Config").field("files", &self.files).field("servers", &self.servers))
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for ServerEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("ServerEntry").field("name", &self.name).field("place", &self.place))
            .field("launch", &self.launch)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.pairs().iter().map(|(name, _)| name).collect();
        match self {
            Self::Command { program, cwd, .. } => {
                (f.debug_struct("Command").field("program", program).field("env", &names))
                    .field("cwd", cwd)
                    .finish_non_exhaustive()
            }
            Self::Url { url, sse, .. } => {
                (f.debug_struct("Url").field("url", &redact_url(url)).field("headers", &names))
                    .field("sse", sse)
                    .finish()
            }
        }
    }
}
