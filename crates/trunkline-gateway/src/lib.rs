//! Many MCP servers behind one [`Service`].
//!
//! A request finds its server in the caller's catalogue, passes the layers, and is forwarded to that
//! caller's copy of the server. A config becomes a plan, and a reload swaps one plan for the next.

mod admin;
mod catalogue;
mod kept;
mod large_results;
#[cfg(unix)]
pub mod local;
pub mod lock;
mod metrics;
mod plan;
mod reload;
mod review;
mod routing;
mod surroundings;
mod text;
mod traces;
mod upstream;

use std::path::PathBuf;
use std::sync::Arc;

pub use admin::{ServerStatus, Status};
use arc_swap::ArcSwap;
use parking_lot::Mutex;
pub use text::{estimate_tokens, printable};
use trunkline_config::Config;
use trunkline_core::accept::Host;
use trunkline_core::connect::Tap;
use trunkline_core::{BoxFuture, Context, Layer, Service, Target, User};
use trunkline_fleet::{Fleet, News};
use trunkline_guard::KnownSecrets;
use trunkline_identity::{Accounts, Gate};
use trunkline_proto::{Json, Reply, Request, RpcError};
use trunkline_store::Store;
pub use upstream::Listing;

use crate::plan::Plan;
use crate::surroundings::Surroundings;

/// Makes the tap for the connections to one server, given its name. A tap sees secrets unmasked.
pub type Taps = Arc<dyn Fn(&str) -> Arc<dyn Tap> + Send + Sync>;

/// How a gateway runs, beside what its config says.
#[derive(Clone)]
pub struct Setup {
    /// The state folder.
    pub home: PathBuf,
    /// Where keys, tokens and the audit log are kept.
    pub store: Store,
    /// Who may call, if the gateway listens with tokens.
    pub gate: Option<Arc<Gate>>,
    /// The other nodes, if there may be any.
    pub fleet: Option<Arc<Fleet>>,
    /// Start the servers at once. Otherwise each starts when a request needs it.
    pub eager: bool,
    /// List a server's tools from the last run until it has started.
    pub use_cache: bool,
    /// Record calls in the audit log.
    pub audit: bool,
    /// The gateway has one client for its whole life, so a server that is passed through gets its roots.
    pub single_client: bool,
    /// What must not be shown. The gateway enters its config's secrets and its users' here.
    pub secrets: Arc<KnownSecrets>,
    /// Sees the traffic towards the servers.
    pub taps: Option<Taps>,
    /// Layers of your own. They see the calls that the rules let through.
    pub layers: Vec<Arc<dyn Layer>>,
}

impl Setup {
    /// A gateway for one command: it starts only what it needs, and audits nothing.
    pub async fn open(config: &Config) -> Result<Self, SetupError> {
        let home = trunkline_config::home().map_err(SetupError::new)?;
        let chosen = config.settings.store.as_deref().map(|store| (store, config.base.as_path()));
        let store = Store::open(&home, chosen).await.map_err(SetupError::new)?;
        let (gate, fleet, taps, layers) = Default::default();
        Ok(Self {
            home,
            store,
            gate,
            fleet,
            eager: false,
            use_cache: true,
            audit: false,
            single_client: true,
            secrets: Arc::default(),
            taps,
            layers,
        })
    }
}

/// Why a gateway cannot run with a config.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(String);

impl From<trunkline_config::ConfigError> for SetupError {
    fn from(error: trunkline_config::ConfigError) -> Self {
        Self::new(error)
    }
}

impl SetupError {
    pub(crate) fn new(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

/// The gateway, or one profile of it. A clone is a handle to the same gateway.
#[derive(Clone)]
pub struct Gateway {
    inner: Arc<Inner>,
    profile: Option<Arc<str>>,
}

struct Inner {
    around: Arc<Surroundings>,
    plan: ArcSwap<Plan>,
    returned: routing::ReturnedUris,
    kept: kept::Kept,
    metrics: metrics::Metrics,
    rejected_reload: Mutex<Option<String>>,
    /// What the last review found.
    faults: Mutex<Vec<String>>,
    tasks: routing::FollowedTasks,
    hosts: Mutex<Vec<(Option<String>, Arc<Host>)>>,
}

impl Gateway {
    /// Starts a gateway. It does not wait for its servers.
    pub async fn start(config: Config, setup: Setup) -> Result<Self, SetupError> {
        let around = Surroundings::open(setup).await?;
        let plan = ArcSwap::from_pointee(Plan::new(config, &around, None)?);
        let store = &around.setup.store;
        store.migrate(kept::TABLES).await.map_err(SetupError::new)?;
        let returned = routing::ReturnedUris::open(store).await.map_err(SetupError::new)?;
        let inner = Arc::new(Inner {
            kept: kept::Kept(store.clone()),
            around,
            plan,
            returned,
            metrics: metrics::Metrics::default(),
            rejected_reload: Mutex::default(),
            faults: Mutex::default(),
            tasks: routing::FollowedTasks::default(),
            hosts: Mutex::default(),
        });
        let gateway = Self { inner, profile: None };
        gateway.plan().begin(&gateway.inner.around);
        gateway.follow_accounts();
        gateway.follow_fleet();
        gateway.inner.around.in_background(gateway.inner.kept.clone().keep_tidy());
        Ok(gateway)
    }

    /// The config in force.
    pub fn config(&self) -> Arc<Config> {
        self.plan().config.clone()
    }

    /// The part of the gateway that a profile names, as a transport takes it; the whole for `None`.
    pub fn host(&self, profile: Option<&str>) -> Result<Arc<Host>, SetupError> {
        let plan = self.plan();
        let profiles = &plan.config.settings.profiles;
        if let Some(unknown) = profile.filter(|name| !profiles.contains_key(*name)) {
            let known: Vec<_> = profiles.keys().collect();
            return Err(SetupError(format!(
                "there is no profile {unknown:?}: `trunkline.profiles` has {known:?}"
            )));
        }
        let mut hosts = self.inner.hosts.lock();
        if let Some((_, host)) = hosts.iter().find(|(name, _)| name.as_deref() == profile) {
            return Ok(host.clone());
        }
        let part = Self { inner: self.inner.clone(), profile: profile.map(Into::into) };
        let host = Arc::new(Host { limits: plan.limits, ..Host::new(part) });
        hosts.push((profile.map(Into::into), host.clone()));
        Ok(host)
    }

    /// Each user's own accounts with the servers.
    pub fn accounts(&self) -> &Arc<Accounts> {
        &self.inner.around.accounts
    }

    /// Starts every server that is not disabled, waits for them all, and gives what each offers by itself.
    pub async fn listings(&self) -> Vec<(String, Result<Arc<Listing>, RpcError>)> {
        let (plan, cx) = (self.plan(), Context::default());
        let enabled = plan.upstreams.iter().filter(|upstream| !upstream.is_disabled());
        futures_util::future::join_all(
            enabled.map(|upstream| async { (upstream.name().to_owned(), upstream.live_listing(&cx).await) }),
        )
        .await
    }

    /// What each server is known to offer by itself, without starting anything.
    pub fn known_listings(&self) -> Vec<(String, Arc<Listing>)> {
        let (plan, cx) = (self.plan(), Context::default());
        let upstreams = plan.upstreams.iter();
        upstreams.filter_map(|upstream| Some((upstream.name().to_owned(), upstream.listing(&cx)?))).collect()
    }

    /// The tools, prompts and resources that are known without starting anything, as the layers see them.
    pub fn targets(&self) -> Vec<Target> {
        self.plan().catalogue(&self.inner.around, self.profile.as_ref(), &Context::default()).targets()
    }

    /// The definition of the tool that `name` stands for. Only the server that could have it is started.
    pub async fn find_tool(&self, name: &str) -> Result<Option<Json>, RpcError> {
        let plan = self.plan();
        if let Some(own) = routing::own_tools(&plan.config).position(|own| own == name) {
            return Ok(routing::own_definitions(&plan.config).into_iter().nth(own));
        }
        Ok(self
            .find(&plan, trunkline_core::TargetKind::Tool, name, &Context::default())
            .await?
            .definition()
            .cloned())
    }

    /// Whether the servers have had their time to start and, in a fleet, the database answers.
    pub fn is_ready(&self) -> bool {
        self.plan().upstreams.iter().all(|upstream| upstream.is_settled())
            && self.inner.around.setup.fleet.as_ref().is_none_or(|fleet| fleet.is_in_touch())
    }

    /// Stops the servers, and waits until they have gone.
    pub async fn shutdown(&self) {
        self.inner.around.close().await;
        self.inner.hosts.lock().clear();
    }

    fn plan(&self) -> Arc<Plan> {
        self.inner.plan.load_full()
    }

    /// A user who signs in or out, in any process, gets a new connection and new lists.
    fn follow_accounts(&self) {
        let (around, inner) = (self.inner.around.clone(), Arc::downgrade(&self.inner));
        self.inner.around.in_background(async move {
            let changed = |user: &str, server: Option<&str>| {
                let Some(plan) = inner.upgrade().map(|inner| inner.plan.load_full()) else { return };
                let concerned =
                    plan.upstreams.iter().filter(|it| server.is_none_or(|name| name == it.name()));
                concerned.for_each(|upstream| upstream.account_changed(&User::named(user)));
            };
            around.accounts.watch(changed).await
        });
    }

    fn follow_fleet(&self) {
        let Some(mut feed) = self.inner.around.setup.fleet.as_ref().map(Fleet::news) else { return };
        let gateway = self.clone();
        self.inner.around.in_background(async move {
            loop {
                for news in feed.next().await {
                    let plan = gateway.plan();
                    match news {
                        News::Diverged(copy) => plan.upstream(&copy.server).map(|known| known.follow(&copy)),
                        News::Restart(server) => plan.upstream(&server).map(|known| known.restart()),
                    };
                }
            }
        });
    }
}

impl Service for Gateway {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        self.route(request, cx)
    }
}
