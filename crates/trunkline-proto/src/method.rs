use std::fmt;

macro_rules! methods {
    ($($variant:ident = $name:literal,)*) => {
        /// The name of a request or notification, in any revision.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Method {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
            /// A method of an extension that we do not know.
            Other(Box<str>),
        }

        impl Method {
            /// The name on the wire.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other(name) => name,
                }
            }
        }

        impl From<&str> for Method {
            fn from(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    other => Self::Other(other.into()),
                }
            }
        }
    };
}

methods! {
    CallTool = "tools/call",
    ListTools = "tools/list",
    ReadResource = "resources/read",
    ListResources = "resources/list",
    ListTemplates = "resources/templates/list",
    GetPrompt = "prompts/get",
    ListPrompts = "prompts/list",
    Complete = "completion/complete",
    Discover = "server/discover",
    Listen = "subscriptions/listen",
    GetTask = "tasks/get",
    UpdateTask = "tasks/update",
    CancelTask = "tasks/cancel",

    Elicit = "elicitation/create",
    Sample = "sampling/createMessage",
    ListRoots = "roots/list",

    Cancelled = "notifications/cancelled",
    Progress = "notifications/progress",
    Log = "notifications/message",
    ToolsChanged = "notifications/tools/list_changed",
    PromptsChanged = "notifications/prompts/list_changed",
    ResourcesChanged = "notifications/resources/list_changed",
    ResourceUpdated = "notifications/resources/updated",
    Acknowledged = "notifications/subscriptions/acknowledged",
    TaskChanged = "notifications/tasks",

    Initialize = "initialize",
    Initialized = "notifications/initialized",
    Ping = "ping",
    SetLevel = "logging/setLevel",
    Subscribe = "resources/subscribe",
    Unsubscribe = "resources/unsubscribe",
    TaskResult = "tasks/result",
    ListTasks = "tasks/list",
    TaskStatus = "notifications/tasks/status",
    RootsChanged = "notifications/roots/list_changed",
}

impl Method {
    /// The parameter that says what the request is about. `Mcp-Name` mirrors it.
    #[inline]
    pub fn subject_key(&self) -> Option<&'static str> {
        match self {
            Self::CallTool | Self::GetPrompt => Some("name"),
            Self::ReadResource => Some("uri"),
            Self::GetTask | Self::UpdateTask | Self::CancelTask => Some("taskId"),
            _ => None,
        }
    }

    /// The result's member that holds the items, for a paged list.
    #[inline]
    pub fn list_key(&self) -> Option<&'static str> {
        match self {
            Self::ListTools => Some("tools"),
            Self::ListPrompts => Some("prompts"),
            Self::ListResources => Some("resources"),
            Self::ListTemplates => Some("resourceTemplates"),
            _ => None,
        }
    }

    /// Whether a server may ask its client questions in order to answer.
    #[inline]
    pub fn may_ask(&self) -> bool {
        matches!(self, Self::CallTool | Self::GetPrompt | Self::ReadResource)
    }

    /// Whether the result carries `ttlMs` and `cacheScope`.
    #[inline]
    pub fn is_cacheable(&self) -> bool {
        self.list_key().is_some() || matches!(self, Self::ReadResource | Self::Discover)
    }

    /// Whether the modern revision has retired this request.
    #[inline]
    pub fn is_legacy_only(&self) -> bool {
        use Method::*;
        matches!(self, Initialize | Ping | SetLevel | Subscribe | Unsubscribe | TaskResult | ListTasks)
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
