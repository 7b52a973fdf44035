//! One check for every kind of bearer token.

use std::future::ready;
use std::sync::Arc;

use subtle::ConstantTimeEq;
use trunkline_config::settings::AuthSettings;
use trunkline_core::{Authenticator, BoxFuture, Layer, User};
use trunkline_oauth::{OAuthClient, ResourceServer};
use trunkline_proto::RpcError;
use trunkline_secrets::Secret;
use trunkline_store::Store;
use url::Url;

use crate::keyring::Keyring;
use crate::{OwnToken, Result, keys, options, token};

const SHORTEST_SAFE_TOKEN: usize = 16;

/// Knows a gateway's callers: by its own tokens, by a named key, or by an identity provider's token.
pub struct Gate {
    own_tokens: Vec<(OwnToken, String, Arc<User>)>,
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
        let (caller, admin) = (OwnToken::Caller.agreed(store).await?, OwnToken::Admin.agreed(store).await?);
        if caller == admin {
            return Err(RpcError::invalid_params(
                "TRUNKLINE_ADMIN_TOKEN must differ from the token that agents get, or they could approve their own calls",
            ));
        }
        let local = User::clone(&User::local());
        let administrator = User { credential: Some(OwnToken::Admin.file_name().into()), ..local.clone() };
        let own_tokens = vec![
            (OwnToken::Caller, caller, User { is_admin: false, ..local }.into()),
            (OwnToken::Admin, admin, administrator.into()),
        ];
        Ok(Arc::new(Self { own_tokens, keyring: Keyring::open(store).await?, public_url, oauth }))
    }

    /// The gateway's own tokens. A server that can read the state folder must not hand them to a model.
    pub fn secrets(&self) -> impl Iterator<Item = Secret> {
        self.own_tokens.iter().map(|(own, token, _)| Secret::new(own.variable(), token))
    }

    /// One of the gateway's own tokens that is short enough to be guessed.
    pub fn guessable_token(&self) -> Option<OwnToken> {
        self.own_tokens.iter().find(|(_, token, _)| token.len() < SHORTEST_SAFE_TOKEN).map(|(own, ..)| *own)
    }

    /// Whether the key with which a user showed who they are is still theirs. The store is asked.
    pub(crate) async fn has_key(&self, user: &str, credential: &str) -> Result<bool> {
        self.keyring.update().await?;
        Ok(self.keyring.has(user, credential))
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
        let is_it = |own: &str| bearer.is_some_and(|token| token.as_bytes().ct_eq(own.as_bytes()).into());
        let user = match (bearer, &self.oauth) {
            (None, _) => Err(self.refusal(None)),
            _ if let Some((.., user)) = self.own_tokens.iter().find(|(_, own, _)| is_it(own)) => {
                Ok(user.clone())
            }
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
