//! The server's side: who holds a token, and what to tell those who hold none.

mod claims;
mod issuer;
mod options;
mod scopes;
mod verified;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header;
use axum::routing::get;
pub use options::ResourceOptions;
use serde_json::json;
use trunkline_core::{Authenticator, BoxFuture, User};
use trunkline_proto::RpcError;

use self::claims::Source;
use self::issuer::Issuer;
use self::verified::Verified;
use crate::jose::Jwt;
use crate::web::{parse_url, well_known};
use crate::{Result, now_ms};

const METADATA: &str = "oauth-protected-resource";
const MAX_TOKEN_BYTES: usize = 16 << 10;
/// How long a checked signature is believed, and so how soon a withdrawn key stops working.
const JWT_TRUST: Duration = Duration::from_secs(300);
/// How long the provider's word on an opaque token is believed.
const INTROSPECTION_TRUST: Duration = Duration::from_secs(30);

/// Accepts the access tokens of one identity provider. Clones share what they have learnt.
#[derive(Clone)]
pub struct ResourceServer(Arc<Inner>);

trunkline_core::opaque_debug!(ResourceServer);

struct Inner {
    options: ResourceOptions,
    metadata_url: String,
    issuer: Issuer,
    verified: Verified,
}

impl ResourceServer {
    /// Checks the options. The provider is not contacted until a token comes.
    pub fn new(options: ResourceOptions) -> Result<Self> {
        let metadata_url = well_known(&parse_url(&options.resource, "the resource")?, METADATA).into();
        let issuer = Issuer::new(&options.issuer)?;
        Ok(Self(Arc::new(Inner { options, metadata_url, issuer, verified: Verified::default() })))
    }

    /// Serves the protected-resource metadata (RFC 9728). Merge it at the root, where it needs no token.
    pub fn router(&self) -> Router {
        let options = &self.0.options;
        let mut metadata = json!({
            "resource": options.resource,
            "authorization_servers": [options.issuer],
            "bearer_methods_supported": ["header"],
        });
        if !options.scopes.is_empty() {
            metadata["scopes_supported"] = json!(options.scopes);
        }
        // The document is public, and clients that run in a browser must read it too.
        let headers =
            [(header::CONTENT_TYPE, "application/json"), (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")];
        let document = get((headers, metadata.to_string()));
        let root = format!("/.well-known/{METADATA}");
        Router::new().route(&root, document.clone()).route(&format!("{root}/{{*path}}"), document)
    }

    /// The 401 for a request without a token or, given the reason, with a bad one.
    pub fn unauthorized(&self, reason: Option<&str>) -> RpcError {
        let scopes = self.0.options.scopes.join(" ");
        let challenge = self.challenge(reason.map(|_| "invalid_token"), &scopes);
        RpcError::denied(reason.unwrap_or("this server needs a bearer token"))
            .with_status(401)
            .with_challenge(challenge)
    }

    /// The 403 names all that is needed, so that one more sign-in is enough.
    fn require<'a>(
        &'a self,
        held: &[String],
        needed: impl Iterator<Item = &'a String> + Clone,
    ) -> Result<()> {
        if needed.clone().all(|scope| held.contains(scope)) {
            return Ok(());
        }
        let mut all: Vec<&str> = self.0.options.scopes.iter().chain(needed).map(String::as_str).collect();
        all.sort_unstable();
        all.dedup();
        let all = all.join(" ");
        let challenge = self.challenge(Some("insufficient_scope"), &all);
        Err(RpcError::denied(format!("the token needs these scopes: {all}"))
            .with_status(403)
            .with_challenge(challenge))
    }

    fn challenge(&self, error: Option<&str>, scopes: &str) -> String {
        let fields = [
            ("error", error.unwrap_or_default()),
            ("scope", scopes),
            ("resource_metadata", &self.0.metadata_url),
        ];
        let quoted = fields.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| {
            format!(
                "{name}=\"{}\"",
                value.replace(|it: char| matches!(it, '"' | '\\') || it.is_control(), "")
            )
        });
        format!("Bearer {}", quoted.collect::<Vec<_>>().join(", "))
    }

    async fn check(&self, token: &str) -> Result<Arc<User>> {
        let Inner { options, issuer, verified, .. } = &*self.0;
        let refuse = |reason| {
            verified.remove(token);
            self.unauthorized(Some(reason))
        };
        // Not a 401, which would have clients throw good tokens away. The cause is not a stranger's to see.
        let unavailable = |error: RpcError| {
            tracing::debug!("a token cannot be checked: {error}");
            RpcError::internal("the identity provider cannot be asked about the token: try again")
                .with_status(503)
        };
        if token.is_empty() || token.len() > MAX_TOKEN_BYTES {
            return Err(refuse("the token is empty, or longer than 16 KiB"));
        }
        let (claims, source, trust) = match (Jwt::parse(token), &options.introspection) {
            (Some(jwt), _) => {
                let claims = issuer.verify(&jwt).await.map_err(unavailable)?;
                (
                    claims.ok_or_else(|| refuse("the token is not signed by our provider"))?,
                    if jwt.header.is_of_access_token() { Source::AccessJwt } else { Source::Jwt },
                    JWT_TRUST,
                )
            }
            (None, Some((id, secret))) => {
                let claims = issuer.introspect(token, id, secret).await.map_err(unavailable)?;
                (claims, Source::Introspection, INTROSPECTION_TRUST)
            }
            (None, None) => return Err(refuse("the token is not known")),
        };
        let (user, expires_ms) = claims::read(&claims, source, options, now_ms()).map_err(refuse)?;
        self.require(user.scopes.as_deref().unwrap_or_default(), options.scopes.iter())?;
        Ok(verified.insert(token, user, expires_ms, trust))
    }
}

impl Authenticator for ResourceServer {
    fn authenticate<'a>(&'a self, bearer: Option<&'a str>) -> BoxFuture<'a, Result<Arc<User>>> {
        match bearer.map(|token| (token, self.0.verified.get(token))) {
            Some((token, None)) => Box::pin(self.check(token)),
            Some((_, Some(user))) => Box::pin(std::future::ready(Ok(user))),
            None => Box::pin(std::future::ready(Err(self.unauthorized(None)))),
        }
    }
}
