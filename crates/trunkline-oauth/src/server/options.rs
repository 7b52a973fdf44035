/// Whose tokens a server accepts, and how it reads them.
#[derive(Clone)]
#[non_exhaustive]
pub struct ResourceOptions {
    /// The identity provider, exactly as its tokens name it.
    pub issuer: String,
    /// The server's MCP endpoint, as clients reach it.
    pub resource: String,
    /// A token must be for one of these. At first it is the resource alone.
    pub audiences: Vec<String>,
    /// The claim that names the user: `sub` at first. `User::name` is `oauth:` and its value.
    pub user_claim: String,
    /// The claim that lists the user's groups: `groups` at first. Dots lead into objects.
    pub groups_claim: String,
    /// Members of these groups are administrators.
    pub admin_groups: Vec<String>,
    /// The scopes that every request needs.
    pub scopes: Vec<String>,
    /// Broad scopes, each with the narrower ones that it includes.
    pub implied_scopes: Vec<(String, Vec<String>)>,
    /// A client id and secret with which to ask the provider about tokens that are not JWTs.
    pub introspection: Option<(String, String)>,
}

trunkline_core::opaque_debug!(ResourceOptions);

impl ResourceOptions {
    pub(super) fn accepts_audience(&self, audience: &str) -> bool {
        self.audiences.iter().any(|ours| ours.trim_end_matches('/') == audience.trim_end_matches('/'))
    }

    /// Accepts the JWTs that `issuer` makes for `resource`.
    pub fn new(issuer: impl Into<String>, resource: impl Into<String>) -> Self {
        let resource = resource.into();
        Self {
            issuer: issuer.into(),
            audiences: vec![resource.clone()],
            resource,
            user_claim: "sub".into(),
            groups_claim: "groups".into(),
            admin_groups: Vec::new(),
            scopes: Vec::new(),
            implied_scopes: Vec::new(),
            introspection: None,
        }
    }
}
