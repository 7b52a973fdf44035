//! Following each task to its end, so that a block can stop it and the audit log learns how it went.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use trunkline_core::Context;
use trunkline_guard::TaskRecord;
use trunkline_proto::types::Task;
use trunkline_proto::{Fault, Method, Object, Reply, Request, RpcError};

use crate::Gateway;
use crate::catalogue::Route;
use crate::plan::Plan;
use crate::upstream::Lease;

const POLL_MILLISECONDS: std::ops::RangeInclusive<u64> = 500..=60_000;
const MAX_FAILED_POLLS: usize = 10;

/// By user, and by the id that the user was given.
#[derive(Default)]
pub(crate) struct FollowedTasks(Mutex<HashMap<String, HashMap<String, Arc<Followed>>>>);

pub(super) struct Followed {
    /// It keeps the server from being stopped for idleness or by a reload.
    pub lease: Lease,
    /// What the caller was last told.
    shown: watch::Sender<Task>,
}

impl Followed {
    /// Spares us a poll of our own.
    pub fn note_shown(&self, task: &Object) {
        task.decode().into_iter().for_each(|task| _ = self.shown.send_replace(task));
    }
}

impl FollowedTasks {
    pub(super) fn get(&self, id: &str, cx: &Context) -> Option<Arc<Followed>> {
        self.0.lock().get(&cx.user.name)?.get(id).cloned()
    }

    fn forget(&self, id: &str, cx: &Context) {
        let mut by_user = self.0.lock();
        by_user.get_mut(&cx.user.name).map(|own| own.remove(id));
        if by_user.get(&cx.user.name).is_some_and(HashMap::is_empty) {
            by_user.remove(&cx.user.name);
        }
    }
}

impl Gateway {
    pub(super) fn can_follow_a_task(&self, plan: &Plan, cx: &Context) -> bool {
        self.inner.tasks.0.lock().get(&cx.user.name).is_none_or(|own| own.len() < plan.limits.max_calls)
    }

    /// `task` is as the server gave it, and `id` is what the caller gets.
    pub(super) fn follow_task(&self, id: String, task: Task, route: Arc<Route>, lease: Lease, cx: &Context) {
        let (record, cx) = (cx.extensions.get::<TaskRecord>(), cx.aside().with_tasks());
        let followed = Arc::new(Followed { lease, shown: watch::Sender::new(task.clone()) });
        self.inner
            .tasks
            .0
            .lock()
            .entry(cx.user.name.clone())
            .or_default()
            .insert(id.clone(), followed.clone());
        let (gateway, plan, mut shown) = (self.clone(), self.plan(), followed.shown.subscribe());
        self.inner.around.in_background(async move {
            let lease = &followed.lease;
            let outcome = tokio::select! {
                outcome = outcome_of(&task, lease, &mut shown, &cx) => outcome,
                refusal = plan.policy.blocked(&cx.user, &route.target) => cancel(&task, lease, &cx, refusal).await,
                cause = lease.connection.closed() => Err(lease.instance.explain(cause)),
                () = lease.instance.client_gone() => cancel(&task, lease, &cx, "its client has gone").await,
            };
            record.iter().for_each(|record| record.end(&outcome));
            // The caller has yet to fetch the result.
            if outcome.is_ok() {
                let fetched = timeout(plan.limits.state_lifetime, shown.wait_for(|task| task.status.is_final()));
                tokio::select! {
                    _ = fetched => {}
                    () = lease.instance.client_gone() => {}
                }
            }
            gateway.inner.tasks.forget(&id, &cx);
        });
    }
}

/// Polls only while the caller does not, so a server is not asked more often than it wants to be.
async fn outcome_of(begun: &Task, lease: &Lease, shown: &mut watch::Receiver<Task>, cx: &Context) -> Reply {
    let (mut interval, mut failures) = (begun.poll_interval_ms, 0);
    loop {
        let milliseconds =
            interval.unwrap_or(1000).clamp(*POLL_MILLISECONDS.start(), *POLL_MILLISECONDS.end());
        let polled = tokio::select! {
            _ = shown.changed() => Ok(shown.borrow_and_update().clone()),
            () = sleep(Duration::from_millis(milliseconds * 3 / 2)) => poll(begun, lease, cx).await,
        };
        match polled {
            Ok(task) if let Some(outcome) = task.outcome() => return outcome,
            Ok(task) => (interval, failures) = (task.poll_interval_ms.or(interval), 0),
            Err(error) if error.fault.is_some() && failures < MAX_FAILED_POLLS => failures += 1,
            Err(error) => return Err(error.about("the task's outcome cannot be fetched")),
        }
    }
}

async fn poll(begun: &Task, lease: &Lease, cx: &Context) -> Result<Task, RpcError> {
    let task: Task =
        lease.call(Request::about_task(Method::GetTask, &begun.task_id), cx.clone()).await?.decode()?;
    super::tasks::check_same(super::tasks::creation_to_check(begun).as_deref(), &task.created_at)
        .map(|()| task)
}

async fn cancel(task: &Task, lease: &Lease, cx: &Context, why: impl std::fmt::Display) -> Reply {
    match lease.call(Request::about_task(Method::CancelTask, &task.task_id), cx.clone()).await {
        Ok(_) => Err(RpcError::fault(Fault::Cancelled, format_args!("the task was cancelled: {why}"))),
        Err(error) => Err(error.about(format_args!("{why}, but the task could not be cancelled"))),
    }
}
