//! Pointing an application at a gateway, in place of the entries that the gateway serves.

mod entry;
mod journal;
mod permissions;

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::Value;

pub(crate) use journal::kept_files;
pub use journal::uninstall;

use crate::apps::App;
use crate::environment::Environment;
use crate::error::{ConfigError, Result, suggest};
use crate::files::identity;
use crate::model::{Config, Launch, Off, ServerEntry};
use crate::read::{self, File, Files, Found, Notes, Portable};
use crate::secrets::Secrets;
use crate::target::Target;
use entry::Gateway;
use journal::{Change, Journal};

/// How to install.
#[derive(Clone, Debug)]
pub struct InstallOptions {
    /// The absolute path of the `trunkline` program.
    pub executable: PathBuf,
    /// The name of the new entry.
    pub name: String,
    /// The profile whose servers the application gets.
    pub profile: Option<String>,
    /// Entries to take out, beside those that the config is seen to serve.
    pub replace: Vec<String>,
}

/// The change that installing makes. Nothing is written before [`Self::apply`].
pub struct Install {
    /// The change as lines to show: each file, and what it loses (`-`) and gains (`+`). Empty if there is none.
    pub changes: Vec<String>,
    /// What the person should know: entries that stay, and permissions that the new names affect.
    pub notes: Vec<String>,
    /// The config with the servers that the application gets. `None` for a URL.
    pub served: Option<Config>,
    app: App,
    target: String,
    options: InstallOptions,
    files: Vec<(PathBuf, Vec<Change>)>,
    environment: Environment,
}

/// An entry of the application that the gateway takes over.
struct Replaced<'a> {
    found: &'a Found<'a>,
    /// What its tools are prefixed with from now on, where that is known.
    prefix: Option<String>,
}

impl Install {
    /// Works out how to point `app` at `target`: a config, another application, or a URL.
    pub fn plan(app: App, target: &str, options: &InstallOptions, environment: &Environment) -> Result<Self> {
        let files = Files::read_or_empty(&app.sources(environment)?, environment)?;
        let entries = files.all_entries(&mut Notes::default())?;
        let mut gateway = Gateway::new(Target::parse(target, environment)?, options, environment)?;
        let mut notes = Vec::new();
        let served = match &gateway.target {
            Target::Url(_) => None,
            config => Some(Served::read(config, &files, &mut gateway.variables, options)?),
        };
        let names = || entries.iter().map(|found| found.node.key());
        if let Some(name) = options.replace.iter().find(|name| !names().any(|known| known == *name)) {
            return Err(ConfigError(format!(
                "{app} has no server named `{name}`.{}",
                suggest(name, names())
            )));
        }

        let secrets = Secrets::of(environment)?;
        let mut replaced = Vec::new();
        let mut earlier = None;
        for found in &entries {
            let name = found.node.key();
            let server = found.portable(&mut Notes::default()).ok();
            let is_gateway = server.as_ref().is_some_and(|server| gateway.is_reached_by(&server.launch));
            let verdict = match served.as_ref().zip(server.as_ref()) {
                Some((served, server)) => served.takes_over(server, &secrets),
                None => Err(None),
            };
            match verdict {
                _ if is_gateway && name == options.name => earlier = Some(found),
                Ok(server) => {
                    let prefix = server.settings.prefix.as_ref().or(server.settings.group.as_ref());
                    gateway.call_timeout = gateway.call_timeout.max(server.call_timeout);
                    replaced.push(Replaced { found, prefix: Some(prefix.unwrap_or(&server.name).clone()) });
                }
                _ if options.replace.iter().any(|listed| listed == name) => {
                    replaced.push(Replaced { found, prefix: None })
                }
                _ if name == options.name => {
                    return Err(found
                        .node
                        .error(format!("the name is taken. Give `--name`, or `--replace {name}`.")));
                }
                _ if is_gateway => notes.push(format!("`{name}` stays, and reaches the same gateway")),
                Err(reason) => notes.extend(reason.map(|reason| format!("`{name}` stays: {reason}"))),
            }
        }
        notes.extend(permissions::affected(app, &files, &replaced, &options.name));
        notes.extend(gateway.variable_note(app, &secrets));

        // The user's own file, unless only the project's had these servers.
        let holds = |file: &&File| replaced.iter().any(|old| std::ptr::eq(old.found.file, *file));
        let home =
            earlier.map_or_else(|| files.files.iter().find(holds).unwrap_or(&files.files[0]), |old| old.file);
        let keys = earlier.map_or_else(
            || [home.map_path(), vec![options.name.clone()]].concat(),
            |old| old.node.path.clone(),
        );
        let entry = gateway.entry(app, earlier.map(|old| old.node.value));

        let mut plan = Self {
            changes: Vec::new(),
            notes,
            served: served.map(Served::into_config),
            app,
            target: target.into(),
            options: options.clone(),
            files: Vec::new(),
            environment: environment.clone(),
        };
        for file in &files.files {
            let mut wanted: Vec<(Vec<String>, Option<Value>)> = Vec::new();
            for old in replaced.iter().filter(|old| std::ptr::eq(old.found.file, file)) {
                wanted.push((old.found.node.path.clone(), None));
            }
            if std::ptr::eq(file, home) {
                wanted.retain(|(old, _)| *old != keys);
                wanted.push((keys.clone(), Some(entry.clone())));
            }
            // Gemini starts only the servers on this list.
            if let Some(list) = file.document.root().at(&["mcp", "allowed"]) {
                let mut allowed = list.texts()?;
                allowed.extend((!allowed.contains(&options.name)).then(|| options.name.clone()));
                wanted.push((list.path, Some(allowed.into())));
            }
            plan.edit(file, wanted);
        }
        Ok(plan)
    }

    fn edit(&mut self, file: &File, wanted: Vec<(Vec<String>, Option<Value>)>) {
        let before = |keys: &[String]| file.document.root().at(keys).map(|node| node.value.clone());
        let changes = wanted.into_iter().map(|(keys, after)| Change { before: before(&keys), keys, after });
        let changes: Vec<_> = changes.filter(|change| change.before != change.after).collect();
        if !changes.is_empty() {
            self.changes.push(file.source.path.display().to_string());
            self.changes.extend(changes.iter().flat_map(Change::lines));
            self.files.push((file.source.path.clone(), changes));
        }
    }

    /// Backs the files up and changes them. Returns the backups. [`uninstall`] reverses it.
    pub fn apply(self) -> Result<Vec<PathBuf>> {
        let journal = Journal::open(self.app, &self.environment)?;
        // Another install may have ended while this one waited for the journal.
        journal.apply(Self::plan(self.app, &self.target, &self.options, &self.environment)?.files)
    }
}

/// The config that is being installed.
struct Served {
    config: Config,
    servers: Vec<Portable>,
    profile: Option<Vec<String>>,
}

impl Served {
    fn read(
        target: &Target,
        app: &Files,
        variables: &mut Vec<String>,
        options: &InstallOptions,
    ) -> Result<Self> {
        let environment = app.environment;
        let sources = target.sources(environment)?;
        let config = read::config(&sources, environment)?;
        let own: Vec<_> = app.files.iter().map(|file| identity(&file.source.path)).collect();
        let loops =
            |launch: &Launch| read::leads_to(launch, &own, environment, &mut HashSet::new()).is_some();
        if sources.iter().any(|source| own.contains(&identity(&source.path)))
            || config.servers.iter().flat_map(|server| &server.launch).any(loops)
        {
            return Err(ConfigError(
                "the target serves this application's own config, so the gateway would start inside itself. Run `trunkline import` into another file, and install that.".into(),
            ));
        }
        let profiles = &config.settings.profiles;
        let profile = options.profile.as_ref().map(|name| {
            let hint = || suggest(name, profiles.keys().map(String::as_str));
            profiles
                .get(name)
                .cloned()
                .ok_or_else(|| ConfigError(format!("no profile is named `{name}`.{}", hint())))
        });
        let profile = profile.transpose()?;

        let files = Files::read(&sources, environment)?;
        let mut notes = Notes::default();
        let servers =
            files.entries(&mut notes)?.iter().flat_map(|found| found.portable(&mut notes)).collect();
        *variables = notes.variables;
        Ok(Self { config, servers, profile })
    }

    fn into_config(mut self) -> Config {
        if let Some(members) = &self.profile {
            self.config.servers.retain(|server| members.contains(&server.name));
        }
        self.config
    }

    /// The server that does all that `theirs` does, or else why the entry stays, if that is worth saying.
    fn takes_over(
        &self,
        theirs: &Portable,
        secrets: &Secrets,
    ) -> std::result::Result<&ServerEntry, Option<String>> {
        let same = self.servers.iter().filter(|ours| ours.is_same_server(theirs, secrets));
        let entries =
            same.filter_map(|ours| Some((ours, self.config.servers.iter().find(|s| s.name == ours.name)?)));
        let has_namesake = self.config.servers.iter().any(|server| server.name == theirs.name);
        let mut reason =
            has_namesake.then(|| "the config's server of that name is a different one".to_owned());
        for (ours, server) in entries {
            let (include, exclude) = (server.settings.include.clone(), server.settings.exclude.clone());
            let in_profile = self.profile.as_ref().is_none_or(|names| names.contains(&server.name));
            reason = Some(match &server.launch {
                Err(Off::Disabled) if theirs.disabled => return Ok(server),
                Err(Off::Disabled) => "it is off in the config".into(),
                Err(Off::Broken(why)) => format!("it is off in the config: {why}"),
                Ok(_) if !in_profile => "it is not in the profile".into(),
                Ok(_) if theirs.disabled => "it is off here, but the gateway offers it. Use a profile without it.".into(),
                Ok(_) if (Portable { include, exclude, ..ours.clone() }).narrow(theirs) => {
                    "the gateway offers tools that it filters out. `trunkline import` carries the filters over.".into()
                }
                Ok(_) => return Ok(server),
            });
        }
        Err(reason)
    }
}
