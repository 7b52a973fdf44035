//! Task ids. The one that a caller gets is sealed: it names the replica, and opens for its user only.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trunkline_core::{Binding, Context, Target, TargetKind};
use trunkline_proto::types::Task;
use trunkline_proto::{Json, Method, Object, Reply, Request, RpcError, keys};

use super::forward;
use super::uris::names_uris;
use crate::Gateway;
use crate::catalogue::{Route, names};
use crate::large_results::is_too_long;
use crate::plan::Plan;
use crate::upstream::Lease;

/// The server decides how long a task lasts. This only bounds its id.
const ID_LIFETIME: Duration = Duration::from_secs(366 * 86_400);
/// A server's id that is shorter than this may be a count, which starts again when the server does.
const LEAST_RANDOM_ID: usize = 16;

/// A task's replica, its id there, its `createdAt` if that id may come to mean another task, and the server's name
/// for its tool.
#[derive(Serialize, Deserialize)]
struct Sealed(String, String, #[serde(default)] Option<String>, #[serde(default)] String);

fn binding(cx: &Context) -> Binding {
    Binding::new(&["task", &cx.user.name])
}

fn unknown() -> RpcError {
    RpcError::invalid_params("no such task: it has expired, or never was")
}

/// A task's `createdAt`, if its id may come to mean another task.
pub(super) fn creation_to_check(task: &Task) -> Option<String> {
    (task.task_id.len() < LEAST_RANDOM_ID && !task.created_at.is_empty()).then(|| task.created_at.clone())
}

pub(super) fn check_same(created: Option<&str>, found: &str) -> Result<(), RpcError> {
    if created.is_none_or(|created| created == found) { Ok(()) } else { Err(unknown()) }
}

/// The server that runs a task. The route's `original` is its own id for it.
pub(super) struct Found {
    route: Route,
    /// The tool that began it.
    pub tool: Target,
    lease: Lease,
    created: Option<String>,
}

impl Found {
    /// Asks the server whether its id still means this task, if it may not.
    pub async fn confirmed(self, cx: &Context) -> Result<(Route, Lease), RpcError> {
        if self.created.is_some() {
            let poll =
                Request::about_task(Method::GetTask, &self.route.original.as_str().unwrap_or_default());
            self.if_same(self.lease.call(poll, cx.aside().with_tasks()).await?)?;
        }
        Ok((self.route, self.lease))
    }

    fn if_same(&self, task: Object) -> Reply {
        check_same(self.created.as_deref(), &task.get_str("createdAt").unwrap_or_default()).map(|()| task)
    }
}

impl Gateway {
    pub(super) fn offer_task(
        &self,
        result: Object,
        route: &Arc<Route>,
        lease: &Lease,
        cx: &Context,
    ) -> Object {
        let task = Task {
            task_id: result.get_str("taskId").unwrap_or_default().into(),
            ..result.decode().unwrap_or_default()
        };
        let tool = route.original.as_str().unwrap_or_default().into();
        let sealed = Sealed(lease.server().into(), task.task_id.clone(), creation_to_check(&task), tool);
        let id = self.inner.around.sealer().seal(&binding(cx), ID_LIFETIME, &sealed);
        self.follow_task(id.clone(), task, route.clone(), lease.clone(), cx);
        result.with("taskId", id)
    }

    /// Finds the task that `request` is about. Only its cancelling needs no right to its tool.
    pub(super) async fn find_task(
        &self,
        plan: &Plan,
        request: &Request,
        cx: &Context,
    ) -> Result<Found, RpcError> {
        let id = request.require_str("taskId")?;
        let Sealed(replica, own_id, created, tool) =
            self.inner.around.sealer().open(&binding(cx), &id).map_err(|_| unknown())?;
        let slot = plan
            .slots_in(self.profile.as_ref())
            .find(|slot| slot.replicas.iter().any(|known| known.name() == replica));
        let slot = slot.ok_or_else(unknown)?;
        let (catalogue, alias) = (self.catalogue(plan, cx), names::join(&replica, &tool));
        let listed = catalogue.tools.get(&alias).map(|route| route.target.clone());
        let tool = listed.unwrap_or_else(|| Route::unlisted(slot, TargetKind::Tool, &alias, &tool).target);
        if request.method != Method::CancelTask {
            plan.policy.check(&cx.user, &tool, request).await?;
        }
        let lease = match self.inner.tasks.get(&id, cx).filter(|it| !it.lease.connection.is_closed()) {
            Some(followed) => followed.lease.clone(),
            None => forward::lease(slot, Some(&replica), cx).await?,
        };
        Ok(Found { route: Route::unlisted(slot, TargetKind::Tool, &id, &own_id), tool, lease, created })
    }

    pub(super) async fn manage_task(&self, mut request: Request, cx: Context) -> Reply {
        if !cx.capabilities.has_tasks() {
            return Err(RpcError::missing_capability(&["extensions", keys::TASKS]));
        }
        let plan = self.plan();
        let found = self.find_task(&plan, &request, &cx).await?;
        request.params.set("taskId", found.route.original.clone());
        let (task, route) = if request.method == Method::GetTask {
            (found.if_same(found.lease.call(request, cx.clone()).await?)?, found.route)
        } else {
            let (route, lease) = found.confirmed(&cx).await?;
            (lease.call(request, cx.clone()).await?, route)
        };
        Ok(self.present_outcome(&plan, &route, with_offered_id(&route, task), &cx).await)
    }

    /// A finished task's result, as a call's own would be.
    pub(super) async fn present_outcome(
        &self,
        plan: &Plan,
        route: &Route,
        task: Object,
        cx: &Context,
    ) -> Object {
        self.inner.tasks.get(&route.target.name, cx).iter().for_each(|followed| followed.note_shown(&task));
        let Some(mut result) = task.get("result").and_then(Json::to_object) else { return task };
        if names_uris(plan, route, &result) {
            self.offer_uris(plan, route, &mut result, cx).await;
        }
        if is_too_long(&result, &plan.config.settings) {
            result = self.inner.kept.cut(result, &cx.user, &plan.config.settings).await;
        }
        task.with("result", result)
    }
}

pub(super) fn with_offered_id(route: &Route, task: Object) -> Object {
    let offered = task.has("taskId").then_some(route.target.name.as_str());
    task.with_some("taskId", offered)
}
