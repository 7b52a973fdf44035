//! Merging applications' configs into one.

use std::path::Path;

use serde::Serialize;

use crate::apps::Source;
use crate::edit::Editor;
use crate::environment::Environment;
use crate::error::{ConfigError, Result};
use crate::files::identity;
use crate::read::{Files, Found, Notes, Portable, served_by};
use crate::secrets::Secrets;
use crate::target::Target;

/// What became of one entry of one application.
#[derive(Clone, Debug, Serialize)]
pub struct Imported {
    /// The application or file, as it was named.
    pub from: String,
    /// The entry's name there.
    pub name: String,
    /// What became of it.
    pub outcome: Outcome,
    /// What the person should know about it.
    pub notes: Vec<String>,
}

/// What `import` did with an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// It is in the config now.
    Added,
    /// The config has the same server.
    Duplicate,
    /// It disagrees with another entry. The notes say how that was settled.
    Conflict,
    /// It cannot move, and stays with its application.
    Skipped,
}

/// A server of the merged config.
struct Merged {
    server: Portable,
    /// Where it stands, if the config had it already.
    keys: Option<Vec<String>>,
    narrowed: bool,
}

struct Merge {
    servers: Vec<Merged>,
    taken: Vec<String>,
    secrets: Secrets,
}

/// Adds the servers of `sources`, each an `@app` or a file, to `config`, which need not exist yet.
///
/// Credentials in `env` and headers move to the secrets. The sources are not changed.
pub fn import(sources: &[String], config: &str, environment: &Environment) -> Result<Vec<Imported>> {
    let target = Target::file(config, environment)?;
    Editor::change(&target.path, |editor| import_into(editor, &target, sources, environment))
}

fn import_into(
    editor: &mut Editor,
    target: &Source,
    sources: &[String],
    environment: &Environment,
) -> Result<Vec<Imported>> {
    let files = Files::of(target, editor, environment)?;
    let dialect = files.files[0].dialect;
    if target.app.is_some() || dialect.bare_variables {
        let reason = "it is an application's own file. Name one for Trunkline, such as ~/mcp.json.";
        return Err(ConfigError::io("import into", &target.path, reason));
    }
    let mut merge = Merge { servers: Vec::new(), taken: Vec::new(), secrets: Secrets::of(environment)? };
    for found in files.entries(&mut Notes::default())? {
        merge.taken.push(found.node.key().into());
        let server = found.portable(&mut Notes::default());
        merge.servers.extend(server.map(|server| Merged {
            server,
            keys: Some(found.node.path),
            narrowed: false,
        }));
    }

    let mut report = Vec::new();
    for from in sources {
        let sources = Target::parse(from, environment)?.sources(environment)?;
        let theirs = Files::read(&sources, environment)?;
        if let Some(section) =
            theirs.files.iter().find_map(|file| file.document.root().get(crate::read::SECTION))
        {
            return Err(section.error("these settings would be left behind. Import into this file instead."));
        }
        for found in theirs.all_entries(&mut Notes::default())? {
            let mut notes = Notes::default();
            let outcome = match movable(&found, target, &mut notes) {
                Ok(server) => merge.add(server, from, &mut notes.warnings),
                Err(error) => {
                    notes.warnings.push(error.0);
                    Outcome::Skipped
                }
            };
            report.push(Imported {
                from: from.clone(),
                name: found.node.key().into(),
                outcome,
                notes: notes.warnings,
            });
        }
    }
    merge.write(editor, target, &files.files[0].map_path())?;
    Ok(report)
}

fn movable(found: &Found, target: &Source, notes: &mut Notes) -> Result<Portable> {
    let server = found.portable(notes)?;
    let environment = found.environment;
    if let Some((served, _)) = served_by(&server.launch, environment) {
        let ours = served.iter().any(|source| identity(&source.path) == identity(&target.path));
        return Err(found.node.error(if ours {
            "it serves this very config"
        } else {
            "it is a gateway itself"
        }));
    }
    if server.follows_project {
        let is_home =
            environment.user_home().is_ok_and(|home| identity(&home).starts_with(identity(&environment.cwd)));
        if is_home {
            let reason = "its paths start at the open project, and would now open the home folder. Import it from a project's folder.";
            return Err(found.node.error(reason));
        }
        notes
            .warnings
            .push(format!("its paths now start at {}, whichever project is open", environment.cwd.display()));
    }
    Ok(server)
}

impl Merge {
    fn add(&mut self, mut server: Portable, from: &str, notes: &mut Vec<String>) -> Outcome {
        let same = self.servers.iter_mut().find(|kept| kept.server.is_same_server(&server, &self.secrets));
        if let Some(kept) = same {
            return kept.absorb(&server, notes);
        }
        let mut outcome = Outcome::Added;
        if self.taken.contains(&server.name) {
            let origin =
                Path::new(from.trim_start_matches('@')).file_stem().unwrap_or_default().to_string_lossy();
            let first = format!("{}-{}", server.name, origin.trim_start_matches('.'));
            let mut names =
                std::iter::once(first.clone()).chain((2..).map(|number| format!("{first}-{number}")));
            server.name = names.find(|name| !self.taken.contains(name)).unwrap_or(first);
            notes.push(format!("another server has this name, so it was added as `{}`", server.name));
            outcome = Outcome::Conflict;
        }
        self.taken.push(server.name.clone());
        self.servers.push(Merged { server, keys: None, narrowed: false });
        outcome
    }

    fn write(mut self, editor: &mut Editor, target: &Source, map: &[String]) -> Result<()> {
        if editor.original.is_none() {
            editor.put(map, Some(&serde_json::json!({})))?;
        }
        for Merged { server, keys, narrowed } in &mut self.servers {
            match keys {
                None => {
                    server.extract_secrets(&self.secrets)?;
                    let keys = [map, std::slice::from_ref(&server.name)].concat();
                    editor.put(&keys, Some(&server.to_entry(&target.base).into()))?;
                }
                Some(keys) if *narrowed => {
                    for (key, value) in
                        server.to_entry(&target.base).iter().filter(|(key, _)| key.ends_with("Tools"))
                    {
                        editor.put(&[&keys[..], std::slice::from_ref(key)].concat(), Some(value))?;
                    }
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}

impl Merged {
    /// Makes one entry of two for the same server. No restriction of either is lost.
    fn absorb(&mut self, other: &Portable, notes: &mut Vec<String>) -> Outcome {
        let kept = &mut self.server;
        if kept.name != other.name {
            notes.push(format!("it is the same server as `{}`", kept.name));
        }
        let mut conflicts = Vec::new();
        let loses_tools = other.clone().narrow(kept);
        let narrowed = kept.narrow(other);
        self.narrowed |= narrowed;
        if narrowed || loses_tools {
            conflicts.push("the entries have different tool filters; both now apply".to_owned());
        }
        let differs_in_switch = kept.disabled != other.disabled;
        if self.keys.is_none() {
            kept.disabled &= other.disabled;
            kept.folder = kept.folder.take().or_else(|| other.folder.clone());
            kept.start_timeout = kept.start_timeout.max(other.start_timeout);
            kept.call_timeout = kept.call_timeout.max(other.call_timeout);
        }
        if differs_in_switch {
            let state = if kept.disabled { "off" } else { "on" };
            conflicts.push(format!("one entry is off and the other on; it is {state} in the config"));
        }
        let outcome = if conflicts.is_empty() { Outcome::Duplicate } else { Outcome::Conflict };
        notes.extend(conflicts);
        outcome
    }
}
