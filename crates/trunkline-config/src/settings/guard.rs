//! Settings of the guards: rules, approval, audit, sandbox, undo, untrusted text and rate limits.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One rule. It matches a call when every key that it has matches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    /// What the audit log and refusals call it. The default is its place, such as `rules[2]`.
    pub name: Option<String>,
    /// Tools, by offered name, alias or `server__original`.
    pub tools: Option<Patterns>,
    /// Prompts, by offered name or `server__original`.
    pub prompts: Option<Patterns>,
    /// Resources, by URI.
    pub resources: Option<Patterns>,
    /// Methods of extensions that Trunkline does not know.
    pub methods: Option<Patterns>,
    /// Servers, by name or by `group`.
    pub servers: Option<Patterns>,
    /// Users by name, and groups as `group:NAME`.
    pub who: Option<Patterns>,
    /// Tools whose `readOnlyHint` is this.
    pub read_only: Option<bool>,
    /// Tools whose `destructiveHint` is this.
    pub destructive: Option<bool>,
    /// Tools whose `idempotentHint` is this.
    pub idempotent: Option<bool>,
    /// Tools whose `openWorldHint` is this.
    pub open_world: Option<bool>,
    /// Globs, tried on each string in the arguments, read as a path with dots and links resolved.
    pub paths: Option<Patterns>,
    /// A CEL condition on `args`, `user`, `groups`, `server` and `name`. If it fails, the call is denied.
    pub when: Option<String>,
    /// What happens to the call.
    pub action: Action,
    /// With `ask`: who approves, in place of the caller. Users by name, and groups as `group:NAME`.
    pub approvers: Option<Patterns>,
    /// Why, for whoever is refused or asked.
    pub reason: Option<String>,
}

/// What a rule does with a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    /// Let it through.
    Allow,
    /// Refuse it.
    #[default]
    Deny,
    /// Let it through once a person has approved it.
    Ask,
}

/// A name or several. `*` matches any text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub enum Patterns {
    /// One name.
    One(String),
    /// Any of these.
    Many(Vec<String>),
}

impl Patterns {
    /// The names.
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }
}

/// Text that debug output does not show.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Hidden(pub String);

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

section! {
    /// How calls wait for approval.
    pub struct ApprovalSettings {
        /// How long a call waits for an answer.
        pub timeout_seconds: u64 = 300,
        /// The most calls of one user that wait for `trunkline approve`.
        pub max_waiting: usize = 64,
        /// The most bytes of arguments that a person is asked to read. A larger call is refused.
        pub max_argument_bytes: usize = 1 << 20,
        /// A URL that gets a JSON POST for each call that waits for `trunkline approve`.
        pub webhook: Option<Hidden>,
    }
}

section! {
    /// The audit log.
    pub struct AuditSettings {
        /// Whether calls are recorded.
        pub enabled: bool = true,
        /// Flush each commit to the disk, so that it survives a power cut as well as a crash.
        pub fsync: bool,
        /// Delete records after this many days. The default keeps them.
        pub retention_days: Option<NonZeroU32>,
        /// How much of a call's arguments is kept.
        pub max_argument_bytes: usize = 4096,
        /// More argument names whose values are masked, beside `password`, `token` and the like.
        pub mask_keys: Vec<String>,
    }
}

section! {
    /// What a stdio server may reach, beside its own runtime and a private temporary folder.
    pub struct SandboxSettings {
        /// Files and folders that it may read.
        pub read: Vec<PathBuf>,
        /// Files and folders that it may read and change.
        pub write: Vec<PathBuf>,
        /// Whether it may use the network.
        pub network: bool,
    }
}

section! {
    /// What undo keeps.
    pub struct UndoSettings {
        /// The most bytes of content, for all folders together. Past it, calls are refused.
        pub quota_bytes: u64 = 2 << 30,
        /// How long a call can be undone.
        pub keep_days: u32 = 7,
        /// The most files in one folder.
        pub max_files: usize = 500_000,
        /// How long a call waits for its turn in a folder.
        pub wait_seconds: u64 = 300,
    }
}

section! {
    /// Defences against what servers and models write.
    pub struct UntrustedSettings {
        /// Refuse arguments that do not fit the tool's `inputSchema`.
        pub validate_arguments: bool,
        /// Refuse structured results that do not fit the tool's `outputSchema`.
        pub validate_results: bool,
        /// Put the text of results between markers that the text cannot forge.
        pub fence: bool,
        /// Mask secrets in results. Lists, logs and the audit log are masked whatever this says.
        pub mask_secrets: bool = true,
        /// More text to mask, in results and in the audit log.
        pub secrets: Vec<Hidden>,
        /// Variables, headers or options whose values only look like secrets, by the name in their marker.
        pub not_secrets: Vec<String>,
    }
}

section! {
    /// Limits on calls. Each is off until it is set.
    pub struct RateSettings {
        /// The most calls a minute, on average.
        pub calls_per_minute: Option<NonZeroU32>,
        /// How many calls may come at once after a pause. The default is `callsPerMinute`.
        pub burst: Option<NonZeroU32>,
        /// The most calls in progress.
        pub concurrent: Option<NonZeroU32>,
    }
}

impl UntrustedSettings {
    /// Whether secrets are masked in results.
    pub fn masks(&self) -> bool {
        self.mask_secrets || !self.secrets.is_empty()
    }

    /// Whether a layer must see each result.
    pub fn inspects_results(&self) -> bool {
        self.validate_results || self.fence
    }
}
