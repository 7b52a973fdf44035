//! Descriptions of tools, prompts and their arguments.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use trunkline_proto::arguments::resolve;

use super::words::{is_ideograph, shorten, some_of, terms};
use super::{Finding, Kind, Rule, Subject};

/// A short description with more terms than this beyond its name's gives a model something to choose by.
const FEW_TERMS: usize = 2;
/// A longer description is vague only if it has no term of its own.
const FEW_WORDS: usize = 6;
const OPENING_BYTES: usize = 250;

static SAYS_WHEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?i)\b(use[ds]?|useful|when|whenever|if|before|after|instead|only|not|call)\b|用于|适用|适合|当|时";
    Regex::new(pattern).expect("the pattern is valid")
});

/// An argument's line in a docstring: `path: ...`, `- path (str): ...`, `:param path: ...`, or `` `path` ``.
static EXPLAINS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"([\w.-]*\w)[`*'"]*\s*(?:[(（][^)）\n]{0,80}[)）])?\s*(?:[:：]| - )|[`'](\w+)[`']"#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub fn check(subject: &Subject, out: &mut Vec<Finding>) {
    if !matches!(subject.kind, Kind::Tool | Kind::Prompt) {
        return;
    }
    let description = subject.description();
    if description.is_empty() {
        out.push(subject.finding(Rule::DescriptionMissing, "/description", "it has only its name to go by"));
    } else if subject.kind == Kind::Tool && is_vague(subject) {
        let message = format!("\"{}\" says little more than the name", shorten(description, 120));
        out.push(subject.finding(Rule::DescriptionVague, "/description", message));
    }

    let (pointer, mut bare) = undescribed_arguments(subject);
    if !bare.is_empty() {
        let lines = EXPLAINS.captures_iter(description);
        let explained: HashSet<_> =
            lines.filter_map(|line| Some(line.get(1).or(line.get(2))?.as_str())).collect();
        // The opening says what the tool does. Where a long text comes back to an argument, it explains it.
        let discussed = terms(&description[description.floor_char_boundary(OPENING_BYTES)..]);
        let is_discussed = |name: &str| !discussed.is_empty() && terms(name).is_subset(&discussed);
        bare.retain(|name| !explained.contains(name) && !is_discussed(name));
    }
    if !bare.is_empty() {
        out.push(subject.finding(
            Rule::ArgumentUndescribed,
            pointer,
            format_args!("nothing describes {}", some_of(&bare)),
        ));
    }
}

fn is_vague(tool: &Subject) -> bool {
    let (named, described) = (terms(tool.name()), terms(tool.description()));
    // A word takes about two ideographs.
    let halves = described.difference(&named).map(|term| if term.starts_with(is_ideograph) { 1 } else { 2 });
    let is_short = tool.description().split_whitespace().count() <= FEW_WORDS;
    halves.sum::<usize>() <= if is_short { 2 * FEW_TERMS } else { 0 }
        && !SAYS_WHEN.is_match(tool.description())
}

fn undescribed_arguments<'a>(subject: &'a Subject) -> (&'static str, Vec<&'a str>) {
    if subject.kind == Kind::Prompt {
        let arguments = subject.value["arguments"].as_array().into_iter().flatten();
        let bare = arguments.filter(|argument| !has_description(argument));
        return ("/arguments", bare.filter_map(|argument| argument["name"].as_str()).collect());
    }
    let root = &subject.value["inputSchema"];
    let bare = subject.arguments().filter(|(_, schema)| !explains_itself(schema, root));
    ("/inputSchema/properties", bare.map(|(name, _)| name.as_str()).collect())
}

fn has_description(value: &Value) -> bool {
    value["description"].as_str().is_some_and(|text| !text.trim().is_empty())
}

/// A list of choices needs no more words, nor does an object whose own members are described.
fn explains_itself(schema: &Value, root: &Value) -> bool {
    let variants = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    [schema, &schema["items"]].into_iter().chain(variants).any(|part| {
        let target = part["$ref"].as_str().and_then(|reference| resolve(root, reference)).unwrap_or(part);
        let members = target["properties"].as_object();
        has_description(part)
            || has_description(target)
            || target.get("enum").or(target.get("const")).is_some()
            || members.is_some_and(|members| members.values().any(has_description))
    })
}
