//! A JSON or TOML file as one kind of tree, with the line of each key.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};
use serde_json::{Map, Value};

use crate::error::{ConfigError, Result};
use crate::files::read_text;
use crate::node::Node;

/// The keys that lead from the root to a value. An index into a list is written as a number.
pub(crate) type KeyPath = Vec<String>;

/// Lines are kept down to this depth; what lies deeper is reported at its ancestor's line.
const LINE_DEPTH: usize = 8;

pub(crate) struct Document {
    pub path: PathBuf,
    pub value: Value,
    /// Whether the file holds nothing but white space.
    pub blank: bool,
    pub lines: HashMap<KeyPath, usize>,
    /// Keys that stand twice in one object. The later value is the one in the tree.
    pub repeated: Vec<KeyPath>,
    /// Numbers as they were written, for use as text: `3.10` is not `3.1`.
    pub spellings: HashMap<KeyPath, String>,
}

pub(crate) fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// Comments and trailing commas, as editors allow. A missing comma is more likely a mistake.
pub(crate) fn json_options() -> ParseOptions {
    ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        allow_non_finite_numbers: false,
        ..ParseOptions::default()
    }
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &read_text(path)?)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut tree = TreeBuilder {
            text,
            line_ends: text.match_indices('\n').map(|(offset, _)| offset).collect(),
            ..TreeBuilder::default()
        };
        let parsed = if is_toml(path) {
            toml_edit::Document::parse(text)
                .map(|document| tree.toml_item(document.as_item()))
                .map_err(|error| (error.span().map_or(0, |span| span.start), error.message().to_owned()))
        } else {
            jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &json_options())
                .map(|parsed| parsed.value.map_or_else(|| Map::new().into(), |value| tree.json(&value)))
                .map_err(|error| (error.range().start, error.kind().to_string()))
        };
        // The line itself is not quoted: it may hold a secret.
        let value = parsed.map_err(|(offset, message)| {
            let hint = hint(&message, text, offset);
            let message = message.trim().replace('\n', "; ");
            ConfigError(format!("{}, line {}: {message}.{hint}", path.display(), tree.line(offset)))
        })?;
        let TreeBuilder { lines, repeated, spellings, .. } = tree;
        let document =
            Self { path: path.into(), value, blank: text.trim().is_empty(), lines, repeated, spellings };
        if !document.value.is_object() {
            return Err(document.root().error("expected an object, such as { \"mcpServers\": {} }"));
        }
        Ok(document)
    }

    pub fn root(&self) -> Node<'_> {
        Node { document: self, path: Vec::new(), value: &self.value }
    }
}

/// Advice on the faults that pasting and typing leave, which a parser calls only "unexpected".
fn hint(message: &str, text: &str, offset: usize) -> &'static str {
    let start = text[..text.floor_char_boundary(offset)].rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    if line.trim_start().starts_with("```") {
        " Delete the Markdown fence."
    } else if message.contains("escape") {
        " Write each `\\` of a path as `\\\\`."
    } else if line.contains(['“', '”', '‘', '’', '，', '：']) {
        " The line has typographic quotes or full-width punctuation: use plain ones."
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{3000}', '\u{feff}']) {
        " The line has an invisible character, such as a no-break space: type it again."
    } else if message == "Unexpected word" {
        " Put text in quotes. The only bare words are true, false and null."
    } else {
        ""
    }
}

#[derive(Default)]
struct TreeBuilder<'a> {
    text: &'a str,
    line_ends: Vec<usize>,
    path: KeyPath,
    lines: HashMap<KeyPath, usize>,
    repeated: Vec<KeyPath>,
    spellings: HashMap<KeyPath, String>,
}

impl TreeBuilder<'_> {
    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    fn child(&mut self, key: &str, offset: Option<usize>, build: impl FnOnce(&mut Self) -> Value) -> Value {
        self.path.push(key.into());
        if let Some(offset) = offset.filter(|_| self.path.len() <= LINE_DEPTH) {
            self.lines.insert(self.path.clone(), self.line(offset));
        }
        let value = build(self);
        self.path.pop();
        value
    }

    fn number(&mut self, text: &str) -> Value {
        let value = text.parse().map_or_else(|_| text.into(), Value::Number);
        if !value.is_u64() {
            self.spellings.insert(self.path.clone(), text.into());
        }
        value
    }

    fn json(&mut self, value: &ast::Value) -> Value {
        match value {
            ast::Value::StringLit(text) => text.value.as_ref().into(),
            ast::Value::NumberLit(number) => self.number(number.value),
            ast::Value::BooleanLit(flag) => flag.value.into(),
            ast::Value::NullKeyword(_) => Value::Null,
            ast::Value::Array(list) => (list.elements.iter().enumerate())
                .map(|(index, item)| self.child(&index.to_string(), Some(item.start()), |t| t.json(item)))
                .collect(),
            ast::Value::Object(object) => {
                let mut members = Map::new();
                for member in &object.properties {
                    let key = member.name.as_str();
                    let value = self.child(key, Some(member.start()), |tree| tree.json(&member.value));
                    if members.insert(key.into(), value).is_some() {
                        self.repeated.push([&self.path[..], &[key.into()]].concat());
                    }
                }
                members.into()
            }
        }
    }

    fn toml_item(&mut self, item: &toml_edit::Item) -> Value {
        match item {
            toml_edit::Item::None => Value::Null,
            toml_edit::Item::Value(value) => self.toml_value(value),
            toml_edit::Item::Table(table) => self.toml_table(table),
            toml_edit::Item::ArrayOfTables(tables) => (tables.iter().enumerate())
                .map(|(index, table)| self.child(&index.to_string(), None, |tree| tree.toml_table(table)))
                .collect(),
        }
    }

    fn toml_table(&mut self, table: &dyn toml_edit::TableLike) -> Value {
        let members = table.iter().map(|(key, item)| {
            let offset = table.key(key).and_then(toml_edit::Key::span).map(|span| span.start);
            (key, self.child(key, offset, |tree| tree.toml_item(item)))
        });
        members.collect()
    }

    fn toml_value(&mut self, value: &toml_edit::Value) -> Value {
        match value {
            toml_edit::Value::String(text) => text.value().as_str().into(),
            toml_edit::Value::Integer(number) => (*number.value()).into(),
            toml_edit::Value::Float(number) => self.number(&self.text[number.span().unwrap_or_default()]),
            toml_edit::Value::Boolean(flag) => (*flag.value()).into(),
            toml_edit::Value::Datetime(time) => time.value().to_string().into(),
            toml_edit::Value::InlineTable(table) => self.toml_table(table),
            toml_edit::Value::Array(list) => (list.iter().enumerate())
                .map(|(index, item)| {
                    let offset = item.span().map(|span| span.start);
                    self.child(&index.to_string(), offset, |tree| tree.toml_value(item))
                })
                .collect(),
        }
    }
}
