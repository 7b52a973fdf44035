//! Names that the specification reserves in `_meta` and `extensions`, and the few of our own.

/// Asks for progress notifications.
pub const PROGRESS_TOKEN: &str = "progressToken";
/// A modern request's revision.
pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// A modern request's client name and version.
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
/// A modern request's client capabilities.
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// The lowest level of log message that a modern request wants.
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
/// A modern result's server name and version.
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
/// The `subscriptions/listen` request that a notice belongs to.
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
/// The 2025-11-25 task that a message belongs to.
pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
/// The tasks extension.
pub const TASKS: &str = "io.modelcontextprotocol/tasks";
/// The MCP Apps extension.
pub const APPS: &str = "io.modelcontextprotocol/ui";
/// A piece of streamed output in a progress notification: a content block.
pub const CHUNK: &str = "dev.trunkline/chunk";

/// Keys that most messages hold, so that scanning them allocates nothing.
pub(crate) fn intern(key: &str) -> Option<&'static str> {
    macro_rules! one_of {
        ($($known:expr),* $(,)?) => { $(if key == $known { return Some($known); })* };
    }
    one_of![
        "name",
        "arguments",
        "_meta",
        "content",
        "resultType",
        "isError",
        "structuredContent",
        "uri",
        "type",
        "text",
        "contents",
        "ttlMs",
        "cacheScope",
        "progress",
        "total",
        "message",
        "taskId",
        "inputResponses",
        "requestState",
        PROGRESS_TOKEN,
        PROTOCOL_VERSION,
        CLIENT_INFO,
        CLIENT_CAPABILITIES,
        LOG_LEVEL,
        SERVER_INFO,
        SUBSCRIPTION_ID,
    ];
    None
}
