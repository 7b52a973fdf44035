//! The parts of a tool's definition, and how much a word counts in each.

use serde_json::Value;

/// A tool, as the index reads it. Leave empty what it lacks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Document<'a> {
    /// The name of its server.
    pub server: &'a str,
    /// Its name.
    pub name: &'a str,
    /// Its name for people.
    pub title: &'a str,
    /// What it does.
    pub description: &'a str,
    /// The JSON Schema of its arguments, as JSON text.
    pub input_schema: &'a str,
}

pub(crate) const FIELDS: usize = 5;
/// The name and title, the server, the description's first sentence, its rest, and the arguments.
pub(crate) const WEIGHTS: [f32; FIELDS] = [3.0, 1.5, 1.5, 0.6, 0.4];
pub(crate) const NAME: usize = 0;

/// Only the beginning of a field is read, so that no server decides what an index costs.
const MAX_FIELD_BYTES: usize = 4096;
const MAX_SCHEMA_BYTES: usize = 256 << 10;

pub(crate) fn beginning(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_FIELD_BYTES)]
}

impl Document<'_> {
    /// The text of each field, in the order of [`WEIGHTS`].
    pub(crate) fn fields(&self) -> [String; FIELDS] {
        let description = beginning(self.description.trim_start());
        let ends = [". ", "\n", "。"].map(|end| description.find(end).unwrap_or(description.len()));
        let (summary, rest) = description.split_at(ends.into_iter().min().unwrap_or_default());
        let mut arguments = String::new();
        if self.input_schema.len() <= MAX_SCHEMA_BYTES
            && let Ok(schema) = serde_json::from_str(self.input_schema)
        {
            collect_prose(&schema, &mut arguments);
        }
        let name = format!("{} {}", beginning(self.name), beginning(self.title));
        [name, beginning(self.server).into(), summary.into(), rest.into(), arguments]
    }
}

/// Gathers the names, descriptions and choices of arguments, and none of the schema's own keywords.
fn collect_prose(schema: &Value, prose: &mut String) {
    fn push(prose: &mut String, text: &str) {
        let room = MAX_FIELD_BYTES.saturating_sub(prose.len());
        if room > 0 {
            prose.extend([&text[..text.floor_char_boundary(room)], " "]);
        }
    }
    for (key, value) in schema.as_object().into_iter().flatten() {
        match (key.as_str(), value) {
            ("description", Value::String(text)) => push(prose, text),
            ("enum", Value::Array(choices)) => {
                choices.iter().filter_map(Value::as_str).for_each(|c| push(prose, c))
            }
            ("properties" | "$defs" | "definitions", Value::Object(members)) => {
                for (name, member) in members {
                    push(prose, name);
                    collect_prose(member, prose);
                }
            }
            ("anyOf" | "oneOf" | "allOf", Value::Array(all)) => {
                all.iter().for_each(|one| collect_prose(one, prose))
            }
            ("items", items) => collect_prose(items, prose),
            _ => {}
        }
    }
}
