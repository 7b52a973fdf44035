//! Adding and removing single servers, and the schema of a config.

use serde_json::{Value, json};

use crate::apps::Source;
use crate::edit::Editor;
use crate::environment::Environment;
use crate::error::{ConfigError, Result, suggest};
use crate::model::{Config, Launch, Off};
use crate::read::{self, Files, Notes, Portable, SECTION};
use crate::secrets::Secrets;
use crate::settings::Settings;
use crate::target::{Target, command};

/// A server that is about to be added to a config. Try [`Self::trial`] first, then [`Self::save`].
pub struct NewServer {
    source: Source,
    environment: Environment,
    server: Portable,
    trial: Result<Config>,
}

impl Launch {
    /// A server as a person types it: a URL or a command line as one word, or the words of a command;
    /// with `NAME=VALUE` variables for a command, or `Name: value` headers for a URL.
    pub fn from_words(
        words: &[String],
        variables: &[String],
        headers: &[String],
        environment: &Environment,
    ) -> Result<Self> {
        // The text is not quoted back: it may be a credential.
        let split = |texts: &[String], separator: char, form: &str| -> Result<Vec<(String, String)>> {
            let pairs = texts.iter().map(|text| text.split_once(separator));
            let pairs = pairs.map(|pair| pair.map(|(name, value)| (name.trim().into(), value.into())));
            pairs.collect::<Option<_>>().ok_or_else(|| ConfigError(format!("expected {form}")))
        };
        let target = match words {
            [word] => Target::parse(word, environment)?,
            _ => Target::Command(words.to_vec()),
        };
        match target {
            Target::Url(_) if variables.is_empty() => {
                let headers = split(headers, ':', "a header as `Name: value`")?;
                Ok(Self::Url { url: words[0].clone(), headers, sse: false })
            }
            Target::Command(words) if headers.is_empty() => {
                let (_, mut launch) = command(&words, environment)?;
                if let Self::Command { env, .. } = &mut launch {
                    env.extend(split(variables, '=', "a variable as NAME=VALUE")?);
                }
                Ok(launch)
            }
            Target::Url(_) | Target::Command(_) => {
                Err(ConfigError("headers are for a URL, and variables for a command".into()))
            }
            Target::File(_) | Target::App(_) => {
                Err(ConfigError("expected a URL or a command. `trunkline import` merges a config.".into()))
            }
        }
    }
}

impl NewServer {
    /// Prepares the entry. The file need not exist. `launch` may hold variables; its `cwd` is where its
    /// relative paths start. Nothing is written.
    pub fn prepare(config: &str, name: &str, launch: &Launch, environment: &Environment) -> Result<Self> {
        let source = Target::file(config, environment)?;
        let mut editor = Editor::open(&source.path)?;
        let keys = free_place(&Files::of(&source, &editor, environment)?, name)?;
        let object = |pairs: &[(String, String)]| pairs.iter().cloned().collect::<Value>();
        let (as_typed, base) = match launch {
            Launch::Command { program, args, env, cwd } => {
                (json!({ "command": program, "args": args, "env": object(env) }), cwd.clone())
            }
            Launch::Url { url, headers, sse } => {
                let kind = if *sse { "sse" } else { "http" };
                (json!({ "type": kind, "url": url, "headers": object(headers) }), source.base.clone())
            }
        };
        editor.put(&keys, Some(&as_typed))?;
        let typed = Files::of(&Source { app: None, base, path: source.path.clone() }, &editor, environment)?;
        let entries = typed.entries(&mut Notes::default())?;
        let found = entries.iter().find(|found| found.node.key() == name);
        let server = found
            .ok_or_else(|| ConfigError("a server needs a name".into()))?
            .portable(&mut Notes::default())?;

        editor.put(&keys, Some(&server.to_entry(&source.base).into()))?;
        let trial = trial(read::config_of(&Files::of(&source, &editor, environment)?)?, name);
        Ok(Self { source, environment: environment.clone(), server, trial })
    }

    /// The config with the new server alone. Fails if that server would be off.
    pub fn trial(&self) -> Result<Config> {
        self.trial.clone()
    }

    /// Writes the entry. Returns the names of the secrets that its credentials were moved to.
    pub fn save(self) -> Result<Vec<String>> {
        let Self { source, environment, server, .. } = &self;
        Editor::change(&source.path, |editor| {
            let keys = free_place(&Files::of(source, editor, environment)?, &server.name)?;
            let mut server = server.clone();
            let secrets = match source.app {
                // An application that reads the file itself would not understand a reference to a secret.
                Some(_) => Vec::new(),
                None => server.extract_secrets(&Secrets::of(environment)?)?,
            };
            let mut entry = server.to_entry(&source.base);
            if let (Some(app), Launch::Url { url, sse: false, .. }) = (source.app, &server.launch) {
                entry.shift_remove("url");
                entry.extend(app.url_entry(url).unwrap_or_default());
            }
            editor.put(&keys, Some(&entry.into())).map(|()| secrets)
        })
    }
}

/// Where a new entry of this name goes.
fn free_place(files: &Files, name: &str) -> Result<Vec<String>> {
    match files.entries(&mut Notes::default())?.iter().find(|found| found.node.key() == name) {
        Some(taken) => {
            Err(taken.node.error("the name is taken. Choose another, or remove that server first."))
        }
        None => Ok([files.files[0].map_path(), vec![name.into()]].concat()),
    }
}

fn trial(mut config: Config, name: &str) -> Result<Config> {
    config.servers.retain(|server| server.name == name);
    config.settings = Settings { limits: config.settings.limits, ..Settings::default() };
    config.passthrough = true;
    match config.servers.first().map(|server| &server.launch) {
        Some(Ok(_)) => Ok(config),
        Some(Err(Off::Broken(message))) => Err(ConfigError(message.clone())),
        _ => Err(ConfigError(format!("a list of servers in the config turns `{name}` off"))),
    }
}

/// Removes a server from a config, with its settings and its place in profiles.
pub fn remove(config: &str, name: &str, environment: &Environment) -> Result<()> {
    let source = Target::file(config, environment)?;
    Editor::change(&source.path, |editor| {
        let files = Files::of(&source, editor, environment)?;
        remove_from(editor, &files, name)
    })
}

fn remove_from(editor: &mut Editor, files: &Files, name: &str) -> Result<()> {
    if editor.original.is_none() {
        return Err(ConfigError::io("read", &editor.path, "there is no such file"));
    }
    let entries = files.entries(&mut Notes::default())?;
    let root = files.files[0].document.root();
    let Some(found) = entries.iter().find(|found| found.node.key() == name) else {
        let hint = suggest(name, entries.iter().map(|found| found.node.key()));
        return Err(ConfigError(format!("{}: no server is named `{name}`.{hint}", editor.path.display())));
    };
    let mut doomed = vec![found.node.clone()];
    doomed.extend(root.at(&[SECTION, "servers", name]));
    for profile in root.at(&[SECTION, "profiles"]).map_or(Ok(Vec::new()), |profiles| profiles.members())? {
        doomed.extend(profile.items()?.into_iter().filter(|member| member.value == name));
    }
    // From the back, so that the indexes of list items hold.
    doomed.iter().rev().try_for_each(|node| editor.put(&node.path, None))?;
    // A TOML file may have held nothing else, and a blank file is not read as a config.
    if editor.document()?.blank {
        editor.put(&files.files[0].map_path(), Some(&json!({})))?;
    }
    Ok(())
}

/// The JSON Schema of a config file. It describes our section, and leaves the applications' keys open.
pub fn json_schema() -> Value {
    /// An MCP config with Trunkline's settings.
    #[derive(schemars::JsonSchema)]
    #[schemars(title = "Trunkline config")]
    #[expect(dead_code, reason = "only its schema is used")]
    struct ConfigFile {
        #[schemars(default)]
        trunkline: Settings,
    }
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<ConfigFile>().into()
}
