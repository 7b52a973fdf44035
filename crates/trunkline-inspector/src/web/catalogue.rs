//! Everything that the servers offer, by the names that calls take, with what lint finds in each.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use trunkline_core::{Target, TargetKind};
use trunkline_gateway::lock::Lock;
use trunkline_gateway::{Gateway, estimate_tokens};
use trunkline_proto::{Json, Object, Reply, RpcError};

use crate::lint::{Allowance, Faults, Kind, lint};

#[derive(Serialize)]
struct Item {
    kind: Kind,
    /// The name or URI that a call takes.
    name: String,
    /// Its server and that server's name for it, which findings go by. The gateway's own tools have neither.
    server: Option<String>,
    original: Option<String>,
    definition: Json,
    tokens: usize,
    withheld: bool,
}

impl Item {
    fn new(kind: Kind, name: String, definition: Json) -> Self {
        let tokens = estimate_tokens(definition.text());
        Self { kind, name, server: None, original: None, definition, tokens, withheld: false }
    }
}

/// `listed` is the caller's own list of tools, which may have some that are in no server's.
pub fn describe(gateway: &Gateway, faults: &Faults, listed: Vec<Json>) -> Reply {
    let (config, targets, listings) = (gateway.config(), gateway.targets(), gateway.known_listings());
    // A lock that cannot be read shows in the status, as a rejected reload.
    let lock = Lock::load(&config).ok().flatten();
    let by_name: HashMap<_, &Target> = (targets.iter())
        .flat_map(|target| {
            target
                .aliases
                .iter()
                .chain([&target.name])
                .map(move |name| ((target.kind, &target.server, name), target))
        })
        .collect();

    let mut items = Vec::new();
    for (server, listing) in &listings {
        for (kind, definitions) in Kind::lists(listing) {
            for (original, definition) in
                definitions.iter().filter_map(|raw| Some((name_of(kind, raw)?, raw)))
            {
                let (target_kind, alias) = match kind {
                    Kind::Tool => (TargetKind::Tool, format!("{server}__{original}")),
                    Kind::Prompt => (TargetKind::Prompt, format!("{server}__{original}")),
                    _ => (TargetKind::Resource, original.clone()),
                };
                let item = match by_name.get(&(target_kind, server, &alias)) {
                    Some(Target { name, definition: Some(offered), .. }) => {
                        Item::new(kind, name.clone(), offered.clone())
                    }
                    _ if lock.as_ref().is_some_and(|lock| is_withheld(lock, server, kind, definition)) => {
                        Item { withheld: true, ..Item::new(kind, alias.clone(), definition.clone()) }
                    }
                    _ => continue,
                };
                items.push(Item { server: Some(server.clone()), original: Some(original), ..item });
            }
        }
    }
    let known: HashSet<_> =
        items.iter().filter(|item| item.kind == Kind::Tool).map(|item| item.name.clone()).collect();
    let servers: HashMap<_, _> = targets.iter().map(|target| (&target.name, &target.server)).collect();
    let further = listed.into_iter().filter_map(|tool| {
        let item = Item::new(Kind::Tool, name_of(Kind::Tool, &tool)?, tool);
        Some(Item { server: servers.get(&item.name).copied().cloned(), ..item })
    });
    items.extend(further.filter(|item| !known.contains(&item.name)));

    let allowed = Allowance::of(&config).map_err(RpcError::invalid_params)?;
    let listings: Vec<_> = listings.into_iter().map(|(server, listing)| (server, Ok(listing))).collect();
    let findings = lint(&listings, &config, faults, &allowed).findings;
    Ok(Object::new().with("items", Json::of(&items)).with("findings", Json::of(&findings)))
}

fn is_withheld(lock: &Lock, server: &str, kind: Kind, definition: &Json) -> bool {
    match kind {
        Kind::Tool => !lock.admits_tool(server, definition),
        Kind::Prompt => !lock.admits_prompt(server, definition),
        Kind::Template => !lock.admits_template(server, definition),
        Kind::Server | Kind::Resource => false,
    }
}

fn name_of(kind: Kind, definition: &Json) -> Option<String> {
    Some(definition.at(&[kind.key()])?.as_str()?.into_owned())
}
