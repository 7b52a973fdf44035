//! The authorization-code flow: registration, the way to the provider, and the way back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::json;
use trunkline_core::random_id;
use url::form_urlencoded;

use super::OAuthClient;
use super::challenge::Challenge;
use super::discovery::Plan;
use super::grant::{Grant, Registration};
use crate::provider::{Provider, lists, verdict};
use crate::reach::is_loopback;
use crate::web::parse_url;
use crate::{Result, failure, printable};

/// How long a registration that no token vouches for is used again.
const REGISTRATION_LIFE: Duration = Duration::from_secs(600);

/// A sign-in that waits for the person. It holds secrets: keep it from the browser.
#[derive(Serialize, Deserialize)]
pub struct Pending {
    /// Where to send the person.
    pub url: String,
    /// The `state` parameter that they will bring back.
    pub state: String,
    verifier: String,
    plan: Plan,
    client: Registration,
}

trunkline_core::opaque_debug!(Pending);

impl OAuthClient {
    /// Starts a sign-in whose redirect the caller will receive, as a web application does.
    /// `challenge` is the `WWW-Authenticate` value of the server's refusal.
    pub async fn begin(&self, redirect_uri: &str, challenge: Option<&str>) -> Result<Pending> {
        let (challenge, held) = (Challenge::parse(challenge), self.load().await?);
        let plan = self.plan(&challenge, held.as_ref()).await?;
        self.prepare(plan, redirect_uri, reusable(held, &challenge)).await
    }

    /// Completes a sign-in with the URL, or only the query, that the browser came back with.
    /// Keeps the tokens, and gives the access token.
    pub async fn finish(&self, pending: Pending, redirect: &str) -> Result<Arc<str>> {
        let code = pending.code(redirect)?;
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", &pending.verifier),
            ("redirect_uri", &pending.client.redirect_uri),
        ];
        let grant = self.request(&pending.plan, &pending.client, &fields).await?;
        self.keep(grant).await
    }

    pub(super) async fn keep(&self, grant: Grant) -> Result<Arc<str>> {
        let access = grant.access.clone();
        self.exclusively(async |this| this.save(Some(grant)).await).await.map(|()| access)
    }

    pub(super) async fn prepare(
        &self,
        plan: Plan,
        redirect_uri: &str,
        held: Option<Grant>,
    ) -> Result<Pending> {
        let (options, provider) = (&self.shared.options, &plan.provider);
        let mut url = provider.endpoint(&provider.authorization_endpoint, "authorization")?.clone();
        self.shared.provider_web.check_scheme(&url)?;
        if !lists(&provider.code_challenge_methods_supported, "S256") && !options.assume_pkce {
            let issuer = printable(&provider.issuer);
            return Err(failure(format!(
                "{issuer} does not say that it has PKCE. If it has, set `assumePkce`"
            )));
        }
        let client = self.client(provider, redirect_uri, held).await?;

        let mut scopes = plan.scopes.clone();
        // Asking for this scope alone would switch the provider's default scopes off.
        if options.offline_access && !scopes.is_empty() && lists(&provider.scopes_supported, "offline_access")
        {
            scopes.retain(|scope| scope != "offline_access");
            scopes.push("offline_access".into());
        }
        // OpenID Connect Core, section 11: `offline_access` is ignored without this prompt.
        let prompt = if scopes.iter().any(|scope| scope == "offline_access") { "consent" } else { "" };
        let (state, verifier, scope) = (random_id(), random_id() + &random_id(), scopes.join(" "));
        let code_challenge = BASE64.encode(digest(&SHA256, verifier.as_bytes()));
        let fixed = [
            ("response_type", "code"),
            ("client_id", &client.client_id),
            ("redirect_uri", redirect_uri),
            ("state", &state),
            ("code_challenge", &code_challenge),
            ("code_challenge_method", "S256"),
        ];
        let ours = [
            ("scope", &*scope),
            ("resource", plan.resource.as_deref().unwrap_or_default()),
            ("prompt", prompt),
        ];
        let given = options.parameters.iter().map(|(name, value)| (&**name, &**value));
        let mut fields = Vec::<(&str, &str)>::new();
        for field in fixed.into_iter().chain(given).chain(ours) {
            if fields.iter().all(|(name, _)| *name != field.0) {
                fields.push(field);
            }
        }
        url.query_pairs_mut().extend_pairs(fields.iter().filter(|(_, value)| !value.is_empty()));
        Ok(Pending { url: url.into(), state, verifier, plan, client })
    }

    /// Who we are to this provider, in the specification's order of preference.
    async fn client(
        &self,
        provider: &Provider,
        redirect_uri: &str,
        held: Option<Grant>,
    ) -> Result<Registration> {
        let options = &self.shared.options;
        let takes_url = provider.client_id_metadata_document_supported == Some(true);
        if let Some(id) = options.client_id.as_ref().or(options.metadata_url.as_ref().filter(|_| takes_url)) {
            return Ok(Registration {
                client_id: id.clone(),
                redirect_uri: redirect_uri.into(),
                ..Default::default()
            });
        }
        let mut recent = self.shared.registered.lock().await;
        let known = held.map(|held| (held.plan.provider.issuer, held.client)).into_iter().chain(
            recent
                .clone()
                .filter(|(made, _)| made.elapsed() < REGISTRATION_LIFE)
                .map(|(_, registered)| registered),
        );
        let fits = |(issuer, client): &(String, Registration)| {
            *issuer == provider.issuer && client.redirect_uri == redirect_uri
        };
        if let Some((_, client)) = known.into_iter().find(fits) {
            return Ok(client);
        }
        let client = self.register(provider, redirect_uri).await.map_err(|mut error| {
            error.message +=
                &format!(". Register a client that redirects to {redirect_uri}, and set `clientId`");
            error
        })?;
        *recent = Some((Instant::now(), (provider.issuer.clone(), client.clone())));
        Ok(client)
    }

    /// RFC 7591.
    async fn register(&self, provider: &Provider, redirect_uri: &str) -> Result<Registration> {
        let endpoint = provider.endpoint(&provider.registration_endpoint, "registration")?;
        let redirect = parse_url(redirect_uri, "the redirect URI")?;
        let body = json!({
            "client_name": self.shared.options.client_name,
            "application_type": if is_loopback(&redirect) && redirect.scheme() == "http" { "native" } else { "web" },
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": provider.auth_method(&["none", "client_secret_basic", "client_secret_post"]),
        });
        let response = self.shared.provider_web.send(Method::POST, endpoint, |request| {
            request.header(CONTENT_TYPE, "application/json").body(body.to_string())
        });
        match Registration::deserialize(verdict(endpoint, &response.await?, [])?) {
            Ok(client) if !client.client_id.is_empty() => {
                Ok(Registration { redirect_uri: redirect_uri.into(), ..client })
            }
            _ => Err(failure("the provider's reply to our registration holds no client id")),
        }
    }
}

/// The grant, if its registration is known to live. A provider that has forgotten a client tells only the
/// browser, so in doubt we register again.
pub(super) fn reusable(held: Option<Grant>, challenge: &Challenge) -> Option<Grant> {
    held.filter(|held| held.refresh.is_some() || challenge.wants_more_scope)
}

impl Pending {
    fn code(&self, redirect: &str) -> Result<String> {
        let get = |name| parameter(redirect, name);
        if get("state").is_none_or(|state| state != self.state) {
            return Err(failure("that redirect is not the answer to this sign-in: its `state` differs"));
        }
        // RFC 9207: checked first, for not even an error from another issuer may be shown.
        let provider = &self.plan.provider;
        let promised = provider.authorization_response_iss_parameter_supported == Some(true);
        if get("iss").map_or(promised, |issuer| issuer != provider.issuer) {
            let issuer = printable(&provider.issuer);
            return Err(failure(format!("the redirect's `iss` does not show that it came from {issuer}")));
        }
        get("code").ok_or_else(|| {
            let words = [get("error"), get("error_description")].into_iter().flatten().collect::<Vec<_>>();
            failure(format!("the provider refused the sign-in: {}", printable(&words.join(": "))))
        })
    }
}

fn parameter(redirect: &str, name: &str) -> Option<String> {
    let query =
        redirect.split_once('?').filter(|(front, _)| !front.contains('=')).map_or(redirect, |it| it.1);
    let query = query.trim().split('#').next()?;
    form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
