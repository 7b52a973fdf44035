//! A request's way: find its server by table, pass the layers, forward.

mod attempt;
mod followed;
mod forward;
mod listen;
mod lists;
mod own_tools;
mod returned;
mod tasks;
mod uris;

use std::sync::Arc;

pub(crate) use attempt::Attempt;
pub(crate) use followed::FollowedTasks;
use futures_util::future::join_all;
pub(crate) use own_tools::{definitions as own_definitions, own_tools};
pub(crate) use returned::ReturnedUris;
use trunkline_core::{BoxFuture, Context, TargetKind};
use trunkline_proto::{Json, Method, Reply, Request, RpcError, arguments, code};

use self::forward::Forward;
use crate::catalogue::{Catalogue, Route, names};
use crate::plan::Plan;
use crate::upstream::Kind;
use crate::{Gateway, large_results};

impl Gateway {
    pub(crate) fn route(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        match request.method {
            Method::CallTool => Box::pin(self.call_tool(request, cx)),
            Method::GetPrompt => Box::pin(self.get_prompt(request, cx)),
            Method::ReadResource => Box::pin(self.read_resource(request, cx)),
            Method::Discover => Box::pin(self.discover(cx)),
            Method::Listen => Box::pin(self.listen(request, cx)),
            Method::Complete => Box::pin(self.complete(request, cx)),
            Method::GetTask | Method::UpdateTask | Method::CancelTask => {
                Box::pin(self.manage_task(request, cx))
            }
            _ if request.method.list_key().is_some() => Box::pin(self.list(request, cx)),
            _ => Box::pin(self.call_extension(request, cx)),
        }
    }

    fn catalogue(&self, plan: &Plan, cx: &Context) -> Arc<Catalogue> {
        plan.catalogue(&self.inner.around, self.profile.as_ref(), cx)
    }

    async fn call_tool(&self, mut request: Request, mut cx: Context) -> Reply {
        let (mut plan, mut only_reading) = (self.plan(), None);
        if own_tools(&plan.config).any(|own| request.subject().is_some_and(|name| name == own)) {
            match Box::pin(self.call_own_tool(&plan, &mut request, &cx)).await? {
                own_tools::Outcome::Done(result) => return Ok(result),
                own_tools::Outcome::Unwrapped { read_only } => {
                    (only_reading, cx.mirrored) = (Some(read_only), None)
                }
            }
        }
        // A second try is for a call that was routed by a cached definition, or by a plan just replaced.
        let mut may_route_again = true;
        loop {
            let name = request.require_str("name")?;
            let known = self.catalogue(&plan, &cx).tools.get(&name).cloned();
            let route = match known {
                Some(route) => route,
                None => match Box::pin(self.find(&plan, TargetKind::Tool, &name, &cx)).await {
                    Err(error) if only_reading.is_some() && error.fault.is_none() => {
                        return Ok(own_tools::not_found(&error));
                    }
                    found => found?,
                },
            };
            if let Some(read_only) = only_reading {
                if let Some(refusal) = own_tools::refuse_writing(&route, read_only) {
                    return Ok(refusal);
                }
                unquote_arguments(&route, &mut request);
            }
            if let Some(received) = cx.mirrored.take().filter(|_| !route.mirrored.is_empty()) {
                route.mirrored.check(request.params.get("arguments"), &received)?;
            }
            let forward = self.forward(&plan, &route);
            match forward.through_layers(request.clone(), cx.clone()).await {
                Err(_) if forward.is_stale.into_inner() && std::mem::take(&mut may_route_again) => {
                    plan = self.plan()
                }
                Ok(result) if large_results::is_too_long(&result, &plan.config.settings) => {
                    return Ok(Box::pin(self.inner.kept.cut(result, &cx.user, &plan.config.settings)).await);
                }
                reply => return reply,
            }
        }
    }

    async fn get_prompt(&self, request: Request, cx: Context) -> Reply {
        let plan = self.plan();
        let route = self.find(&plan, TargetKind::Prompt, &request.require_str("name")?, &cx).await?;
        self.forward(&plan, &route).through_layers(request, cx).await
    }

    async fn read_resource(&self, request: Request, cx: Context) -> Reply {
        let (plan, uri) = (self.plan(), request.require_str("uri")?);
        if let Some(kept) = self.inner.kept.resource(&uri, &cx.user).await {
            return kept;
        }
        let route = self.find_resource(&plan, &uri, &cx).await?;
        self.forward(&plan, &route).through_layers(request, cx).await
    }

    /// Nothing says whose method this is. A URI decides if it has one; else the servers are asked in turn,
    /// those that declare any extension first.
    async fn call_extension(&self, request: Request, cx: Context) -> Reply {
        let (plan, method) = (self.plan(), request.method.clone());
        // A lenient server could take `Tools/Call` for a call that no rule has seen.
        if !matches!(Method::from(&*method.as_str().trim().to_lowercase()), Method::Other(_)) {
            return Err(RpcError::method_not_found(&method));
        }
        self.prepare_lists(&plan, None, &cx).await;
        let catalogue = self.catalogue(&plan, &cx);
        let owner = request
            .params
            .get_str("uri")
            .and_then(|uri| self.owner_of(&catalogue, &uri, &cx).map(|(slot, _)| slot));
        let declares = |source: &&crate::catalogue::Source| {
            let offered = source
                .listing
                .as_ref()
                .map(|listing| listing.capabilities().with_tasks(false))
                .unwrap_or_default();
            offered.has(&["extensions"])
                || offered.to_object().get_object("experimental").iter().next().is_some()
        };
        let candidates =
            catalogue.sources.iter().filter(|source| catalogue.sources.len() == 1 || declares(source));
        for slot in
            owner.map_or_else(|| candidates.map(|source| source.slot.clone()).collect(), |owner| vec![owner])
        {
            let route =
                Arc::new(Route::unlisted(&slot, TargetKind::Extension, method.as_str(), method.as_str()));
            match self.forward(&plan, &route).through_layers(request.clone(), cx.clone()).await {
                Err(error) if error.code == code::METHOD_NOT_FOUND => {}
                reply => return reply,
            }
        }
        Err(RpcError::method_not_found(&method))
    }

    async fn complete(&self, mut request: Request, cx: Context) -> Reply {
        let (plan, mut reference) = (self.plan(), request.params.get_object("ref"));
        let (key, route) = match (reference.get_str("uri"), reference.get_str("name")) {
            (Some(uri), _) => ("uri", self.find_resource(&plan, &uri, &cx).await?),
            (_, name) => {
                ("name", self.find(&plan, TargetKind::Prompt, &name.unwrap_or_default(), &cx).await?)
            }
        };
        if !plan.offers(&cx.user, &route.target) {
            return Err(RpcError::invalid_params("`ref` names no prompt or resource template"));
        }
        plan.policy.check(&cx.user, &route.target, &request).await?;
        reference.set(key, route.original.clone());
        request.params.set("ref", reference);
        match forward::lease(&route.slot, None, &cx).await?.call(request, cx).await {
            // We declare completion for all, and this server has none.
            Err(error) if error.code == code::METHOD_NOT_FOUND && !plan.config.passthrough => {
                Ok(trunkline_proto::Object::complete().with("completion", Json::literal(r#"{"values":[]}"#)))
            }
            reply => reply,
        }
    }

    fn forward(&self, plan: &Arc<Plan>, route: &Arc<Route>) -> Forward {
        Forward { gateway: self.clone(), plan: plan.clone(), route: route.clone(), is_stale: false.into() }
    }

    /// Looks a tool or prompt up, and if it is unknown, waits for the servers that it could belong to.
    pub(crate) async fn find(
        &self,
        plan: &Plan,
        kind: TargetKind,
        name: &str,
        cx: &Context,
    ) -> Result<Arc<Route>, RpcError> {
        let look = || self.catalogue(plan, cx).table(kind).get(name).cloned();
        if let Some(route) = look() {
            return Ok(route);
        }
        let (list, noun) =
            if kind == TargetKind::Tool { (Kind::Tools, "tool") } else { (Kind::Prompts, "prompt") };
        let could_have = |slot: &&Arc<crate::plan::Slot>| {
            slot.names().chain([&*slot.prefix]).any(|prefix| names::may_belong(prefix, name))
        };
        let slots: Vec<_> = plan.slots_in(self.profile.as_ref()).filter(could_have).collect();
        let reached = join_all(slots.iter().map(|slot| async {
            let lease = forward::lease(slot, None, cx).await?;
            lease.instance.refresh_briefly(list).await;
            Ok(())
        }));
        let failure = reached.await.into_iter().find_map(Result::<(), RpcError>::err);
        let needs_sign_in = failure.as_ref().is_some_and(trunkline_identity::needs_sign_in);
        match (look(), slots.first(), failure) {
            (Some(route), ..) => Ok(route),
            // The server itself knows best what it has.
            (_, Some(slot), _) if plan.config.passthrough && !(needs_sign_in && name == "sign_in") => {
                Ok(Arc::new(Route::unlisted(slot, kind, name, name)))
            }
            // The tool is unlisted once the user has signed in, which is just when its retry comes.
            (_, Some(slot), _)
                if needs_sign_in
                    || (kind == TargetKind::Tool && names::offered(&slot.prefix, &["sign_in"]) == [name]) =>
            {
                Ok(Arc::new(Route { only_signs_in: true, ..Route::unlisted(slot, kind, name, name) }))
            }
            (.., Some(failure)) => Err(failure),
            _ if self.catalogue(plan, cx).withheld.iter().any(|withheld| withheld == name) => {
                Err(RpcError::denied(format_args!(
                    "{name} is withheld: it is new or changed since `trunkline lock` was run"
                )))
            }
            _ => Err(RpcError::invalid_params(format_args!("unknown {noun}: {name}"))),
        }
    }
}

fn unquote_arguments(route: &Route, request: &mut Request) {
    let schema = route
        .definition()
        .and_then(|tool| tool.at(&["inputSchema"]))
        .map(|schema| schema.to_value())
        .unwrap_or_default();
    if let Some(parsed) = request.params.get("arguments").and_then(|given| arguments::unquote(&schema, given))
    {
        request.params.set("arguments", parsed);
    }
}
