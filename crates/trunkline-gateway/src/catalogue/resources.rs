//! Resource URIs. One stays as its server gave it, unless it would then lead to another server.
//! Then it is qualified with its server's name, and a qualified URI always leads to that server.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use trunkline_core::TargetKind;
use trunkline_proto::template::Template;
use trunkline_proto::{Json, Object};

use super::{Route, Source, names};
use crate::lock::Lock;
use crate::plan::Slot;

const SCHEME: &str = "trunkline://";
/// Hosts know an app's page by its scheme, so that stays.
const APP_SCHEME: &str = "ui://";
const APP_HOST_SUFFIX: &str = ".trunkline/";

#[derive(Default)]
pub(crate) struct Resources {
    pub listed: IndexMap<String, Arc<Route>>,
    pub templates: Vec<(Option<Template>, Arc<Route>)>,
    /// Pages that tools name and that are in no list, by URI.
    apps: IndexMap<String, Arc<Slot>>,
    labels: Vec<(String, Arc<Slot>)>,
}

impl Resources {
    pub fn build(sources: &[Source], lock: Option<&Lock>, withheld: &mut Vec<String>) -> Self {
        let names: Vec<_> = sources.iter().map(|source| (source.slot.name.as_str(), None)).collect();
        let labels = names::prefixes(&names)
            .into_iter()
            .zip(sources.iter().map(|source| source.slot.clone()))
            .collect();
        let mut all = Self { labels, ..Self::default() };
        let listings = || sources.iter().filter_map(|source| Some((&source.slot, source.listing.as_ref()?)));
        for (slot, listing) in listings() {
            let mut seen = HashSet::new();
            for (uri, definition) in
                keyed(&listing.resources, "uri").filter(|(uri, _)| seen.insert(uri.clone()))
            {
                let route = all.route(slot, &uri, all.listed.contains_key(&uri), definition, "uri");
                all.listed.insert(route.target.name.clone(), route);
            }
        }
        for (slot, listing) in listings() {
            let is_admitted =
                |raw: &Json| lock.is_none_or(|lock| lock.admits_template(&slot.entry().name, raw));
            let (templates, changed): (Vec<_>, Vec<_>) =
                listing.templates.iter().cloned().partition(is_admitted);
            withheld.extend(keyed(&changed, "uriTemplate").map(|(text, _)| text));
            for (text, definition) in keyed(&templates, "uriTemplate") {
                let shadows = |(earlier, route): &(Option<Template>, Arc<Route>)| {
                    !Arc::ptr_eq(&route.slot, slot)
                        && (route.target.name == text
                            || earlier.as_ref().is_some_and(|t| t.matches(&text).is_some()))
                };
                let route =
                    all.route(slot, &text, all.templates.iter().any(shadows), definition, "uriTemplate");
                all.templates.push((Template::parse(&route.target.name).ok(), route));
            }
            let pages = listing
                .tools
                .iter()
                .filter(|tool| tool.mentions(APP_SCHEME))
                .filter_map(|tool| tool.at(&["_meta", "ui", "resourceUri"]));
            pages.for_each(|page| {
                _ = all
                    .apps
                    .entry(page.as_str().unwrap_or_default().into_owned())
                    .or_insert_with(|| slot.clone())
            });
        }
        all
    }

    fn route(
        &self,
        slot: &Arc<Slot>,
        original: &str,
        is_taken: bool,
        definition: Object,
        key: &'static str,
    ) -> Arc<Route> {
        let name = if is_taken || self.unqualify(original).is_some() {
            self.qualify(slot, original)
        } else {
            original.into()
        };
        let mut route = Route::unlisted(slot, TargetKind::Resource, &name, original);
        route.target.definition = Some(definition.with(key, name).to_json());
        Arc::new(route)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.listed.values().chain(self.templates.iter().map(|(_, route)| route))
    }

    pub fn qualify(&self, slot: &Arc<Slot>, uri: &str) -> String {
        let label =
            self.labels.iter().find(|(_, known)| Arc::ptr_eq(known, slot)).map_or("", |(label, _)| label);
        match uri.strip_prefix(APP_SCHEME) {
            Some(rest) => format!("{APP_SCHEME}{label}{APP_HOST_SUFFIX}{rest}"),
            None => format!("{SCHEME}{label}/{uri}"),
        }
    }

    /// The server and its own URI, if `uri` is a qualified one.
    pub fn unqualify(&self, uri: &str) -> Option<(&Arc<Slot>, String)> {
        let (label, original) = match uri.strip_prefix(APP_SCHEME) {
            Some(rest) => rest
                .split_once(APP_HOST_SUFFIX)
                .map(|(label, rest)| (label, format!("{APP_SCHEME}{rest}")))?,
            None => {
                uri.strip_prefix(SCHEME)?.split_once('/').map(|(label, rest)| (label, rest.to_owned()))?
            }
        };
        Some((&self.labels.iter().find(|(known, _)| known == label)?.1, original))
    }

    /// The server that lists this very URI, or names it as an app's page.
    pub fn lister(&self, uri: &str) -> Option<&Arc<Slot>> {
        self.listed.get(uri).map(|route| &route.slot).or_else(|| self.apps.get(uri))
    }

    /// The first server with a template that `uri` fits, or is.
    pub fn templater(&self, uri: &str) -> Option<&Arc<Slot>> {
        let fits = |template: &Template| template.matches(uri).is_some();
        let found = self.templates.iter().find(|(_, route)| route.target.name == uri);
        found
            .or_else(|| self.templates.iter().find(|(template, _)| template.as_ref().is_some_and(fits)))
            .map(|(_, route)| &route.slot)
    }

    /// Points a tool at its own server's page, where another server has one with the same URI.
    pub fn rewrite_app(&self, slot: &Arc<Slot>, tool: &mut Object) {
        let repoint = |holder: &mut Object, key: &'static str| {
            let foreign = holder
                .get_str(key)
                .filter(|uri| self.lister(uri).is_some_and(|owner| !Arc::ptr_eq(owner, slot)));
            if let Some(uri) = foreign.map(|uri| self.qualify(slot, &uri)) {
                holder.set(key, uri);
            }
        };
        if tool.get("_meta").is_some_and(|meta| meta.mentions(APP_SCHEME)) {
            tool.edit("_meta", |meta| {
                meta.edit("ui", |ui| repoint(ui, "resourceUri"));
                ["ui/resourceUri", "openai/outputTemplate"].into_iter().for_each(|key| repoint(meta, key));
            });
        }
    }
}

fn keyed<'a>(items: &'a [Json], key: &'a str) -> impl Iterator<Item = (String, Object)> + 'a {
    items.iter().filter_map(Json::to_object).filter_map(move |mut item| {
        let uri = item.get_str(key)?.into_owned();
        item.set_default("name", Json::string(&uri));
        Some((uri, item))
    })
}
