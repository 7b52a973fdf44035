//! Input and output schemas: whether they are valid, and whether model APIs take them.

use std::collections::{HashMap, HashSet};

use jsonschema::error::ValidationErrorKind;
use serde_json::Value;
use trunkline_proto::Json;
use trunkline_proto::arguments::resolve;
use trunkline_proto::headers::Mirrored;

use super::words::{pointer_to, some_of};
use super::{Finding, Rule, Subject};

const INPUT: &str = "/inputSchema";
const HOLD_SCHEMAS: &str = "items prefixItems additionalItems contains additionalProperties propertyNames \
    unevaluatedItems unevaluatedProperties allOf anyOf oneOf not if then else";
const HOLD_NAMED_SCHEMAS: &str = "properties patternProperties dependentSchemas $defs definitions";
/// More findings of one rule in one schema would tell nothing new.
const MOST_PER_RULE: usize = 5;

/// A schema within a schema, and the pointer to it from the root.
type Part<'a> = (String, &'a Value);

pub fn check(tool: &Subject, out: &mut Vec<Finding>) {
    let input = &tool.value["inputSchema"];
    let mut invalid = |message: &str| out.push(tool.finding(Rule::SchemaInvalid, INPUT, message));
    if !input.is_object() {
        return invalid("there is no `inputSchema` object; for no arguments, give `type: object` alone");
    }
    if input["type"] != "object" {
        invalid("its `type` must be \"object\"");
    }
    if let Err(fault) = Mirrored::from_schema(&Json::of(input)) {
        invalid(&fault);
    }
    let parts = check_validity(tool, INPUT, input, out);
    let unportable = unportable(input, &parts).into_iter().take(MOST_PER_RULE);
    out.extend(
        unportable.map(|(at, what)| tool.finding(Rule::SchemaUnportable, &format!("{INPUT}{at}"), what)),
    );
    out.extend(check_required(tool, input));
    if let Some(output) = tool.value.get("outputSchema").filter(|schema| !schema.is_null()) {
        check_validity(tool, "/outputSchema", output, out);
    }
}

/// Every schema in `root`. Values under `default`, `const` and the like are data, and are passed over.
fn parts_of(root: &Value) -> Vec<Part<'_>> {
    let mut parts = vec![(String::new(), root)];
    let mut next = 0;
    while let Some((at, schema)) = parts.get(next).cloned() {
        next += 1;
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let is_among = |list| super::words::is_among(keyword, list);
            let here = || pointer_to(&at, keyword);
            match value {
                Value::Object(named) if is_among(HOLD_NAMED_SCHEMAS) => {
                    parts.extend(named.iter().map(|(name, part)| (pointer_to(&here(), name), part)));
                }
                Value::Array(items) if is_among(HOLD_SCHEMAS) => {
                    parts.extend(
                        items.iter().enumerate().map(|(index, part)| (format!("{}/{index}", here()), part)),
                    );
                }
                Value::Object(_) if is_among(HOLD_SCHEMAS) => parts.push((here(), value)),
                _ => {}
            }
        }
    }
    parts
}

fn references<'a>(parts: &'a [Part<'a>]) -> impl Iterator<Item = (&'a str, &'a str)> {
    parts.iter().filter_map(|(at, schema)| Some((at.as_str(), schema["$ref"].as_str()?)))
}

fn check_validity<'a>(tool: &Subject, base: &str, root: &'a Value, out: &mut Vec<Finding>) -> Vec<Part<'a>> {
    let parts = parts_of(root);
    let before = out.len();
    // An inner `$id` changes what `#` means. The validator below knows how, but names no place.
    if !parts.iter().skip(1).any(|(_, schema)| schema["$id"].is_string()) {
        let dangling =
            references(&parts).filter(|(_, to)| to.starts_with("#/") && resolve(root, to).is_none());
        out.extend(dangling.take(MOST_PER_RULE).map(|(at, to)| {
            tool.finding(
                Rule::SchemaDanglingRef,
                &format!("{base}{at}/$ref"),
                format_args!("`{to}` does not exist"),
            )
        }));
    }
    if let Err(error) = jsonschema::validator_for(root) {
        let is_reference = matches!(error.kind(), ValidationErrorKind::Referencing(_));
        let at = format!("{base}{}", error.instance_path());
        match is_reference && references(&parts).next().is_some() {
            true if out.len() > before => {}
            true => out.push(tool.finding(Rule::SchemaDanglingRef, base, error)),
            false => out.push(tool.finding(Rule::SchemaInvalid, &at, error)),
        }
    }
    parts
}

fn unportable(root: &Value, parts: &[Part]) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for keyword in ["anyOf", "oneOf", "allOf"].into_iter().filter(|keyword| root.get(keyword).is_some()) {
        found.push((format!("/{keyword}"), format!("Anthropic and OpenAI refuse `{keyword}` at the root")));
    }
    let is_plain = |name: &str| {
        (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    let names = root["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let odd: Vec<_> = names.filter(|name| !is_plain(name)).collect();
    if !odd.is_empty() {
        found.push((
            "/properties".into(),
            format!("Anthropic refuses argument names such as {}", some_of(&odd)),
        ));
    }
    for (at, schema) in parts {
        let is_array = schema["type"] == "array"
            || schema["type"].as_array().is_some_and(|types| types.contains(&"array".into()));
        if is_array && schema.get("items").is_none() {
            found.push((at.clone(), "OpenAI refuses an array without `items`".into()));
        }
    }
    found.extend(recursion(parts).map(|at| {
        (format!("{at}/$ref"), "it is recursive, so clients that inline `$ref` cannot use it".into())
    }));
    found
}

/// The place of a `$ref` that leads back to itself.
fn recursion<'a>(parts: &'a [Part<'a>]) -> Option<&'a str> {
    let local = || references(parts).filter_map(|(at, to)| Some((at, to.strip_prefix('#')?)));
    let mut within: HashMap<&str, Vec<(&str, &str)>> = local().map(|(_, to)| (to, Vec::new())).collect();
    for (at, to) in local() {
        for end in at.match_indices('/').map(|(end, _)| end).chain([at.len()]) {
            within.entry(&at[..end]).and_modify(|inner| inner.push((at, to)));
        }
    }
    // A search in depth, on a stack of its own: a chain of references may be as long as the schema.
    let (mut open, mut done) = (HashSet::new(), HashSet::new());
    let mut stack: Vec<_> = local().map(|(at, to)| (Some(at), to)).collect();
    while let Some((from, target)) = stack.pop() {
        match from {
            None => _ = (open.remove(target), done.insert(target)),
            Some(_) if done.contains(target) => {}
            Some(at) if !open.insert(target) => return Some(at),
            Some(_) => {
                stack.push((None, target));
                stack.extend(within[target].iter().map(|&(at, to)| (Some(at), to)));
            }
        }
    }
    None
}

fn check_required(tool: &Subject, input: &Value) -> Option<Finding> {
    let defined_elsewhere = ["$ref", "allOf", "anyOf", "oneOf", "patternProperties"];
    if defined_elsewhere.iter().any(|keyword| input.get(keyword).is_some()) {
        return None;
    }
    let required = input["required"].as_array()?.iter().filter_map(Value::as_str);
    let unknown: Vec<_> = required.filter(|name| input["properties"].get(name).is_none()).collect();
    let message = format!("{} is required and not defined", some_of(&unknown));
    (!unknown.is_empty()).then(|| tool.finding(Rule::RequiredUnknown, "/inputSchema/required", message))
}
