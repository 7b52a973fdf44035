//! The secrets that a gateway or a server knows, and keeps out of what it passes on.

mod layer;
mod messages;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use trunkline_config::Config;
use trunkline_core::{Target, TargetKind, User};
use trunkline_proto::{Request, RpcError};
use trunkline_secrets::{MARKER, Masker, Secret};

pub(crate) use self::layer::Masking;
pub use self::messages::{mask_members, mask_notices, mask_reply, may_hold_secrets};

/// How many of a user's secrets for one server are kept. Tokens are renewed, and the last few may still work.
const MAX_LEARNED: usize = 32;

/// A config's secrets, and each user's own values and tokens for its servers.
#[derive(Default)]
pub struct KnownSecrets(RwLock<Known>);

#[derive(Default)]
struct Known {
    config: Arc<Config>,
    /// This process's own, which outlast a reload.
    own: Vec<Secret>,
    general: Arc<Maskers>,
    by_user: HashMap<String, Personal>,
    for_everybody: OnceLock<Arc<Masker>>,
}

#[derive(Default)]
struct Personal {
    /// By server, the oldest first.
    secrets: HashMap<String, Vec<Secret>>,
    maskers: OnceLock<Arc<Maskers>>,
}

struct Maskers {
    results: Arc<Masker>,
    /// Finds what may not be sent on: the distinct secrets, and the marker.
    arguments: Masker,
}

impl Default for Maskers {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl Maskers {
    fn new(secrets: Vec<Secret>) -> Self {
        let distinct = secrets.iter().filter(|secret| secret.is_distinct()).cloned();
        let arguments = Masker::new(distinct.chain([Secret::marker()]));
        Self { arguments, results: Masker::new(secrets).into() }
    }
}

impl Known {
    fn with_general<'a>(&self, personal: impl Iterator<Item = &'a Personal>) -> Vec<Secret> {
        let personal = personal.flat_map(|user| user.secrets.values().flatten());
        personal.cloned().chain(self.general.results.secrets().iter().cloned()).collect()
    }

    fn maskers(&self, user: &str) -> &Arc<Maskers> {
        let Some(personal) = self.by_user.get(user) else { return &self.general };
        personal.maskers.get_or_init(|| Maskers::new(self.with_general([personal].into_iter())).into())
    }

    fn rebuild(&mut self) {
        let listed = listed(&self.config).map(|text| Secret::anywhere("secret", text));
        let general = self.config.secrets.iter().chain(&self.own).cloned().chain(listed);
        self.general = Maskers::new(general.collect()).into();
        self.by_user.values_mut().for_each(|personal| _ = personal.maskers.take());
        self.for_everybody.take();
    }

    /// Whether the server behind `target` has this value already.
    fn is_held(&self, value: &str, user: &User, target: &Target) -> bool {
        let entries =
            self.config.servers.iter().filter(|entry| target.servers().any(|name| *name == entry.name));
        let given = entries.flat_map(|entry| &entry.launch).flat_map(|launch| launch.texts());
        let personal = self.by_user.get(&user.name);
        let learned = target.servers().filter_map(|server| personal?.secrets.get(server)).flatten();
        let masker = Masker::new([Secret::anywhere("", value)]);
        given.chain(learned.map(Secret::value)).any(|text| !masker.found_in(text).is_empty())
    }
}

/// What `untrusted.secrets` lists. It is masked, and is any server's to receive.
fn listed(config: &Config) -> impl Iterator<Item = &str> {
    config.settings.all_untrusted().flat_map(|it| &it.secrets).map(|secret| secret.0.as_str())
}

impl KnownSecrets {
    pub(crate) fn configure(&self, config: Arc<Config>) {
        let mut known = self.0.write();
        known.config = config;
        known.rebuild();
    }

    /// Adds secrets of this process's own, such as the tokens that it accepts.
    pub fn add(&self, secrets: impl IntoIterator<Item = Secret>) {
        let mut known = self.0.write();
        known.own.extend(secrets);
        known.rebuild();
    }

    /// Notes secrets that `server` is given on behalf of `user`.
    pub fn learn(&self, user: &str, server: &str, secrets: &[Secret]) {
        if secrets.is_empty() {
            return;
        }
        let known = &mut *self.0.write();
        let personal = known.by_user.entry(user.into()).or_default();
        let held = personal.secrets.entry(server.into()).or_default();
        held.retain(|earlier| !secrets.contains(earlier));
        held.drain(..held.len().saturating_sub(MAX_LEARNED));
        held.extend_from_slice(secrets);
        personal.maskers.take();
        known.for_everybody.take();
    }

    /// Masks all that a server which works for `user` could know.
    pub fn masker(&self, user: &str) -> Arc<Masker> {
        self.0.read().maskers(user).results.clone()
    }

    /// Masks the secrets of every user.
    pub fn masker_for_everybody(&self) -> Arc<Masker> {
        let known = self.0.read();
        known
            .for_everybody
            .get_or_init(|| Masker::new(known.with_general(known.by_user.values())).into())
            .clone()
    }

    /// Refuses a request that would write a marker over a secret, or give a server a secret that is not its own.
    pub(crate) fn check_request(
        &self,
        user: &User,
        target: &Target,
        request: &Request,
    ) -> Result<(), RpcError> {
        let maskers = self.0.read().maskers(&user.name).clone();
        // Answers are a person's or a model's, and state is the server's own.
        let sent = request
            .params
            .iter()
            .filter(|(key, _)| !matches!(*key, "name" | "inputResponses" | "requestState"));
        let suspects = sent.filter(|(_, value)| maskers.arguments.suspects(value.as_bytes()));
        for secret in suspects.flat_map(|(_, value)| maskers.arguments.found_in(value.text())) {
            let (known, value) = (self.0.read(), secret.value());
            let why = match value == MARKER {
                // A listed URI may be masked, and reading it damages nothing.
                true if target.kind == TargetKind::Resource => continue,
                true => format!(
                    "its arguments hold `{MARKER}...]`, which stands for a secret that you were not shown. \
                     Writing it would destroy that secret: change only the text around it"
                ),
                false
                    if listed(&known.config).any(|it| it == value) || known.is_held(value, user, target) =>
                {
                    continue;
                }
                false => format!(
                    "its arguments hold the secret {}, which the server `{}` is not given in the config",
                    secret.name(),
                    target.server
                ),
            };
            return Err(RpcError::denied(format_args!(
                "{} is refused: {why}",
                maskers.results.text(&target.name)
            )));
        }
        Ok(())
    }
}
