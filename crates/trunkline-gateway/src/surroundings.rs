//! What all of a gateway's parts share, and what outlasts a reload.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use trunkline_config::Config;
use trunkline_core::{CancellationToken, Context, Hub, Layer, Sealer};
use trunkline_guard::{Guards, Policy};
use trunkline_identity::Accounts;
use trunkline_proto::Notification;

use crate::traces::Traces;
use crate::upstream::OpenQuestions;
use crate::{Setup, SetupError};

pub(crate) struct Surroundings {
    pub setup: Setup,
    pub accounts: Arc<Accounts>,
    pub guards: Guards,
    traces: Option<Arc<Traces>>,
    pub config: ArcSwap<Config>,
    /// Goes up whenever any server's lists change, so that a catalogue can tell cheaply that it is current.
    epoch: AtomicU64,
    /// The listeners of each profile.
    hubs: Mutex<HashMap<Option<Arc<str>>, Arc<Hub>>>,
    pub open_questions: OpenQuestions,
    /// Whether any server's clients have had to be kept apart.
    pub keeps_clients_apart: AtomicBool,
    pub stopping: CancellationToken,
    pub supervisors: TaskTracker,
}

impl Surroundings {
    pub async fn open(setup: Setup) -> Result<Arc<Self>, SetupError> {
        let accounts = Accounts::open(&setup.store, setup.gate.clone()).await.map_err(SetupError::new)?;
        let guards = Guards::with_secrets(setup.store.clone(), setup.secrets.clone())
            .await
            .map_err(SetupError::new)?;
        setup.secrets.add(setup.gate.iter().flat_map(|gate| gate.secrets()));
        Ok(Arc::new(Self {
            setup,
            accounts,
            guards,
            traces: Traces::from_environment()?,
            config: ArcSwap::default(),
            epoch: AtomicU64::default(),
            hubs: Mutex::default(),
            open_questions: OpenQuestions::default(),
            keeps_clients_apart: false.into(),
            stopping: CancellationToken::new(),
            supervisors: TaskTracker::new(),
        }))
    }

    /// Outermost first. The guards come early so that the audit log has every refusal.
    pub fn layers(&self, policy: &Policy) -> Vec<Arc<dyn Layer>> {
        let mut layers: Vec<_> = self.traces.iter().map(|traces| traces.clone() as Arc<dyn Layer>).collect();
        layers.extend(policy.layers().iter().cloned());
        layers.extend(self.setup.gate.as_ref().and_then(|gate| gate.layer()));
        layers.extend(self.setup.layers.iter().cloned());
        layers.push(self.accounts.clone());
        layers
    }

    pub async fn close(&self) {
        self.stopping.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
        self.guards.close().await;
        if let Some(traces) = &self.traces {
            traces.close().await;
        }
    }

    /// Runs `work` until the gateway stops.
    pub fn in_background(&self, work: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(async { drop(work.await) }));
    }

    pub fn sealer(&self) -> &Sealer {
        self.setup.store.sealer()
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    pub fn lists_changed(&self) {
        self.epoch.fetch_add(1, Ordering::Release);
    }

    pub fn hub(&self, profile: Option<&Arc<str>>) -> Arc<Hub> {
        self.hubs.lock().entry(profile.cloned()).or_default().clone()
    }

    /// Tells the listeners whose profile has `server`, or all of them for `None`.
    pub fn publish(&self, server: Option<&str>, notice: &Notification, entitled: impl Fn(&Context) -> bool) {
        let (config, hubs) = (self.config.load(), self.hubs.lock().clone());
        let has_server = |profile: &Option<Arc<str>>| {
            server.is_none_or(|server| in_profile(&config, profile.as_deref(), server))
        };
        hubs.iter()
            .filter(|(profile, _)| has_server(profile))
            .for_each(|(_, hub)| hub.publish_to(notice, &entitled));
    }
}

/// A profile that a reload has removed has no servers.
pub(crate) fn in_profile(config: &Config, profile: Option<&str>, server: &str) -> bool {
    let members = |name| config.settings.profiles.get(name).into_iter().flatten();
    profile.is_none_or(|name| members(name).any(|member| member == server))
}
