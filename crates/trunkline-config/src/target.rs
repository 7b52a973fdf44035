//! The one word that names some servers: a URL, a file, an application or a command line.

use std::path::{Path, PathBuf};

use trunkline_secrets::redact_url;

use crate::apps::{App, Source};
use crate::environment::{Environment, resolve};
use crate::error::{ConfigError, Result};
use crate::model::{Config, Launch, ServerEntry};
use crate::read::{self, is_variable_name};

/// What kind of thing a target names.
#[derive(Clone, PartialEq)]
pub enum Target {
    /// One server on HTTP.
    Url(url::Url),
    /// A config file, by its absolute path.
    File(PathBuf),
    /// An application's own config.
    App(App),
    /// One server on stdio, as the words of its command line.
    Command(Vec<String>),
}

/// Reads a target in the environment of this process.
pub fn load(target: &str) -> Result<Config> {
    load_in(target, &Environment::current())
}

/// As [`load`], but refuses a URL or a command: a mistyped file name would pass for one.
pub fn load_config(target: &str) -> Result<Config> {
    let environment = Environment::current();
    read::config(&Target::parse(target, &environment)?.sources(&environment)?, &environment)
}

/// Reads a target as a process with the given variables and working folder would.
pub fn load_in(target: &str, environment: &Environment) -> Result<Config> {
    match Target::parse(target, environment)? {
        Target::Url(url) => {
            let name = url.host_str().unwrap_or("server").to_owned();
            Ok(single(name, Launch::Url { url: url.into(), headers: Vec::new(), sse: false }, environment))
        }
        Target::Command(words) => {
            let (name, launch) = command(&words, environment)?;
            Ok(single(name, launch, environment))
        }
        config => read::config(&config.sources(environment)?, environment),
    }
}

impl Target {
    /// Tells the kinds of target apart. No file is opened.
    pub fn parse(text: &str, environment: &Environment) -> Result<Self> {
        let text = text.trim();
        let one_word = !text.contains(char::is_whitespace);
        if text.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(char::is_alphanumeric)) {
            return parse_url(text).map(Self::Url).map_err(ConfigError);
        }
        let path = resolve(&environment.cwd, environment.expand_tilde(text)?);
        if text.starts_with('@') && !path.is_file() {
            return text.parse().map(Self::App);
        }
        let spaces_in_folder_only = path.parent().is_some_and(Path::is_dir)
            && path.file_name().is_some_and(|name| !name.to_string_lossy().contains(' '));
        if has_config_extension(&path) && (one_word || path.exists() || spaces_in_folder_only) {
            return Ok(Self::File(path));
        }
        if !one_word && path.is_file() {
            return Ok(Self::Command(vec![text.into()]));
        }
        let words = split_command(text);
        words.map(Self::Command).ok_or_else(|| ConfigError("the command line has an unclosed quote".into()))
    }

    /// The one file that a command will change. It need not exist yet.
    pub(crate) fn file(text: &str, environment: &Environment) -> Result<Source> {
        let path = resolve(&environment.cwd, environment.expand_tilde(text)?);
        if !has_config_extension(&path) {
            return Err(ConfigError(format!("`{text}` is no config: name a .json, .jsonc or .toml file")));
        }
        Ok(Source::of(path, environment))
    }

    /// The files behind a config or an application.
    pub(crate) fn sources(&self, environment: &Environment) -> Result<Vec<Source>> {
        match self {
            Self::File(path) => Ok(vec![Source::of(path.clone(), environment)]),
            Self::App(app) => {
                let (found, missing): (Vec<_>, Vec<_>) =
                    app.sources(environment)?.into_iter().partition(|source| source.path.exists());
                if found.is_empty() {
                    let paths: Vec<_> = missing.iter().map(|source| source.path.to_string_lossy()).collect();
                    return Err(ConfigError(format!("{app} has no config at {}", paths.join(" or "))));
                }
                Ok(found)
            }
            Self::Url(_) | Self::Command(_) => {
                Err(ConfigError("expected a config: a .json, .jsonc or .toml file, or @app".into()))
            }
        }
    }
}

fn has_config_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["json", "jsonc", "toml"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

pub(crate) fn parse_url(text: &str) -> std::result::Result<url::Url, String> {
    match url::Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(url) if url.has_host() => {
            Err(format!("the URL must start with http:// or https://, not {}://", url.scheme()))
        }
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err("the URL must start with http:// or https://".into())
        }
        Err(error) => Err(format!("the URL is not valid: {error}")),
    }
}

/// Splits a line as a shell would. On Windows a backslash separates folders and escapes nothing.
pub(crate) fn split_command(line: &str) -> Option<Vec<String>> {
    if cfg!(windows) { shlex::split(&line.replace('\\', "\\\\")) } else { shlex::split(line) }
}

/// A program that is given by a relative path is looked for in `cwd`; a bare name is left to `PATH`.
pub(crate) fn locate_program(program: String, cwd: &Path) -> String {
    if program.contains(std::path::is_separator) {
        resolve(cwd, &program).display().to_string()
    } else {
        program
    }
}

/// Leading `NAME=value` words set variables, as in a shell.
pub(crate) fn command(words: &[String], environment: &Environment) -> Result<(String, Launch)> {
    let env: Vec<(String, String)> = (words.iter())
        .map_while(|word| word.split_once('=').filter(|(name, _)| is_variable_name(name)))
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    let mut words = words[env.len()..].iter().map(|word| environment.expand_tilde(word));
    let missing = || ConfigError("the target is empty: give a URL, a config file, @app or a command".into());
    let program = locate_program(words.next().ok_or_else(missing)??, &environment.cwd);
    let name = Path::new(&program).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let args = words.collect::<Result<_>>()?;
    Ok((name, Launch::Command { program, args, env, cwd: environment.cwd.clone() }))
}

fn single(name: String, launch: Launch, environment: &Environment) -> Config {
    Config {
        base: environment.cwd.clone(),
        passthrough: true,
        secrets: launch.secrets(),
        servers: vec![ServerEntry {
            name,
            place: "the command line".into(),
            launch: Ok(launch),
            start_timeout: None,
            call_timeout: None,
            settings: Default::default(),
        }],
        ..Config::default()
    }
}

impl std::fmt::Debug for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Url(url) => f.debug_tuple("Url").field(&redact_url(url.as_str())).finish(),
            Self::File(path) => f.debug_tuple("File").field(path).finish(),
            Self::App(app) => f.debug_tuple("App").field(app).finish(),
            Self::Command(_) => f.debug_tuple("Command").finish_non_exhaustive(),
        }
    }
}
