//! The one validating pass over a received message.

use std::fmt;

use bytes::Bytes;
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::json::{has_line_break, on_one_line};
use crate::object::Members;
use crate::parser::{self, Raw, text_of};
use crate::{Json, JsonError, Message, MessageLimits, Method, Object, Request, RpcError, code, depth};

/// What one line, body or event held.
#[derive(Debug)]
pub enum Packet {
    /// One message.
    One(Message),
    /// An array of messages, each of which may be wrong by itself.
    Batch(Vec<Result<Message, Unreadable>>),
}

/// Something that is not a message.
#[derive(Debug)]
pub struct Unreadable {
    /// The id, if one could be made out, so that its sender or its waiter need not hang.
    pub id: Option<Json>,
    /// Whether it looks like a reply. A reply is never answered, or two peers could trade errors for ever.
    pub is_reply: bool,
    /// What is wrong.
    pub error: Box<RpcError>,
}

/// Parameters that routing and rules depend on.
const GUARDED_KEYS: [&str; 6] = ["name", "arguments", "uri", "taskId", "requestState", "inputResponses"];
const MAX_BATCH: usize = 1024;
/// The most members of `params`, its `_meta` or a result. Each takes ten times the memory of its shortest text.
const MAX_KEYS: usize = 4096;

/// Reads a message or a batch. White space and a byte-order mark around it are ignored.
pub fn scan(text: &Bytes, limits: &MessageLimits) -> Result<Packet, Unreadable> {
    let text = text.slice_ref(text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text).trim_ascii());
    let refuse = |error| Unreadable::salvage(&text, &text, error);
    if text.len() > limits.max_bytes {
        return Err(refuse(limits.too_large()));
    }
    let source = simdutf8::basic::from_utf8(&text).map_err(|_| refuse(not_json("it is not UTF-8")))?;
    if has_line_break(&text) {
        // Checked first, because a line break inside a string must not pass as a space.
        parser::from_str::<Raw>(source).map_err(|error| refuse(not_json(JsonError::from(error))))?;
        return scan(&on_one_line(&text), limits);
    }
    if depth::exceeds(&text, limits.max_depth) {
        let limit = limits.max_depth;
        let message = format!("the message nests deeper than the limit of {limit} (maxDepth)");
        return Err(refuse(RpcError::invalid_request(message)));
    }
    if !text.starts_with(b"[") {
        return message(&text, source).map(Packet::One).map_err(refuse);
    }
    let batch = Json::parse(source).map_err(|error| refuse(not_json(error)))?;
    let items: Vec<_> = batch.items().take(MAX_BATCH + 1).collect();
    if !(1..=MAX_BATCH).contains(&items.len()) {
        return Err(refuse(RpcError::invalid_request(format_args!(
            "a batch holds 1 to {MAX_BATCH} messages"
        ))));
    }
    let read = |item: &Json| {
        message(item.source(), item.text())
            .map_err(|e| Unreadable::salvage(item.as_bytes(), item.as_bytes(), e))
    };
    Ok(Packet::Batch(items.iter().map(read).collect()))
}

impl MessageLimits {
    /// The refusal of a message past `max_bytes`.
    pub fn too_large(&self) -> RpcError {
        let message = format!("the message is over the limit of {} bytes (maxMessageBytes)", self.max_bytes);
        RpcError::invalid_request(message).with_status(413)
    }
}

fn not_json(cause: impl fmt::Display) -> RpcError {
    RpcError::new(code::PARSE, format_args!("the message is not JSON: {cause}")).with_status(400)
}

fn message(bytes: &Bytes, text: &str) -> Result<Message, RpcError> {
    let mut deserializer = parser::deserializer(text);
    let envelope = deserializer.deserialize_map(EnvelopeVisitor(bytes));
    match envelope.and_then(|envelope| deserializer.end().map(|()| envelope)) {
        Ok(envelope) => envelope.into_message(),
        Err(error) => Err(match parser::from_str::<Raw>(text) {
            Ok(_) => {
                RpcError::invalid_request(format_args!("not a JSON-RPC message: {}", JsonError::from(error)))
            }
            Err(error) => not_json(JsonError::from(error)),
        }),
    }
}

#[derive(Default)]
struct Envelope {
    is_version_2: Option<bool>,
    id: Option<Json>,
    method: Option<Method>,
    params: Option<Object>,
    meta: Option<Object>,
    result: Option<Object>,
    error: Option<Json>,
}

impl Envelope {
    fn into_message(self) -> Result<Message, RpcError> {
        let Some(method) = self.method else {
            let id = self.id.filter(|id| !id.is_null());
            return match (self.error.filter(|error| !error.is_null()), self.result) {
                (Some(error), _) => Ok(Message::Reply(id, Err(RpcError::from_json(&error)))),
                (None, Some(mut result)) => {
                    result.drop_repeats();
                    Ok(Message::Reply(id, Ok(result)))
                }
                (None, None) => Err(RpcError::invalid_request("the message has no method, result or error")),
            };
        };
        let request =
            Request { method, params: self.params.unwrap_or_default(), meta: self.meta.unwrap_or_default() };
        if let Some(key) = ambiguous_key(&request) {
            return Err(RpcError::invalid_request(format_args!("duplicate key `{key}` in params")));
        }
        match self.id {
            None => Ok(Message::Notification(request)),
            Some(_) if self.is_version_2 != Some(true) => {
                Err(RpcError::invalid_request("`jsonrpc` must be \"2.0\""))
            }
            Some(id) if id.is_string() || id.is_number() => Ok(Message::Request(id, request)),
            Some(_) => Err(RpcError::invalid_request("a request's id must be a string or a number")),
        }
    }
}

/// A key that we and the next reader could take differently. Go's decoder ignores case, for one.
fn ambiguous_key(request: &Request) -> Option<&str> {
    let imitates = |key: &str| {
        let folded = key.to_uppercase().to_lowercase();
        GUARDED_KEYS.iter().any(|guarded| guarded.eq_ignore_ascii_case(&folded))
    };
    let mut others = request.params.iter().map(|(key, _)| key).filter(|key| !GUARDED_KEYS.contains(key));
    let repeated = request.params.repeated_key().or_else(|| request.meta.repeated_key());
    repeated.or_else(|| others.find(|key| imitates(key)))
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Field {
    Jsonrpc,
    Id,
    Method,
    Params,
    Result,
    Error,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] std::borrow::Cow<'a, str>);

struct EnvelopeVisitor<'a>(&'a Bytes);

impl<'de> Visitor<'de> for EnvelopeVisitor<'_> {
    type Value = Envelope;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Envelope, A::Error> {
        let source = self.0;
        let raw = |map: &mut A| map.next_value::<Raw>().map(|value| Json::within(source, &value));
        let mut found = Envelope::default();
        while let Some(field) = map.next_key()? {
            let (name, repeated) = match field {
                Field::Jsonrpc => {
                    ("jsonrpc", found.is_version_2.replace(map.next_value::<Text>()?.0 == "2.0").is_some())
                }
                Field::Id => ("id", found.id.replace(raw(&mut map)?).is_some()),
                Field::Method => {
                    ("method", found.method.replace((*map.next_value::<Text>()?.0).into()).is_some())
                }
                Field::Params => {
                    let params = map.next_value_seed(Members {
                        source,
                        meta: Some(&mut found.meta),
                        limit: MAX_KEYS,
                    })?;
                    ("params", found.params.replace(params).is_some())
                }
                Field::Result => (
                    "result",
                    found
                        .result
                        .replace(map.next_value_seed(Members { source, meta: None, limit: MAX_KEYS })?)
                        .is_some(),
                ),
                Field::Error => ("error", found.error.replace(raw(&mut map)?).is_some()),
                Field::Other => ("", raw(&mut map).map(|_| false)?),
            };
            if repeated {
                return Err(A::Error::duplicate_field(name));
            }
        }
        Ok(found)
    }
}

/// Reads members as far as the id.
struct IdVisitor<'a, 'de>(&'a mut Option<Raw<'de>>);

impl<'de> Visitor<'de> for IdVisitor<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((field, value)) = map.next_entry()? {
            if matches!(field, Field::Id) {
                *self.0 = Some(value);
                break;
            }
        }
        Ok(())
    }
}

impl Unreadable {
    /// Makes out what it can from the two ends of a broken or overlong message.
    /// SDKs write the id either before the payload or as the last member.
    pub(crate) fn salvage(head: &[u8], tail: &[u8], error: RpcError) -> Self {
        let head = String::from_utf8_lossy(&head[..head.len().min(crate::lines::SALVAGE_BYTES)]);
        let tail = &tail[tail.len().saturating_sub(crate::lines::SALVAGE_BYTES)..];
        let as_id = |text: &str| Json::parse(text).ok().filter(|id| id.is_string() || id.is_number());
        let mut leading = None;
        // It ends in an error, since the object is left open.
        let _ = parser::deserializer(&head).deserialize_map(IdVisitor(&mut leading));
        let leading = leading.and_then(|id| as_id(text_of(&id)));
        let trailing = || {
            let start = memchr::memmem::rfind(tail, b"\"id\":")? + 5;
            as_id(std::str::from_utf8(tail[start..].trim_ascii().strip_suffix(b"}")?).ok()?)
        };
        let position =
            |keys: [&str; 2]| keys.iter().filter_map(|key| head.find(key)).min().unwrap_or(usize::MAX);
        let is_reply = position(["\"result\"", "\"error\""]) < position(["\"method\"", "\"params\""]);
        let id = if head.starts_with('{') { leading.or_else(trailing) } else { None };
        Self { id, is_reply, error: Box::new(error) }
    }
}
