/// How to sign in to a server. The default finds everything out, and registers by itself.
#[derive(Clone)]
#[non_exhaustive]
pub struct ClientOptions {
    /// What the provider's consent page calls us, if we register.
    pub client_name: String,
    /// The id of a client that was registered beforehand.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// That client's private key in PEM, for `private_key_jwt`.
    pub private_key: Option<String>,
    /// The https URL of our client metadata document, for providers that take it as a client id.
    pub metadata_url: Option<String>,
    /// The provider to use, whichever the server names. It may be on a private network.
    pub issuer: Option<String>,
    /// Act as a machine, with client credentials and no person.
    pub machine: bool,
    /// The scopes to ask for at first, instead of those that the server suggests.
    pub scopes: Option<Vec<String>>,
    /// The `resource` parameter, instead of the server's URL. If empty, none is sent.
    pub resource: Option<String>,
    /// More parameters for the authorization request, or a machine's token request.
    /// An empty value leaves out one that we would send, such as `prompt`.
    pub parameters: Vec<(String, String)>,
    /// The loopback URL that the browser returns to, if the provider accepts only one.
    pub redirect_uri: Option<String>,
    /// Ask for `offline_access` where the provider offers it, to get a refresh token.
    pub offline_access: bool,
    /// Go on with a provider that has PKCE but does not say so.
    pub assume_pkce: bool,
    /// A PEM file of further certificate authorities to trust for the server and its provider.
    pub ca_file: Option<std::path::PathBuf>,
}

trunkline_core::opaque_debug!(ClientOptions);

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            client_name: "Trunkline".into(),
            client_id: None,
            client_secret: None,
            private_key: None,
            metadata_url: None,
            issuer: None,
            machine: false,
            scopes: None,
            resource: None,
            parameters: Vec::new(),
            redirect_uri: None,
            offline_access: true,
            assume_pkce: false,
            ca_file: None,
        }
    }
}
