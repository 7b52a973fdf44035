//! Layers that guard the calls of a gateway or of any server: rules, blocks, approval, audit, rate
//! limits, secrets, untrusted text and undo.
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
mod names;
mod policy;
mod rules;
mod secrets;
mod text;
mod throttle;
mod untrusted;
mod upkeep;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use tokio_util::sync::DropGuard;
use trunkline_config::Config;
use trunkline_config::settings::UndoSettings;
use trunkline_core::{Layer, Service};
use trunkline_proto::{Object, RpcError};
use trunkline_store::Store;
use trunkline_undo::Undo;

pub use trunkline_undo::{Call as UndoableCall, Effect, Preview, Step};

pub use crate::admin::{FOR_ADMINISTRATORS, method};
pub use crate::approval::Waiting;
pub use crate::audit::{AuditEntry, AuditPage, AuditQuery, Outcome, TaskRecord, Verification};
pub use crate::block::{Block, BlockKind};
pub use crate::names::{KnownNames, NameKind, Standing};
pub use crate::policy::Policy;
pub use crate::rules::{CompiledRule, Review, Rules, Verdict};
pub use crate::secrets::{KnownSecrets, mask_members, mask_notices, mask_reply, may_hold_secrets};
pub use crate::text::{fence, matches, matches_any_case, printable};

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
    secrets: Arc<KnownSecrets>,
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
        Self::with_secrets(store, Arc::default()).await
    }

    /// As [`Self::open`], for a caller that masks things too. Each config's secrets are entered in `secrets`.
    pub async fn with_secrets(store: Store, secrets: Arc<KnownSecrets>) -> Result<Self, GuardError> {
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
            secrets,
            undo,
            undo_settings,
            retention_days,
            _upkeep,
        })))
    }

    /// Puts a config in force, and gives its layers for a server, outermost first. Calls are recorded if `audit`
    /// and the config both say so.
    pub fn layers(&self, config: &Config, audit: bool) -> Result<Vec<Arc<dyn Layer>>, GuardError> {
        let config = Arc::new(config.clone());
        let policy = self.policy(config.clone(), audit)?;
        policy.begin();
        let masking = secrets::Masking { secrets: self.0.secrets.clone(), config };
        Ok(policy.layers().iter().cloned().chain([Arc::new(masking) as _]).collect())
    }

    /// Checks a config and gets it ready, for a gateway. Nothing changes until [`Policy::begin`].
    pub fn policy(&self, config: Arc<Config>, audit: bool) -> Result<Policy, GuardError> {
        Policy::new(self.0.clone(), config, audit)
    }

    /// Refuses the parameters of a [`method::BLOCK`] whose name fits nothing that is `known` or in the audit log,
    /// unless they have `force`. Gives a warning if the name cannot be checked.
    pub async fn check_block(
        &self,
        params: &Object,
        mut known: KnownNames,
    ) -> Result<Option<String>, RpcError> {
        let block: Block = params.decode()?;
        let kind = match block.kind {
            BlockKind::Server => NameKind::Server,
            BlockKind::Tool => NameKind::Tool,
            BlockKind::User => NameKind::User,
        };
        if params.is_true("force") || known.standing(kind, &block.name, true) == Standing::Known {
            return Ok(None);
        }
        known.add(kind, audit::names(&self.0.store, block.kind.as_str()).await?);
        match known.standing(kind, &block.name, true) {
            Standing::Known => Ok(None),
            Standing::Unchecked(why) => Ok(Some(why)),
            Standing::Unknown(why) => Err(RpcError::invalid_params(format_args!(
                "{why} Nothing was blocked. --force blocks it all the same"
            ))),
        }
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
