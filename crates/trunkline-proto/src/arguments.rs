//! Giving text the type that a schema wants for it.

use serde_json::Value;

use crate::{Json, MessageLimits, Object, depth};

/// How many references and branches are followed in looking for a type.
const MAX_STEPS: usize = 256;

/// The JSON types that the schema allows for an argument. It is empty if the schema does not say.
pub fn types_of<'a>(schema: &'a Value, argument: &str) -> Vec<&'a str> {
    let declared =
        branches(schema, schema).into_iter().filter_map(|branch| branch.get("properties")?.get(argument));
    let type_of = |value: &Value| match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let each = |value: &'a Value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let mut types = Vec::new();
    for branch in declared.flat_map(|property| branches(schema, property)) {
        types.extend(branch.get("type").into_iter().flat_map(each).filter_map(Value::as_str));
        types.extend(branch.get("enum").into_iter().flat_map(each).chain(branch.get("const")).map(type_of));
    }
    types
}

/// What a `$ref` within `root` leads to.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&percent_encoding::percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?)
}

/// A schema, and all that it refers to or is composed of.
fn branches<'a>(root: &'a Value, start: &'a Value) -> Vec<&'a Value> {
    let (mut found, mut next) = (vec![start], 0);
    while let Some(&schema) = found.get(next).filter(|_| next < MAX_STEPS) {
        next += 1;
        found.extend(schema["$ref"].as_str().and_then(|target| resolve(root, target)));
        found.extend(["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten());
    }
    found
}

/// `text` as the value of an argument: a string if the schema allows one, else the JSON that it spells.
/// Where the schema does not say, it is JSON if it can be.
pub fn from_text(schema: &Value, argument: &str, text: &str) -> Result<Json, String> {
    let types = types_of(schema, argument);
    let fits = |value: &Json| {
        types.iter().any(|kind| match *kind {
            "integer" => {
                value.is_number() && value.text().parse::<f64>().is_ok_and(|number| number.fract() == 0.0)
            }
            "number" => value.is_number(),
            "boolean" => matches!(value.text(), "true" | "false"),
            "array" => value.is_array(),
            "object" => value.is_object(),
            _ => *kind == "null" && value.is_null(),
        })
    };
    match spelled(text) {
        _ if types.contains(&"string") => Ok(text.into()),
        Some(value) if types.is_empty() || fits(&value) => Ok(value),
        None if types.is_empty() => Ok(text.into()),
        _ => Err(format!("`{argument}` must be of type {}, and {text:?} is not", types.join(" or "))),
    }
}

/// Models often send an object or an array as a string of JSON. Where the schema allows no string,
/// this parses such arguments, once. It gives `None` if there are none.
pub fn unquote(schema: &Value, arguments: &Json) -> Option<Json> {
    let parse = |text: &str| spelled(text).filter(|value| value.is_object() || value.is_array());
    let whole = arguments.as_str().and_then(|text| parse(&text));
    let mut changed = whole.is_some();
    let members = whole.as_ref().unwrap_or(arguments).to_object()?.into_iter().map(|(name, value)| {
        let wants_structure = || {
            let types = types_of(schema, &name);
            !types.contains(&"string") && types.iter().any(|kind| matches!(*kind, "object" | "array"))
        };
        let parsed = value.as_str().filter(|_| wants_structure()).and_then(|text| parse(&text));
        changed |= parsed.is_some();
        (name, parsed.unwrap_or(value))
    });
    let unquoted = members.collect::<Object>();
    changed.then(|| unquoted.to_json())
}

/// The JSON that `text` spells. Inside a string it has passed no check of its depth yet.
fn spelled(text: &str) -> Option<Json> {
    let is_too_deep = depth::exceeds(text.as_bytes(), MessageLimits::default().max_depth);
    if is_too_deep { None } else { Json::parse(text).ok() }
}
