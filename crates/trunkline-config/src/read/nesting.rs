//! Catching a config that would start the gateway inside itself.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Files;
use crate::apps::Source;
use crate::environment::Environment;
use crate::files::identity;
use crate::model::{Config, Launch, Off};
use crate::target::{Target, split_command};

/// The most configs that one entry is followed through.
const MAX_CONFIGS: usize = 64;

/// Turns off each server that would serve one of `files`, directly or through other configs.
pub(super) fn turn_off_loops(config: &mut Config, files: &Files) {
    let own: Vec<_> = files.files.iter().map(|file| identity(&file.source.path)).collect();
    for server in &mut config.servers {
        let Ok(launch) = &server.launch else { continue };
        if let Some(chain) = leads_to(launch, &own, files.environment, &mut HashSet::new()) {
            let chain: Vec<_> = chain.iter().map(|path| path.to_string_lossy()).collect();
            server.launch = Err(Off::Broken(format!(
                "{}: `{}` would start the gateway inside itself: it serves {}. Remove this entry.",
                server.place,
                server.name,
                chain.join(", which serves "),
            )));
        }
    }
}

/// The configs through which `launch` comes to serve one of `goals`.
pub(crate) fn leads_to(
    launch: &Launch,
    goals: &[PathBuf],
    environment: &Environment,
    seen: &mut HashSet<PathBuf>,
) -> Option<Vec<PathBuf>> {
    let (sources, environment) = served_by(launch, environment)?;
    let paths: Vec<_> = sources.iter().map(|source| identity(&source.path)).collect();
    if let Some(goal) = paths.iter().find(|path| goals.contains(path)) {
        return Some(vec![goal.clone()]);
    }
    let first = paths.into_iter().next()?;
    if seen.len() >= MAX_CONFIGS || !seen.insert(first.clone()) {
        return None;
    }
    let inner = super::config_alone(&Files::read(&sources, &environment).ok()?).ok()?;
    let mut launches = inner.servers.iter().filter_map(|server| server.launch.as_ref().ok());
    let rest = launches.find_map(|launch| leads_to(launch, goals, &environment, seen))?;
    Some([vec![first], rest].concat())
}

/// The config that a command gives to `trunkline serve`, also behind `env` or `sh -c`, and its environment.
pub(crate) fn served_by(launch: &Launch, environment: &Environment) -> Option<(Vec<Source>, Environment)> {
    let Launch::Command { program, args, env, cwd } = launch else { return None };
    let split = |arg: &String| {
        split_command(arg).filter(|_| arg.contains("serve ")).unwrap_or_else(|| vec![arg.clone()])
    };
    let words: Vec<_> = std::iter::once(program.clone()).chain(args.iter().flat_map(split)).collect();
    let is_ours =
        |word: &str| Path::new(word).file_stem().is_some_and(|name| name.eq_ignore_ascii_case("trunkline"));
    let mut after =
        words.iter().skip_while(|word| !is_ours(word)).skip_while(|word| *word != "serve").peekable();
    after.peek()?;

    let mut environment = Environment { vars: environment.vars.clone(), cwd: cwd.clone() };
    environment.vars.extend(env.iter().cloned());
    let sources =
        after.find_map(|word| Target::parse(word, &environment).ok()?.sources(&environment).ok())?;
    Some((sources, environment))
}
