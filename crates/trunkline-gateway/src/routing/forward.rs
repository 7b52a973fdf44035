//! The last step: choosing a replica, sending the call under the server's own name, and bringing the result back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::time::Instant;
use trunkline_core::{Binding, BoxFuture, Context, Next, Service, TargetKind};
use trunkline_proto::types::ResultType;
use trunkline_proto::{Fault, Json, Object, Reply, Request, RpcError};

use super::Attempt;
use super::uris::names_uris;
use crate::Gateway;
use crate::catalogue::Route;
use crate::plan::{Plan, Slot};
use crate::upstream::Lease;

/// How often a call follows its server from node to node.
const MAX_MOVES: usize = 3;

pub(super) struct Forward {
    pub gateway: Gateway,
    pub plan: Arc<Plan>,
    pub route: Arc<Route>,
    /// Set when the call was not sent because its route is out of date.
    pub is_stale: AtomicBool,
}

/// The copy that asked a question: its replica and, in a fleet, its node.
type Asker = (String, Option<String>);

impl Service for Forward {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        Box::pin(self.forward(request, cx))
    }
}

impl Forward {
    pub async fn through_layers(&self, request: Request, cx: Context) -> Reply {
        let (route, started) = (&self.route, Instant::now());
        let reply = Next::new(&route.target, &self.plan.layers, self).call(request, cx).await;
        route
            .series
            .get_or_init(|| self.gateway.inner.metrics.series(route))
            .record(&reply, started.elapsed());
        reply
    }

    async fn forward(&self, mut request: Request, mut cx: Context) -> Reply {
        let (route, slot) = (&*self.route, &self.route.slot);
        let pinned =
            if request.params.has("requestState") { self.open_state(&mut request, &cx)? } else { None };
        if let Some(key) = request.method.subject_key() {
            request.params.set(key, route.original.clone());
        }
        let must_see_result = self.guards_results();
        if cx.capabilities.has_tasks()
            && (must_see_result || !self.gateway.can_follow_a_task(&self.plan, &cx))
        {
            cx.capabilities = cx.capabilities.with_tasks(false);
        }
        let (mut tries_left, mut moves_left) =
            if pinned.is_some() { (0, 0) } else { (slot.replicas.len(), MAX_MOVES) };
        let (lease, mut result) = loop {
            let ready = pinned.is_none().then(|| lease_now(slot, &cx)).flatten();
            let lease = match ready {
                Some(lease) => lease,
                None => Box::pin(self.wait_for_server(pinned.as_ref(), &cx)).await?,
            };
            if route.only_signs_in {
                return Ok(Object::tool_text("You are signed in. List the tools again, and make your call."));
            }
            let attempt = Attempt { lease, waits_for_task: must_see_result };
            match attempt.make(&self.plan, &route.target, request.clone(), cx.clone()).await {
                Ok(result) => break (attempt.lease, result),
                Err(error)
                    if moves_left > 0 && error.fault == Some(Fault::NotSent) && attempt.lease.has_moved() =>
                {
                    moves_left -= 1;
                }
                Err(error) if tries_left > 0 && self.may_retry(&error) => tries_left -= 1,
                Err(error) => return Err(self.with_warning(error)),
            }
        };
        match ResultType::of(&result) {
            ResultType::InputRequired => self.seal_state(&mut result, &lease, &request, &cx),
            ResultType::Task => result = self.gateway.offer_task(result, &self.route, &lease, &cx),
            _ if names_uris(&self.plan, route, &result) => {
                Box::pin(self.gateway.offer_uris(&self.plan, route, &mut result, &cx)).await;
            }
            _ => {}
        }
        if result.has("cacheScope")
            && (lease.instance.is_personal.load(Relaxed) || self.gateway.tells_callers_apart(&self.plan))
        {
            result.set("cacheScope", "private");
        }
        Ok(result)
    }

    /// A task's result would come back by another request, after these guards have finished.
    fn guards_results(&self) -> bool {
        let settings = &self.route.slot.entry().settings;
        let untrusted = settings.untrusted.as_ref().unwrap_or(&self.plan.config.settings.untrusted);
        !settings.undo.is_empty() || untrusted.inspects_results()
    }

    fn is_repeatable(&self) -> bool {
        self.route.target.only_reads() || self.route.target.annotations.is_repeatable()
    }

    /// A model that reads only "the connection broke" would call again.
    fn with_warning(&self, mut error: RpcError) -> RpcError {
        if matches!(error.fault, Some(Fault::Lost | Fault::TimedOut | Fault::Cancelled | Fault::Http(500..)))
            && !self.is_repeatable()
        {
            error.message += if error.message.contains('\n') {
                "\nThe call may have run"
            } else {
                ": the call may have run"
            };
        }
        error
    }

    fn may_retry(&self, error: &RpcError) -> bool {
        match error.fault {
            Some(Fault::NotSent) => true,
            Some(Fault::Lost | Fault::Http(502..=504)) => self.is_repeatable(),
            Some(Fault::TimedOut) => self.is_repeatable() && self.route.slot.replicas.len() > 1,
            _ => false,
        }
    }

    /// The layers judged the call by a definition that may be from the cache. The server's own must agree.
    async fn wait_for_server(&self, pinned: Option<&Asker>, cx: &Context) -> Result<Lease, RpcError> {
        let route = &self.route;
        let route_again = || {
            self.is_stale.store(true, Relaxed);
            let why = "the tool changed while the call was on its way: list the tools, and call again";
            RpcError::fault(Fault::NotSent, why)
        };
        let mut lease = match lease(&route.slot, pinned.map(|(replica, _)| replica.as_str()), cx).await {
            Err(error) if error.fault == Some(Fault::NotSent) && self.plan.replaced.is_cancelled() => {
                Err(route_again())
            }
            leased => leased,
        }?;
        // If that node has gone, the present copy says whether it can do anything with the state.
        if let Some(node) =
            pinned.and_then(|(_, node)| node.as_deref()).filter(|node| lease.node() != Some(node))
        {
            lease = lease.instance.lease_on(node).await.unwrap_or(lease);
        }
        let now = crate::catalogue::Source::of(&route.slot, cx).listing.unwrap_or_default();
        match &route.original_definition {
            Some(judged)
                if route.target.kind == TargetKind::Tool
                    && !route.only_signs_in
                    && !now.tools.contains(judged) =>
            {
                Err(route_again())
            }
            _ => Ok(lease),
        }
    }

    fn binding(&self, request: &Request, cx: &Context) -> Binding {
        let mut request = request.clone();
        request
            .method
            .subject_key()
            .into_iter()
            .for_each(|key| request.params.set(key, self.route.original.clone()));
        Binding::call(&format!("gateway {}", self.route.slot.name), &cx.user, &request)
    }

    /// Gives the copy that must get this round. Any will do if the one that asked kept no state.
    fn open_state(&self, request: &mut Request, cx: &Context) -> Result<Option<Asker>, RpcError> {
        let sealer = self.gateway.inner.around.sealer();
        let (asker, state): (Asker, Option<Json>) =
            sealer.open(&self.binding(request, cx), &request.require_str("requestState")?)?;
        request.params.remove("requestState");
        request.params = std::mem::take(&mut request.params).with_some("requestState", state);
        Ok(request.params.has("requestState").then_some(asker))
    }

    fn seal_state(&self, result: &mut Object, lease: &Lease, request: &Request, cx: &Context) {
        let resumption = ((lease.server(), lease.node()), result.remove("requestState"));
        let sealer = self.gateway.inner.around.sealer();
        result.set(
            "requestState",
            sealer.seal(&self.binding(request, cx), self.plan.limits.state_lifetime, &resumption),
        );
    }
}

/// The next replica in turn that is running for this caller.
fn lease_now(slot: &Slot, cx: &Context) -> Option<Lease> {
    let [only] = slot.replicas.as_slice() else {
        let mut in_turn = slot
            .replicas
            .iter()
            .cycle()
            .skip(slot.turn.fetch_add(1, Relaxed) % slot.replicas.len())
            .take(slot.replicas.len());
        return in_turn.find_map(|replica| replica.instance(cx).ok()?.lease_now());
    };
    only.existing(cx)?.lease_now()
}

/// A connection to the `pinned` replica, or to the first that comes up.
pub(super) async fn lease(slot: &Slot, pinned: Option<&str>, cx: &Context) -> Result<Lease, RpcError> {
    let replicas = slot.replicas.iter().filter(|replica| pinned.is_none_or(|name| name == replica.name()));
    let starting: Vec<_> =
        replicas.map(|replica| Box::pin(async { replica.instance(cx)?.lease(cx).await })).collect();
    if starting.is_empty() {
        return Err(RpcError::invalid_params("the server that this belongs to is no longer configured"));
    }
    Ok(futures_util::future::select_ok(starting).await?.0)
}
