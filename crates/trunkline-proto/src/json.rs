use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::parser::{self, Raw, text_of};

/// The text of one JSON value: valid, on one line, and cheap to clone.
///
/// It is not a tree, so numbers keep every digit and unknown fields survive.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(Bytes);

/// Text that is not JSON, or JSON that does not fit the type asked for.
#[derive(Debug)]
pub struct JsonError(pub(crate) String);

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for JsonError {}

impl From<parser::Error> for JsonError {
    fn from(error: parser::Error) -> Self {
        // The lines after the first quote the input, which may hold secrets.
        Self(error.to_string().lines().next().unwrap_or_default().to_owned())
    }
}

impl Json {
    /// `null`
    pub const NULL: Self = Self::literal("null");
    /// `true`
    pub const TRUE: Self = Self::literal("true");
    /// `{}`
    pub const EMPTY_OBJECT: Self = Self::literal("{}");

    /// JSON written in the source. The author vouches that it is valid and on one line.
    #[inline]
    pub const fn literal(text: &'static str) -> Self {
        Self(Bytes::from_static(text.as_bytes()))
    }

    /// Checks that `text` is one JSON value.
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        Ok(Self(on_one_line(text_of(&parser::from_str::<Raw>(text)?).as_bytes())))
    }

    /// Encodes a value.
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Self, JsonError> {
        let text = serde_json::to_vec(value).map_err(|error| JsonError(error.to_string()))?;
        // A `RawValue` inside may have brought line breaks.
        Ok(Self(if has_line_break(&text) { on_one_line(&text) } else { text.into() }))
    }

    /// Encodes a value whose encoding cannot fail, such as the types of this crate.
    ///
    /// # Panics
    /// If the value's `Serialize` fails, as for a map whose keys are not strings.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        Self::encode(value).expect("the value can be written as JSON")
    }

    /// A JSON string.
    pub fn string(text: &str) -> Self {
        Self::around_string("", text, "")
    }

    /// `text` as a JSON string between two pieces of JSON syntax, escaped in one pass.
    pub(crate) fn around_string(before: &str, text: &str, after: &str) -> Self {
        let mut out = Vec::with_capacity(before.len() + escaping_room(text) + after.len());
        out.extend_from_slice(before.as_bytes());
        write_string(&mut out, text);
        out.extend_from_slice(after.as_bytes());
        Self(out.into())
    }

    /// A JSON array of these items.
    pub fn array<T: std::borrow::Borrow<Json>>(items: impl IntoIterator<Item = T>) -> Self {
        let mut out = vec![b'['];
        for item in items {
            if out.len() > 1 {
                out.push(b',');
            }
            out.extend_from_slice(item.borrow().as_bytes());
        }
        out.push(b']');
        Self(out.into())
    }

    pub(crate) fn trusted(text: impl Into<Bytes>) -> Self {
        Self(text.into())
    }

    /// The value that the parser found, sharing `source` where it is a slice of it.
    pub(crate) fn within(source: &Bytes, value: &Raw) -> Self {
        let text = text_of(value).as_bytes();
        let shared = source.as_ptr_range().contains(&text.as_ptr());
        Self(if shared { source.slice_ref(text) } else { Bytes::copy_from_slice(text) })
    }

    pub(crate) fn source(&self) -> &Bytes {
        &self.0
    }

    /// The JSON text.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The JSON text.
    #[inline]
    pub fn text(&self) -> &str {
        simdutf8::basic::from_utf8(&self.0).unwrap_or("null")
    }

    /// A copy that does not keep the message it came from in memory.
    pub fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }

    /// Decodes the value. Half a surrogate pair becomes U+FFFD, or without the feature `simd` is an error.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, JsonError> {
        Ok(T::deserialize(&mut self.deserializer())?)
    }

    /// A deserializer over the value, for callers that wrap one.
    pub fn deserializer(&self) -> parser::Deserializer<'_> {
        parser::deserializer(self.text())
    }

    /// The value as a tree, or `null` if a number in it is too large for one.
    pub fn to_value(&self) -> Value {
        self.decode().unwrap_or_default()
    }

    /// The string, if this is one.
    #[inline]
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        let inner = self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        match memchr::memchr(b'\\', inner) {
            None => std::str::from_utf8(inner).ok().map(Cow::Borrowed),
            Some(_) => self.decode().ok().map(Cow::Owned),
        }
    }

    /// The number, if this is a whole one that is not negative.
    pub fn as_u64(&self) -> Option<u64> {
        std::str::from_utf8(&self.0).ok()?.parse().ok()
    }

    /// Whether this is `true`.
    #[inline]
    pub fn is_true(&self) -> bool {
        self.0 == "true"
    }

    /// Whether this is `null`.
    #[inline]
    pub fn is_null(&self) -> bool {
        self.0 == "null"
    }

    /// Whether this is an object.
    #[inline]
    pub fn is_object(&self) -> bool {
        self.0.starts_with(b"{")
    }

    /// Whether this is an array.
    #[inline]
    pub fn is_array(&self) -> bool {
        self.0.starts_with(b"[")
    }

    /// Whether this is a string.
    #[inline]
    pub fn is_string(&self) -> bool {
        self.0.starts_with(b"\"")
    }

    /// Whether this is a number.
    #[inline]
    pub fn is_number(&self) -> bool {
        matches!(self.0.first(), Some(b'-' | b'0'..=b'9'))
    }

    /// The items of an array. Anything else has none.
    pub fn items(&self) -> impl Iterator<Item = Json> {
        parser::items(self.as_bytes()).map(|item| Self::within(&self.0, &item))
    }

    /// The value at a path of object keys.
    pub fn at(&self, path: &[&str]) -> Option<Json> {
        path.iter().try_fold(self.clone(), |value, key| value.to_object()?.remove(key))
    }

    /// The members, if this is an object.
    pub fn to_object(&self) -> Option<crate::Object> {
        crate::Object::parse(self).ok()
    }

    /// Whether `needle` occurs in the text: a quick way to rule out decoding.
    pub fn mentions(&self, needle: &str) -> bool {
        memchr::memmem::find(&self.0, needle.as_bytes()).is_some()
    }
}

pub(crate) fn write_string(out: &mut Vec<u8>, text: &str) {
    // Keys and method names are short and plain, and setting up the escaper costs more than they do.
    if text.len() <= 64
        && !text.bytes().fold(false, |found, byte| found | matches!(byte, ..b' ' | b'"' | b'\\'))
    {
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        return out.push(b'"');
    }
    parser::write_string(out, text);
}

/// What the escaper reserves. Starting with that much saves it a move.
fn escaping_room(text: &str) -> usize {
    text.len() * 6 + 40
}

pub(crate) fn has_line_break(text: &[u8]) -> bool {
    memchr::memchr2(b'\n', b'\r', text).is_some()
}

/// In valid JSON a line break can only be white space, so a space means the same.
pub(crate) fn on_one_line(valid: &[u8]) -> Bytes {
    valid.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }).collect()
}

impl From<u64> for Json {
    fn from(number: u64) -> Self {
        Self(Bytes::copy_from_slice(itoa::Buffer::new().format(number).as_bytes()))
    }
}

impl From<bool> for Json {
    fn from(value: bool) -> Self {
        Self::literal(if value { "true" } else { "false" })
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::string(text)
    }
}

impl From<String> for Json {
    fn from(text: String) -> Self {
        Self::string(&text)
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::of(&value)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.text())
            .map_err(serde::ser::Error::custom)?
            .serialize(serializer)
    }
}

/// Works under [`Json::decode`], and not inside a flattened or tagged type.
impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Raw::deserialize(deserializer)?;
        Ok(Self(on_one_line(text_of(&value).as_bytes())))
    }
}
