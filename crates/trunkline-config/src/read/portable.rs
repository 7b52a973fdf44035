//! An entry in a form that means the same in any config of ours: for comparing entries, and moving them.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value, json};
use trunkline_secrets::secrets_in;

use super::layout::Found;
use super::restrictions::intersect;
use super::variables::Mode;
use super::{Notes, launch};
use crate::error::Result;
use crate::files::identity;
use crate::model::Launch;
use crate::secrets::Secrets;

/// Keys with which an application signs in for itself. The server would not work without them.
const SIGN_IN_KEYS: [&str; 4] = ["oauth", "auth", "authProviderType", "headersHelper"];

#[derive(Clone)]
pub(crate) struct Portable {
    pub name: String,
    /// Its variables are respelled, not filled.
    pub launch: Launch,
    /// The folder that it must start in, if that matters.
    pub folder: Option<PathBuf>,
    /// Whether that folder is only the one that we were run in: the application would use each project's.
    pub follows_project: bool,
    pub env_file: Option<PathBuf>,
    pub start_timeout: Option<Duration>,
    pub call_timeout: Option<Duration>,
    pub include: Option<Vec<String>>,
    pub exclude: Vec<String>,
    pub disabled: bool,
}

/// `text` as it is written in a config of ours, so that nothing in it is taken for a variable.
fn escape(text: &str) -> String {
    text.replace("${", "$${")
}

/// Whether an argument, or the value of `--option=value`, is a path that starts at `folder`.
fn is_relative_path(arg: &str, folder: &Path) -> bool {
    let path = Path::new(arg.split_once('=').map_or(arg, |(_, value)| value));
    match path.components().next() {
        Some(Component::CurDir | Component::ParentDir) => true,
        Some(Component::Normal(_)) => folder.join(path).exists(),
        _ => false,
    }
}

impl Found<'_> {
    pub fn portable(&self, notes: &mut Notes) -> Result<Portable> {
        let (entry, source) = (&self.node, &self.file.source);
        if let Some(key) = entry.any(&SIGN_IN_KEYS).next() {
            return Err(key.error("only the application can sign in this way"));
        }
        let mut server = self.blank(Default::default());
        let mut variables = self.variables(Mode::Respell, notes);
        self.read_into(&mut server, &mut variables)?;
        let launch = server.launch.map_err(|_| entry.error("it cannot be read"))?;

        let is_project_file = source.app.is_some_and(|app| !app.is_user_file(&source.path, self.environment));
        let of_one_project = is_project_file || entry.path[0] == "projects";
        let mut uses_base = entry.value.to_string().contains("${workspace");
        let mut folder = None;
        if let Launch::Command { args, env, cwd, .. } = &launch {
            let written = entry.get("cwd").map(|cwd| cwd.text()).transpose()?;
            let starts_at_base = written.as_ref().is_none_or(|cwd| is_relative_path(cwd, &source.base));
            let dotted = env.iter().map(|(_, value)| value).filter(|value| value.starts_with('.'));
            let has_paths = args.iter().chain(dotted).any(|arg| is_relative_path(arg, cwd));
            uses_base |= starts_at_base && (has_paths || written.is_some());
            folder = (of_one_project || has_paths || written.is_some()).then(|| cwd.clone());
        }
        Ok(Portable {
            name: server.name,
            launch,
            folder,
            follows_project: uses_base && source.app.is_some() && !of_one_project,
            env_file: entry.get("envFile").map(|node| launch::path(&node, &mut variables)).transpose()?,
            start_timeout: server.start_timeout,
            call_timeout: server.call_timeout,
            include: server.settings.include,
            exclude: server.settings.exclude,
            disabled: self.is_disabled()?,
        })
    }
}

impl Portable {
    /// Whether both reach the same server in the same way, whatever their names, filters and timeouts.
    pub fn is_same_server(&self, other: &Self, secrets: &Secrets) -> bool {
        let values = |pairs: &[(String, String)], fold: fn(&str) -> String| -> BTreeMap<_, _> {
            pairs.iter().map(|(name, value)| (fold(name), reveal(value, secrets))).collect()
        };
        match (&self.launch, &other.launch) {
            (
                Launch::Command { program, args, env, .. },
                Launch::Command { program: other_program, args: other_args, env: other_env, .. },
            ) => {
                let folders = self.folder.as_deref().zip(other.folder.as_deref());
                (program, args, &self.env_file) == (other_program, other_args, &other.env_file)
                    && folders.is_none_or(|(a, b)| identity(a) == identity(b))
                    && values(env, str::to_owned) == values(other_env, str::to_owned)
            }
            (
                Launch::Url { url, headers, .. },
                Launch::Url { url: other_url, headers: other_headers, .. },
            ) => {
                url.trim_end_matches('/') == other_url.trim_end_matches('/')
                    && values(headers, str::to_lowercase) == values(other_headers, str::to_lowercase)
            }
            _ => false,
        }
    }

    /// Takes on the tool filters of `other` too. Returns whether that forbids anything more.
    pub fn narrow(&mut self, other: &Self) -> bool {
        let before = (self.include.clone(), self.exclude.len());
        if let Some(names) = &other.include {
            self.include =
                Some(self.include.as_ref().map_or_else(|| names.clone(), |own| intersect(own, names)));
        }
        for name in &other.exclude {
            if !self.exclude.contains(name) {
                self.exclude.push(name.clone());
            }
        }
        before != (self.include.clone(), self.exclude.len())
    }

    /// Moves each credential in `env` and the headers to a secret. Returns their names.
    pub fn extract_secrets(&mut self, secrets: &Secrets) -> Result<Vec<String>> {
        let (Launch::Command { env: pairs, .. } | Launch::Url { headers: pairs, .. }) = &mut self.launch;
        let mut extracted = Vec::new();
        for (key, value) in pairs {
            if value.contains("${") || secrets_in(key, value).is_empty() {
                continue;
            }
            let plain = |c: char| if c.is_alphanumeric() || "._-".contains(c) { c } else { '-' };
            let stem: String = format!("{}.{key}", self.name).chars().map(plain).collect();
            let name = secrets.keep(&stem[..stem.floor_char_boundary(120)], value)?;
            *value = format!("${{secret:{name}}}");
            extracted.push(name);
        }
        Ok(extracted)
    }

    /// The entry, as it is written in a config whose relative paths start at `base`.
    pub fn to_entry(&self, base: &Path) -> Map<String, Value> {
        let object = |pairs: &[(String, String)]| pairs.iter().cloned().collect::<Value>();
        let path = |path: Option<&Path>| json!(path.map(Path::to_string_lossy));
        let seconds = |time: Option<Duration>| match time {
            Some(time) if time.subsec_nanos() == 0 => json!(time.as_secs()),
            _ => json!(time.map(|time| time.as_secs_f64())),
        };
        let mut members = match &self.launch {
            Launch::Command { program, args, env, .. } => vec![
                ("command", json!(program)),
                ("args", json!(args)),
                ("env", object(env)),
                ("envFile", path(self.env_file.as_deref())),
                ("cwd", path(self.folder.as_deref().filter(|folder| *folder != base))),
            ],
            Launch::Url { url, headers, sse } => {
                vec![("type", json!(sse.then_some("sse"))), ("url", json!(url)), ("headers", object(headers))]
            }
        };
        members.extend([
            ("startup_timeout_sec", seconds(self.start_timeout)),
            ("tool_timeout_sec", seconds(self.call_timeout)),
            ("excludeTools", json!(self.exclude)),
            ("disabled", json!(self.disabled.then_some(true))),
        ]);
        members.retain(|(_, value)| ![Value::Null, json!([]), json!({})].contains(value));
        members.extend(self.include.as_ref().map(|names| ("includeTools", json!(names))));
        members.into_iter().map(|(key, value)| (key.into(), value)).collect()
    }
}

/// The value that `${secret:NAME}` stands for, so that an entry equals the one that it was imported from.
fn reveal(value: &str, secrets: &Secrets) -> String {
    let name = value.strip_prefix("${secret:").and_then(|rest| rest.strip_suffix('}'));
    name.and_then(|name| secrets.get(name).ok()?).map_or_else(|| value.into(), |secret| escape(&secret))
}
