//! The values that Streamable HTTP mirrors from a request's body into its headers.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::{Json, RpcError};

const ANNOTATION: &str = "x-mcp-header";
const OPEN: &str = "=?base64?";
const CLOSE: &str = "?=";

/// A value as a header may carry it: plain where that is safe, else in the Base64 form.
pub fn encode(value: &str) -> Cow<'_, str> {
    let plain = value.bytes().all(|byte| (0x20..0x7f).contains(&byte))
        && value.trim_ascii().len() == value.len()
        && !(value.starts_with(OPEN) && value.ends_with(CLOSE));
    if plain { value.into() } else { format!("{OPEN}{}{CLOSE}", BASE64_STANDARD.encode(value)).into() }
}

/// The value that a header carries, unless it is malformed.
pub fn decode(header: &[u8]) -> Option<Cow<'_, str>> {
    let text = std::str::from_utf8(header).ok().filter(|text| text.is_ascii())?.trim_ascii();
    match text.strip_prefix(OPEN).and_then(|rest| rest.strip_suffix(CLOSE)) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(text.into()),
    }
}

/// A received `Mcp-Param-*` header: its name in lower case, and its undecoded value.
pub type Received = (String, Vec<u8>);

/// The arguments that a tool's schema marks with `x-mcp-header`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mirrored(Vec<(String, Vec<String>)>);

impl Mirrored {
    /// Reads the marks in an input schema. A mark that breaks the rules makes the whole tool invalid.
    pub fn from_schema(schema: &Json) -> Result<Self, String> {
        let mut found = Self::default();
        if schema.mentions(ANNOTATION) {
            found.collect(&schema.to_value(), Some(&mut Vec::new()))?;
        }
        Ok(found)
    }

    /// `path` is `None` once the walk has left the chain of `properties`.
    fn collect(&mut self, schema: &Value, mut path: Option<&mut Vec<String>>) -> Result<(), String> {
        if let Value::Array(items) = schema {
            return items.iter().try_for_each(|item| self.collect(item, None));
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match (keyword.as_str(), &mut path) {
                (ANNOTATION, Some(path)) if !path.is_empty() => self.add(value, &schema["type"], path)?,
                (ANNOTATION, _) => return Err(format!("{ANNOTATION} is not on a plain property")),
                ("const" | "default" | "enum" | "examples", _) => {}
                ("properties", path) => {
                    for (name, property) in value.as_object().into_iter().flatten() {
                        let mut deeper =
                            path.as_ref().map(|path| [path.as_slice(), std::slice::from_ref(name)].concat());
                        self.collect(property, deeper.as_mut())?;
                    }
                }
                _ => self.collect(value, None)?,
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &Value, kind: &Value, path: &[String]) -> Result<(), String> {
        let is_token = |name: &&str| {
            !name.is_empty()
                && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&b))
        };
        let token =
            name.as_str().filter(is_token).ok_or(format!("{ANNOTATION} {name} is not a header name"))?;
        let header = format!("mcp-param-{}", token.to_ascii_lowercase());
        let kinds = kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice);
        let mut kinds = kinds.iter().filter(|kind| *kind != "null").peekable();
        if kinds.peek().is_none()
            || !kinds.all(|kind| matches!(kind.as_str(), Some("string" | "integer" | "boolean")))
        {
            return Err(format!("{ANNOTATION} {name} is not on a string, an integer or a boolean"));
        }
        if self.0.iter().any(|(known, _)| *known == header) {
            return Err(format!("{ANNOTATION} {name} is used twice"));
        }
        self.0.push((header, path.to_vec()));
        Ok(())
    }

    /// Whether no argument is marked.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn values(&self, arguments: Option<&Json>) -> impl Iterator<Item = (&str, Option<Json>)> {
        self.0.iter().map(move |(header, path)| {
            let path: Vec<_> = path.iter().map(String::as_str).collect();
            (header.as_str(), arguments.and_then(|all| all.at(&path)).filter(|value| !value.is_null()))
        })
    }

    /// The headers to send with these arguments.
    pub fn headers(&self, arguments: Option<&Json>) -> Vec<(String, String)> {
        let text = |value: &Json| encode(&value.as_str().unwrap_or(value.text().into())).into_owned();
        self.values(arguments)
            .filter_map(|(header, value)| Some((header.to_owned(), text(&value?))))
            .collect()
    }

    /// Checks received headers against the arguments.
    pub fn check(&self, arguments: Option<&Json>, received: &[Received]) -> Result<(), RpcError> {
        for (header, value) in self.values(arguments) {
            let mut sent = received.iter().filter(|(name, _)| name == header).map(|(_, value)| decode(value));
            let agrees = match (sent.next(), value) {
                (None, None) => true,
                (Some(Some(text)), Some(value)) => sent.next().is_none() && same(&text, &value),
                _ => false,
            };
            if !agrees {
                return Err(RpcError::header_mismatch(format_args!("{header} does not match the arguments")));
            }
        }
        Ok(())
    }
}

fn same(header: &str, value: &Json) -> bool {
    match value.as_str() {
        Some(text) => header == text,
        None if value.is_number() => header.parse::<f64>().ok() == value.text().parse().ok(),
        None => header == value.text(),
    }
}
