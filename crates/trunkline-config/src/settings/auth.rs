//! Settings for OAuth, towards servers and towards callers.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Hidden;

section! {
    /// How to sign in to a server. Most need none of this.
    pub struct OAuthSettings {
        /// The id of a client that you registered with the provider.
        pub client_id: Option<String>,
        /// That client's secret. It needs `issuer`.
        pub client_secret: Option<Hidden>,
        /// That client's private key in PEM, as from `${file:key.pem}`, instead of a secret.
        pub private_key: Option<Hidden>,
        /// The https URL of a client metadata document that you publish.
        pub client_metadata_url: Option<String>,
        /// The provider to use, whichever the server names. It may be on a private network.
        pub issuer: Option<String>,
        /// Sign in as the client itself, with no person. All users then reach the server as that client.
        pub client_credentials: bool,
        /// The scopes to ask for at first, instead of those that the server suggests.
        pub scopes: Option<Vec<String>>,
        /// The `resource` parameter, instead of the server's URL. `""` sends none.
        pub resource: Option<String>,
        /// More parameters for the authorization request. `""` leaves out one of ours.
        pub parameters: IndexMap<String, String>,
        /// The loopback URL that `trunkline login` listens at, if the provider accepts only one.
        pub redirect_uri: Option<String>,
        /// Go on with a provider that has PKCE but does not say so.
        pub assume_pkce: bool,
    }
}

section! {
    /// The identity provider whose access tokens the gateway accepts.
    pub struct AuthSettings {
        /// The provider, exactly as its tokens name it. Required.
        pub issuer: String,
        /// A token must be for one of these. The default is the gateway's public URL, with `/mcp`.
        pub audiences: Vec<String>,
        /// The claim that names the user, who is `oauth:` and its value in rules and the audit log.
        pub user_claim: String = "sub".into(),
        /// The claim that lists the user's groups. Dots lead into objects.
        pub groups_claim: String = "groups".into(),
        /// Members of these groups may approve, block and read the audit log.
        pub admin_groups: Vec<String>,
        /// The scopes that every request needs.
        pub scopes: Vec<String>,
        /// The scopes that tools need, by name. `*` matches any text, and every match counts.
        pub tool_scopes: IndexMap<String, Vec<String>>,
        /// Broad scopes, each with the narrower ones that it includes.
        pub implied_scopes: IndexMap<String, Vec<String>>,
        /// Ask the provider about tokens that are not JWTs. It needs `client`'s id and secret.
        pub introspect: bool,
        /// The gateway as the provider's client: for `introspect`, and to know who opens a sign-in link.
        pub client: OAuthSettings,
    }
}
