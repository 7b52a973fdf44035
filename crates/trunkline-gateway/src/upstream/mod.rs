//! A configured server, and the copies of it that run for different callers.

mod borrowing;
mod dial;
mod instance;
mod lending;
mod listing;
mod log;
mod questions;
mod relay;
mod running;
mod screen;
mod supervisor;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::time::Duration;

use arc_swap::ArcSwapOption;
pub(crate) use instance::{Instance, State};
pub(crate) use listing::Kind;
pub use listing::Listing;
use parking_lot::{Mutex, RwLock};
pub(crate) use questions::OpenQuestions;
pub(crate) use relay::Errand;
pub(crate) use running::{Lease, Place, Running};
use trunkline_config::{Launch, Off, ServerEntry, settings};
use trunkline_core::{CancellationToken, Context, Limits, User};
use trunkline_proto::{Fault, RpcError};

use crate::plan::seconds;
use crate::surroundings::Surroundings;

/// How long a list waits for a server that is starting. One that is slower joins later, with a notice.
const LIST_PATIENCE: Duration = Duration::from_secs(9);
/// A cached server starts this late, or at its first call: dozens starting at once would starve the first list.
const HEAD_START: Duration = Duration::from_millis(300);

pub(crate) struct Upstream {
    pub entry: ServerEntry,
    pub log: log::Log,
    pub last_error: Mutex<Option<String>>,
    limits: Limits,
    around: Arc<Surroundings>,
    /// By user, and under the empty name if the server is shared.
    instances: RwLock<HashMap<String, Vec<Arc<Instance>>>>,
    /// The users whose clients are kept apart, each with the client that keeps the copy which they had shared.
    kept_apart: RwLock<HashMap<String, u64>>,
    /// What a fresh copy offers to anybody. It stands in for a copy that has not started.
    baseline: ArcSwapOption<Listing>,
    cache: Option<PathBuf>,
    begun: Once,
    retired: CancellationToken,
}

impl Upstream {
    pub fn new(entry: ServerEntry, mut limits: Limits, around: Arc<Surroundings>) -> Arc<Self> {
        let call_timeout = entry.settings.timeout_seconds.map(seconds).or(entry.call_timeout);
        limits.call_timeout = call_timeout.unwrap_or(limits.call_timeout);
        limits.max_call_time = limits.max_call_time.max(call_timeout.unwrap_or_default());
        limits.start_timeout = entry.start_timeout.unwrap_or(limits.start_timeout);
        let cache = listing::cache_path(&around.setup.home, &entry);
        let cached = cache.as_deref().filter(|_| around.setup.use_cache).and_then(Listing::from_cache);
        let (baseline, (log, last_error, instances, retired)) =
            (ArcSwapOption::from_pointee(cached), Default::default());
        Arc::new(Self {
            entry,
            log,
            last_error,
            limits,
            around,
            instances,
            kept_apart: RwLock::default(),
            baseline,
            cache,
            begun: Once::new(),
            retired,
        })
    }

    pub fn name(&self) -> &str {
        &self.entry.name
    }

    pub fn is_disabled(&self) -> bool {
        self.entry.launch == Err(Off::Disabled)
    }

    /// Starts the local user's copy, if the server is not one to wait for its first use.
    pub fn begin(self: &Arc<Self>) {
        self.begun.call_once(|| {
            let settings = &self.entry.settings;
            let can_wait = settings.instance == settings::Instance::PerClient
                || (settings.lazy && self.baseline.load().is_some());
            match &self.entry.launch {
                Err(Off::Broken(why)) if self.around.setup.eager => {
                    self.warn(format_args!("it is off: {why}"))
                }
                Ok(_) if self.around.setup.eager && !can_wait => self.start_soon(),
                _ => {}
            }
        });
    }

    fn start_soon(self: &Arc<Self>) {
        if self.baseline.load().is_none() {
            return drop(self.instance(&Context::default()));
        }
        let upstream = self.clone();
        self.around.in_background(async move {
            if upstream.retired.run_until_cancelled(tokio::time::sleep(HEAD_START)).await.is_some() {
                let _ = upstream.instance(&Context::default());
            }
        });
    }

    /// Stops each copy once its calls have finished.
    pub fn retire(&self) {
        self.retired.cancel();
    }

    fn is_retired(&self) -> bool {
        self.retired.is_cancelled()
    }

    pub fn instances(&self) -> Vec<Arc<Instance>> {
        self.instances.read().values().flatten().cloned().collect()
    }

    pub fn restart(&self) {
        self.instances().iter().for_each(|instance| instance.restart());
    }

    fn owner<'a>(&self, cx: &'a Context) -> (&'a str, Option<u64>) {
        match self.entry.settings.instance {
            settings::Instance::Shared => ("", None),
            settings::Instance::PerClient if let Some(client) = &cx.client => {
                (&cx.user.name, Some(client.id))
            }
            _ => (&cx.user.name, self.key_if_apart(cx)),
        }
    }

    /// The caller's key, if it may not use the copy that its user's clients once shared.
    fn key_if_apart(&self, cx: &Context) -> Option<u64> {
        let is_our_own = cx.client.is_none() && cx.client_info.is_none() && cx.sink.is_none();
        if is_our_own || !self.around.keeps_clients_apart.load(Relaxed) {
            return None;
        }
        let keeper = *self.kept_apart.read().get(&cx.user.name)?;
        Some(cx.client_key()).filter(|key| *key != keeper)
    }

    fn keep_clients_apart(&self, user: &str, keeper: u64) {
        if let Entry::Vacant(vacant) = self.kept_apart.write().entry(user.into()) {
            vacant.insert(keeper);
            self.around.keeps_clients_apart.store(true, Relaxed);
            self.warn(format_args!(
                "a question was refused, since it could have been for any of several clients of {user:?}. Each now gets \
                 a copy of its own. To have that from the start, set `\"instance\": \"per-client\"`"
            ));
        }
    }

    /// The caller's copy, if there is one yet.
    pub fn existing(&self, cx: &Context) -> Option<Arc<Instance>> {
        let (user, client) = self.owner(cx);
        self.instances.read().get(user)?.iter().find(|instance| instance.client_id() == client).cloned()
    }

    /// The caller's copy, which is started if it is new.
    pub fn instance(self: &Arc<Self>, cx: &Context) -> Result<Arc<Instance>, RpcError> {
        if let Some(instance) = self.existing(cx) {
            return Ok(instance);
        }
        let is_process = match &self.entry.launch {
            Ok(launch) => matches!(launch, Launch::Command { .. }),
            Err(Off::Broken(why)) => return Err(RpcError::fault(Fault::NotSent, why).about(self.name())),
            Err(Off::Disabled) => {
                return Err(RpcError::fault(Fault::NotSent, "it is disabled").about(self.name()));
            }
        };
        let ((user, client), mut instances) = (self.owner(cx), self.instances.write());
        if let Some(raced) =
            instances.get(user).into_iter().flatten().find(|instance| instance.client_id() == client)
        {
            return Ok(raced.clone());
        }
        let limit = self.around.config.load().settings.limits.max_instances;
        if is_process
            && instances.values().flatten().filter(|instance| !instance.is_stopped()).count() >= limit
        {
            return Err(RpcError::busy(format_args!("{limit} copies are running already (maxInstances)"))
                .about(self.name()));
        }
        let instance = Instance::new(self.clone(), cx, client);
        instances.entry(user.into()).or_default().push(instance.clone());
        self.around.supervisors.spawn(instance.clone().supervise());
        Ok(instance)
    }

    fn forget(&self, gone: &Arc<Instance>) {
        self.instances.write().retain(|_, instances| {
            instances.retain(|instance| !Arc::ptr_eq(instance, gone));
            !instances.is_empty()
        });
        self.around.lists_changed();
    }

    /// What the server offers this caller, as far as is known.
    pub fn listing(&self, cx: &Context) -> Option<Arc<Listing>> {
        self.existing(cx)
            .and_then(|instance| instance.listing.load_full())
            .or_else(|| self.baseline.load_full())
    }

    /// Gets a list ready for showing: it waits a while for a first start, and asks again if the list may be old.
    pub async fn prepare_list(self: &Arc<Self>, kind: Option<Kind>, cx: &Context) {
        if self.listing(cx).is_none() {
            let Ok(instance) = self.instance(cx) else { return };
            let deadline = instance.demand().unwrap_or(instance.created) + LIST_PATIENCE;
            let _ = tokio::time::timeout_at(deadline, instance.lease(cx)).await;
        } else if let (Some(instance), Some(kind)) = (self.existing(cx), kind) {
            instance.refresh_briefly(kind).await;
        }
    }

    /// What the running server offers, however long it takes to start.
    pub async fn live_listing(self: &Arc<Self>, cx: &Context) -> Result<Arc<Listing>, RpcError> {
        let instance = self.instance(cx)?;
        instance.lease(cx).await?;
        Ok(instance.listing.load_full().unwrap_or_default())
    }

    pub fn is_settled(&self) -> bool {
        let is_awaited = |instance: &Arc<Instance>| {
            instance.created.elapsed() < LIST_PATIENCE && matches!(instance.state(), State::Starting)
        };
        self.baseline.load().is_some() || !self.existing(&Context::default()).as_ref().is_some_and(is_awaited)
    }

    pub fn account_changed(&self, user: &User) {
        self.instances()
            .iter()
            .filter(|instance| instance.user.name == user.name)
            .for_each(|instance| instance.change_account());
    }

    fn warn(&self, what: std::fmt::Arguments<'_>) {
        tracing::warn!("{}: {what}", self.name());
        self.log.add(format!("[trunkline] {what}"));
    }
}
