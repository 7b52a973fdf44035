//! A config's guards, ready to be put in force.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use trunkline_config::Config;
use trunkline_config::settings::ServerSettings;
use trunkline_core::{Layer, Target, User};
use trunkline_proto::{Request, RpcError};
use trunkline_undo::UndoLayer;

use crate::audit::HiddenKeys;
use crate::gate::Gate;
use crate::untrusted::Untrusted;
use crate::{GuardError, Rules, Shared, throttle};

/// The guards of one config.
pub struct Policy {
    config: Arc<Config>,
    gate: Arc<Gate>,
    layers: Vec<Arc<dyn Layer>>,
    applies_retention: bool,
}

impl Policy {
    pub(crate) fn new(shared: Arc<Shared>, config: Arc<Config>, audit: bool) -> Result<Self, GuardError> {
        let settings = &config.settings;
        let (mut undo, mut has_undo) = (UndoLayer::new(shared.undo.clone(), settings.undo.clone()), false);
        let (mut server_rates, mut untrusted) = (HashMap::new(), HashMap::new());
        for (name, server) in servers(&config) {
            if !server.undo.is_empty() {
                let folders = server.undo.iter().map(|folder| undo_folder(&config, folder));
                undo.cover(name, folders)
                    .map_err(|error| GuardError::Setting(format!("{name}: `undo` names {error}")))?;
                has_undo = true;
            }
            if throttle::is_set(&server.per_user) || throttle::is_set(&server.rate) {
                server_rates.insert(name.clone(), [server.per_user.clone(), server.rate.clone()]);
            }
            untrusted.extend(server.untrusted.clone().map(|own| (name.clone(), own)));
        }
        let gate = Arc::new(Gate {
            shared,
            rules: Rules::new(&config)?,
            settings: settings.clone(),
            server_rates,
            hidden_keys: HiddenKeys::new(&settings.audit.mask_keys),
            is_audited: audit && settings.audit.enabled,
            has_undo,
        });
        let mut layers: Vec<Arc<dyn Layer>> = vec![gate.clone()];
        layers
            .extend(Untrusted::new(settings.untrusted.clone(), untrusted).map(|layer| Arc::new(layer) as _));
        layers.extend(has_undo.then(|| Arc::new(undo) as _));
        Ok(Self { config, gate, layers, applies_retention: audit })
    }

    /// Puts in force the settings that work between calls, such as how long records are kept.
    pub fn begin(&self) {
        let (shared, settings) = (&self.gate.shared, &self.config.settings);
        shared.secrets.configure(self.config.clone());
        shared.undo_settings.lock().clone_from(&settings.undo);
        shared.audit.syncs_each_commit.store(settings.audit.fsync, Ordering::Relaxed);
        let retention = settings.audit.retention_days.filter(|_| self.applies_retention);
        shared.retention_days.store(retention.map_or(0, Into::into), Ordering::Relaxed);
    }

    /// The layers, outermost first.
    pub fn layers(&self) -> &[Arc<dyn Layer>] {
        &self.layers
    }

    /// The rules.
    pub fn rules(&self) -> &Rules {
        &self.gate.rules
    }

    /// Guards a request that is about a target and does not call it: a completion, a subscription or a poll.
    pub async fn check(&self, user: &User, target: &Target, request: &Request) -> Result<(), RpcError> {
        let Shared { blocks, secrets, .. } = &*self.gate.shared;
        blocks.be_current().await?;
        blocks.check(user, target)?;
        if !self.gate.rules.offers(user, target) {
            return Err(RpcError::denied(format_args!("{} is denied by a rule", target.name)));
        }
        secrets.check_request(user, target, request)
    }

    /// Waits until a block stops `user` from reaching `target`.
    pub async fn blocked(&self, user: &User, target: &Target) -> RpcError {
        self.gate.shared.blocks.stopped(user, target).await
    }
}

/// Each server's settings under each name that a target may give: its own, and its group's.
fn servers(config: &Config) -> impl Iterator<Item = (&String, &ServerSettings)> {
    let entries = config.servers.iter().map(|entry| (&entry.name, &entry.settings));
    let all = config.settings.servers.iter().chain(entries);
    all.flat_map(|(name, server)| [name].into_iter().chain(&server.group).map(move |name| (name, server)))
}

fn undo_folder(config: &Config, folder: &Path) -> PathBuf {
    match (folder.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => config.base.join(folder),
    }
}
