//! A config, made ready to serve.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use trunkline_config::settings::{self, ServerSettings};
use trunkline_config::{Config, Off, ServerEntry};
use trunkline_core::{CancellationToken, Context, Layer, Limits, Target, User};
use trunkline_guard::Policy;
use trunkline_proto::MessageLimits;

use crate::SetupError;
use crate::catalogue::{Catalogue, Source, names};
use crate::lock::Lock;
use crate::surroundings::{Surroundings, in_profile};
use crate::upstream::Upstream;

const MAX_REMEMBERED_CALLERS: usize = 10_000;
const MAX_SHARED_CATALOGUES: usize = 16;

pub(crate) struct Plan {
    pub config: Arc<Config>,
    pub limits: Limits,
    pub upstreams: Vec<Arc<Upstream>>,
    pub slots: Vec<Arc<Slot>>,
    pub policy: Policy,
    pub layers: Vec<Arc<dyn Layer>>,
    /// The layers that run last, on the node that has the server.
    pub beside_server: Vec<Arc<dyn Layer>>,
    pub lock: Option<Lock>,
    /// Fires when a reload has put another plan in this one's place.
    pub replaced: CancellationToken,
    has_per_client: bool,
    by_user: RwLock<HashMap<String, Vec<Remembered>>>,
    /// Callers who see the same lists share one catalogue.
    recent: Mutex<Vec<Arc<Catalogue>>>,
}

/// A server as callers see it: one entry of the config, or a group of replicas.
pub(crate) struct Slot {
    pub name: String,
    pub prefix: String,
    pub replicas: Vec<Arc<Upstream>>,
    pub turn: AtomicUsize,
}

impl Slot {
    /// The first replica's settings stand for the group.
    pub fn entry(&self) -> &ServerEntry {
        &self.replicas[0].entry
    }

    /// Each replica's name, and the group's.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let group = self.entry().settings.group.as_deref();
        self.replicas.iter().map(|replica| replica.name()).chain(group)
    }
}

struct Remembered {
    profile: Option<Arc<str>>,
    client: Option<u64>,
    epoch: u64,
    catalogue: Arc<Catalogue>,
}

impl Plan {
    /// Servers whose entries are as in `previous` are carried over, running. Nothing changes until [`Self::begin`].
    pub fn new(
        mut config: Config,
        around: &Arc<Surroundings>,
        previous: Option<&Plan>,
    ) -> Result<Self, SetupError> {
        settle_entries(&mut config, around.setup.single_client);
        let (limits, config) = (limits_of(&config.settings.limits), Arc::new(config));
        let policy = around.guards.policy(config.clone(), around.setup.audit).map_err(SetupError::new)?;
        let lock = Lock::load(&config)?;
        let (beside_server, layers) =
            around.layers(&policy).into_iter().partition(|layer| layer.runs_beside_server());
        let upstreams: Vec<_> = (config.servers.iter())
            .map(|entry| {
                let running =
                    previous.filter(|plan| plan.limits == limits).and_then(|plan| plan.upstream(&entry.name));
                let unchanged = running
                    .filter(|old| ServerEntry { place: entry.place.clone(), ..old.entry.clone() } == *entry);
                unchanged.cloned().unwrap_or_else(|| Upstream::new(entry.clone(), limits, around.clone()))
            })
            .collect();
        let has_per_client =
            config.servers.iter().any(|entry| entry.settings.instance == settings::Instance::PerClient);
        let (slots, (replaced, by_user, recent)) =
            (slots_of(&upstreams, config.passthrough), Default::default());
        Ok(Self {
            config,
            limits,
            upstreams,
            slots,
            policy,
            layers,
            beside_server,
            lock,
            replaced,
            has_per_client,
            by_user,
            recent,
        })
    }

    /// Puts the plan into effect.
    pub fn begin(&self, around: &Surroundings) {
        self.policy.begin();
        around.config.store(self.config.clone());
        around.accounts.configure(&self.config.servers);
        self.config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.upstreams.iter().for_each(Upstream::begin);
    }

    pub fn upstream(&self, name: &str) -> Option<&Arc<Upstream>> {
        self.upstreams.iter().find(|upstream| upstream.name() == name)
    }

    pub fn slots_in<'a>(
        &'a self,
        profile: Option<&'a Arc<str>>,
    ) -> impl Iterator<Item = &'a Arc<Slot>> + Send {
        let belongs = move |upstream: &Arc<Upstream>| {
            in_profile(&self.config, profile.map(|name| &**name), upstream.name())
        };
        self.slots.iter().filter(move |slot| slot.replicas.iter().any(belongs))
    }

    pub fn offers(&self, user: &User, target: &Target) -> bool {
        self.layers.iter().all(|layer| layer.offers(user, target))
    }

    /// All that this caller's copies of the servers offer now. It starts nothing.
    pub fn catalogue(
        &self,
        around: &Surroundings,
        profile: Option<&Arc<str>>,
        cx: &Context,
    ) -> Arc<Catalogue> {
        let client = match around.keeps_clients_apart.load(Relaxed) {
            true => Some(cx.client_key()),
            false => cx.client.as_ref().filter(|_| self.has_per_client).map(|client| client.id),
        };
        let epoch = around.epoch();
        let is_callers = |known: &Remembered| known.profile.as_ref() == profile && known.client == client;
        let known = self.by_user.read().get(&cx.user.name).and_then(|all| {
            all.iter().find(|known| is_callers(known)).map(|known| (known.epoch, known.catalogue.clone()))
        });
        let earlier = match known {
            Some((seen, catalogue)) if seen == epoch => return catalogue,
            stale => stale.map(|(_, catalogue)| catalogue),
        };
        let catalogue =
            self.assemble(self.slots_in(profile).map(|slot| Source::of(slot, cx)).collect(), earlier);
        let mut by_user = self.by_user.write();
        if by_user.len() >= MAX_REMEMBERED_CALLERS {
            by_user.clear();
        }
        let all = by_user.entry(cx.user.name.clone()).or_default();
        all.retain(|known| !is_callers(known) && known.epoch == epoch);
        all.truncate(MAX_REMEMBERED_CALLERS);
        all.push(Remembered { profile: profile.cloned(), client, epoch, catalogue: catalogue.clone() });
        catalogue
    }

    fn assemble(&self, sources: Vec<Source>, earlier: Option<Arc<Catalogue>>) -> Arc<Catalogue> {
        let mut recent = self.recent.lock();
        if let Some(same) = earlier.iter().chain(recent.iter()).find(|known| known.sources == sources) {
            return same.clone();
        }
        let catalogue = Arc::new(Catalogue::build(self, sources));
        recent.insert(0, catalogue.clone());
        recent.truncate(MAX_SHARED_CATALOGUES);
        catalogue
    }
}

fn settle_entries(config: &mut Config, single_client: bool) {
    let guards = |s: &ServerSettings| ServerSettings {
        include: s.include.clone(),
        exclude: s.exclude.clone(),
        trust: s.trust,
        undo: s.undo.clone(),
        untrusted: s.untrusted.clone(),
        rate: s.rate.clone(),
        per_user: s.per_user.clone(),
        ..ServerSettings::default()
    };
    let mut first_of_group = HashMap::new();
    for entry in &mut config.servers {
        let settings = &mut entry.settings;
        settings.ca_file = settings.ca_file.take().map(|path| config.base.join(path));
        if config.passthrough && single_client {
            settings.instance = settings::Instance::PerClient;
        }
        let Some(group) = settings.group.clone().filter(|_| entry.launch.is_ok()) else { continue };
        let (first, its_guards) =
            first_of_group.entry(group).or_insert_with(|| (entry.name.clone(), guards(settings)));
        if ![&*its_guards, &ServerSettings::default()].contains(&&guards(settings)) {
            let why = format!(
                "{}: a group has the filters and guards of its first server, `{first}`, and these differ",
                entry.place
            );
            entry.launch = Err(Off::Broken(why));
        }
    }
}

fn slots_of(upstreams: &[Arc<Upstream>], passthrough: bool) -> Vec<Arc<Slot>> {
    let mut slots: Vec<Slot> = Vec::new();
    for upstream in upstreams.iter().filter(|upstream| !upstream.is_disabled()) {
        let group = &upstream.entry.settings.group;
        match slots.iter_mut().find(|slot| group.is_some() && slot.entry().settings.group == *group) {
            Some(slot) => slot.replicas.push(upstream.clone()),
            None => {
                let name = group.clone().unwrap_or_else(|| upstream.name().into());
                slots.push(Slot {
                    name,
                    prefix: String::new(),
                    replicas: vec![upstream.clone()],
                    turn: AtomicUsize::new(0),
                });
            }
        }
    }
    slots.iter_mut().for_each(|slot| slot.replicas.sort_by_key(|replica| replica.entry.launch.is_err()));
    let wished: Vec<_> =
        slots.iter().map(|slot| (slot.name.as_str(), slot.entry().settings.prefix.as_deref())).collect();
    let prefixes = names::prefixes(&wished);
    let prefixed = slots.into_iter().zip(prefixes);
    prefixed
        .map(|(slot, prefix)| {
            Arc::new(Slot { prefix: if passthrough { String::new() } else { prefix }, ..slot })
        })
        .collect()
}

pub(crate) fn seconds(seconds: f64) -> Duration {
    const A_YEAR: f64 = 365.0 * 86_400.0;
    Duration::try_from_secs_f64(seconds.min(A_YEAR)).unwrap_or_default()
}

fn limits_of(set: &settings::Limits) -> Limits {
    Limits {
        message: MessageLimits { max_bytes: set.max_message_bytes, max_depth: set.max_depth },
        max_rounds: set.max_rounds,
        state_lifetime: seconds(set.state_seconds as f64),
        max_parked_calls: set.max_parked_calls,
        max_calls: set.max_calls,
        max_queue_bytes: set.max_queue_bytes,
        call_timeout: seconds(set.call_timeout_seconds),
        max_call_time: seconds(set.max_call_seconds),
        start_timeout: seconds(set.start_timeout_seconds),
        page_size: set.page_size.max(1),
    }
}
