//! The `trunkline` section of a config. Its JSON Schema is generated from these types.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Declares a section: camel-case keys, all optional, and no unknown ones.
macro_rules! section {
    ($(#[$attribute:meta])* pub struct $name:ident {
        $($(#[$field_attribute:meta])* pub $field:ident: $kind:ty $(= $default:expr)?,)*
    }) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$field_attribute])* pub $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: section!(@default $($default)?),)* }
            }
        }
    };
    (@default) => { Default::default() };
    (@default $value:expr) => { $value };
}

mod auth;
mod guard;

pub use auth::*;
pub use guard::*;

section! {
    /// Trunkline's own settings.
    pub struct Settings {
        /// Settings for single servers, by name.
        pub servers: IndexMap<String, ServerSettings>,
        /// Named sets of servers, chosen with `--profile NAME` or at `/mcp/NAME`.
        pub profiles: IndexMap<String, Vec<String>>,
        /// Offer `search_tools`, `call_tool` and `call_read_tool` instead of every tool.
        pub search: bool,
        /// Tools that stay listed while `search` is on. `*` matches any text.
        pub pinned: Vec<String>,
        /// Cut longer tool results to this size, and keep the rest for paging.
        pub max_result_bytes: Option<usize>,
        /// Who may call what. The first rule that matches decides; with none, the call is allowed.
        pub rules: Vec<Rule>,
        /// How calls wait for approval.
        pub approval: ApprovalSettings,
        /// The audit log.
        pub audit: AuditSettings,
        /// What undo keeps.
        pub undo: UndoSettings,
        /// Defences against what servers and models write.
        pub untrusted: UntrustedSettings,
        /// Limits on each user's calls, to all servers together.
        pub per_user: RateSettings,
        /// Lint findings to silence: `RULE`, or `RULE:NAME` where `*` matches any text.
        pub lint_allow: Vec<String>,
        /// Where keys, tokens and the audit log are kept: `sqlite:PATH`, or `postgres://...` for
        /// several nodes. The default is in the state folder.
        pub store: Option<String>,
        /// Accept the access tokens of an identity provider, beside keys.
        pub auth: Option<AuthSettings>,
        /// Limits on messages, calls and tables.
        pub limits: Limits,
    }
}

impl Settings {
    /// Each server's own `untrusted`, and the general one.
    pub fn all_untrusted(&self) -> impl Iterator<Item = &UntrustedSettings> {
        self.servers.values().filter_map(|server| server.untrusted.as_ref()).chain([&self.untrusted])
    }

    /// A server's own `untrusted`, or else the general one.
    pub fn untrusted_of(&self, server: &str) -> &UntrustedSettings {
        self.servers.get(server).and_then(|own| own.untrusted.as_ref()).unwrap_or(&self.untrusted)
    }
}

section! {
    /// Settings for one server.
    pub struct ServerSettings {
        /// What its tools and prompts are prefixed with. The default is its name; `""` is none.
        pub prefix: Option<String>,
        /// Who shares one copy of it.
        pub instance: Instance,
        /// Servers with the same group are replicas: listed once, balanced, with failover.
        pub group: Option<String>,
        /// Whether its annotations, such as read-only, are believed.
        pub trust: bool = true,
        /// Offer only these tools, by their own names. `*` matches any text.
        pub include: Option<Vec<String>>,
        /// Never offer these tools, by their own names. `*` matches any text.
        pub exclude: Vec<String>,
        /// New names for tools, by their own names. The old name keeps working, unlisted.
        pub rename: IndexMap<String, String>,
        /// New descriptions for tools, by their own names.
        pub describe: IndexMap<String, String>,
        /// Start it on first use, once its catalogue is cached.
        pub lazy: bool,
        /// Stop it after this many seconds without a call.
        pub idle_seconds: Option<u64>,
        /// Overrides `limits.callTimeoutSeconds`.
        pub timeout_seconds: Option<f64>,
        /// Confine it to these folders. Only for a server that is a command.
        pub sandbox: Option<SandboxSettings>,
        /// Folders in which its calls can be undone.
        pub undo: Vec<std::path::PathBuf>,
        /// Replaces the top-level `untrusted` for this server.
        pub untrusted: Option<UntrustedSettings>,
        /// Limits on its calls, from all users together.
        pub rate: RateSettings,
        /// Limits on each user's calls to it.
        pub per_user: RateSettings,
        /// A PEM file of further certificate authorities to trust for it.
        pub ca_file: Option<std::path::PathBuf>,
        /// How to sign in to it.
        pub oauth: OAuthSettings,
    }
}

/// Who shares one copy of a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Instance {
    /// All the clients of one user.
    #[default]
    PerUser,
    /// Nobody: each session has its own, which is offered that client's roots.
    PerClient,
    /// Everybody. It is told that its client answers no questions.
    Shared,
}

section! {
    /// Limits on messages, calls and tables.
    pub struct Limits {
        /// The most bytes in one message.
        pub max_message_bytes: usize = 32 << 20,
        /// The deepest nesting in a message.
        pub max_depth: usize = 128,
        /// The most rounds of questions in one call.
        pub max_rounds: usize = 10,
        /// How long sealed state and parked calls last.
        pub state_seconds: u64 = 600,
        /// The most calls of one user that wait for answers, for each server.
        pub max_parked_calls: usize = 256,
        /// The most calls in progress on one session or connection.
        pub max_calls: usize = 4096,
        /// How many bytes may wait for a receiver before it is cut off.
        pub max_queue_bytes: usize = 64 << 20,
        /// How long a server may stay silent in a call. Progress starts the count again.
        pub call_timeout_seconds: f64 = 300.0,
        /// How long a call may take in all.
        pub max_call_seconds: f64 = 3600.0,
        /// How long a server may take to start.
        pub start_timeout_seconds: f64 = 120.0,
        /// The most bytes in one user's HTTP requests in progress. Those of up to 64 KiB are not counted.
        pub max_pending_bytes: usize = 512 << 20,
        /// The most connections that have shown no token. Past that, the oldest is closed.
        pub max_anonymous_connections: usize = 1024,
        /// The most legacy sessions of one user.
        pub max_sessions: usize = 20_000,
        /// How long a legacy session lasts without a request or an open stream.
        pub session_idle_seconds: u64 = 1800,
        /// The most copies of one server.
        pub max_instances: usize = 256,
        /// The most items on a page of a list.
        pub page_size: usize = 10_000,
        /// How long the rest of a cut result is kept.
        pub kept_result_seconds: u64 = 3600,
        /// How many bytes of cut results are kept for one user.
        pub kept_result_bytes: usize = 256 << 20,
    }
}
