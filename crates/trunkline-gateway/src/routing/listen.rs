//! A caller's subscriptions. List changes are the gateway's own to tell; each resource and task is
//! listened to at its server, anew after a restart or a reload.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use trunkline_core::{CancellationToken, Context, Sink, Target, listen, wanted_notices};
use trunkline_proto::types::Filter;
use trunkline_proto::{Method, Notification, Object, Reply, Request, RpcError};

use super::forward;
use super::tasks::with_offered_id;
use crate::Gateway;
use crate::plan::Plan;
use crate::upstream::Instance;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A watch that has lasted this long worked, so the next begins without delay.
const STEADY_TIME: Duration = Duration::from_secs(1);
const MAX_HELD: usize = 1024;

#[derive(Clone)]
enum Subject {
    Resource(String),
    Task(String),
}

/// Holds notices back until the acknowledgement, which must come first, has been sent.
struct Gate {
    held: Mutex<Option<Vec<Notification>>>,
    caller: Context,
}

impl Sink for Gate {
    fn notify(&self, notice: Notification) {
        match &mut *self.held.lock() {
            Some(held) => held.extend((held.len() < MAX_HELD).then_some(notice)),
            None => self.caller.notify(notice),
        }
    }
}

/// A subscription at a server. It keeps that server from being stopped as idle.
struct Watch {
    plan: Arc<Plan>,
    /// The resource, or the task's tool.
    target: Target,
    instance: Arc<Instance>,
    listening: JoinHandle<Reply>,
    /// Fires when another copy has taken the place of the one that is watched.
    superseded: CancellationToken,
    _stop: tokio_util::sync::DropGuard,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.instance.watchers.fetch_sub(1, Relaxed);
    }
}

impl Gateway {
    pub(super) async fn listen(&self, request: Request, cx: Context) -> Reply {
        let mut filter = wanted_notices(&request, &cx)?;
        let resources = filter.resource_subscriptions.drain(..).map(Subject::Resource);
        let subjects: Vec<_> = resources.chain(filter.task_ids.drain(..).map(Subject::Task)).collect();
        let gate = Arc::new(Gate { held: Mutex::new(Some(Vec::new())), caller: cx.clone() });
        let opened = join_all(subjects.iter().map(|subject| self.watch(subject, &cx, &gate))).await;
        let watches: Vec<_> =
            subjects.iter().zip(opened).filter_map(|(subject, watch)| Some((subject, watch.ok()?))).collect();
        for (subject, _) in &watches {
            match subject {
                Subject::Resource(uri) => filter.resource_subscriptions.push(uri.clone()),
                Subject::Task(id) => filter.task_ids.push(id.clone()),
            }
        }
        let hub = self.inner.around.hub(self.profile.as_ref());
        let _listening = hub.join(filter, &cx);
        gate.held.lock().take().into_iter().flatten().for_each(|notice| cx.notify(notice));
        let keeping = join_all(
            watches.into_iter().map(|(subject, watch)| self.keep_watching(subject, watch, &cx, &gate)),
        );
        cx.cancel.run_until_cancelled(keeping).await;
        cx.cancel.cancelled().await;
        Ok(Object::complete())
    }

    async fn keep_watching(&self, subject: &Subject, mut watch: Watch, cx: &Context, gate: &Arc<Gate>) {
        // It grows across watches too, for a server that ends each one at once.
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let holds = tokio::select! {
                biased;
                () = watch.superseded.cancelled() => false,
                _ = &mut watch.listening => false,
                _ = watch.plan.policy.blocked(&cx.user, &watch.target) => false,
                () = watch.plan.replaced.cancelled() => true,
            };
            if began.elapsed() > STEADY_TIME {
                pause = FIRST_PAUSE;
            }
            // After a reload the old watch holds until the new one is open, unless the caller may no longer see it.
            let mut old = holds.then_some(watch);
            watch = loop {
                if old.is_none() {
                    sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
                match self.watch(subject, cx, gate).await {
                    Ok(watch) => break watch,
                    Err(_) => old = None,
                }
            };
            let is_unbroken = old.is_some_and(|old| {
                Arc::ptr_eq(&old.instance, &watch.instance) && !old.listening.is_finished()
            });
            // It may have changed while nobody listened.
            if let (false, Subject::Resource(uri)) = (is_unbroken, subject) {
                gate.notify(Notification::new(
                    Method::ResourceUpdated,
                    Object::new().with("uri", uri.as_str()),
                ));
            }
        }
    }

    async fn watch(&self, subject: &Subject, caller: &Context, gate: &Arc<Gate>) -> Result<Watch, RpcError> {
        let plan = self.plan();
        let refused = || RpcError::invalid_params("it cannot be subscribed to");
        let (route, target, lease) = match subject {
            Subject::Resource(uri) => {
                let route = self.find_resource(&plan, uri, caller).await?;
                let about = Request::new(Method::Listen, Object::new().with("uri", uri.as_str()));
                plan.policy.check(&caller.user, &route.target, &about).await?;
                if !plan.offers(&caller.user, &route.target) {
                    return Err(refused());
                }
                (route.clone(), route.target.clone(), forward::lease(&route.slot, None, caller).await?)
            }
            Subject::Task(id) => {
                let found = self.find_task(&plan, &Request::about_task(Method::GetTask, id), caller).await?;
                let tool = found.tool.clone();
                let (route, lease) = found.confirmed(caller).await?;
                (Arc::new(route), tool, lease)
            }
        };
        let original = route.original.as_str().unwrap_or_default().into_owned();
        let filter = match subject {
            Subject::Resource(_) => Filter::resources([original.clone()]),
            Subject::Task(_) => Filter { task_ids: vec![original.clone()], ..Filter::default() },
        };
        let (gateway, gate, seen_by, its_plan) = (self.clone(), gate.clone(), caller.aside(), plan.clone());
        let relay = move |mut notice: Notification| {
            match (&notice.method, notice.params.get_str("uri")) {
                // A notice with a result is a task's last, so nothing can overtake it.
                (Method::TaskChanged, _) if notice.params.has("result") => {
                    let (gateway, gate, seen_by) = (gateway.clone(), gate.clone(), seen_by.clone());
                    let (plan, route) = (its_plan.clone(), route.clone());
                    tokio::spawn(async move {
                        let task = with_offered_id(&route, notice.params);
                        notice.params = gateway.present_outcome(&plan, &route, task, &seen_by).await;
                        gate.notify(notice);
                    });
                    return;
                }
                (Method::TaskChanged, _) => {
                    route.slot.replicas[0].sign_questions(&mut notice.params);
                    notice.params = with_offered_id(&route, notice.params);
                }
                (Method::ResourceUpdated, Some(uri)) => {
                    let offered = uri
                        .strip_prefix(&original)
                        .map_or(uri.to_string(), |part| format!("{}{part}", route.target.name));
                    notice.params.set("uri", offered);
                }
                _ => return,
            }
            gate.notify(notice);
        };
        let cx = caller.aside();
        let stop = cx.cancel.clone().drop_guard();
        let opening = caller.cancel.run_until_cancelled(listen(lease.running.clone(), &filter, cx, relay));
        let (agreed, listening) = opening.await.ok_or_else(RpcError::cancelled)??;
        if agreed.resource_subscriptions.is_empty() && agreed.task_ids.is_empty() {
            return Err(refused());
        }
        lease.instance.watchers.fetch_add(1, Relaxed);
        let (instance, superseded) = (lease.instance.clone(), lease.superseded.clone());
        Ok(Watch { plan, target, instance, listening, superseded, _stop: stop })
    }
}
