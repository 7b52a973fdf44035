//! Rewrites a tool's input schema into what model APIs accept: JSON Schema 2020-12 with no references,
//! whose root is a plain object.
//!
//! The result may allow more than the original. Arguments are checked against the original.

use serde_json::{Value, json};
use trunkline::types::Map;

use super::Wire;

/// References can make a small schema stand for a vast one.
const MAX_BYTES: usize = 256 << 10;
const MAX_DEPTH: usize = 32;

const DROPPED: [&str; 9] =
    ["$schema", "$id", "id", "$anchor", "$comment", "$defs", "definitions", "$dynamicRef", "dependencies"];
const MAPS_OF_SCHEMAS: [&str; 3] = ["properties", "patternProperties", "dependentSchemas"];
const COMBINATIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const SCHEMAS: [&str; 12] = [
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "not",
    "if",
    "then",
    "else",
];

/// The schema for `wire`, or why there is none.
pub(super) fn adapt(schema: &Value, wire: Wire) -> Result<Value, String> {
    let mut inliner = Inliner { root: schema, open: vec!["#"], bytes: 0 };
    let root = flatten_root(into_map(inliner.schema(schema, 0)?))?;
    if wire == Wire::Anthropic {
        let mut names = root["properties"].as_object().into_iter().flatten().map(|(name, _)| name);
        if let Some(name) = names.find(|name| !super::tools::is_plain(&name.replace('.', "_"))) {
            return Err(format!("Anthropic's API refuses the argument name {name:?}"));
        }
    }
    jsonschema::draft202012::meta::validate(&root)
        .map_err(|fault| format!("its schema is not valid at `{}`", fault.instance_path()))?;
    Ok(root)
}

struct Inliner<'a> {
    root: &'a Value,
    /// The references that are being written out.
    open: Vec<&'a str>,
    bytes: usize,
}

impl<'a> Inliner<'a> {
    fn schema(&mut self, schema: &'a Value, depth: usize) -> Result<Value, String> {
        self.spend(1)?;
        let keywords = match schema {
            _ if depth > MAX_DEPTH => return Ok(json!({})),
            Value::Object(keywords) => keywords,
            Value::Array(list) => return list.iter().map(|item| self.schema(item, depth + 1)).collect(),
            other => return self.copy(other),
        };
        let mut out = match schema["$ref"].as_str() {
            Some(reference) => self.referred(reference, depth)?,
            None => Map::new(),
        };
        for (keyword, value) in keywords {
            let name = keyword.as_str();
            self.spend(name.len())?;
            let value = match value {
                _ if name == "$ref" || DROPPED.contains(&name) => continue,
                Value::Null if name != "const" && name != "default" => continue,
                Value::Object(members) if MAPS_OF_SCHEMAS.contains(&name) => self.members(members, depth)?,
                _ if SCHEMAS.contains(&name) || COMBINATIONS.contains(&name) => {
                    self.schema(value, depth + 1)?
                }
                data => self.copy(data)?,
            };
            // Beside a reference, these add to what it says.
            match (out.get_mut(name), value) {
                (Some(Value::Object(known)), Value::Object(more)) if name == "properties" => {
                    known.extend(more)
                }
                (Some(Value::Array(known)), Value::Array(more)) if name == "required" => add_new(known, more),
                (_, value) => drop(out.insert(keyword.clone(), value)),
            }
        }
        modernise(&mut out);
        Ok(out.into())
    }

    fn members(&mut self, members: &'a Map, depth: usize) -> Result<Value, String> {
        self.spend(members.keys().map(String::len).sum())?;
        members.iter().map(|(name, member)| Ok((name.clone(), self.schema(member, depth + 1)?))).collect()
    }

    fn referred(&mut self, reference: &'a str, depth: usize) -> Result<Map, String> {
        let target = trunkline_proto::arguments::resolve(self.root, reference)
            .ok_or_else(|| format!("its schema refers to `{reference}`, which is not in it"))?;
        if self.open.contains(&reference) {
            let name = reference.rsplit_once('/').map_or("arguments", |(_, name)| name);
            let mut stub = into_map(json!({ "description": format!("Shaped like the enclosing {name}.") }));
            if let Some(kind) = target.get("type") {
                stub.insert("type".into(), self.copy(kind)?);
            }
            return Ok(stub);
        }
        self.open.push(reference);
        let inlined = self.schema(target, depth + 1);
        self.open.pop();
        inlined.map(into_map)
    }

    fn copy(&mut self, data: &Value) -> Result<Value, String> {
        self.spend(data.to_string().len()).map(|()| data.clone())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes;
        if self.bytes > MAX_BYTES {
            return Err(format!(
                "its schema is over {} KiB with its references written out",
                MAX_BYTES >> 10
            ));
        }
        Ok(())
    }
}

/// Replaces the forms of older drafts.
fn modernise(schema: &mut Map) {
    if let Some(tuple) = schema.get("items").filter(|items| items.is_array()).cloned() {
        let rest = schema.shift_remove("additionalItems").unwrap_or(json!({}));
        schema.extend([("prefixItems".into(), tuple), ("items".into(), rest)]);
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if schema.get(exclusive) == Some(&Value::Bool(true))
            && let Some(limit) = schema.shift_remove(bound)
        {
            schema.insert(exclusive.into(), limit);
        }
    }
    schema.retain(|keyword, value| {
        !(value.is_boolean() && (keyword == "required" || keyword.starts_with("exclusiveM")))
    });
    // OpenAI refuses an array without `items`.
    if has_type(schema, "array") {
        schema.entry("items").or_insert(json!({}));
    }
}

/// OpenAI and Anthropic refuse a root that is a combination, so its branches become one object.
fn flatten_root(mut root: Map) -> Result<Value, String> {
    if root.contains_key("type") && !has_type(&root, "object") {
        return Err("its arguments are not an object".into());
    }
    let mut properties = into_map(root.shift_remove("properties").unwrap_or_default());
    let mut required = into_list(root.shift_remove("required"));
    for keyword in COMBINATIONS {
        let branches = into_list(root.shift_remove(keyword)).into_iter();
        let branches: Vec<_> = branches.filter_map(|branch| flatten_root(into_map(branch)).ok()).collect();
        let needs = |branch: &Value| into_list(branch.get("required").cloned());
        for branch in &branches {
            let always =
                |name: &Value| keyword == "allOf" || branches.iter().all(|it| needs(it).contains(name));
            add_new(&mut required, needs(branch).into_iter().filter(always));
            for (name, property) in branch["properties"].as_object().into_iter().flatten() {
                widen(properties.entry(name).or_insert_with(|| property.clone()), property);
            }
        }
    }
    root.retain(|keyword, _| !["enum", "const", "not", "if", "then", "else"].contains(&keyword.as_str()));
    root.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    root.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
    Ok(root.into())
}

/// Makes `known` allow what `other` allows too.
fn widen(known: &mut Value, other: &Value) {
    if known == other {
        return;
    }
    match known.get_mut("anyOf") {
        Some(Value::Array(choices)) => add_new(choices, [other.clone()]),
        _ => *known = json!({ "anyOf": [known.take(), other] }),
    }
}

fn add_new(list: &mut Vec<Value>, more: impl IntoIterator<Item = Value>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

fn has_type(schema: &Map, kind: &str) -> bool {
    schema
        .get("type")
        .is_some_and(|it| it == kind || it.as_array().is_some_and(|all| all.contains(&kind.into())))
}

fn into_map(value: Value) -> Map {
    if let Value::Object(map) = value { map } else { Map::new() }
}

fn into_list(value: Option<Value>) -> Vec<Value> {
    if let Some(Value::Array(list)) = value { list } else { Vec::new() }
}

#[cfg(test)]
mod tests;
