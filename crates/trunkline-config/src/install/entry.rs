//! The entry that reaches the gateway, in each application's spelling.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::InstallOptions;
use crate::apps::App;
use crate::environment::Environment;
use crate::error::{ConfigError, Result};
use crate::files::identity;
use crate::model::Launch;
use crate::read::served_by;
use crate::secrets::Secrets;
use crate::target::Target;

/// The first list may wait 10 s for a slow server, which is all that Codex allows by default.
const CODEX_START_SECONDS: u64 = 30;

pub(super) struct Gateway<'a> {
    pub target: Target,
    /// The environment variables that the config uses.
    pub variables: Vec<String>,
    /// The longest that a replaced entry let a call take.
    pub call_timeout: Option<Duration>,
    options: &'a InstallOptions,
    environment: &'a Environment,
}

impl App {
    /// How it spells a server on Streamable HTTP. `None` if it speaks only stdio.
    pub(crate) fn url_entry(self, url: &str) -> Option<Map<String, Value>> {
        let members: &[_] = match self {
            Self::ClaudeDesktop => return None,
            Self::ClaudeCode | Self::VsCode => &[("type", "http"), ("url", url)],
            Self::Gemini => &[("httpUrl", url)],
            Self::Windsurf => &[("serverUrl", url)],
            Self::Cursor | Self::Codex | Self::Zed => &[("url", url)],
        };
        Some(members.iter().map(|(key, value)| ((*key).into(), json!(value))).collect())
    }
}

impl<'a> Gateway<'a> {
    pub fn new(
        mut target: Target,
        options: &'a InstallOptions,
        environment: &'a Environment,
    ) -> Result<Self> {
        match (&mut target, &options.profile) {
            (Target::Command(_), _) => {
                return Err(ConfigError("expected a config (a .json, .jsonc or .toml file) or a URL".into()));
            }
            (Target::Url(url), Some(profile)) => {
                if let Ok(mut segments) = url.path_segments_mut() {
                    segments.pop_if_empty().push(profile);
                }
            }
            _ => {}
        }
        Ok(Self { target, variables: Vec::new(), call_timeout: None, options, environment })
    }

    /// Whether an entry leads to this same target, as that of an earlier install does.
    pub fn is_reached_by(&self, launch: &Launch) -> bool {
        match (&self.target, launch) {
            (Target::Url(ours), Launch::Url { url, .. }) => url.parse().as_ref() == Ok(ours),
            (Target::Url(ours), Launch::Command { args, .. }) => {
                args.starts_with(&["serve".into(), ours.to_string()])
            }
            (config, launch) => {
                let first =
                    |sources: Vec<crate::apps::Source>| sources.first().map(|source| identity(&source.path));
                let theirs = served_by(launch, self.environment).and_then(|(sources, _)| first(sources));
                theirs.is_some() && theirs == config.sources(self.environment).ok().and_then(first)
            }
        }
    }

    /// The entry to write. What the person has added to an `earlier` one stays.
    pub fn entry(&self, app: App, earlier: Option<&Value>) -> Value {
        let mut entry = earlier.and_then(Value::as_object).cloned().unwrap_or_default();
        let direct = if let Target::Url(url) = &self.target { app.url_entry(url.as_str()) } else { None };
        match direct {
            Some(members) if !entry.contains_key("command") => entry.extend(members),
            _ => self.write_command(app, &mut entry),
        }
        let timeout = self.call_timeout.and_then(|time| match app {
            App::Codex => Some(("tool_timeout_sec", json!(time.as_secs_f64()))),
            App::Gemini => Some(("timeout", json!(time.as_millis() as u64))),
            App::Zed => Some(("timeout", json!(time.as_secs()))),
            _ => None,
        });
        // A short timeout was meant for one server; the gateway applies it to that one.
        if let Some((key, value)) = timeout.filter(|_| self.call_timeout > Some(app_call_timeout(app))) {
            entry.entry(key).or_insert(value);
        }
        entry.into()
    }

    fn write_command(&self, app: App, entry: &mut Map<String, Value>) {
        let mut args = vec!["serve".to_owned()];
        args.extend(match &self.target {
            Target::Url(url) => vec![url.to_string()],
            Target::File(path) => vec![path.display().to_string(), "--shared".into()],
            Target::App(other) => vec![other.to_string(), "--shared".into()],
            Target::Command(words) => words.clone(),
        });
        if let Some(profile) =
            self.options.profile.as_ref().filter(|_| !matches!(self.target, Target::Url(_)))
        {
            args.extend(["--profile".into(), profile.clone()]);
        }
        // An application that is started from the Dock has a bare PATH, and none of the shell's variables.
        let mut env = entry.get("env").and_then(Value::as_object).cloned().unwrap_or_default();
        env.extend(self.environment.var("PATH").map(|path| ("PATH".into(), json!(path))));
        for name in ["TRUNKLINE_HOME", "XDG_DATA_HOME"] {
            env.extend(
                self.environment.folder(name).map(|path| (name.into(), json!(path.to_string_lossy()))),
            );
        }
        if matches!(app, App::VsCode | App::ClaudeCode) {
            entry.insert("type".into(), json!("stdio"));
        }
        entry.insert("command".into(), json!(self.options.executable.to_string_lossy()));
        entry.insert("args".into(), json!(args));
        entry.insert("env".into(), env.into());
        if app == App::Codex {
            entry.entry("startup_timeout_sec").or_insert(json!(CODEX_START_SECONDS));
            // Codex passes on only the variables that are named.
            let named = entry.get("env_vars").and_then(Value::as_array).cloned().unwrap_or_default();
            let all: indexmap::IndexSet<_> =
                named.into_iter().chain(self.variables.iter().map(|name| json!(name))).collect();
            entry.extend((!all.is_empty()).then(|| ("env_vars".into(), all.into_iter().collect())));
        }
    }

    /// A note on the shell's variables that the config needs, and that the application may not have.
    pub fn variable_note(&self, app: App, secrets: &Secrets) -> Option<String> {
        let kept = secrets.names().unwrap_or_default();
        let everywhere = ["HOME", "PATH", "USER", "USERPROFILE", "APPDATA"];
        let at_risk = self.variables.iter().filter(|name| {
            self.environment.var(name).is_some()
                && !kept.contains(name)
                && !everywhere.contains(&name.as_str())
        });
        let names: Vec<_> =
            at_risk.map(String::as_str).collect::<indexmap::IndexSet<_>>().into_iter().collect();
        (!names.is_empty()).then(|| {
            format!(
                "the config uses {} from this shell, which {app} may not see. `trunkline secret set {}` stands in for it.",
                names.join(", "),
                names[0],
            )
        })
    }
}

/// How long the application lets a call take when its entry says nothing.
fn app_call_timeout(app: App) -> Duration {
    Duration::from_secs(if app == App::Gemini { 600 } else { 60 })
}
