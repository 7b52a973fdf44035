use std::sync::{Arc, LazyLock};

use trunkline_proto::RpcError;

use crate::{BoxFuture, CancellationToken};

/// Whom a call is made for. Sessions, tasks, sealed state and children all belong to one.
#[derive(Clone, Debug, Default)]
pub struct User {
    /// What tells this user from every other.
    pub name: String,
    /// The groups that rules can name.
    pub groups: Vec<String>,
    /// The credential says that there are more groups than it lists. A restriction on any group then applies.
    pub has_unknown_groups: bool,
    /// The token's OAuth scopes. `None` for a credential that has no scopes, and so no such limit.
    pub scopes: Option<Vec<String>>,
    /// Which key or OAuth client was used. It is a name, never the secret.
    pub credential: Option<String>,
    /// Whether the user may run the gateway: approve, block and read the audit log.
    pub is_admin: bool,
    /// Fires when the credential is revoked or expires, which ends the streams opened with it.
    pub revoked: Option<CancellationToken>,
    /// Whether the credential ends as a matter of course, as an OAuth token does. That costs no call its result.
    pub lapses: bool,
    /// Fires when the credential can no longer be checked. That ends only streams with no end of their own.
    pub doubted: Option<CancellationToken>,
}

impl User {
    /// A user with only a name.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// The person who started this process: the caller on stdio, and whoever opens the store.
    pub fn local() -> Arc<Self> {
        static LOCAL: LazyLock<Arc<User>> =
            LazyLock::new(|| Arc::new(User { is_admin: true, ..User::named("local") }));
        LOCAL.clone()
    }
}

/// Tells a server who holds a bearer token.
pub trait Authenticator: Send + Sync + 'static {
    /// The token's user. A refusal carries its HTTP status and challenge.
    fn authenticate<'a>(&'a self, bearer: Option<&'a str>) -> BoxFuture<'a, Result<Arc<User>, RpcError>>;
}

/// Gives a client the bearer token for one server.
pub trait Credentials: Send + Sync + 'static {
    /// The token to send now, if there is one.
    fn bearer(&self) -> BoxFuture<'_, Result<Option<Arc<str>>, RpcError>>;

    /// The server answered 401 or 403 to `sent`, with this `WWW-Authenticate` value.
    /// `Ok(true)` means that there is a better token now, and the request is worth sending again.
    fn refused<'a>(
        &'a self,
        sent: Option<&'a str>,
        status: u16,
        challenge: Option<&'a str>,
    ) -> BoxFuture<'a, Result<bool, RpcError>>;
}
