//! What we ask the identity provider: its keys, and its word on opaque tokens.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::jose::{Jwk, Jwt};
use crate::provider::{Client, Provider};
use crate::web::{Web, parse_url, shown};
use crate::{Result, failure};

/// How long fetched keys are believed.
const KEY_LIFE: Duration = Duration::from_secs(300);
/// The least time between fetches, however many unknown keys are shown to us.
const PAUSE: Duration = Duration::from_secs(2);
const MAX_INTROSPECTIONS: usize = 256;

pub struct Issuer {
    name: String,
    web: Web,
    known: Mutex<Option<Arc<Published>>>,
    /// When the last fetch ended, and how. Locked during a fetch.
    last_fetch: tokio::sync::Mutex<Option<(Instant, Result<Arc<Published>>)>>,
    introspections: Semaphore,
}

struct Published {
    provider: Provider,
    keys: Vec<Jwk>,
    fetched: Instant,
}

impl Issuer {
    pub fn new(name: &str) -> Result<Self> {
        let url = parse_url(name, "`issuer`")?;
        let web = Web::new(url.clone(), None)?;
        web.check_scheme(&url)?;
        let introspections = Semaphore::new(MAX_INTROSPECTIONS);
        Ok(Self {
            name: name.into(),
            web,
            known: Mutex::default(),
            last_fetch: Default::default(),
            introspections,
        })
    }

    /// The claims, if the provider signed them. A signature that we cannot place may be from a new key.
    pub async fn verify(&self, jwt: &Jwt<'_>) -> Result<Option<Value>> {
        match self.known().and_then(|known| jwt.verify(&known.keys)) {
            Some(claims) => Ok(Some(claims)),
            None => Ok(jwt.verify(&self.fetch().await?.keys)),
        }
    }

    /// RFC 7662.
    pub async fn introspect(&self, token: &str, id: &str, secret: &str) -> Result<Value> {
        let busy = |_| failure(format!("{MAX_INTROSPECTIONS} tokens are already being looked up"));
        let _place = self.introspections.try_acquire().map_err(busy)?;
        let published = match self.known() {
            Some(known) => known,
            None => self.fetch().await?,
        };
        let provider = &published.provider;
        let endpoint = provider.endpoint(&provider.introspection_endpoint, "introspection")?;
        let client = Client { id, secret: Some(secret), private_key: None, method: None };
        let fields = [("token", token), ("token_type_hint", "access_token")];
        Ok(provider.post(&self.web, endpoint, &client, &fields).await?)
    }

    fn known(&self) -> Option<Arc<Published>> {
        self.known.lock().clone().filter(|known| known.fetched.elapsed() < KEY_LIFE)
    }

    async fn fetch(&self) -> Result<Arc<Published>> {
        let mut last = self.last_fetch.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(ended, _)| ended.elapsed() < PAUSE) {
            return outcome.clone();
        }
        let outcome = self.download().await.map(Arc::new);
        match &outcome {
            Ok(published) => *self.known.lock() = Some(published.clone()),
            Err(error) => tracing::warn!("the identity provider's keys cannot be fetched: {error}"),
        }
        *last = Some((Instant::now(), outcome.clone()));
        outcome
    }

    async fn download(&self) -> Result<Published> {
        let provider = Provider::require(&self.web, &self.name).await?;
        let mut keys = Vec::new();
        if let Some(url) = &provider.jwks_uri {
            let set = self.web.document::<Value>(url).await?;
            let set = set.ok_or_else(|| failure(format!("{} holds no keys", shown(url))))?;
            // A key of a kind that we cannot read costs only itself.
            keys.extend(
                set["keys"].as_array().into_iter().flatten().filter_map(|key| Jwk::deserialize(key).ok()),
            );
        }
        Ok(Published { provider, keys, fetched: Instant::now() })
    }
}
