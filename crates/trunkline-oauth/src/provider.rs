//! An authorization server: its metadata, and how a client proves itself to it.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trunkline_core::random_id;
use trunkline_proto::RpcError;
use trunkline_secrets::{Masker, Secret};
use url::{Url, form_urlencoded};

use crate::web::{Response, Web, parse_url, shown, well_known, with_path};
use crate::{Result, failure, jose, now_ms, printable};

/// What we use of RFC 8414's metadata.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Provider {
    pub issuer: String,
    pub authorization_endpoint: Option<Url>,
    pub token_endpoint: Option<Url>,
    pub registration_endpoint: Option<Url>,
    pub revocation_endpoint: Option<Url>,
    pub introspection_endpoint: Option<Url>,
    pub jwks_uri: Option<Url>,
    pub scopes_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
    pub client_id_metadata_document_supported: Option<bool>,
}

/// A client's name and proof.
pub struct Client<'a> {
    pub id: &'a str,
    pub secret: Option<&'a str>,
    pub private_key: Option<&'a str>,
    /// The way of sending a secret that registration settled on.
    pub method: Option<&'a str>,
}

/// Why a request to the provider gave nothing.
pub struct Refusal {
    /// OAuth's `error`, if the provider gave a verdict. Without one, a later try may work.
    pub code: Option<String>,
    pub error: RpcError,
}

trunkline_core::opaque_debug!(Refusal);

impl Provider {
    /// Finds the metadata of `issuer`, trying the specification's locations in its order.
    pub async fn discover(web: &Web, issuer: &str) -> Result<Option<Self>> {
        let url = parse_url(issuer, "the issuer")?;
        let appended = format!("{}/.well-known/openid-configuration", url.path().trim_end_matches('/'));
        let mut places = vec![
            well_known(&url, "oauth-authorization-server"),
            well_known(&url, "openid-configuration"),
            with_path(&url, &appended),
        ];
        places.dedup();
        let mut outcome = Ok(None);
        for place in places {
            match web.document::<Self>(&place).await? {
                Some(found) if found.issuer == issuer => return Ok(Some(found)),
                // RFC 8414, section 3.3: such a document must not be used.
                Some(found) => {
                    let (found, issuer) = (printable(&found.issuer), printable(issuer));
                    let problem = format!("{} is for the issuer `{found}`, not `{issuer}`", shown(&place));
                    outcome = Err(failure(problem + ". If you trust the former, set `issuer` to it"));
                }
                None => {}
            }
        }
        outcome
    }

    /// [`Provider::discover`], where there must be metadata.
    pub async fn require(web: &Web, issuer: &str) -> Result<Self> {
        let missing = || failure(format!("the issuer {} publishes no OAuth metadata", printable(issuer)));
        Self::discover(web, issuer).await?.ok_or_else(missing)
    }

    /// One of the endpoints, or an error that names it.
    pub fn endpoint<'a>(&self, endpoint: &'a Option<Url>, name: &str) -> Result<&'a Url> {
        endpoint
            .as_ref()
            .ok_or_else(|| failure(format!("{} has no {name} endpoint", printable(&self.issuer))))
    }

    /// The first of `ours` that the provider takes, else RFC 8414's default.
    pub fn auth_method(&self, ours: &[&'static str]) -> &'static str {
        let taken = ours.iter().find(|method| lists(&self.token_endpoint_auth_methods_supported, method));
        taken.unwrap_or(&"client_secret_basic")
    }

    /// Posts a form as `client`.
    pub async fn post(
        &self,
        web: &Web,
        endpoint: &Url,
        client: &Client<'_>,
        fields: &[(&str, &str)],
    ) -> Result<Value, Refusal> {
        let (body, basic) = self.form(client, fields)?;
        let response = web.send(Method::POST, endpoint, |request| {
            let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(body);
            basic.iter().fold(request, |request, basic| request.header(AUTHORIZATION, basic))
        });
        let secret = |name: &str| matches!(name, "code" | "code_verifier" | "refresh_token" | "token");
        let secrets = fields.iter().filter(|(name, _)| secret(name)).map(|(_, value)| *value);
        verdict(endpoint, &response.await?, secrets.chain(client.secret))
    }

    fn form(&self, client: &Client<'_>, fields: &[(&str, &str)]) -> Result<(String, Option<String>)> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(fields);
        let method =
            client.method.unwrap_or(self.auth_method(&["client_secret_basic", "client_secret_post", "none"]));
        match (client.private_key, client.secret, method) {
            (Some(key), ..) => {
                let (id, now) = (client.id, now_ms() / 1000);
                let claims = json!({
                    "iss": id, "sub": id, "aud": self.issuer, "jti": random_id(), "iat": now, "exp": now + 120,
                });
                form.append_pair(
                    "client_assertion_type",
                    "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                );
                form.append_pair("client_assertion", &jose::sign(key, &claims)?);
            }
            (_, Some(secret), "client_secret_post") => _ = form.append_pair("client_secret", secret),
            (_, None, _) | (.., "none") => {}
            (_, Some(secret), _) => {
                // RFC 6749, section 2.3.1: each half is form-encoded first.
                let [id, secret] = [client.id, secret]
                    .map(|it| form_urlencoded::byte_serialize(it.as_bytes()).collect::<String>());
                return Ok((
                    form.finish(),
                    Some(format!("Basic {}", BASE64_STANDARD.encode(id + ":" + &secret))),
                ));
            }
        }
        Ok((form.append_pair("client_id", client.id).finish(), None))
    }
}

/// Reads a reply to a POST. A provider may quote what it was sent, so `secrets` are masked in the error.
pub fn verdict<'a>(
    endpoint: &Url,
    response: &Response,
    secrets: impl IntoIterator<Item = &'a str>,
) -> Result<Value, Refusal> {
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    // GitHub reports errors with status 200.
    let code = body["error"].as_str();
    if response.status.is_success() && code.is_none() {
        return Ok(body);
    }
    let words =
        format!("{} {}", code.unwrap_or_default(), body["error_description"].as_str().unwrap_or_default());
    let words = Masker::new(secrets.into_iter().map(|it| Secret::anywhere("secret", it))).text(&words);
    let message = format!("{} answered {} {}", shown(endpoint), response.status, printable(&words));
    let is_final = matches!(response.status.as_u16(), 200 | 400 | 401 | 403);
    Err(Refusal { code: code.filter(|_| is_final).map(Into::into), error: failure(message.trim_end()) })
}

pub fn lists(list: &Option<Vec<String>>, item: &str) -> bool {
    list.iter().flatten().any(|listed| listed == item)
}

impl From<RpcError> for Refusal {
    fn from(error: RpcError) -> Self {
        Self { code: None, error }
    }
}

impl From<Refusal> for RpcError {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}
