//! Tokens: getting, keeping, renewing and revoking them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::OAuthClient;
use super::discovery::Plan;
use crate::provider::{Client, Refusal};
use crate::{Result, failure, now_ms};

/// A token is renewed this long before its end, or after nine tenths of a shorter life.
const EARLY_MS: u64 = 60_000;

/// What a [`TokenStore`](super::TokenStore) holds.
#[derive(Serialize, Deserialize)]
enum Stored {
    #[serde(rename = "1")]
    First(Grant),
}

/// A sign-in's tokens, and all that is needed to renew them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    pub plan: Plan,
    pub client: Registration,
    pub access: Arc<str>,
    pub refresh: Option<String>,
    pub obtained_ms: u64,
    pub expires_ms: Option<u64>,
    /// Whether `access` came from a renewal.
    pub renewed: bool,
}

/// Who we are to a provider. A secret from the options is not copied here, so that it can be changed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Registration {
    pub client_id: String,
    pub client_secret: Option<String>,
    pub token_endpoint_auth_method: Option<String>,
    pub redirect_uri: String,
}

impl Grant {
    pub fn has_expired(&self) -> bool {
        self.expires_ms.is_some_and(|end| end <= now_ms())
    }

    /// When to renew.
    pub fn due_ms(&self) -> u64 {
        self.expires_ms.map_or(u64::MAX, |end| end - EARLY_MS.min(end.saturating_sub(self.obtained_ms) / 10))
    }
}

impl OAuthClient {
    pub(super) async fn load(&self) -> Result<Option<Grant>> {
        match self.store.load().await?.map(|text| serde_json::from_str(&text)) {
            None => Ok(None),
            Some(Ok(Stored::First(grant))) => Ok(Some(grant)),
            Some(Err(_)) => {
                Err(failure("the stored tokens are damaged, or from a later version: sign out, then in"))
            }
        }
    }

    pub(super) async fn save(&self, grant: Option<Grant>) -> Result<()> {
        let text =
            grant.map(|grant| serde_json::to_string(&Stored::First(grant))).transpose().map_err(failure)?;
        let saved = self.store.save(text).await;
        self.forget_current();
        saved
    }

    /// Runs `work` as the tokens' only writer. It runs to its end even if the caller is dropped, or a
    /// refresh token that was already spent would stay stored.
    pub(super) async fn exclusively<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        &self,
        work: impl FnOnce(Self) -> F + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        let task = tokio::spawn(async move {
            let mut outcome = Err(failure("the token store did not run the work that it was given"));
            this.store.exclusively(Box::pin(async { outcome = work(this.clone()).await })).await?;
            outcome
        });
        task.await.map_err(failure)?
    }

    /// Replaces the token `stale`, unless someone else already has. Gives the grant as it then stands.
    pub(super) async fn renew(&self, stale: Arc<str>) -> Result<Option<Grant>> {
        self.exclusively(async move |this| {
            let held = match this.load().await? {
                Some(held) if held.access == stale => held,
                other => return Ok(other),
            };
            let attempt = match &held.refresh {
                _ if this.shared.options.machine => this.request_as_machine(&held.plan).await,
                Some(token) => {
                    let fields = [("grant_type", "refresh_token"), ("refresh_token", token)];
                    this.request(&held.plan, &held.client, &fields).await
                }
                None => return Ok(Some(held)),
            };
            let next = match attempt {
                Ok(new) => Grant { refresh: new.refresh.clone().or(held.refresh), renewed: true, ..new },
                Err(Refusal { code: Some(code), .. }) if this.is_dead(&held, &code) => {
                    match this.load().await? {
                        Some(now) if now.refresh == held.refresh => Grant { refresh: None, ..now },
                        // Our turn lapsed, and another process won.
                        other => return Ok(other),
                    }
                }
                Err(refusal) => return Err(refusal.error),
            };
            this.save(Some(next.clone())).await?;
            Ok(Some(next))
        })
        .await
    }

    /// Whether `code` means that the refresh token will never work again.
    /// A configured client that is refused has a wrong secret, which can be put right.
    fn is_dead(&self, held: &Grant, code: &str) -> bool {
        held.refresh.is_some()
            && match code {
                "invalid_grant" | "bad_refresh_token" => true,
                "invalid_client" | "unauthorized_client" => self.shared.options.client_id.is_none(),
                _ => false,
            }
    }

    pub(super) async fn request_as_machine(&self, plan: &Plan) -> Result<Grant, Refusal> {
        let options = &self.shared.options;
        let client =
            Registration { client_id: options.client_id.clone().unwrap_or_default(), ..Default::default() };
        let scope = plan.scopes.join(" ");
        let mut fields = vec![("grant_type", "client_credentials"), ("scope", &scope)];
        fields.extend(options.parameters.iter().map(|(name, value)| (&**name, &**value)));
        self.request(plan, &client, &fields).await
    }

    /// Asks the token endpoint.
    pub(super) async fn request(
        &self,
        plan: &Plan,
        client: &Registration,
        fields: &[(&str, &str)],
    ) -> Result<Grant, Refusal> {
        let provider = &plan.provider;
        let endpoint = provider.endpoint(&provider.token_endpoint, "token")?;
        let mut fields = [fields, &[("resource", plan.resource.as_deref().unwrap_or_default())]].concat();
        fields.retain(|(_, value)| !value.is_empty());
        let obtained_ms = now_ms();
        let reply = provider.post(&self.shared.provider_web, endpoint, &self.proof(client), &fields).await?;
        let text = |name: &str| reply[name].as_str().filter(|text| !text.is_empty());
        let access = text("access_token")
            .filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()))
            .filter(|_| !text("token_type").is_some_and(|kind| kind.eq_ignore_ascii_case("dpop")))
            .ok_or_else(|| failure("the provider's reply holds no bearer token"))?;
        let seconds = match &reply["expires_in"] {
            Value::String(number) => number.parse().ok(),
            number => number.as_f64(),
        };
        Ok(Grant {
            plan: plan.clone(),
            client: client.clone(),
            access: access.into(),
            refresh: text("refresh_token").map(Into::into),
            obtained_ms,
            expires_ms: seconds
                .filter(|it| *it > 0.0)
                .map(|it| obtained_ms.saturating_add((it * 1e3) as u64)),
            renewed: false,
        })
    }

    /// Forgets the tokens, and asks the provider to revoke them (RFC 7009). Says whether there were any.
    ///
    /// They are forgotten even if the provider cannot be told, which is then the error.
    pub async fn sign_out(&self) -> Result<bool> {
        let forgotten = self.exclusively(async |this| {
            let held = this.load().await.unwrap_or_default();
            this.save(None).await.map(|()| held)
        });
        let Some(Grant { plan: Plan { provider, .. }, client, access, refresh, .. }) = forgotten.await?
        else {
            return Ok(false);
        };
        let Some(endpoint) = &provider.revocation_endpoint else { return Ok(true) };
        let tokens =
            refresh.iter().map(|token| (&**token, "refresh_token")).chain([(&*access, "access_token")]);
        for (token, kind) in tokens {
            let fields = [("token", token), ("token_type_hint", kind)];
            match provider.post(&self.shared.provider_web, endpoint, &self.proof(&client), &fields).await {
                // Self-contained access tokens cannot be revoked, and run out by themselves.
                Err(refusal) if refusal.code.as_deref() != Some("unsupported_token_type") => {
                    return Err(refusal.error.about("the tokens are forgotten, but were not revoked"));
                }
                _ => {}
            }
        }
        Ok(true)
    }

    fn proof<'a>(&'a self, client: &'a Registration) -> Client<'a> {
        let (options, id) = (&self.shared.options, &client.client_id);
        let own = [&options.client_id, &options.metadata_url].iter().any(|ours| ours.as_ref() == Some(id));
        Client {
            id,
            secret: if own { &options.client_secret } else { &client.client_secret }.as_deref(),
            private_key: options.private_key.as_deref().filter(|_| own),
            method: client.token_endpoint_auth_method.as_deref(),
        }
    }
}
