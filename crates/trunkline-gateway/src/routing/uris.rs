//! Which server a URI leads to, and keeping that true of the URIs that results hand out.

use std::collections::HashSet;
use std::sync::Arc;

use trunkline_core::{Context, TargetKind};
use trunkline_proto::{Json, Object, RpcError};

use crate::Gateway;
use crate::catalogue::{Catalogue, Route};
use crate::plan::{Plan, Slot};
use crate::upstream::Kind;

const MAX_URI_BYTES: usize = 2048;

/// Where a result has the blocks that may hold URIs.
fn blocks_key(route: &Route) -> &'static str {
    match route.target.kind {
        TargetKind::Resource => "contents",
        TargetKind::Prompt => "messages",
        _ => "content",
    }
}

/// Whether [`Gateway::offer_uris`] may have anything to do.
pub(super) fn names_uris(plan: &Plan, route: &Route, result: &Object) -> bool {
    !plan.config.passthrough && result.get(blocks_key(route)).is_some_and(|blocks| blocks.mentions("\"uri\""))
}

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
            let server = self.inner.returned.server_of(uri, &cx.user)?;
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
        self.inner.returned.recall(uri, &cx.user).await?;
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
    pub(super) async fn offer_uris(&self, plan: &Plan, route: &Route, result: &mut Object, cx: &Context) {
        let (catalogue, slot, mut new) = (self.catalogue(plan, cx), &route.slot, Vec::new());
        rename_uris(route, result, |uri| match self.owner_of(&catalogue, uri, cx) {
            _ if route.target.kind == TargetKind::Resource
                && route.original.as_str().as_deref() == Some(uri) =>
            {
                Some(route.target.name.clone())
            }
            Some((owner, original)) if Arc::ptr_eq(&owner, slot) && original == uri => None,
            Some(_) => Some(catalogue.resources.qualify(slot, uri)),
            None if uri.len() > MAX_URI_BYTES => None,
            None => {
                self.inner.returned.remember(uri, &slot.name, &cx.user);
                new.push(uri.to_owned());
                None
            }
        });
        // The form with the server's name in it leads there from any node, with no record.
        let unsure = self.inner.returned.share(&new, &slot.name, &cx.user).await.unwrap_or(new);
        let unsure: HashSet<_> = unsure.into_iter().collect();
        if !unsure.is_empty() {
            rename_uris(route, result, |uri| {
                unsure.contains(uri).then(|| catalogue.resources.qualify(slot, uri))
            });
        }
    }
}

fn rename_uris(route: &Route, result: &mut Object, mut rename: impl FnMut(&str) -> Option<String>) {
    let mut in_holder = |holder: &mut Object| {
        if let Some(new) = holder.get_str("uri").and_then(|uri| rename(&uri).filter(|new| *new != uri)) {
            holder.set("uri", new);
        }
    };
    let mut in_block = |block: &mut Object| {
        if block.get("resource").is_some_and(Json::is_object) {
            block.edit("resource", &mut in_holder)
        } else {
            in_holder(block)
        }
    };
    let key = blocks_key(route);
    result.edit_each(key, |item| match key {
        "messages" if item.get("content").is_some_and(Json::is_object) => item.edit("content", &mut in_block),
        _ => in_block(item),
    });
}
