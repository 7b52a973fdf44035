//! One try at sending a call, through the layers that run beside the server.

use trunkline_core::{BoxFuture, Context, Next, Service, Target, needs_tasks, outcome_of};
use trunkline_proto::{Reply, Request};

use crate::plan::Plan;
use crate::upstream::{Errand, Lease};

pub(crate) struct Attempt {
    pub lease: Lease,
    /// A layer must see the result, so a tool that runs only as a task is waited for.
    pub waits_for_task: bool,
}

impl Attempt {
    pub async fn make(&self, plan: &Plan, target: &Target, mut request: Request, cx: Context) -> Reply {
        if self.lease.is_borrowed() {
            Errand::put(&mut request, target, &cx);
        } else if !plan.beside_server.is_empty() {
            return Next::new(target, &plan.beside_server, self).call(request, cx).await;
        }
        self.send(request, cx).await
    }

    async fn send(&self, request: Request, cx: Context) -> Reply {
        if self.waits_for_task {
            Box::pin(self.see_through(request, cx)).await
        } else {
            self.lease.call(request, cx).await
        }
    }

    async fn see_through(&self, request: Request, cx: Context) -> Reply {
        match self.lease.call(request.clone(), cx.clone()).await {
            Err(error) if needs_tasks(&error) => {
                let cx = cx.with_tasks();
                outcome_of(&self.lease, self.lease.call(request, cx.clone()).await?, &cx, self.lease.limits())
                    .await
            }
            reply => reply,
        }
    }
}

impl Service for Attempt {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        Box::pin(self.send(request, cx))
    }
}
