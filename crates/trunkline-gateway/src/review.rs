//! Holding a config's restrictions against what exists, so that none is quietly without effect.

use std::time::{Duration, Instant};

use trunkline_core::{Context, TargetKind};
use trunkline_guard::{KnownNames, NameKind, Review};
use trunkline_identity::Keys;
use trunkline_proto::Json;

use crate::Gateway;
use crate::catalogue::names;
use crate::plan::Plan;

const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// A fault may be mended by a new key, of which nobody tells us.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

impl Gateway {
    /// The servers, tools, prompts and users that are known without starting anything.
    pub async fn known_names(&self) -> KnownNames {
        let mut known = self.offered_names(&self.plan());
        self.add_users(&mut known).await;
        known
    }

    /// Finds the restrictions that name something which does not exist, or that do less than they seem to.
    /// Users are looked up only if this gateway `has_their_store`.
    pub async fn review(&self, has_their_store: bool) -> Review {
        let (plan, cx) = (self.plan(), Context::default());
        let settings = &plan.config.settings;
        let mut known = self.offered_names(&plan);
        if has_their_store && settings.rules.iter().any(|rule| rule.who.is_some() || rule.approvers.is_some())
        {
            self.add_users(&mut known).await;
        }
        let listings =
            || plan.slots.iter().map(|slot| (slot, slot.replicas.iter().find_map(|it| it.listing(&cx))));
        let is_whole = listings().all(|(_, listing)| listing.is_some())
            && !plan.upstreams.iter().any(|upstream| upstream.is_disabled());
        let mut review = plan.policy.rules().review(&known, is_whole.then(|| self.targets()).as_deref());
        for pattern in settings.auth.iter().flat_map(|auth| auth.tool_scopes.keys()) {
            review.note("`auth.toolScopes`", known.standing(NameKind::Tool, pattern, true));
        }
        for (entry, listing) in listings().filter_map(|(slot, listing)| Some((slot.entry(), listing?))) {
            let mut own = KnownNames::default();
            let name = |tool: &Json| Some(tool.at(&["name"])?.as_str()?.into_owned());
            own.add(NameKind::Tool, listing.tools.iter().filter_map(name));
            for pattern in &entry.settings.exclude {
                review.note(
                    &format!("what `{}` excludes", entry.name),
                    own.standing(NameKind::Tool, pattern, true),
                );
            }
        }
        if plan
            .lock
            .as_ref()
            .is_some_and(|lock| lock.servers.values().any(|pins| pins.instructions.is_none()))
        {
            let advice =
                "the lock does not pin instructions and resource templates yet: run `trunkline lock`";
            review.warnings.push(advice.into());
        }
        review
    }

    /// Logs the restrictions that have no effect, unless it has before, and shows them in the status.
    pub async fn warn_of_faults(&self) {
        let faults = if self.has_restrictions() { self.review(true).await.faults } else { Vec::new() };
        let earlier = std::mem::replace(&mut *self.inner.faults.lock(), faults.clone());
        faults.iter().filter(|fault| !earlier.contains(fault)).for_each(|fault| tracing::warn!("{fault}"));
    }

    pub(crate) async fn keep_reviewing(self) {
        let mut last: Option<(u64, Instant)> = None;
        loop {
            tokio::time::sleep(LOOK_INTERVAL).await;
            let (epoch, has_faults) = (self.inner.around.epoch(), !self.inner.faults.lock().is_empty());
            let is_due =
                last.is_none_or(|(seen, at)| seen != epoch || (has_faults && at.elapsed() > RETRY_INTERVAL));
            if is_due {
                self.warn_of_faults().await;
                last = Some((epoch, Instant::now()));
            }
        }
    }

    fn has_restrictions(&self) -> bool {
        let config = self.config();
        !config.settings.rules.is_empty()
            || config.settings.auth.is_some()
            || config.servers.iter().any(|entry| !entry.settings.exclude.is_empty())
    }

    fn offered_names(&self, plan: &Plan) -> KnownNames {
        let catalogue = plan.catalogue(&self.inner.around, None, &Context::default());
        let mut known = KnownNames::default();
        for entry in &plan.config.servers {
            known.add(NameKind::Server, [entry.name.clone()].into_iter().chain(entry.settings.group.clone()));
        }
        for (kind, listed) in [(NameKind::Tool, TargetKind::Tool), (NameKind::Prompt, TargetKind::Prompt)] {
            let routes = catalogue.table(listed).listed.values();
            known.add(
                kind,
                routes.flat_map(|route| route.target.names().cloned()).chain(catalogue.withheld.clone()),
            );
            let silent = catalogue.sources.iter().filter(|source| source.listing.is_none());
            let silent = silent.flat_map(|source| source.slot.names().chain([&*source.slot.prefix]));
            let disabled = plan.upstreams.iter().filter(|it| it.is_disabled()).map(|it| it.name());
            silent.chain(disabled).for_each(|prefix| known.add_unlisted(kind, names::join(prefix, "")));
        }
        known
    }

    async fn add_users(&self, known: &mut KnownNames) {
        let keys = async { Keys::open(&self.inner.around.setup.store).await?.list().await };
        let Ok(keys) = keys.await else { return known.add_unlisted(NameKind::User, String::new()) };
        for key in keys {
            known.add(
                NameKind::User,
                key.groups.iter().map(|group| format!("group:{group}")).chain([key.name]),
            );
        }
        if self.config().settings.auth.is_some() {
            for start in ["oauth:", "oauth-client:", "group:"] {
                known.add_unlisted(NameKind::User, start.into());
            }
        }
    }
}
