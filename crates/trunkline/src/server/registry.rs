//! What a server offers now.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use trunkline_core::sync::RwLock;
use trunkline_core::{Hub, Target, TargetKind};
use trunkline_proto::Json;
use trunkline_proto::headers::Mirrored;
use trunkline_proto::template::Template;
use trunkline_proto::types::{Prompt, Resource, Tool};

use super::tasks::RunningTasks;
use crate::{Definition, Result, Server};

#[derive(Default)]
pub(super) struct Registry {
    pub tools: Shelf<Tool>,
    pub resources: Shelf<Resource>,
    pub prompts: Shelf<Prompt>,
    pub hub: Hub,
    pub tasks: RunningTasks,
}

/// A definition, with all that calls and lists need worked out once.
pub(super) struct Entry<T> {
    pub definition: Definition<T>,
    pub listing: Json,
    pub target: Target,
    pub mirrored: Mirrored,
    pub template: Option<Template>,
}

pub(super) trait Listed: Serialize + Sized {
    const KIND: TargetKind;

    fn key(&self) -> &str;

    fn refine(_entry: &mut Entry<Self>) {}
}

impl Listed for Tool {
    const KIND: TargetKind = TargetKind::Tool;

    fn key(&self) -> &str {
        &self.name
    }

    fn refine(entry: &mut Entry<Self>) {
        let tool = &entry.definition.listed;
        let mirrored = Mirrored::from_schema(&Json::of(&tool.input_schema));
        entry.mirrored = mirrored.unwrap_or_else(|fault| panic!("tool {}: {fault}", tool.name));
        entry.target.annotations = tool.annotations.clone().unwrap_or_default();
    }
}

impl Listed for Prompt {
    const KIND: TargetKind = TargetKind::Prompt;

    fn key(&self) -> &str {
        &self.name
    }
}

impl Listed for Resource {
    const KIND: TargetKind = TargetKind::Resource;

    fn key(&self) -> &str {
        &self.uri
    }

    fn refine(entry: &mut Entry<Self>) {
        entry.template =
            Template::parse(&entry.target.name).ok().filter(|template| template.variables().next().is_some());
        if let (Some(_), Some(mut listing)) = (&entry.template, entry.listing.to_object()) {
            listing.rename("uri", "uriTemplate");
            entry.listing = listing.to_json();
        }
    }
}

/// Entries by name or URI, in the order that they were added.
pub(super) struct Shelf<T>(RwLock<IndexMap<String, Arc<Entry<T>>>>);

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T: Listed> Shelf<T> {
    /// Says whether it took the place of another.
    pub fn add(&self, definition: Definition<T>, server: &str) -> bool {
        let (name, listing) = (definition.listed.key().to_owned(), Json::of(&definition.listed));
        let target = Target { kind: T::KIND, server: server.into(), name: name.clone(), ..Target::default() };
        let mut entry = Entry { definition, listing, target, mirrored: Mirrored::default(), template: None };
        T::refine(&mut entry);
        entry.target.definition = Some(entry.listing.clone());
        self.0.write().insert(name, Arc::new(entry)).is_some()
    }

    pub fn add_new(&self, definition: Definition<T>, server: &str) {
        let name = definition.listed.key().to_owned();
        assert!(!self.add(definition, server), "`{name}` was added to the server `{server}` twice");
    }

    pub fn remove(&self, key: &str) -> bool {
        self.0.write().shift_remove(key).is_some()
    }

    pub fn get(&self, key: &str) -> Option<Arc<Entry<T>>> {
        self.0.read().get(key).cloned()
    }

    pub fn find(&self, test: impl Fn(&Entry<T>) -> bool) -> Option<Arc<Entry<T>>> {
        self.0.read().values().find(|entry| test(entry)).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Entry<T>>> {
        self.0.read().values().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }

    fn check(&self, server: &Server) -> Result<()> {
        for entry in self.all() {
            let met = entry.definition.needs.iter().try_for_each(|check| check(server));
            met.and_then(|()| Ok(entry.definition.checker.check()?))
                .map_err(|fault| format!("`{}` cannot run: {fault}", entry.target.name))?;
        }
        Ok(())
    }
}

impl Registry {
    pub fn check(&self, server: &Server) -> Result<()> {
        self.tools.check(server).and(self.resources.check(server)).and(self.prompts.check(server))
    }
}
