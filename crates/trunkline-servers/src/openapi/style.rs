//! How a value is written in a path, query, header or form: the specification's "Style Values".

use serde_json::Value;

use super::{items, members};
use crate::percent_encoded;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Simple,
    Label,
    Matrix,
    /// With the separator of a list that is not exploded.
    Form(&'static str),
    DeepObject,
}

#[derive(Clone, Copy)]
pub struct Style {
    kind: Kind,
    explode: bool,
}

impl Style {
    /// The style of a parameter or encoding object, for a query, cookie or form if `in_pairs`.
    pub fn of(described: &Value, in_pairs: bool) -> Result<Self, String> {
        let kind = match (described["style"].as_str(), in_pairs) {
            (None | Some("simple"), false) => Kind::Simple,
            (Some("label"), false) => Kind::Label,
            (Some("matrix"), false) => Kind::Matrix,
            (None | Some("form"), true) => Kind::Form(","),
            (Some("spaceDelimited"), true) => Kind::Form("%20"),
            (Some("pipeDelimited"), true) => Kind::Form("%7C"),
            (Some("deepObject"), true) => Kind::DeepObject,
            (Some(other), _) => return Err(format!("the style `{other}` is not allowed where it stands")),
        };
        Ok(Self { kind, explode: described["explode"].as_bool().unwrap_or(kind == Kind::Form(",")) })
    }

    /// The value in a path or header, with each of its pieces passed through `escape`.
    pub fn inline(self, name: &str, value: &Value, escape: impl Fn(&str) -> String) -> String {
        let (lead, separator) = match self.kind {
            Kind::Label => (".", "."),
            Kind::Matrix => (";", ";"),
            _ => ("", ","),
        };
        let named = |text: String| match (self.kind, text.is_empty()) {
            (Kind::Matrix, true) => escape(name),
            (Kind::Matrix, false) => format!("{}={text}", escape(name)),
            _ => text,
        };
        let parts: Vec<_> = match value {
            Value::Object(all) if self.explode => {
                all.iter().map(|(key, value)| format!("{}={}", escape(key), escape(&plain(value)))).collect()
            }
            Value::Array(all) if self.explode => all.iter().map(|item| named(escape(&plain(item)))).collect(),
            _ => vec![named(joined(value, ",", &escape))],
        };
        format!("{lead}{}", parts.join(separator))
    }

    /// The value as names and values of a query or form, percent-encoded.
    pub fn pairs(self, name: &str, value: &Value) -> Vec<(String, String)> {
        let pair = |name: &str, value: &Value| (percent_encoded(name), percent_encoded(&plain(value)));
        let deeper = |key: &dyn std::fmt::Display, value| self.pairs(&format!("{name}[{key}]"), value);
        match (self.kind, value) {
            (_, Value::Null) => Vec::new(),
            // The specification leaves nesting open. This is how Rails, PHP and `qs` read it.
            (Kind::DeepObject, Value::Object(all)) => {
                all.iter().flat_map(|(key, one)| deeper(key, one)).collect()
            }
            (Kind::DeepObject, Value::Array(all)) => {
                all.iter().enumerate().flat_map(|(index, one)| deeper(&index, one)).collect()
            }
            (_, Value::Object(all)) if self.explode => all.iter().map(|(key, one)| pair(key, one)).collect(),
            (_, Value::Array(all)) if self.explode => all.iter().map(|one| pair(name, one)).collect(),
            (Kind::Form(separator), _) => {
                vec![(percent_encoded(name), joined(value, separator, percent_encoded))]
            }
            _ => vec![pair(name, value)],
        }
    }
}

fn joined(value: &Value, separator: &str, escape: impl Fn(&str) -> String) -> String {
    let pieces: Vec<_> = match value {
        Value::Array(_) => items(value).map(plain).collect(),
        Value::Object(_) => members(value).flat_map(|(key, value)| [key.clone(), plain(value)]).collect(),
        _ => vec![plain(value)],
    };
    pieces.iter().map(|piece| escape(piece)).collect::<Vec<_>>().join(separator)
}

/// A string without its quotes, and anything else as JSON.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// Encoded pairs as a query, form or cookie.
pub fn join(pairs: &[(String, String)], separator: &str) -> String {
    pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_style_writes_a_string_a_list_and_an_object() {
        let values = [json!("a b"), json!([1, "x,y"]), json!({ "w": 3, "h": 4 })];
        for (style, explode, in_pairs, expected) in [
            ("simple", false, false, ["a%20b", "1,x%2Cy", "w,3,h,4"]),
            ("simple", true, false, ["a%20b", "1,x%2Cy", "w=3,h=4"]),
            ("label", false, false, [".a%20b", ".1,x%2Cy", ".w,3,h,4"]),
            ("label", true, false, [".a%20b", ".1.x%2Cy", ".w=3.h=4"]),
            ("matrix", false, false, [";p=a%20b", ";p=1,x%2Cy", ";p=w,3,h,4"]),
            ("matrix", true, false, [";p=a%20b", ";p=1;p=x%2Cy", ";w=3;h=4"]),
            ("form", false, true, ["p=a%20b", "p=1,x%2Cy", "p=w,3,h,4"]),
            ("form", true, true, ["p=a%20b", "p=1&p=x%2Cy", "w=3&h=4"]),
            ("spaceDelimited", false, true, ["p=a%20b", "p=1%20x%2Cy", "p=w%203%20h%204"]),
            ("pipeDelimited", false, true, ["p=a%20b", "p=1%7Cx%2Cy", "p=w%7C3%7Ch%7C4"]),
            ("deepObject", true, true, ["p=a%20b", "p%5B0%5D=1&p%5B1%5D=x%2Cy", "p%5Bw%5D=3&p%5Bh%5D=4"]),
        ] {
            let how = Style::of(&json!({ "style": style, "explode": explode }), in_pairs).unwrap();
            let write = |value| match in_pairs {
                true => join(&how.pairs("p", value), "&"),
                false => how.inline("p", value, percent_encoded),
            };
            assert_eq!(values.each_ref().map(write), expected, "{style}, explode: {explode}");
        }
    }
}
