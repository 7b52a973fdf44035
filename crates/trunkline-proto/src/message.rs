use std::borrow::Cow;

use crate::json::write_string;
use crate::{Json, Method, Object, Output, Pieces, RpcError};

/// A method and its parameters. The id belongs to the connection, and is kept apart.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// What is asked.
    pub method: Method,
    /// The parameters, without `_meta`.
    pub params: Object,
    /// The parameters' `_meta`.
    pub meta: Object,
}

/// A request that gets no reply.
pub type Notification = Request;

/// A request's result or error.
pub type Reply = Result<Object, RpcError>;

impl Request {
    /// A request with these parameters. A `_meta` among them moves to [`Request::meta`].
    pub fn new(method: Method, mut params: Object) -> Self {
        let meta = params.remove("_meta").and_then(|meta| meta.to_object()).unwrap_or_default();
        Self { method, params, meta }
    }

    /// A request without parameters.
    pub fn bare(method: Method) -> Self {
        Self::new(method, Object::new())
    }

    /// A request whose only parameter is a task's id.
    pub fn about_task(method: Method, task_id: &str) -> Self {
        Self::new(method, Object::new().with("taskId", task_id))
    }

    /// The tool, prompt, resource or task that the request is about.
    #[inline]
    pub fn subject(&self) -> Option<Cow<'_, str>> {
        self.params.get_str(self.method.subject_key()?)
    }

    /// The string parameter `key`, or an error that says it is missing.
    #[inline]
    pub fn require_str(&self, key: &str) -> Result<Cow<'_, str>, RpcError> {
        self.params.get_str(key).ok_or_else(|| {
            RpcError::invalid_params(format_args!("{} needs the string parameter `{key}`", self.method))
        })
    }

    /// Reads `{method, params}`, as found in `inputRequests`.
    pub fn from_json(json: &Json) -> Option<Self> {
        let object = json.to_object()?;
        Some(Self::new(Method::from(&*object.get_str("method")?), object.get_object("params")))
    }

    /// `{method, params}`, as put in `inputRequests`.
    pub fn to_json(&self) -> Json {
        let meta = (!self.meta.is_empty()).then(|| self.meta.to_json());
        let params = self.params.clone().with_some("_meta", meta);
        Object::new().with("method", self.method.as_str()).with("params", params).to_json()
    }

    /// Appends the JSON-RPC message: a request if there is an id, else a notification.
    pub fn write(&self, id: Option<&Json>, out: &mut impl Output) {
        out.expect(self.params.size_hint() + self.meta.size_hint() + ENVELOPE_ROOM);
        write_head(id, out.end());
        out.end().extend_from_slice(b",\"method\":");
        write_string(out.end(), self.method.as_str());
        if !self.params.is_empty() || !self.meta.is_empty() {
            out.end().extend_from_slice(b",\"params\":{");
            self.params.write_members(out);
            if !self.meta.is_empty() {
                out.end().extend_from_slice(if self.params.is_empty() {
                    b"\"_meta\":"
                } else {
                    b",\"_meta\":"
                });
                self.meta.write(out);
            }
            out.end().push(b'}');
        }
        out.end().push(b'}');
    }
}

/// One JSON-RPC message.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// A request, with its id: a string or a number, as it was sent.
    Request(Json, Request),
    /// A notification.
    Notification(Notification),
    /// A reply. Its id is missing if the request's could not be read.
    Reply(Option<Json>, Reply),
}

/// Enough for the envelope, the key escaper's scratch space and a transport's line end.
const ENVELOPE_ROOM: usize = 320;

impl Message {
    /// Appends the message. It holds no line break.
    pub fn write(&self, out: &mut impl Output) {
        match self {
            Self::Request(id, request) => request.write(Some(id), out),
            Self::Notification(notification) => notification.write(None, out),
            Self::Reply(id, Ok(result)) => write_reply(id.as_ref(), b",\"result\":", result, out),
            Self::Reply(id, Err(error)) => write_reply(id.as_ref(), b",\"error\":", &error.to_object(), out),
        }
    }

    /// The message as text.
    pub fn to_json(&self) -> Json {
        Json::trusted(self.to_vec())
    }

    /// The message as it is best sent.
    pub fn to_pieces(&self) -> Pieces {
        let mut out = Pieces::default();
        self.write(&mut out);
        out
    }

    /// The message as bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out);
        out
    }
}

fn write_head(id: Option<&Json>, out: &mut Vec<u8>) {
    out.extend_from_slice(b"{\"jsonrpc\":\"2.0\"");
    if let Some(id) = id {
        out.extend_from_slice(b",\"id\":");
        out.extend_from_slice(id.as_bytes());
    }
}

fn write_reply(id: Option<&Json>, key: &[u8], body: &Object, out: &mut impl Output) {
    out.expect(body.size_hint() + ENVELOPE_ROOM);
    write_head(id, out.end());
    out.end().extend_from_slice(key);
    body.write(out);
    out.end().push(b'}');
}
