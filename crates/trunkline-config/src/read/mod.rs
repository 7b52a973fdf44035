//! From config files to a [`Config`].

mod dialect;
mod entry;
mod launch;
mod layout;
mod nesting;
mod restrictions;
mod section;
mod variables;

use std::cmp::Reverse;
use std::path::PathBuf;

pub(crate) use variables::is_variable_name;

use crate::apps::Source;
use crate::environment::Environment;
use crate::error::Result;
use crate::model::{Config, Off};
use crate::sensitive;
use layout::Files;

/// What reading comes across on its way.
#[derive(Default)]
pub(crate) struct Notes {
    pub files: Vec<PathBuf>,
    pub warnings: Vec<String>,
    pub secrets: Vec<String>,
}

/// Reads the files of one target.
pub(crate) fn config(sources: &[Source], environment: &Environment) -> Result<Config> {
    let mut config = config_alone(sources, environment)?;
    nesting::turn_off_loops(&mut config, sources, environment);
    Ok(config)
}

/// Reads the files without looking into the configs that their entries would serve.
fn config_alone(sources: &[Source], environment: &Environment) -> Result<Config> {
    let files = Files::read(sources, environment)?;
    let mut notes = Notes::default();
    let entries = files.entries(&mut notes)?;
    let (settings, mut faults) = section::read(&files, &entries, &mut notes)?;
    let mut servers = Vec::new();
    for found in &entries {
        let own = settings.servers.get(found.node.key()).cloned().unwrap_or_default();
        let mut server = entry::read(found, own, &mut notes);
        if let (Ok(_), Some(fault)) = (&server.launch, faults.remove(&server.name)) {
            server.launch = Err(Off::Broken(fault.0));
        }
        notes.secrets.extend(server.launch.iter().flat_map(sensitive::secrets_of));
        servers.push(server);
    }

    let Notes { files: extra_files, warnings, mut secrets } = notes;
    secrets.sort_by_cached_key(|secret| (Reverse(secret.len()), secret.clone()));
    secrets.dedup();
    let paths = sources.iter().map(|source| source.path.clone()).chain(extra_files);
    Ok(Config {
        files: paths.collect::<indexmap::IndexSet<_>>().into_iter().collect(),
        base: sources.last().map_or(&environment.cwd, |source| &source.base).clone(),
        passthrough: false,
        servers,
        settings,
        warnings,
        secrets,
    })
}
