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
    pub tools: Arc<Shelf<Tool>>,
    pub resources: Arc<Shelf<Resource>>,
    pub prompts: Arc<Shelf<Prompt>>,
    pub hub: Arc<Hub>,
    pub tasks: Arc<RunningTasks>,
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
pub(super) struct Shelf<T> {
    own: RwLock<IndexMap<String, Arc<Entry<T>>>>,
    /// That of the server which this one was built from. Its entries are offered too.
    base: Option<Arc<Self>>,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { own: RwLock::default(), base: None }
    }
}

impl<T: Listed> Shelf<T> {
    fn branch(self: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self { base: Some(self.clone()), ..Self::default() })
    }

    pub fn add(&self, definition: Definition<T>, server: &str) {
        let (name, listing) = (definition.listed.key().to_owned(), Json::of(&definition.listed));
        let target = Target { kind: T::KIND, server: server.into(), name: name.clone(), ..Target::default() };
        let mut entry = Entry { definition, listing, target, mirrored: Mirrored::default(), template: None };
        T::refine(&mut entry);
        entry.target.definition = Some(entry.listing.clone());
        self.own.write().insert(name, Arc::new(entry));
    }

    pub fn add_new(&self, definition: Definition<T>, server: &str) {
        let name = definition.listed.key().to_owned();
        assert!(self.get(&name).is_none(), "`{name}` was added to the server `{server}` twice");
        self.add(definition, server);
    }

    pub fn remove(&self, key: &str) -> bool {
        self.with_bases().filter(|shelf| shelf.own.write().shift_remove(key).is_some()).count() > 0
    }

    pub fn get(&self, key: &str) -> Option<Arc<Entry<T>>> {
        self.with_bases().find_map(|shelf| shelf.own.read().get(key).cloned())
    }

    pub fn find(&self, test: impl Fn(&Entry<T>) -> bool) -> Option<Arc<Entry<T>>> {
        match self.base {
            Some(_) => self.all().into_iter().find(|entry| test(entry)),
            None => self.own.read().values().find(|entry| test(entry)).cloned(),
        }
    }

    pub fn all(&self) -> Vec<Arc<Entry<T>>> {
        let own = self.own.read();
        let mut all = self.base.as_ref().map(|base| base.all()).unwrap_or_default();
        all.retain(|entry| !own.contains_key(&entry.target.name));
        all.extend(own.values().cloned());
        all
    }

    pub fn is_empty(&self) -> bool {
        self.with_bases().all(|shelf| shelf.own.read().is_empty())
    }

    fn with_bases(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |shelf| shelf.base.as_deref())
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
    /// Makes this a registry whose new entries no other server offers. It still offers what the others do.
    pub fn make_own(self: &mut Arc<Self>) {
        // A registry that was made from this one holds its shelves.
        if Arc::strong_count(self) > 1 || Arc::strong_count(&self.tools) > 1 {
            *self = Arc::new(Self {
                tools: self.tools.branch(),
                resources: self.resources.branch(),
                prompts: self.prompts.branch(),
                hub: self.hub.clone(),
                tasks: self.tasks.clone(),
            });
        }
    }

    pub fn check(&self, server: &Server) -> Result<()> {
        self.tools.check(server).and(self.resources.check(server)).and(self.prompts.check(server))
    }
}
