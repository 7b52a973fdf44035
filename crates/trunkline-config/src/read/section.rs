//! Our own section of a config, where nothing unknown passes.

use std::collections::HashMap;

use serde_json::Value;
use serde_path_to_error::Segment;
use trunkline_secrets::{Masker, secrets_in};

use super::Notes;
use super::layout::{Files, Found, SECTION};
use super::variables::{Mode, Usage, Variables};
use crate::document::KeyPath;
use crate::error::{ConfigError, Result, suggest};
use crate::node::Node;
use crate::settings::{Patterns, Settings};

/// Unset variables in the settings of single servers, by server. They turn off only that one.
type Faults = HashMap<String, ConfigError>;

pub(super) fn read(files: &Files, entries: &[Found], notes: &mut Notes) -> Result<(Settings, Faults)> {
    let mut sections = files.files.iter().filter_map(|file| Some((file, file.document.root().get(SECTION)?)));
    let Some((file, section)) = sections.next() else { return Ok(Default::default()) };
    if let Some((_, second)) = sections.next() {
        return Err(
            second.error(format!("another is at {}. Keep all settings in one file.", section.place()))
        );
    }
    section.refuse_repeats()?;
    section.members()?;

    let mut variables =
        Variables { file, environment: files.environment, mode: Mode::Fill, notes, own: Vec::new() };
    let mut faults = Faults::new();
    let value = fill(&section, &mut variables, &mut faults)?;
    let mask = |text: &str| Masker::new(notes.secrets.clone()).log(text, false).into_owned();
    let settings =
        deserialize(value).map_err(|(keys, message)| section.error_at(&keys, mask(&explain(&message))))?;

    if let Some(keys) = name_that_cannot_match(&settings) {
        let message = "a name or a list is empty, or a name has white space at an end, so the rule would pass it by. Correct it.";
        return Err(section.error_at(&keys, message));
    }

    let names = || entries.iter().map(|found| found.node.key());
    let in_servers = settings.servers.keys().map(|name| (name, vec!["servers".into(), name.clone()]));
    let in_profiles = settings.profiles.iter().flat_map(|(profile, members)| {
        members
            .iter()
            .enumerate()
            .map(|(index, name)| (name, vec!["profiles".into(), profile.clone(), index.to_string()]))
    });
    match in_servers.chain(in_profiles).find(|(name, _)| !names().any(|known| known == *name)) {
        Some((name, keys)) => {
            let shown = mask(name);
            let message = format!("no server is named `{}`.{}", shown.escape_debug(), suggest(name, names()));
            Err(section.error_at(&keys, message))
        }
        None => Ok((settings, faults)),
    }
}

/// Users, resources, methods and paths have no complete list that would show a rule to be idle.
fn name_that_cannot_match(settings: &Settings) -> Option<KeyPath> {
    settings.rules.iter().enumerate().find_map(|(index, rule)| {
        let lists = [
            ("who", &rule.who),
            ("approvers", &rule.approvers),
            ("resources", &rule.resources),
            ("methods", &rule.methods),
            ("paths", &rule.paths),
        ];
        let is_wrong = |name: &String| name.is_empty() || name.trim() != name;
        let is_void = |names: &Patterns| names.as_slice().is_empty() || names.as_slice().iter().any(is_wrong);
        let (key, _) = lists.iter().find(|(_, names)| names.as_ref().is_some_and(is_void))?;
        Some(vec!["rules".into(), index.to_string(), (*key).into()])
    })
}

/// The settings, or the keys that lead to a fault and its message.
///
/// Where a number or boolean is wanted, its text will do, as a variable gives it, and so will `5.0` for `5`.
fn deserialize(mut section: Value) -> std::result::Result<Settings, (KeyPath, String)> {
    const MAX_CONVERSIONS: usize = 256;
    let mut conversions = 0;
    loop {
        let error = match serde_path_to_error::deserialize(&section) {
            Ok(settings) => return Ok(settings),
            Err(error) => error,
        };
        let keys: KeyPath = (error.path().iter())
            .filter_map(|segment| match segment {
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
                Segment::Unknown => None,
            })
            .collect();
        let message = error.inner().to_string();
        let slot = keys.iter().try_fold(&mut section, |value, key| match value {
            Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
            other => other.get_mut(key),
        });
        let slot = slot.filter(|_| message.starts_with("invalid type") && conversions < MAX_CONVERSIONS);
        match slot.and_then(|slot| Some((convert(slot)?, slot))) {
            Some((converted, slot)) => *slot = converted,
            None => return Err((keys, message)),
        }
        conversions += 1;
    }
}

fn convert(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) => {
            text.parse().ok().filter(|value: &Value| value.is_number() || value.is_boolean())
        }
        Value::Number(number) if number.is_f64() => {
            number.as_f64()?.to_string().parse::<u64>().ok().map(Into::into)
        }
        _ => None,
    }
}

/// A copy of the node with the variables of its strings filled in.
fn fill(node: &Node, variables: &mut Variables, faults: &mut Faults) -> Result<Value> {
    match node.value {
        Value::Array(_) => node.items()?.iter().map(|item| fill(item, variables, faults)).collect(),
        Value::Object(members) => (members.keys().filter(|key| *key != "$schema"))
            .map(|key| Ok((key, node.get(key).map_or(Ok(Value::Null), |m| fill(&m, variables, faults))?)))
            .collect(),
        Value::String(_) => match (variables.fill(node, Usage::PerUser), &node.path[..]) {
            (Ok(text), path) => {
                // Elsewhere a key is a tool's name, and a value may be a user's id.
                if path.iter().any(|key| ["oauth", "client", "store", "webhook"].contains(&key.as_str())) {
                    variables.notes.secrets.extend(secrets_in(node.key(), &text));
                }
                Ok(text.into())
            }
            (Err(error), [_, servers, name, ..]) if servers == "servers" => {
                faults.entry(name.clone()).or_insert(error);
                Ok(node.value.clone())
            }
            (Err(error), _) => Err(error),
        },
        other => Ok(other.clone()),
    }
}

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a message that names the nearest,
/// and its names of Rust types into words.
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(key) if message.starts_with("unknown field") => format!("unknown key.{}", suggest(key, quoted)),
        Some(value) if message.starts_with("unknown variant") => {
            format!("{message}.{}", suggest(value, quoted))
        }
        _ => match message.rsplit_once("expected ") {
            Some((fault, "usize" | "u64" | "u32")) => format!("{fault}expected a whole number, 0 or more"),
            Some((fault, "f64")) => format!("{fault}expected a number"),
            _ => message.into(),
        },
    }
}
