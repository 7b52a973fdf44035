use std::fmt;
use std::str::FromStr;

/// A published revision of the protocol. Later revisions compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Revision {
    /// The first revision, with the HTTP+SSE transport.
    V2024_11_05,
    /// Adds Streamable HTTP, audio and batches.
    V2025_03_26,
    /// Adds elicitation, structured output and resource links, and drops batches.
    V2025_06_18,
    /// Adds tasks, URL elicitation and sampling with tools.
    V2025_11_25,
    /// Drops the handshake, sessions and requests from the server.
    V2026_07_28,
}

impl Revision {
    /// Every revision, newest first.
    pub const ALL: [Self; 5] =
        [Self::V2026_07_28, Self::V2025_11_25, Self::V2025_06_18, Self::V2025_03_26, Self::V2024_11_05];
    /// The newest revision.
    pub const LATEST: Self = Self::V2026_07_28;
    /// The newest revision that opens with `initialize`.
    pub const LATEST_LEGACY: Self = Self::V2025_11_25;

    /// The name on the wire.
    #[inline]
    pub fn as_str(self) -> &'static str {
        let quoted = self.quoted();
        &quoted[1..quoted.len() - 1]
    }

    /// The name as a JSON string.
    #[inline]
    pub fn to_json(self) -> crate::Json {
        crate::Json::literal(self.quoted())
    }

    #[inline]
    fn quoted(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "\"2024-11-05\"",
            Self::V2025_03_26 => "\"2025-03-26\"",
            Self::V2025_06_18 => "\"2025-06-18\"",
            Self::V2025_11_25 => "\"2025-11-25\"",
            Self::V2026_07_28 => "\"2026-07-28\"",
        }
    }

    /// The revision with this name, if we speak it.
    #[inline]
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.as_str() == name)
    }

    /// The revision that a JSON string names, if we speak it.
    #[inline]
    pub fn from_json(name: &crate::Json) -> Option<Self> {
        let as_written =
            Self::ALL.into_iter().find(|revision| revision.quoted().as_bytes() == name.as_bytes());
        as_written.or_else(|| Self::parse(&name.as_str()?))
    }

    /// Whether each request carries its own version and capabilities.
    #[inline]
    pub fn is_modern(self) -> bool {
        self > Self::LATEST_LEGACY
    }

    /// Whether several messages may travel as one JSON array.
    pub fn has_batches(self) -> bool {
        self == Self::V2025_03_26
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Revision {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::parse(name).ok_or_else(|| {
            format!("unknown revision `{name}`: use one of {}", Self::ALL.map(Self::as_str).join(", "))
        })
    }
}
