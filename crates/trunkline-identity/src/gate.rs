//! One check for every kind of bearer token.

use std::future::ready;
use std::sync::Arc;

use subtle::ConstantTimeEq;
use trunkline_config::settings::AuthSettings;
use trunkline_core::{Authenticator, BoxFuture, Layer, User};
use trunkline_oauth::{OAuthClient, ResourceServer};
use trunkline_proto::RpcError;
use trunkline_store::Store;
use url::Url;

use crate::keyring::Keyring;
use crate::{Result, keys, options, token};

/// Knows a gateway's callers: by its own token, by a named key, or by an identity provider's token.
pub struct Gate {
    own_token: String,
    keyring: Arc<Keyring>,
    pub(crate) public_url: Url,
    pub(crate) oauth: Option<OAuth>,
}

pub(crate) struct OAuth {
    pub server: ResourceServer,
    /// Finds out who is at a browser.
    pub client: OAuthClient,
    tool_scopes: Option<Arc<dyn Layer>>,
}

impl Gate {
    /// `public_url` is where browsers and clients reach the gateway, without `/mcp`.
    pub async fn open(store: &Store, auth: Option<&AuthSettings>, public_url: &str) -> Result<Arc<Self>> {
        let public_url = Url::parse(&format!("{}/", public_url.trim_end_matches('/')))
            .ok()
            .filter(|url| {
                matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
            })
            .ok_or_else(|| RpcError::invalid_params("the public URL must be like https://mcp.example.com"))?;
        let oauth = auth.map(|auth| OAuth::new(auth, &format!("{public_url}mcp")));
        let oauth = oauth.transpose().map_err(|error| RpcError::invalid_params(error).about("auth"))?;
        let (own_token, keyring) = (token::agreed(store).await?, Keyring::open(store).await?);
        Ok(Arc::new(Self { own_token, keyring, public_url, oauth }))
    }

    /// The layer that checks `toolScopes`, if there are any.
    pub fn layer(&self) -> Option<Arc<dyn Layer>> {
        self.oauth.as_ref()?.tool_scopes.clone()
    }

    fn refusal(&self, reason: Option<&str>) -> RpcError {
        match (&self.oauth, reason) {
            (Some(oauth), _) => oauth.server.unauthorized(reason),
            (None, Some(reason)) => {
                RpcError::denied(reason).with_status(401).with_challenge("Bearer error=\"invalid_token\"")
            }
            (None, None) => {
                RpcError::denied("send the gateway's token or a key, as `Authorization: Bearer ...`")
                    .with_status(401)
                    .with_challenge("Bearer realm=\"trunkline\"")
            }
        }
    }

    /// A key that is not in memory may have been added a moment ago, and one that is may have been revoked unseen.
    async fn find_in_store(&self, secret: &str) -> Result<Arc<User>> {
        let away = |_| RpcError::internal("keys cannot be checked while the store is away").with_status(503);
        self.keyring.update().await.map_err(away)?;
        self.keyring.find(secret).ok_or_else(|| self.refusal(Some("the key is unknown, revoked or expired")))
    }
}

impl OAuth {
    fn new(settings: &AuthSettings, resource: &str) -> Result<Self> {
        let server = ResourceServer::new(options::resource(settings, resource)?)?;
        let tool_scopes = (!settings.tool_scopes.is_empty())
            .then(|| Arc::new(server.tool_scopes(settings.tool_scopes.clone())) as Arc<dyn Layer>);
        Ok(Self {
            client: OAuthClient::new(resource, options::own_client(settings, resource))?,
            server,
            tool_scopes,
        })
    }
}

impl Authenticator for Gate {
    fn authenticate<'a>(&'a self, bearer: Option<&'a str>) -> BoxFuture<'a, Result<Arc<User>>> {
        let user = match (bearer, &self.oauth) {
            (None, _) => Err(self.refusal(None)),
            (Some(token), _) if token.as_bytes().ct_eq(self.own_token.as_bytes()).into() => Ok(User::local()),
            (Some(key), _) if key.starts_with(keys::PREFIX) => match self.keyring.find_if_current(key) {
                Some(user) => Ok(user),
                None => return Box::pin(self.find_in_store(key)),
            },
            (Some(token), Some(oauth)) if !token.starts_with(token::PREFIX) => {
                return oauth.server.authenticate(bearer);
            }
            (Some(_), _) => Err(self.refusal(Some("the token is not known"))),
        };
        Box::pin(ready(user))
    }
}
