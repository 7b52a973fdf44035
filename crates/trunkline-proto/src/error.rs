use std::fmt::Display;

use serde_json::json;

use crate::{Json, JsonError, Method, Object, Revision};

/// JSON-RPC error codes.
pub mod code {
    /// The text is not JSON.
    pub const PARSE: i64 = -32700;
    /// The JSON is not a request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The receiver has no such method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong, or name nothing.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The receiver failed.
    pub const INTERNAL: i64 = -32603;
    /// HTTP headers disagree with the body.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// The request needs a capability that the client did not declare.
    pub const MISSING_CAPABILITY: i64 = -32021;
    /// The receiver does not speak that revision.
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// Legacy: no such resource.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// 2025-11-25: the user must visit a URL first.
    pub const URL_REQUIRED: i64 = -32042;
    /// Ours: the caller may not do this.
    pub const DENIED: i64 = -31403;
    /// Ours: a limit on calls, sessions or queues was reached.
    pub const BUSY: i64 = -31429;
}

/// What went wrong on the way to a peer. It is local knowledge and is never sent to a client or server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Fault {
    /// The request did not reach the peer, so sending it again is safe.
    NotSent,
    /// The connection ended, or the reply was unreadable. The peer may have acted.
    Lost,
    /// The peer said nothing in time. It may have acted.
    TimedOut,
    /// The caller gave up.
    Cancelled,
    /// The peer no longer knows our session, and did not act.
    SessionGone,
    /// The peer refused with this HTTP status.
    Http(u16),
}

/// A request's failure.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RpcError {
    /// One of [`code`], or the peer's own.
    pub code: i64,
    /// What happened, for a person.
    pub message: String,
    /// Details, for a program.
    pub data: Option<Json>,
    /// Set when the failure is of the way to the peer, and not the peer's answer.
    pub fault: Option<Fault>,
    /// The HTTP status to answer our own caller with, where it is not the usual one.
    pub status: Option<u16>,
    /// The `WWW-Authenticate` value that goes with `status`, or that came with [`Fault::Http`].
    pub challenge: Option<Box<str>>,
}

impl Display for RpcError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for RpcError {}

impl RpcError {
    /// An error with a code and a message.
    pub fn new(code: i64, message: impl Display) -> Self {
        Self { code, message: message.to_string(), data: None, fault: None, status: None, challenge: None }
    }

    /// The message is not a request that can be served.
    pub fn invalid_request(message: impl Display) -> Self {
        Self::new(code::INVALID_REQUEST, message).with_status(400)
    }

    /// The parameters are wrong.
    pub fn invalid_params(message: impl Display) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }

    /// We failed.
    pub fn internal(message: impl Display) -> Self {
        Self::new(code::INTERNAL, message)
    }

    /// The caller may not do this.
    pub fn denied(message: impl Display) -> Self {
        Self::new(code::DENIED, message)
    }

    /// A limit on calls, sessions or queues was reached.
    pub fn busy(message: impl Display) -> Self {
        Self::new(code::BUSY, message).with_status(429)
    }

    /// The way to the peer failed.
    pub fn fault(fault: Fault, message: impl Display) -> Self {
        Self { fault: Some(fault), ..Self::internal(message) }
    }

    /// The caller gave up.
    pub fn cancelled() -> Self {
        Self::fault(Fault::Cancelled, "the request was cancelled")
    }

    /// Whether the cause may be gone a moment later: a broken way, or a peer or store that is busy or away.
    pub fn may_pass(&self) -> bool {
        matches!(self.fault, Some(Fault::NotSent | Fault::Lost | Fault::Http(429 | 500..)))
            || self.status == Some(503)
    }

    /// No such method.
    pub fn method_not_found(method: &Method) -> Self {
        Self::new(code::METHOD_NOT_FOUND, format_args!("method not found: {method}"))
    }

    /// No such resource.
    pub fn resource_not_found(uri: &str) -> Self {
        Self::invalid_params(format_args!("resource not found: {uri}")).with_data(json!({ "uri": uri }))
    }

    /// HTTP headers disagree with the body.
    pub fn header_mismatch(message: impl Display) -> Self {
        Self::new(code::HEADER_MISMATCH, message).with_status(400)
    }

    /// The client did not declare the capability at `path`, such as `["elicitation", "url"]`.
    pub fn missing_capability(path: &[&str]) -> Self {
        let required = path.iter().rev().fold(json!({}), |inner, key| json!({ *key: inner }));
        let message =
            format!("this needs the client capability `{}`, which was not declared", path.join("."));
        Self::new(code::MISSING_CAPABILITY, message).with_data(json!({ "requiredCapabilities": required }))
    }

    /// We do not speak the revision that was asked for.
    pub fn unsupported_version(requested: &str, supported: &[Revision]) -> Self {
        let supported: Vec<_> = supported.iter().map(|revision| revision.as_str()).collect();
        let message = format!("protocol version {requested} is not supported: use {}", supported.join(", "));
        Self::new(code::UNSUPPORTED_VERSION, message)
            .with_data(json!({ "supported": supported, "requested": requested }))
            .with_status(400)
    }

    /// This error with details.
    #[must_use]
    pub fn with_data(mut self, data: impl Into<Json>) -> Self {
        self.data = Some(data.into());
        self
    }

    /// This error with an HTTP status.
    #[must_use]
    pub fn with_status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self
    }

    /// This error with a `WWW-Authenticate` value.
    #[must_use]
    pub fn with_challenge(mut self, challenge: impl Into<Box<str>>) -> Self {
        self.challenge = Some(challenge.into());
        self
    }

    /// This error, saying whom it concerns.
    #[must_use]
    pub fn about(mut self, subject: impl Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// Reads a peer's `error` member, whatever its shape.
    pub fn from_json(error: &Json) -> Self {
        let object = error.to_object().unwrap_or_default();
        let code = object.get("code").and_then(|code| code.decode().ok()).unwrap_or(code::INTERNAL);
        let message = object.get_str("message").or_else(|| error.as_str());
        let message = message.map_or_else(|| error.to_string(), Into::into);
        Self { data: object.get("data").cloned(), ..Self::new(code, message) }
    }

    /// The `error` member.
    pub fn to_object(&self) -> Object {
        Object::new()
            .with("code", Json::of(&self.code))
            .with("message", self.message.as_str())
            .with_some("data", self.data.clone())
    }
}

impl From<JsonError> for RpcError {
    fn from(error: JsonError) -> Self {
        Self::invalid_params(error)
    }
}
