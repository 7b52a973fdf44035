//! Which server a URI leads to, and keeping that true of the URIs that results hand out.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use trunkline_core::{Context, TargetKind};
use trunkline_proto::{Json, Object, RpcError};

use crate::Gateway;
use crate::catalogue::{Catalogue, Route};
use crate::plan::{Plan, Slot};
use crate::upstream::Kind;

const MAX_REMEMBERED: usize = 10_000;
const MAX_URI_BYTES: usize = 2048;

/// For each user, the server whose result last named a URI that is in no list. The oldest give way.
#[derive(Default)]
pub(crate) struct ReturnedUris(Mutex<HashMap<String, IndexMap<String, String>>>);

impl Gateway {
    /// The server, and its own form of the URI.
    pub(super) fn owner_of(
        &self,
        catalogue: &Catalogue,
        uri: &str,
        cx: &Context,
    ) -> Option<(Arc<Slot>, String)> {
        let resources = &catalogue.resources;
        if let Some((slot, original)) = resources.unqualify(uri) {
            return Some((slot.clone(), original));
        }
        let returned_by = || {
            let server = self.inner.returned.0.lock().get(&cx.user.name)?.get(uri)?.clone();
            catalogue.sources.iter().map(|source| &source.slot).find(|slot| slot.name == server)
        };
        Some((
            resources.lister(uri).or_else(|| resources.templater(uri)).or_else(returned_by)?.clone(),
            uri.into(),
        ))
    }

    pub(super) async fn find_resource(
        &self,
        plan: &Plan,
        uri: &str,
        cx: &Context,
    ) -> Result<Arc<Route>, RpcError> {
        let look = || {
            let catalogue = self.catalogue(plan, cx);
            let unlisted = || {
                self.owner_of(&catalogue, uri, cx)
                    .map(|(slot, original)| Route::unlisted(&slot, TargetKind::Resource, uri, &original))
            };
            catalogue.resources.listed.get(uri).cloned().or_else(|| unlisted().map(Arc::new))
        };
        let passed_through = plan.slots.first().filter(|_| plan.config.passthrough);
        let as_it_is = |slot| Arc::new(Route::unlisted(slot, TargetKind::Resource, uri, uri));
        if let Some(slot) = passed_through {
            return Ok(as_it_is(slot));
        }
        // A server that is still starting may turn out to have the better claim.
        self.prepare_lists(plan, None, cx).await;
        if let Some(route) = look() {
            return Ok(route);
        }
        self.prepare_lists(plan, Some(Kind::Resources), cx).await;
        let catalogue = self.catalogue(plan, cx);
        let mut able = catalogue.sources.iter().filter(|source| {
            source.listing.as_ref().is_some_and(|own| own.capabilities().has(&["resources"]))
        });
        // A URI is never sent round to see who has it, but one server alone leaves no doubt.
        let only = able.next().filter(|_| able.next().is_none());
        look()
            .or_else(|| only.map(|source| as_it_is(&source.slot)))
            .ok_or_else(|| RpcError::resource_not_found(uri))
    }

    /// Makes each URI in a result one that leads back to the server that gave it.
    pub(super) fn offer_uris(&self, plan: &Plan, route: &Route, result: &mut Object, cx: &Context) {
        let key = match route.target.kind {
            _ if plan.config.passthrough => return,
            TargetKind::Resource => "contents",
            TargetKind::Prompt => "messages",
            _ => "content",
        };
        if !result.get(key).is_some_and(|blocks| blocks.mentions("\"uri\"")) {
            return;
        }
        let catalogue = self.catalogue(plan, cx);
        let offer = |holder: &mut Object| {
            let Some(uri) = holder.get_str("uri") else { return };
            let asked_for =
                route.target.kind == TargetKind::Resource && route.original.as_str().as_ref() == Some(&uri);
            let offered = if asked_for {
                route.target.name.clone()
            } else {
                self.offer_uri(&catalogue, &route.slot, &uri, cx)
            };
            if offered != uri {
                holder.set("uri", offered);
            }
        };
        let in_block = |block: &mut Object| {
            if block.get("resource").is_some_and(Json::is_object) {
                block.edit("resource", offer)
            } else {
                offer(block)
            }
        };
        result.edit_each(key, |item| match key {
            "messages" if item.get("content").is_some_and(Json::is_object) => item.edit("content", in_block),
            _ => in_block(item),
        });
    }

    pub(super) fn offer_uri(
        &self,
        catalogue: &Catalogue,
        slot: &Arc<Slot>,
        uri: &str,
        cx: &Context,
    ) -> String {
        match self.owner_of(catalogue, uri, cx) {
            Some((owner, original)) if Arc::ptr_eq(&owner, slot) && original == uri => return uri.into(),
            Some(_) => return catalogue.resources.qualify(slot, uri),
            None if uri.len() > MAX_URI_BYTES => return uri.into(),
            None => {}
        }
        let mut returned = self.inner.returned.0.lock();
        let own = returned.entry(cx.user.name.clone()).or_default();
        if own.len() >= MAX_REMEMBERED {
            own.drain(..MAX_REMEMBERED / 10);
        }
        own.insert(uri.into(), slot.name.clone());
        uri.into()
    }
}
