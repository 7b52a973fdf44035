//! Whether a change to a schema can break a caller. Where that cannot be told, it is taken to.

use std::collections::BTreeSet;

use serde_json::Value;

/// Keywords that say nothing about which values are valid.
const REMARKS: [&str; 8] =
    ["title", "description", "default", "examples", "deprecated", "$comment", "$schema", "$id"];
const FLOORS: [&str; 5] = ["minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"];
const CEILINGS: [&str; 5] = ["maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"];

/// Which way values go: callers write arguments, and read results.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Arguments,
    Results,
}

/// One difference within a definition.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Detail {
    /// What differs.
    pub what: String,
    /// Whether a caller that worked before may now fail.
    pub breaking: bool,
}

/// Adds the differences between two versions of the schema that is at `path`.
pub fn compare(old: &Value, new: &Value, flow: Flow, path: &str, out: &mut Vec<Detail>) {
    if old == new {
        return;
    }
    if !old.is_object() || !new.is_object() {
        let accepted = if flow == Flow::Arguments { new } else { old };
        let breaking = !matches!(accepted, Value::Null | Value::Bool(true));
        return out.push(Detail { what: format!("{path}: {}", transition(old, new)), breaking });
    }
    for keyword in keys_of(old, new) {
        let (before, after) = (&old[keyword], &new[keyword]);
        match (keyword, before, after) {
            _ if before == after => {}
            ("properties", ..) => compare_members(before, after, flow, path, out),
            ("required", ..) => compare_required(before, after, flow, path, out),
            ("items" | "additionalProperties", ..) => {
                compare(before, after, flow, &format!("{path}.{keyword}"), out)
            }
            // A definition that comes or goes matters only through the `$ref` that does too.
            ("$defs" | "definitions", ..) => {
                for name in keys_of(before, after)
                    .into_iter()
                    .filter(|name| before.get(name).and(after.get(name)).is_some())
                {
                    compare(&before[name], &after[name], flow, &format!("{path}.{keyword}.{name}"), out);
                }
            }
            ("anyOf" | "allOf" | "oneOf", Value::Array(before), Value::Array(after))
                if before.len() == after.len() =>
            {
                before.iter().zip(after).for_each(|(before, after)| compare(before, after, flow, path, out));
            }
            _ => {
                let (sent, accepted) =
                    if flow == Flow::Arguments { (before, after) } else { (after, before) };
                let what = format!("{path}: {keyword} {}", transition(before, after));
                out.push(Detail { what, breaking: !covers(keyword, accepted, sent) });
            }
        }
    }
}

fn compare_members(old: &Value, new: &Value, flow: Flow, path: &str, out: &mut Vec<Detail>) {
    for name in keys_of(old, new) {
        let path = format!("{path}.{name}");
        match (old.get(name), new.get(name)) {
            (Some(old), Some(new)) => compare(old, new, flow, &path, out),
            (Some(_), None) => out.push(Detail { what: format!("{path} is gone"), breaking: true }),
            (None, _) => out.push(Detail { what: format!("{path} is new"), breaking: false }),
        }
    }
}

fn compare_required(old: &Value, new: &Value, flow: Flow, path: &str, out: &mut Vec<Detail>) {
    let names = |list: &Value| -> BTreeSet<String> {
        as_list(list).iter().filter_map(|name| Some(name.as_str()?.into())).collect()
    };
    let (old, new) = (names(old), names(new));
    for name in old.symmetric_difference(&new) {
        let required = new.contains(name);
        let what = format!("{path}.{name} is {} required", if required { "now" } else { "no longer" });
        out.push(Detail { what, breaking: required == (flow == Flow::Arguments) });
    }
}

/// Whether the value `accepted` of a keyword lets through everything that the value `sent` does.
fn covers(keyword: &str, accepted: &Value, sent: &Value) -> bool {
    let bounds = accepted.as_f64().zip(sent.as_f64());
    match keyword {
        _ if accepted.is_null() || REMARKS.contains(&keyword) || keyword.starts_with("x-") => true,
        _ if sent.is_null() => false,
        _ if FLOORS.contains(&keyword) => bounds.is_some_and(|(accepted, sent)| accepted <= sent),
        _ if CEILINGS.contains(&keyword) => bounds.is_some_and(|(accepted, sent)| accepted >= sent),
        "type" | "enum" | "anyOf" => {
            let known: BTreeSet<_> = as_list(accepted).iter().map(Value::to_string).collect();
            let is_number =
                |item: &Value| keyword == "type" && item == "integer" && known.contains("\"number\"");
            as_list(sent).iter().all(|item| known.contains(&item.to_string()) || is_number(item))
        }
        _ => false,
    }
}

fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The keys of either object, in order.
pub fn keys_of<'a>(old: &'a Value, new: &'a Value) -> BTreeSet<&'a str> {
    [old, new].into_iter().filter_map(Value::as_object).flatten().map(|(key, _)| key.as_str()).collect()
}

/// A change of value in words. Nothing is cut, since this is what a person accepts.
pub fn transition(old: &Value, new: &Value) -> String {
    match (old, new) {
        (Value::Null, new) => format!("is now {new}"),
        (old, Value::Null) => format!("was {old}, and is gone"),
        (old, new) => format!("was {old}, and is now {new}"),
    }
}
