//! What differs between two locks, and whether it breaks callers.

mod schema;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

pub use schema::Detail;
use schema::{Flow, keys_of, transition};
use serde::Serialize;
use serde_json::{Value, json};
use trunkline_config::Config;
use trunkline_gateway::lock::{Lock, Pins};
use trunkline_guard::printable;

use crate::lint::{Faults, Kind, Listed, Rule};

/// What became of a definition.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "change", rename_all = "lowercase")]
pub enum Event {
    /// It is new.
    Added,
    /// It is gone.
    Removed,
    /// It has another name.
    Renamed {
        /// The name that it had.
        from: String,
    },
    /// It has the same name, and differs.
    Changed,
}

/// One definition that differs.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// Its server.
    pub server: String,
    /// What it is. A change of the server itself is one of its instructions.
    pub kind: Kind,
    /// The server's own name for it.
    pub name: String,
    /// What became of it.
    #[serde(flatten)]
    pub event: Event,
    /// Whether a caller that worked before may now fail.
    pub breaking: bool,
    /// The differences within it.
    pub details: Vec<Detail>,
}

/// `old` with the servers in `listings` pinned anew. A server that was not asked keeps its pins for as long
/// as it is in `config`. One that failed to list is an error, or its tools would pass for removed.
pub fn pin(old: &Lock, config: &Config, listings: &[Listed], faults: &Faults) -> Result<Lock, String> {
    let (mut new, faults) = (old.clone(), faults.findings());
    new.servers.retain(|server, _| config.servers.iter().any(|entry| entry.name == *server));
    for (server, listing) in listings {
        let listing = listing.as_ref().map_err(ToString::to_string)?;
        if let Some(fault) =
            faults.iter().find(|fault| fault.rule == Rule::ListFailed && fault.place.server == *server)
        {
            return Err(format!("{server}: {}", fault.message));
        }
        new.servers.insert(server.clone(), Pins::of(listing));
    }
    Ok(new)
}

/// Everything that differs, by server and name.
pub fn changes(old: &Lock, new: &Lock) -> Vec<Change> {
    let (mut all, none) = (Vec::new(), Pins::default());
    for server in old.servers.keys().chain(new.servers.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [old, new].map(|lock| lock.servers.get(server).unwrap_or(&none));
        all.extend(compare_lists(server, Kind::Tool, &old.tools, &new.tools));
        all.extend(compare_lists(server, Kind::Prompt, &old.prompts, &new.prompts));
        // A lock of 0.2.0 has said nothing of these, so nothing differs from it.
        if old.instructions.is_some() || old == &none {
            all.extend(compare_lists(server, Kind::Template, &old.templates, &new.templates));
            all.extend(compare_instructions(server, old, new));
        }
    }
    all
}

fn compare_instructions(server: &str, old: &Pins, new: &Pins) -> Option<Change> {
    let [old, new] = [old, new].map(|pins| pins.instructions.as_deref().unwrap_or_default());
    let (event, details) = match (old, new) {
        _ if old == new => return None,
        ("", _) => (Event::Added, Vec::new()),
        (_, "") => (Event::Removed, Vec::new()),
        _ => (Event::Changed, vec![Detail { what: transition(&json!(old), &json!(new)), breaking: false }]),
    };
    Some(Change {
        server: server.into(),
        kind: Kind::Server,
        name: "instructions".into(),
        event,
        breaking: false,
        details,
    })
}

type Definitions = BTreeMap<String, Value>;

fn compare_lists(server: &str, kind: Kind, old: &Definitions, new: &Definitions) -> Vec<Change> {
    let change = |name: &str, event: Event, details: Vec<Detail>| {
        let breaking = matches!(event, Event::Removed | Event::Renamed { .. })
            || details.iter().any(|detail| detail.breaking);
        Change { server: server.into(), kind, name: name.into(), event, breaking, details }
    };
    let mut gone: BTreeSet<_> = old.keys().filter(|name| !new.contains_key(*name)).collect();
    let by_mark: HashMap<_, _> =
        gone.iter().flat_map(|name| marks(&old[*name]).map(move |mark| (mark, *name))).collect();
    let mut found = Vec::new();
    for (name, definition) in new {
        if let Some(before) = old.get(name) {
            found.extend(
                (before != definition).then(|| change(name, Event::Changed, details(before, definition))),
            );
        } else if let Some(from) =
            marks(definition).filter_map(|mark| by_mark.get(&mark)).find(|from| gone.remove(*from))
        {
            found.push(change(
                name,
                Event::Renamed { from: from.to_string() },
                details(&old[*from], definition),
            ));
        } else {
            found.push(change(name, Event::Added, Vec::new()));
        }
    }
    found.extend(gone.into_iter().map(|name| change(name, Event::Removed, Vec::new())));
    found.sort_by(|a, b| a.name.cmp(&b.name));
    found
}

/// What a definition is known by under another name: its description, or failing that two or more arguments.
fn marks(definition: &Value) -> impl Iterator<Item = String> {
    let description = definition["description"].as_str().filter(|text| !text.is_empty());
    let arguments =
        definition["inputSchema"]["properties"].as_object().filter(|arguments| arguments.len() > 1);
    description.map(String::from).into_iter().chain(arguments.map(|arguments| json!(arguments).to_string()))
}

fn details(old: &Value, new: &Value) -> Vec<Detail> {
    let mut out = Vec::new();
    for field in keys_of(old, new).into_iter().filter(|field| *field != "name" && old[field] != new[field]) {
        let (old, new) = (&old[field], &new[field]);
        match field {
            "inputSchema" => schema::compare(old, new, Flow::Arguments, "arguments", &mut out),
            "outputSchema" => schema::compare(old, new, Flow::Results, "result", &mut out),
            "arguments" => {
                schema::compare(&as_schema(old), &as_schema(new), Flow::Arguments, "arguments", &mut out)
            }
            "annotations" => {
                out.extend(keys_of(old, new).into_iter().filter(|hint| old[hint] != new[hint]).map(|hint| {
                    // Callers retry, or skip approval, on the strength of these promises.
                    let promise = match hint {
                        "readOnlyHint" | "idempotentHint" => Some(true),
                        "destructiveHint" => Some(false),
                        _ => None,
                    };
                    let breaking = promise.is_some_and(|promise| old[hint] == promise);
                    Detail { what: format!("{hint} {}", transition(&old[hint], &new[hint])), breaking }
                }))
            }
            _ => out.push(Detail { what: format!("{field} {}", transition(old, new)), breaking: false }),
        }
    }
    out
}

/// A prompt's arguments, as the schema that a tool would have for them.
fn as_schema(arguments: &Value) -> Value {
    let named = || {
        arguments
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|argument| Some((argument["name"].as_str()?, argument)))
    };
    let properties: Value =
        named().map(|(name, argument)| (name, json!({ "description": argument["description"] }))).collect();
    let required: Vec<_> =
        named().filter(|(_, argument)| argument["required"] == true).map(|(name, _)| name).collect();
    json!({ "properties": properties, "required": required })
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let note = |breaking| if breaking { " (breaks callers)" } else { "" };
        let (verb, names) = match &self.event {
            Event::Added => ("added", self.name.clone()),
            Event::Removed => ("removed", self.name.clone()),
            Event::Renamed { from } => ("renamed", format!("{from} to {}", self.name)),
            Event::Changed => ("changed", self.name.clone()),
        };
        let heading = format!("{}: {verb} {} {names}", self.server, self.kind.as_str());
        writeln!(f, "{}{}", printable(&heading), note(self.breaking))?;
        self.details
            .iter()
            .try_for_each(|detail| writeln!(f, "  {}{}", printable(&detail.what), note(detail.breaking)))
    }
}
