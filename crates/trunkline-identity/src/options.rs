//! From a config's settings to the options of the OAuth library.

use trunkline_config::settings::{AuthSettings, OAuthSettings};
use trunkline_oauth::{ClientOptions, ResourceOptions};
use trunkline_proto::RpcError;

use crate::Result;

pub fn client(settings: &OAuthSettings) -> ClientOptions {
    let (settings, mut options) = (settings.clone(), ClientOptions::default());
    options.client_id = settings.client_id;
    options.client_secret = settings.client_secret.map(|secret| secret.0);
    options.private_key = settings.private_key.map(|key| key.0);
    options.metadata_url = settings.client_metadata_url;
    options.issuer = settings.issuer;
    options.machine = settings.client_credentials;
    options.scopes = settings.scopes;
    options.resource = settings.resource;
    options.parameters = settings.parameters.into_iter().collect();
    options.redirect_uri = settings.redirect_uri;
    options.assume_pkce = settings.assume_pkce;
    options
}

/// The gateway as a client of its own provider, which gets a token only to see whose it is.
pub fn own_client(settings: &AuthSettings, resource: &str) -> ClientOptions {
    let mut options = client(&settings.client);
    let scopes = if settings.scopes.is_empty() { vec!["openid".into()] } else { settings.scopes.clone() };
    options.issuer = Some(settings.issuer.clone());
    options.resource.get_or_insert_with(|| resource.into());
    options.scopes.get_or_insert(scopes);
    options.offline_access = false;
    options
}

pub fn resource(settings: &AuthSettings, resource: &str) -> Result<ResourceOptions> {
    let settings = settings.clone();
    let mut options = ResourceOptions::new(settings.issuer, resource);
    if !settings.audiences.is_empty() {
        options.audiences = settings.audiences;
    }
    options.user_claim = settings.user_claim;
    options.groups_claim = settings.groups_claim;
    options.admin_groups = settings.admin_groups;
    options.scopes = settings.scopes;
    options.implied_scopes = settings.implied_scopes.into_iter().collect();
    if settings.introspect {
        let proof = settings.client.client_id.zip(settings.client.client_secret.map(|secret| secret.0));
        let missing =
            || RpcError::invalid_params("`introspect` needs `client.clientId` and `client.clientSecret`");
        options.introspection = Some(proof.ok_or_else(missing)?);
    }
    Ok(options)
}
