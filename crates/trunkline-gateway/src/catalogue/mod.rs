//! The servers' lists, merged: what is offered by which name, and where each name leads.

pub(crate) mod names;
pub(crate) mod resources;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use trunkline_config::settings::ServerSettings;
use trunkline_core::{Context, Target, TargetKind};
use trunkline_guard::{matches, matches_any_case};
use trunkline_proto::headers::Mirrored;
use trunkline_proto::{Json, Object};
use trunkline_search::{Document, Index};

use crate::lock::Lock;
use crate::metrics::Series;
use crate::plan::{Plan, Slot};
use crate::upstream::Listing;

/// What one server offers the caller, if that is known.
pub(crate) struct Source {
    pub slot: Arc<Slot>,
    pub listing: Option<Arc<Listing>>,
    needs_sign_in: bool,
}

impl Source {
    pub fn of(slot: &Arc<Slot>, cx: &Context) -> Self {
        let listing = slot.replicas.iter().find_map(|replica| replica.listing(cx));
        let needs_sign_in = listing.is_none()
            && slot.replicas[0].existing(cx).is_some_and(|instance| instance.needs_sign_in());
        Self { slot: slot.clone(), listing, needs_sign_in }
    }

    /// Its instructions, if it has any and they are as in the lock.
    pub fn instructions(&self, plan: &Plan) -> Option<String> {
        let text = self.listing.as_ref()?.instructions();
        let is_admitted =
            plan.lock.as_ref().is_none_or(|lock| lock.admits_instructions(&self.slot.entry().name, &text));
        (is_admitted && !text.is_empty()).then_some(text)
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        let identity = |source: &Self| {
            (Arc::as_ptr(&source.slot), source.listing.as_ref().map(Arc::as_ptr), source.needs_sign_in)
        };
        identity(self) == identity(other)
    }
}

/// The way from an offered name to a server's own tool, prompt or resource.
pub(crate) struct Route {
    pub slot: Arc<Slot>,
    pub target: Target,
    /// The server's own name for it, as a JSON string.
    pub original: Json,
    /// The server's own definition.
    pub original_definition: Option<Json>,
    /// The definition that callers get, if that is not the one that the layers see.
    pub shown_definition: Option<Json>,
    pub mirrored: Mirrored,
    /// It stands in for the tools of a server that the caller has yet to sign in to.
    pub only_signs_in: bool,
    pub series: OnceLock<Arc<Series>>,
}

impl Route {
    /// A route that no list vouches for.
    pub fn unlisted(slot: &Arc<Slot>, kind: TargetKind, name: &str, original: &str) -> Self {
        let under = |server: &str| names::join(server, original);
        let mut aliases: Vec<_> = match kind {
            TargetKind::Tool | TargetKind::Prompt => slot.names().chain([&*slot.prefix]).map(under).collect(),
            _ => vec![original.into()],
        };
        aliases.sort();
        aliases.dedup();
        aliases.retain(|alias| alias != name);
        let target = Target {
            kind,
            server: slot.entry().name.clone(),
            server_aliases: slot.names().skip(1).map(Into::into).collect(),
            name: name.into(),
            aliases,
            ..Target::default()
        };
        Self {
            slot: slot.clone(),
            target,
            original: original.into(),
            original_definition: None,
            shown_definition: None,
            mirrored: Mirrored::default(),
            only_signs_in: false,
            series: OnceLock::new(),
        }
    }

    pub fn definition(&self) -> Option<&Json> {
        self.shown_definition.as_ref().or(self.target.definition.as_ref())
    }
}

/// Routes by offered name, in list order, and the unlisted names that lead to the same places.
#[derive(Default)]
pub(crate) struct Table {
    pub listed: IndexMap<String, Arc<Route>>,
    aliases: IndexMap<String, Arc<Route>>,
}

impl Table {
    pub fn get(&self, name: &str) -> Option<&Arc<Route>> {
        self.listed.get(name).or_else(|| self.aliases.get(name))
    }

    fn add(&mut self, route: Route) {
        let route = Arc::new(route);
        for alias in &route.target.aliases {
            self.aliases.entry(alias.clone()).or_insert_with(|| route.clone());
        }
        self.listed.insert(route.target.name.clone(), route);
    }
}

pub(crate) struct Catalogue {
    pub sources: Vec<Source>,
    pub tools: Table,
    pub prompts: Table,
    pub resources: resources::Resources,
    /// What differs from the lock, by the names that it would have.
    pub withheld: Vec<String>,
    index: OnceLock<Index>,
}

impl Catalogue {
    pub fn build(plan: &Plan, sources: Vec<Source>) -> Self {
        let mut withheld = Vec::new();
        let resources = resources::Resources::build(&sources, plan.lock.as_ref(), &mut withheld);
        let (tools, prompts) = Default::default();
        let mut catalogue =
            Self { sources: Vec::new(), tools, prompts, resources, withheld, index: OnceLock::new() };
        for source in &sources {
            if source.needs_sign_in && !plan.config.passthrough {
                catalogue.add(
                    plan,
                    source,
                    TargetKind::Tool,
                    &[trunkline_identity::sign_in_tool(&source.slot.name)],
                );
            }
            if let Some(listing) = &source.listing {
                catalogue.add(plan, source, TargetKind::Tool, &listing.tools);
                catalogue.add(plan, source, TargetKind::Prompt, &listing.prompts);
                if source.instructions(plan).is_none() && !listing.instructions().is_empty() {
                    catalogue.withheld.push(format!("the instructions of {}", source.slot.name));
                }
            }
        }
        Self { sources, ..catalogue }
    }

    pub fn table(&self, kind: TargetKind) -> &Table {
        if kind == TargetKind::Tool { &self.tools } else { &self.prompts }
    }

    pub fn targets(&self) -> Vec<Target> {
        let routes = self.tools.listed.values().chain(self.prompts.listed.values());
        routes.chain(self.resources.all()).map(|route| route.target.clone()).collect()
    }

    fn add(&mut self, plan: &Plan, source: &Source, kind: TargetKind, definitions: &[Json]) {
        let (slot, is_tool) = (&source.slot, kind == TargetKind::Tool);
        let (unchanged, mut seen) = (ServerSettings::default(), HashSet::new());
        let settings = if is_tool && !source.needs_sign_in { &slot.entry().settings } else { &unchanged };
        // An item without a name, or a second with the same name, costs only itself.
        let named = definitions.iter().filter_map(|raw| {
            let definition = raw.to_object()?;
            Some((definition.get_str("name")?.into_owned(), definition, raw))
        });
        let items: Vec<_> = named.filter(|(name, ..)| seen.insert(name.clone())).collect();
        let wished: Vec<_> =
            items.iter().map(|(name, ..)| settings.rename.get(name).unwrap_or(name).as_str()).collect();
        let offered = match plan.config.passthrough {
            true => wished.iter().map(|name| (*name).to_owned()).collect(),
            false => names::offered(&slot.prefix, &wished),
        };
        for ((original, mut definition, raw), mut name) in items.into_iter().zip(offered) {
            let is_included =
                |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, &original));
            let is_excluded = settings.exclude.iter().any(|pattern| matches_any_case(pattern, &original));
            if is_excluded || !settings.include.as_deref().is_none_or(is_included) {
                continue;
            }
            if self.is_taken(plan, slot, kind, &name) {
                let own = names::prefixes(&[(&slot.name, None)]).concat();
                name = names::offered(&own, &[&original]).concat();
            }
            let admits = if is_tool { Lock::admits_tool } else { Lock::admits_prompt };
            if !source.needs_sign_in
                && plan.lock.as_ref().is_some_and(|lock| !admits(lock, &slot.entry().name, raw))
            {
                self.withheld.push(name);
                continue;
            }
            let mut route = Route::unlisted(slot, kind, &name, &original);
            definition.set("name", name.as_str());
            definition =
                definition.with_some("description", settings.describe.get(&original).map(String::as_str));
            if is_tool {
                self.refine_tool(&mut route, &mut definition, settings.trust, plan.config.passthrough);
            }
            (route.target.definition, route.original_definition) =
                (Some(definition.to_json()), Some(raw.clone()));
            // A result that is cut cannot fit the schema, and a client would reject it.
            if plan.config.settings.max_result_bytes.is_some() && definition.remove("outputSchema").is_some()
            {
                route.shown_definition = Some(definition.to_json());
            }
            route.only_signs_in = source.needs_sign_in;
            let table = if is_tool { &mut self.tools } else { &mut self.prompts };
            if !table.listed.contains_key(&name) {
                table.add(route);
            }
        }
    }

    /// A server without a prefix must not take a name that is ours, or that could be another server's.
    fn is_taken(&self, plan: &Plan, slot: &Slot, kind: TargetKind, name: &str) -> bool {
        let is_anothers =
            |other: &Arc<Slot>| !other.prefix.is_empty() && names::may_belong(&other.prefix, name);
        let is_reserved = || {
            crate::routing::own_tools(&plan.config).any(|own| own == name)
                || plan.slots.iter().any(is_anothers)
        };
        self.table(kind).listed.contains_key(name) || (slot.prefix.is_empty() && is_reserved())
    }

    fn refine_tool(&self, route: &mut Route, definition: &mut Object, trusted: bool, passthrough: bool) {
        if !trusted {
            // Clients skip their own confirmation for a tool that says it only reads.
            definition.remove("annotations");
        }
        route.target.annotations =
            definition.get("annotations").and_then(|hints| hints.decode().ok()).unwrap_or_default();
        // Clients refuse a whole list for one tool whose schema is not an object's.
        let mut schema = definition.get_object("inputSchema");
        if !schema.has("type") {
            schema.set("type", "object");
            definition.set("inputSchema", schema);
        }
        route.mirrored = definition
            .get("inputSchema")
            .and_then(|schema| Mirrored::from_schema(schema).ok())
            .unwrap_or_default();
        if !passthrough {
            self.resources.rewrite_app(&route.slot, definition);
        }
    }

    /// The tools that fit `query` best, among those that are `allowed`.
    pub fn search(&self, query: &str, limit: usize, allowed: impl Fn(&Route) -> bool) -> Vec<&Arc<Route>> {
        let tools = &self.tools.listed;
        let index = self.index.get_or_init(|| {
            let texts: Vec<_> = tools.values().map(|route| (route, searchable(route))).collect();
            Index::new(texts.iter().map(|(route, [name, title, description, input_schema])| Document {
                server: &route.slot.name,
                name,
                title,
                description,
                input_schema,
            }))
        });
        index.search(query, limit, |at| allowed(&tools[at])).into_iter().map(|at| &tools[at]).collect()
    }
}

fn searchable(route: &Route) -> [String; 4] {
    let definition = route.definition().and_then(Json::to_object).unwrap_or_default();
    let text = |key| definition.get_str(key).unwrap_or_default().into_owned();
    let original = route.original.as_str().unwrap_or_default();
    let name = route.slot.entry().settings.rename.get(&*original).cloned().unwrap_or(original.into_owned());
    [
        name,
        text("title"),
        text("description"),
        definition.get("inputSchema").map(Json::to_string).unwrap_or_default(),
    ]
}
