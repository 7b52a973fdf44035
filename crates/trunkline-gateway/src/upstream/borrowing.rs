//! Using a copy of a server whose home is another node. [`super::lending`] is the other end.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trunkline_config::Launch;
use trunkline_core::connect::{Connection, Options, over_stream};
use trunkline_core::{Binding, CancellationToken, Context, Limits, User};
use trunkline_fleet::{Home, Loan, News, ServerCopy};
use trunkline_proto::{Json, Revision, RpcError};

use super::screen::Screen;
use super::{Instance, Kind, Lease, Place, Running, State, Upstream};

/// The home's time limits run out this much before the borrower's, because only the home can probe the server.
const GRACE: Duration = Duration::from_secs(5);

/// What a home tells a borrower of the copy.
#[derive(Serialize, Deserialize)]
pub(super) struct About {
    pub revision: String,
    pub is_fresh: bool,
}

/// Room for what nodes add to a message, so that a limit is met at the same size on every node.
pub(super) fn between_nodes(mut limits: Limits) -> Limits {
    limits.message.max_bytes = limits.message.max_bytes.saturating_add(1 << 20);
    limits.message.max_depth = limits.message.max_depth.saturating_add(8);
    limits.call_timeout += GRACE;
    limits.max_call_time += GRACE;
    limits
}

impl Upstream {
    /// Folders and variables may differ from node to node.
    pub(super) fn launch_mark(&self) -> String {
        let launch = match &self.entry.launch {
            Ok(Launch::Command { program, args, .. }) => Json::of(&(program, args)),
            Ok(Launch::Url { url, .. }) => Json::of(url),
            Err(_) => Json::NULL,
        };
        Binding::new(&[launch.text()]).to_text()
    }

    /// Keeps up with a copy on another node, whose lists have changed.
    pub fn follow(self: &Arc<Self>, copy: &ServerCopy) {
        let cx = caller_of(copy);
        let instance = (self.launch_mark() == copy.launch).then(|| self.instance(&cx).ok()).flatten();
        if let Some(instance) = instance.filter(|instance| instance.lease_now().is_none()) {
            tokio::spawn(async move {
                if instance.lease(&cx).await.is_ok() {
                    Kind::ANNOUNCED.into_iter().for_each(|kind| instance.announce(kind));
                }
            });
        }
    }
}

/// A caller whom `copy` would serve.
pub(super) fn caller_of(copy: &ServerCopy) -> Context {
    let mut cx = Context::new(User::named(&copy.user).into());
    if copy.has_roots {
        cx.capabilities = Json::literal(r#"{"roots":{}}"#).to_object().unwrap_or_default().into();
    }
    cx
}

impl Instance {
    fn copy(&self) -> ServerCopy {
        ServerCopy {
            server: self.upstream.name().into(),
            launch: self.upstream.launch_mark(),
            user: self.user.name.clone(),
            has_roots: self.capabilities.has(&["roots"]),
        }
    }

    /// Borrows the copy if it lives on another node, and else runs it here, by `dialling`.
    pub(super) async fn run_at_home(
        &self,
        screen: &Arc<Screen>,
        dialling: impl Future<Output = Result<Connection, RpcError>>,
    ) -> Result<Running, RpcError> {
        // A session's own copy is wherever the session is.
        let fleet = self.upstream.around.setup.fleet.as_ref().filter(|_| self.client.is_none());
        let Some(fleet) = fleet else { return Ok(Running::direct(dialling.await?, screen, None)) };
        let home = fleet.home_of(&self.copy()).await;
        self.is_elsewhere.store(!matches!(home, Ok(Home::Here(_))), Relaxed);
        match home? {
            Home::Here(tenure) => Ok(Running::direct(dialling.await?, screen, Some(tenure))),
            Home::Elsewhere(loan) => self.borrow(screen.clone(), loan).await,
        }
    }

    async fn borrow(
        &self,
        screen: Arc<Screen>,
        Loan { node, address, about, stream }: Loan,
    ) -> Result<Running, RpcError> {
        let user = crate::printable(&self.user.name);
        self.upstream
            .log
            .add(format!("[trunkline] the copy of {user} runs on the node at {address}, which has its log"));
        let About { revision, is_fresh } = about.decode()?;
        let options = Options {
            revision: Some(Revision::LATEST),
            limits: between_nodes(self.upstream.limits),
            tap: Some(screen.clone()),
            ..Options::default()
        };
        let connection = Connection::open(&over_stream(stream), options).await?;
        Ok(Running {
            discovery: screen.discovery(&connection),
            connection,
            screen,
            revision: Revision::parse(&revision).unwrap_or(Revision::LATEST),
            place: Place::Borrowed { node, is_fresh },
            superseded: CancellationToken::new(),
        })
    }

    /// The copy on a node that asked a question and has begun to drain since, if it is still there.
    pub async fn lease_on(self: &Arc<Self>, node: &str) -> Option<Lease> {
        let loan = self.upstream.around.setup.fleet.as_ref()?.former_home(node, &self.copy()).await?;
        Some(Lease::new(self, self.borrow(self.screen.load_full()?, loan).await.ok()?.into()))
    }

    /// Has the other nodes follow this copy, if it lives here. Until then they list what a fresh one would.
    pub(super) fn tell_of_divergence(&self) {
        let (State::Running(running), Some(fleet)) = (self.state(), self.upstream.around.setup.fleet.clone())
        else {
            return;
        };
        let news = News::Diverged(self.copy());
        tokio::spawn(async move {
            let Place::Home { has_diverged, .. } = &running.place else { return };
            if !has_diverged.swap(true, Relaxed) && fleet.tell(&news).await.is_err() {
                has_diverged.store(false, Relaxed);
            }
        });
    }
}
