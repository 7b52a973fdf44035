//! The scan against serde_json: it takes the same texts for JSON, refuses only what we say that it
//! does, and reads the same values. After a splice all else survives, on one line.

#![no_main]

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use trunkline_proto::{Json, Message, MessageLimits, Object, Packet, Unreadable, code, scan};

const LIMITS: MessageLimits = MessageLimits { max_bytes: 3000, max_depth: 8 };
const ENVELOPE: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
const ROUTING: [&str; 6] = ["name", "arguments", "uri", "taskId", "requestState", "inputResponses"];

fuzz_target!(|bytes: &[u8]| {
    let scanned = scan(&Bytes::copy_from_slice(bytes), &LIMITS);
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    let raw = str::from_utf8(text).ok().and_then(|text| serde_json::from_str::<&RawValue>(text).ok());
    let Some(raw) = raw else { return assert!(scanned.is_err(), "what is not JSON was accepted") };
    if text.len() > LIMITS.max_bytes {
        return assert!(scanned.unwrap_err().error.message.contains("maxMessageBytes"));
    }
    if depth(text) > LIMITS.max_depth {
        return assert!(scanned.unwrap_err().error.message.contains("maxDepth"));
    }
    match (serde_json::from_str::<Vec<&RawValue>>(raw.get()), scanned) {
        (Ok(items), Ok(Packet::Batch(scanned))) => {
            assert_eq!(items.len(), scanned.len());
            items.into_iter().zip(scanned).for_each(|(raw, scanned)| compare(raw, scanned));
        }
        (Ok(items), Err(refusal)) => assert!(!(1..=1024).contains(&items.len()), "{refusal:?}"),
        (Err(_), Ok(Packet::One(message))) => compare(raw, Ok(message)),
        (Err(_), Err(refusal)) => compare(raw, Err(refusal)),
        (_, Ok(packet)) => panic!("a batch and a message were confused: {packet:?}"),
    }
});

fn depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string, mut bytes) = (0, 0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'\\', _) => _ = bytes.next(),
            (b'"', _) => in_string = !in_string,
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

fn compare(raw: &RawValue, scanned: Result<Message, Unreadable>) {
    // serde_json makes no value of half a surrogate pair or of `1e999`, which we pass on.
    if serde_json::from_str::<Value>(raw.get()).is_err() {
        return scanned.iter().for_each(|message| _ = written(message));
    }
    let message = match (scanned, is_message(raw)) {
        (Ok(message), Some(true)) => message,
        (Err(refusal), None | Some(false)) => return assert_eq!(refusal.error.code, code::INVALID_REQUEST),
        (scanned, expected) => panic!("is it a message? {expected:?}, but the scan gave {scanned:?}"),
    };
    let envelope = Members::of(raw).unwrap();
    let (id, body, meta) = match &message {
        Message::Request(id, request) => (Some(id), &request.params, Some(request)),
        Message::Notification(request) => (None, &request.params, Some(request)),
        Message::Reply(id, Ok(result)) => (id.as_ref(), result, None),
        Message::Reply(_, Err(_)) => {
            assert!(envelope.get("error").is_some());
            return assert!(matches!(written(&message), Message::Reply(_, Err(_))));
        }
    };
    assert_eq!(id.map(Json::text), envelope.get("id").map(RawValue::get));
    let mut expected = envelope.object(if meta.is_some() { "params" } else { "result" }).unwrap();
    if let Some(request) = meta {
        assert_eq!(request.method.as_str(), envelope.text("method").unwrap());
        assert_same(&request.meta, &expected.object("_meta").unwrap());
        expected.0.retain(|(key, _)| key != "_meta");
    }
    assert_same(body, &expected);
    assert_eq!(written(&message), message);
    splice(message, raw.get());
}

/// Our stated rules for a message, over what serde_json reads. `None` is a member of the wrong type.
fn is_message(raw: &RawValue) -> Option<bool> {
    let envelope = Members::of(raw)?;
    let (params, _) = (envelope.object("params")?, envelope.object("result")?);
    let meta = params.object("_meta")?;
    let is_text = |key| envelope.count(key) == 0 || envelope.text(key).is_some();
    if ENVELOPE.iter().any(|key| envelope.count(key) > 1) || params.count("_meta") > 1 {
        return Some(false);
    }
    if !is_text("jsonrpc") || !is_text("method") {
        return None;
    }
    if envelope.count("method") == 0 {
        return Some(envelope.get("error").is_some() || envelope.count("result") == 1);
    }
    let repeats = |members: &Members| members.0.iter().any(|(key, _)| members.count(key) > 1);
    let imitates = |(key, _): &(String, _)| {
        let folded = key.to_uppercase().to_lowercase();
        ROUTING.iter().any(|real| real != key && real.to_lowercase() == folded)
    };
    let id = envelope.get("id").map(|id| serde_json::from_str::<Value>(id.get()));
    let is_request = matches!(id, Some(Ok(Value::String(_) | Value::Number(_))))
        && envelope.text("jsonrpc").is_some_and(|version| version == "2.0");
    let is_plain = !repeats(&params) && !repeats(&meta) && !params.0.iter().any(imitates);
    Some(is_plain && (is_request || envelope.count("id") == 0))
}

/// The same keys and the same text for each, but that a line break has become a space.
fn assert_same(ours: &Object, theirs: &Members) {
    let theirs: BTreeMap<_, _> =
        theirs.0.iter().map(|(key, raw)| (key.as_str(), raw.get().replace(['\r', '\n'], " "))).collect();
    assert_eq!(ours.len(), theirs.len());
    for (key, value) in ours.iter() {
        assert_eq!(value.text(), theirs[key]);
        let Ok(tree) = serde_json::from_str::<Value>(value.text()) else { continue };
        assert_eq!(value.as_str().as_deref(), tree.as_str());
        assert_eq!(value.items().count(), tree.as_array().map_or(0, Vec::len));
        assert_eq!(
            value.to_object().map(|members| members.len()),
            tree.as_object().map(|members| members.len())
        );
    }
}

/// Writes a message, which must be one line of JSON, and reads it again.
fn written(message: &Message) -> Message {
    let line = message.to_vec();
    assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
    serde_json::from_slice::<&RawValue>(&line).expect("we write JSON");
    assert_eq!(message.to_pieces().collect::<Vec<_>>().concat(), line);
    match scan(&line.into(), &MessageLimits::default()) {
        Ok(Packet::One(message)) => message,
        other => panic!("we cannot read what we wrote: {other:?}"),
    }
}

/// The gateway's edits, with `text` as the new name, beside the same edits to a tree.
fn splice(message: Message, text: &str) {
    let tree = |message: &Message| serde_json::from_slice::<Value>(&message.to_vec());
    let Ok(mut expected) = tree(&message) else { return };
    expected["id"] = json!(7);
    let spliced = match message {
        Message::Request(_, mut request) | Message::Notification(mut request) => {
            request.params.set("name", text);
            request.meta.set(text.to_owned(), 8);
            expected["params"]["name"] = json!(text);
            expected["params"]["_meta"][text] = json!(8);
            Message::Request(7.into(), request)
        }
        Message::Reply(_, result) => {
            expected["result"]["resultType"] = json!(text);
            Message::Reply(Some(7.into()), result.map(|result| result.with("resultType", text)))
        }
    };
    assert_eq!(tree(&written(&spliced)).unwrap(), expected);
}

/// An object as serde_json reads it, with repeated keys and with each value's own text.
#[derive(Default)]
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Members<'a> {
    fn of(raw: &'a RawValue) -> Option<Self> {
        serde_json::Deserializer::from_str(raw.get()).deserialize_map(Self::default()).ok()
    }

    fn count(&self, key: &str) -> usize {
        self.0.iter().filter(|(name, _)| name == key).count()
    }

    /// `null` counts as absent.
    fn get(&self, key: &str) -> Option<&'a RawValue> {
        self.0.iter().find(|(name, raw)| name == key && raw.get() != "null").map(|(_, raw)| *raw)
    }

    fn text(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.get(key)?.get()).ok()
    }

    /// An absent object is empty, and anything but an object is `None`.
    fn object(&self, key: &str) -> Option<Self> {
        self.get(key).map_or(Some(Self::default()), Self::of)
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
