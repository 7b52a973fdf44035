//! Following edits to the config.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use trunkline_config::Config;
use trunkline_proto::Request;

use crate::lock::Lock;
use crate::plan::Plan;
use crate::upstream::Kind;
use crate::{Gateway, SetupError};

/// Polling sees every way that editors save, and costs a few `stat` calls.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

impl Gateway {
    /// Puts `config` in force. Servers whose entries are unchanged keep running, and calls in flight finish.
    pub fn reload(&self, config: Config) -> Result<(), SetupError> {
        let (around, old) = (&self.inner.around, self.plan());
        let fixed = |config: &Config| (config.settings.store.clone(), config.settings.auth.clone());
        if fixed(&config) != fixed(&old.config) {
            return Err(SetupError::new("`store` and `auth` change only with a restart"));
        }
        let new = Arc::new(Plan::new(config, around, Some(&old))?);
        // First, since a server on its way out has secrets that the new config may lack.
        let dropped =
            old.upstreams.iter().filter(|old| !new.upstreams.iter().any(|kept| Arc::ptr_eq(kept, old)));
        dropped.for_each(|upstream| upstream.retire());
        new.begin(around);
        self.inner.plan.store(new.clone());
        old.replaced.cancel();
        around.lists_changed();
        for kind in Kind::ANNOUNCED {
            around.publish(None, &Request::bare(kind.change_notice()), |_| true);
        }
        Ok(())
    }

    /// Reloads whenever the config's files change. `load` reads the config again.
    /// An edit that is wrong leaves the old config serving, and shows in the status.
    pub fn follow_edits<E: std::fmt::Display>(&self, load: impl Fn() -> Result<Config, E> + Send + 'static) {
        let gateway = self.clone();
        let mut in_force = stamps(&self.config());
        if !in_force.is_empty() {
            self.inner.around.in_background(self.clone().keep_reviewing());
        }
        self.inner.around.in_background(async move {
            let mut last_seen = in_force.clone();
            while !in_force.is_empty() {
                tokio::time::sleep(POLL_INTERVAL).await;
                let now = stamps(&gateway.config());
                // A file that changed since the last look may be half written.
                if now != std::mem::replace(&mut last_seen, now.clone()) || now == in_force {
                    continue;
                }
                let outcome = load().map_err(SetupError::new).and_then(|config| gateway.reload(config));
                match &outcome {
                    Ok(()) => tracing::info!("the config was reloaded"),
                    Err(error) => {
                        tracing::error!("the edit is rejected, and the old config still serves: {error}")
                    }
                }
                *gateway.inner.rejected_reload.lock() = outcome.err().map(|error| error.to_string());
                in_force = now;
            }
        });
    }
}

fn stamps(config: &Config) -> Vec<(PathBuf, Option<(SystemTime, u64)>)> {
    let stamp =
        |path: &PathBuf| std::fs::metadata(path).and_then(|file| Ok((file.modified()?, file.len()))).ok();
    config.files.iter().cloned().chain(Lock::path(config)).map(|path| (path.clone(), stamp(&path))).collect()
}
