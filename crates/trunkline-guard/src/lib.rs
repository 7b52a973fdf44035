//! Layers that guard the calls of a gateway or of any server: rules, blocks, approval, audit, rate
//! limits, untrusted text and undo.
//!
//! ```
//! use trunkline_config::Config;
//! use trunkline_guard::Guards;
//! use trunkline_store::Store;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let state = tempfile::tempdir()?;
//! let guards = Guards::open(Store::open(state.path(), None).await?).await?;
//! let mut config = Config::default();
//! config.settings.rules = serde_json::from_str(r#"[{ "destructive": true, "action": "ask" }]"#)?;
//! let layers = guards.layers(&config, true)?; // Give each to `Server::layer`, in this order.
//! guards.close().await;
//! # Ok(()) }
//! ```

mod admin;
mod approval;
mod audit;
mod block;
mod gate;
mod mask;
mod rules;
mod text;
mod throttle;
mod untrusted;
mod upkeep;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tokio_util::sync::DropGuard;
use trunkline_config::Config;
use trunkline_config::settings::{ServerSettings, UndoSettings};
use trunkline_core::{Layer, Service, Target, User};
use trunkline_proto::RpcError;
use trunkline_store::Store;
use trunkline_undo::{Undo, UndoLayer};

pub use trunkline_undo::{Call as UndoableCall, Effect, Preview, Step};

pub use crate::admin::method;
pub use crate::approval::Waiting;
pub use crate::audit::{AuditEntry, AuditPage, AuditQuery, Outcome, Verification};
pub use crate::block::{Block, BlockKind};
use crate::mask::Masker;
pub use crate::rules::{CompiledRule, Rules, Verdict};
pub use crate::text::{fence, matches, printable};

/// Why the guards cannot be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GuardError {
    /// The config is wrong.
    #[error("{0}")]
    Setting(String),
    /// The store cannot be used.
    #[error(transparent)]
    Store(#[from] trunkline_store::Error),
}

/// The guards on one store. Counts, blocks and the audit log carry over from one config to the next.
#[derive(Clone)]
pub struct Guards(Arc<Shared>);

struct Shared {
    store: Store,
    audit: Arc<audit::Audit>,
    blocks: Arc<block::Blocks>,
    approvals: approval::Approvals,
    throttle: throttle::Throttle,
    undo: Undo,
    /// The latest config's.
    undo_settings: parking_lot::Mutex<UndoSettings>,
    /// 0 keeps records for ever.
    retention_days: Arc<AtomicU32>,
    _upkeep: DropGuard,
}

impl Guards {
    /// Opens the guards' tables, and starts the tasks that write the log and watch for blocks.
    pub async fn open(store: Store) -> Result<Self, GuardError> {
        let audit = Arc::new(audit::Audit::open(store.clone()).await?);
        let blocks = Arc::new(block::Blocks::open(store.clone()).await?);
        let approvals = approval::Approvals::open(store.clone()).await?;
        let retention_days = Arc::<AtomicU32>::default();
        let _upkeep = upkeep::start(&audit, &blocks, &retention_days);
        let undo = Undo::beside(&store).await?;
        let (undo_settings, throttle) = (Default::default(), throttle::Throttle::open(&store).await?);
        Ok(Self(Arc::new(Shared {
            store,
            audit,
            blocks,
            approvals,
            throttle,
            undo,
            undo_settings,
            retention_days,
            _upkeep,
        })))
    }

    /// The layers for a config, outermost first. Calls are recorded if `audit` and the config both say so.
    pub fn layers(&self, config: &Config, audit: bool) -> Result<Vec<Arc<dyn Layer>>, GuardError> {
        let settings = &config.settings;
        let (mut undo, mut has_undo) = (UndoLayer::new(self.0.undo.clone(), settings.undo.clone()), false);
        let (mut server_rates, mut untrusted) = (HashMap::new(), HashMap::new());
        for (name, server) in servers(config) {
            if !server.undo.is_empty() {
                let folders = server.undo.iter().map(|folder| undo_folder(config, folder));
                undo.cover(name, folders)
                    .map_err(|error| GuardError::Setting(format!("{name}: `undo` names {error}")))?;
                has_undo = true;
            }
            if throttle::is_set(&server.per_user) || throttle::is_set(&server.rate) {
                server_rates.insert(name.clone(), [server.per_user.clone(), server.rate.clone()]);
            }
            untrusted.extend(server.untrusted.clone().map(|own| (name.clone(), own)));
        }
        let listed = untrusted.values().chain([&settings.untrusted]).flat_map(|untrusted| &untrusted.secrets);
        let secrets: Vec<_> =
            listed.map(|secret| secret.0.clone()).chain(config.secrets.iter().cloned()).collect();
        let masker = || Masker::new(&secrets, &settings.audit.mask_keys);

        let mut layers: Vec<Arc<dyn Layer>> = vec![Arc::new(gate::Gate {
            shared: self.0.clone(),
            rules: Rules::new(&settings.rules)?,
            settings: settings.clone(),
            server_rates,
            masker: masker(),
            is_audited: audit && settings.audit.enabled,
            has_undo,
        })];
        if let Some(layer) = untrusted::Untrusted::new(settings.untrusted.clone(), untrusted, masker()) {
            layers.push(Arc::new(layer));
        }
        if has_undo {
            layers.push(Arc::new(undo));
        }
        self.0.undo_settings.lock().clone_from(&settings.undo);
        self.0.audit.syncs_each_commit.store(settings.audit.fsync, Ordering::Relaxed);
        let retention = settings.audit.retention_days.filter(|_| audit);
        self.0.retention_days.store(retention.map_or(0, Into::into), Ordering::Relaxed);
        Ok(layers)
    }

    /// Refuses what a block stops. It is for a request that reaches a server and passes no layer, such as
    /// a completion.
    pub async fn check_blocks(&self, user: &User, target: &Target) -> Result<(), RpcError> {
        self.0.blocks.be_current().await?;
        self.0.blocks.check(user, target)
    }

    /// The service that answers the [`method`]s. It checks who is asking.
    pub fn admin(&self) -> Arc<dyn Service> {
        Arc::new(admin::Admin(self.0.clone()))
    }

    /// Commits the last outcomes and flushes them to the disk. Call it once the calls have ended.
    pub async fn close(&self) {
        let committed = self.0.audit.commit().await;
        if let Err(error) = committed.and(self.0.audit.sync().await.map_err(|error| error.to_string())) {
            tracing::error!("the last outcomes may be missing from the audit log: {error}");
        }
    }
}

/// Each server's settings under each name that a target may give: its own, and its group's.
fn servers(config: &Config) -> impl Iterator<Item = (&String, &ServerSettings)> {
    let entries = config.servers.iter().map(|entry| (&entry.name, &entry.settings));
    let all = config.settings.servers.iter().chain(entries);
    all.flat_map(|(name, server)| [name].into_iter().chain(&server.group).map(move |name| (name, server)))
}

fn undo_folder(config: &Config, folder: &std::path::Path) -> PathBuf {
    match (folder.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => config.base.join(folder),
    }
}
