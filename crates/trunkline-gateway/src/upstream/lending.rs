//! Serving a copy of a server that lives here to another node, whose guards have let each call through.

use futures_util::future::select_all;
use trunkline_core::accept::Host;
use trunkline_core::{BoxFuture, CancellationToken, Context, Service, User, wanted_notices};
use trunkline_fleet::{Lender, Lent, ServerCopy, pack_failure};
use trunkline_proto::{Fault, Json, Method, Object, Reply, Request, RpcError};

use super::borrowing::{About, between_nodes, caller_of};
use super::running::MOVED;
use super::{Errand, Lease, relay};
use crate::Gateway;
use crate::routing::Attempt;

impl Lender for Gateway {
    fn lend<'a>(&'a self, copy: &'a ServerCopy) -> BoxFuture<'a, Result<Option<Lent>, RpcError>> {
        Box::pin(async move {
            let (plan, cx) = (self.plan(), caller_of(copy));
            let Some(fleet) = &self.inner.around.setup.fleet else { return Ok(None) };
            let upstream = plan.upstream(&copy.server).filter(|known| known.launch_mark() == copy.launch);
            let Some(upstream) = upstream else { return fleet.give_up_home(copy).await.map(|()| None) };
            let leased = async { upstream.instance(&cx)?.lease(&cx).await };
            let lease = leased.await.map_err(|error| unnamed(error, &copy.server))?;
            if lease.is_borrowed() {
                return Ok(None);
            }
            let about =
                About { revision: lease.revision.to_string(), is_fresh: lease.instance.lists_the_baseline() };
            let endings = [lease.superseded.clone(), upstream.retired.clone(), fleet.leaving().clone()];
            let service = OnLoan { gateway: self.clone(), lease, endings };
            let host = Host { limits: between_nodes(upstream.limits), ..Host::new(service) };
            Ok(Some(Lent { host, about: Json::of(&about) }))
        })
    }
}

/// The borrower adds the server's name to a failure itself.
fn unnamed(mut error: RpcError, server: &str) -> RpcError {
    let rest = error.message.strip_prefix(server).and_then(|rest| rest.strip_prefix(": "));
    if let Some(rest) = rest.filter(|_| error.fault.is_some()) {
        error.message = rest.into();
    }
    error
}

struct OnLoan {
    gateway: Gateway,
    lease: Lease,
    /// Once any fires, the borrower should look for the copy anew.
    endings: [CancellationToken; 3],
}

impl Service for OnLoan {
    fn call(&self, mut request: Request, mut cx: Context) -> BoxFuture<'_, Reply> {
        relay::arrive(&mut request, &mut cx);
        Box::pin(async move {
            let reply = match &request.method {
                Method::Listen => self.listen(request, cx).await,
                method if method.may_ask() || matches!(method, Method::Other(_)) => {
                    self.run(request, cx).await
                }
                method if method.list_key().is_some() || *method == Method::Discover => {
                    self.lease.call(request, cx).await
                }
                _ => self.call_callers_copy(request, cx).await,
            };
            reply.map_err(|error| pack_failure(unnamed(error, self.lease.server())))
        })
    }
}

impl OnLoan {
    /// The copy on loan, unless the caller has to be kept apart from its other clients. The borrower need not know.
    async fn lease_for(&self, cx: &Context) -> Result<Lease, RpcError> {
        let upstream = &self.lease.instance.upstream;
        match upstream.key_if_apart(cx) {
            Some(_) => upstream.instance(cx)?.lease(cx).await,
            None => Ok(self.lease.clone()),
        }
    }

    async fn call_callers_copy(&self, request: Request, cx: Context) -> Reply {
        self.lease_for(&cx).await?.call(request, cx).await
    }

    async fn run(&self, mut request: Request, mut cx: Context) -> Reply {
        if !request.params.has("requestState") && self.endings.iter().any(CancellationToken::is_cancelled) {
            return Err(RpcError::fault(Fault::NotSent, "it is moving to another node").with_status(MOVED));
        }
        let (plan, errand) = (self.gateway.plan(), Errand::take(&mut request)?);
        if errand.user != cx.user.name {
            cx.user = User::named(&errand.user).into();
        }
        let (server, settings) = (self.lease.server(), &self.lease.instance.upstream.entry.settings);
        let target = errand.target(settings.group.as_deref().unwrap_or(server));
        let attempt =
            Attempt { lease: self.lease_for(&cx).await?, waits_for_task: !settings.undo.is_empty() };
        let calling = attempt.make(&plan, &target, request, cx);
        match errand.call_id {
            Some(id) => trunkline_undo::with_call_id(id, calling).await,
            None => calling.await,
        }
    }

    /// Every subscription ends when the copy moves on. That is how a borrower with no call learns of it.
    async fn listen(&self, request: Request, mut cx: Context) -> Reply {
        let (filter, stop) = (wanted_notices(&request, &cx)?, cx.cancel.child_token());
        cx.cancel = stop.clone();
        let ending = async {
            stop.run_until_cancelled(select_all(self.endings.iter().map(|end| Box::pin(end.cancelled()))))
                .await;
            stop.cancel();
        };
        if !filter.tools_list_changed {
            let listening = async {
                let _ends_both = stop.clone().drop_guard();
                self.call_callers_copy(request, cx).await
            };
            return tokio::join!(listening, ending).0;
        }
        let _following = self.lease.instance.followers.join(filter, &cx);
        ending.await;
        Ok(Object::complete())
    }
}
