//! An argument that goes in the path, the query, a header or a cookie.

use serde_json::Value;

use super::schema::Converter;
use super::style::Style;
use super::{members, shortened, text};
use crate::percent_encoded;

/// The specification ignores the first three. The others would change where a request goes, or how it is read.
const RESERVED_HEADERS: [&str; 14] = [
    "accept",
    "content-type",
    "authorization",
    "connection",
    "content-length",
    "cookie",
    "forwarded",
    "host",
    "proxy-authorization",
    "transfer-encoding",
    "upgrade",
    "x-forwarded-host",
    "x-http-method-override",
    "x-method-override",
];
const MAX_DESCRIPTION: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Location {
    Path,
    Query,
    Header,
    Cookie,
}

impl Location {
    pub fn of(described: &Value) -> Result<Self, String> {
        match text(&described["in"]) {
            "path" => Ok(Self::Path),
            "query" => Ok(Self::Query),
            "header" => Ok(Self::Header),
            "cookie" => Ok(Self::Cookie),
            other => Err(format!("a parameter cannot be in `{other}`")),
        }
    }
}

pub struct Parameter {
    /// Its name in the request.
    pub name: String,
    /// Its name among the tool's arguments.
    pub argument: String,
    pub location: Location,
    pub style: Style,
    /// Whether its value is sent as JSON text.
    is_json: bool,
    /// Whether the description says that it may hold several segments of a path.
    spans_segments: bool,
}

impl Parameter {
    /// `None` for a header that an argument must not set.
    pub fn new(described: &Value) -> Result<Option<Self>, String> {
        let (name, location) = (text(&described["name"]).to_owned(), Location::of(described)?);
        if location == Location::Header && RESERVED_HEADERS.contains(&&*name.to_ascii_lowercase()) {
            return Ok(None);
        }
        Ok(Some(Self {
            argument: name.clone(),
            name,
            location,
            style: Style::of(described, matches!(location, Location::Query | Location::Cookie))?,
            is_json: members(&described["content"]).any(|(media_type, _)| media_type.contains("json")),
            spans_segments: described["x-multi-segment"] == true || described["schema"]["format"] == "path",
        }))
    }

    pub fn schema<'a>(&self, described: &'a Value, converter: &mut Converter<'a>) -> Result<Value, String> {
        let holder = members(&described["content"]).next().map_or(described, |(_, media)| media);
        let mut schema = converter.convert(&holder["schema"])?;
        let written = [&described["description"], &schema["description"]].map(text);
        let description = match written.into_iter().find(|description| !description.is_empty()) {
            Some(description) => shortened(description, MAX_DESCRIPTION).into(),
            None => format!("The {} parameter `{}`.", text(&described["in"]), self.name).into(),
        };
        schema["description"] = description;
        Ok(schema)
    }

    /// The value that was given for it, if any.
    pub fn value(&self, arguments: &Value) -> Option<Value> {
        let given = arguments.get(&self.argument).filter(|given| !given.is_null())?;
        Some(if self.is_json { given.to_string().into() } else { given.clone() })
    }

    /// The value as it stands in the path.
    pub fn in_path(&self, value: &Value) -> Result<String, String> {
        let written = self.style.inline(&self.name, value, percent_encoded);
        let written = if self.spans_segments { written.replace("%2F", "/") } else { written };
        // Many servers decode a path before they route it, so escaping a slash is not enough.
        if written.contains("%2F") || written.contains("%5C") {
            return Err(format!("`{}` is one segment of a path, and cannot hold a slash.", self.argument));
        }
        if written.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
            return Err(format!("`{}` stands in a path, and cannot be empty, `.` or `..`.", self.argument));
        }
        Ok(written)
    }
}
