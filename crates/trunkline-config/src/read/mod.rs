//! From config files to a [`Config`].

mod dialect;
mod entry;
mod env_file;
mod launch;
mod layout;
mod nesting;
mod portable;
mod restrictions;
mod section;
mod switches;
mod variables;

use std::collections::HashSet;
use std::path::PathBuf;

pub(crate) use layout::{File, Files, Found, SECTION};
pub(crate) use nesting::{leads_to, served_by};
pub(crate) use portable::Portable;
pub(crate) use switches::claude_rule;
use trunkline_secrets::Secret;
pub(crate) use variables::is_variable_name;

use crate::apps::Source;
use crate::environment::Environment;
use crate::error::Result;
use crate::model::{Config, Launch, Off};

/// What reading comes across on its way.
#[derive(Default)]
pub(crate) struct Notes {
    pub files: Vec<PathBuf>,
    pub warnings: Vec<String>,
    pub secrets: Vec<Secret>,
    /// The stored secrets, once one has been named.
    pub stored: Option<crate::secrets::Index>,
    /// The environment variables that were respelled.
    pub variables: Vec<String>,
}

/// Reads the files of one target.
pub(crate) fn config(sources: &[Source], environment: &Environment) -> Result<Config> {
    let files = Files::read(sources, environment)?;
    // An editor empties a file before it writes it. A reload must not take that for "no servers".
    if let Some(file) = files.files.first().filter(|_| files.files.iter().all(|file| file.document.blank)) {
        return Err(file.document.root().error("the file is empty"));
    }
    config_of(&files)
}

pub(crate) fn config_of(files: &Files) -> Result<Config> {
    let mut config = config_alone(files)?;
    nesting::turn_off_loops(&mut config, files);
    Ok(config)
}

/// Reads the files without looking into the configs that their entries would serve.
fn config_alone(files: &Files) -> Result<Config> {
    let mut notes = Notes::default();
    let entries = files.entries(&mut notes)?;
    let (settings, mut faults) = section::read(files, &entries, &mut notes)?;
    let mut servers = Vec::new();
    for found in &entries {
        let own = settings.servers.get(found.node.key()).cloned().unwrap_or_default();
        let mut server = found.server(own, &mut notes);
        if let (Ok(_), Some(fault)) = (&server.launch, faults.remove(&server.name)) {
            server.launch = Err(Off::Broken(fault.0));
        }
        if matches!(server.launch, Ok(Launch::Url { .. })) && server.settings.sandbox.is_some() {
            let error = found.node.error("a remote server cannot be put in a `sandbox`, so it stays off");
            server.launch = Err(Off::Broken(error.0));
        }
        notes
            .secrets
            .extend(server.launch.as_ref().map_or_else(|_| found.written_secrets(), Launch::secrets));
        servers.push(server);
    }

    let Notes { files: extra_files, warnings, mut secrets, .. } = notes;
    // A value may have a second name, such as that of the variable which it came from.
    let is_exempt = |secret: &&Secret| {
        settings.all_untrusted().flat_map(|it| &it.not_secrets).any(|name| name == secret.name())
    };
    let exempt: HashSet<_> =
        secrets.iter().filter(is_exempt).map(|secret| secret.value().to_owned()).collect();
    secrets.retain(|secret| !exempt.contains(secret.value()));
    let mut seen = HashSet::new();
    secrets.retain(|secret| seen.insert((secret.name().to_owned(), secret.value().to_owned())));
    let paths = files.files.iter().map(|file| file.source.path.clone()).chain(extra_files);
    Ok(Config {
        files: paths.collect::<indexmap::IndexSet<_>>().into_iter().collect(),
        base: files.files.last().map_or(&files.environment.cwd, |file| &file.source.base).clone(),
        passthrough: false,
        servers,
        settings,
        warnings,
        secrets,
    })
}
