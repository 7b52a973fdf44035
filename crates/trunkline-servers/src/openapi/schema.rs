//! From the schemas of a description to one JSON Schema (2020-12) that stands alone.

use serde_json::{Map, Value, json};

use super::document::Document;
use super::{items, members, shortened};

/// What is copied as it is. All else that is not handled below means nothing to a caller.
const PLAIN_KEYWORDS: [&str; 23] = [
    "type",
    "enum",
    "const",
    "default",
    "format",
    "deprecated",
    "multipleOf",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
    "dependentRequired",
    "contentMediaType",
    "contentEncoding",
    "title",
];
const MAX_DESCRIPTION: usize = 1000;
const MAX_DEPTH: usize = 48;
/// Past this many schemas, references go to `$defs`, so that a tool grows no faster than the description.
const MAX_INLINED: usize = 2000;

/// Converts the schemas of one operation.
pub struct Converter<'a> {
    document: &'a Document,
    /// The references that are being inlined.
    open: Vec<&'a str>,
    /// The references that are kept as such.
    kept: Vec<&'a str>,
    count: usize,
}

impl<'a> Converter<'a> {
    pub fn new(document: &'a Document) -> Self {
        Self { document, open: Vec::new(), kept: Vec::new(), count: 0 }
    }

    /// A schema object. It may refer to the `$defs` that [`Self::finish`] adds.
    pub fn convert(&mut self, schema: &'a Value) -> Result<Value, String> {
        self.nested(schema, 0)
    }

    /// Completes a tool's schema, and checks that arguments can be validated against it.
    pub fn finish(mut self, mut root: Value) -> Result<Value, String> {
        let mut done = 0;
        while let Some(&reference) = self.kept.get(done) {
            self.open = vec![reference];
            root["$defs"][definition_name(reference, done)] =
                self.convert(self.document.target(reference)?)?;
            done += 1;
        }
        jsonschema::validator_for(&root)
            .map_err(|error| format!("its schema is not valid: {}", error.masked()))?;
        Ok(root)
    }

    fn nested(&mut self, schema: &'a Value, depth: usize) -> Result<Value, String> {
        if depth > MAX_DEPTH {
            return Err(format!("its schema nests more than {MAX_DEPTH} deep"));
        }
        self.count += 1;
        let mut out = Map::new();
        for (key, value) in members(schema) {
            let (key, converted) = match key.as_str() {
                "description" => (&**key, shortened(super::text(value), MAX_DESCRIPTION).into()),
                "properties" | "patternProperties" => (&**key, self.properties(value, depth)?),
                "required" if value.is_array() => {
                    let is_sent =
                        |name: &&Value| !self.is_read_only(&schema["properties"][super::text(name)]);
                    (&**key, items(value).filter(is_sent).cloned().collect())
                }
                "additionalProperties" if value.is_boolean() => (&**key, value.clone()),
                "items" | "additionalProperties" | "propertyNames" | "not" | "if" | "then" | "else" => {
                    (&**key, self.nested(value, depth + 1)?)
                }
                "allOf" | "anyOf" | "oneOf" | "prefixItems" => {
                    // Real descriptions have choices that overlap, and tell them apart by other means.
                    let key = if key == "oneOf" && schema.get("anyOf").is_none() { "anyOf" } else { key };
                    (key, items(value).map(|one| self.nested(one, depth + 1)).collect::<Result<_, _>>()?)
                }
                // The API still checks a pattern that is written for another engine.
                "pattern" if jsonschema::validator_for(&json!({ "pattern": value })).is_err() => continue,
                plain if PLAIN_KEYWORDS.contains(&plain) => (plain, value.clone()),
                _ => continue,
            };
            out.insert(key.into(), converted);
        }
        if let Some(reference) = schema["$ref"].as_str() {
            out = merged(self.referred(reference, depth)?, out);
        }
        Ok(modernized(out, schema["nullable"] == true))
    }

    fn properties(&mut self, properties: &'a Value, depth: usize) -> Result<Value, String> {
        let sent: Vec<_> = members(properties).filter(|(_, schema)| !self.is_read_only(schema)).collect();
        sent.into_iter().map(|(name, schema)| Ok((name, self.nested(schema, depth + 1)?))).collect()
    }

    fn is_read_only(&self, schema: &Value) -> bool {
        schema["readOnly"] == true
            || self.document.resolve(schema).is_ok_and(|target| target["readOnly"] == true)
    }

    fn referred(&mut self, reference: &'a str, depth: usize) -> Result<Value, String> {
        let target = self.document.target(reference)?;
        self.document.resolve(target)?;
        if self.open.contains(&reference) || self.count > MAX_INLINED || depth > MAX_DEPTH / 3 {
            let index = self.kept.iter().position(|kept| *kept == reference).unwrap_or_else(|| {
                self.kept.push(reference);
                self.kept.len() - 1
            });
            return Ok(json!({ "$ref": format!("#/$defs/{}", definition_name(reference, index)) }));
        }
        self.open.push(reference);
        let inlined = self.nested(target, depth + 1);
        self.open.pop();
        inlined
    }
}

fn definition_name(reference: &str, index: usize) -> String {
    let name = reference.rsplit('/').next().unwrap_or_default();
    format!("{}_{index}", name.replace(|character: char| !character.is_ascii_alphanumeric(), "_"))
}

/// A reference's target with the keywords that stood beside the reference.
fn merged(target: Value, mut beside: Map<String, Value>) -> Map<String, Value> {
    let is_note = |key: &String| matches!(key.as_str(), "description" | "title" | "default" | "deprecated");
    if beside.keys().all(is_note) {
        return members(&target).map(|(key, value)| (key.clone(), value.clone())).chain(beside).collect();
    }
    let others = beside.remove("allOf").unwrap_or_default();
    beside.insert("allOf".into(), items(&others).cloned().chain([target]).collect());
    beside
}

/// Rewrites what OpenAPI 3.0 spells in its own way.
fn modernized(mut schema: Map<String, Value>, nullable: bool) -> Value {
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = schema.get(exclusive).and_then(Value::as_bool) {
            schema.shift_remove(exclusive);
            let bound = is_exclusive.then(|| schema.shift_remove(bound)).flatten();
            schema.extend(bound.map(|bound| (exclusive.into(), bound)));
        }
    }
    if !nullable {
        return schema.into();
    }
    let description = schema.shift_remove("description");
    let mut either = json!({ "anyOf": [schema, { "type": "null" }] });
    if let Some(description) = description {
        either["description"] = description;
    }
    either
}
