//! Whether a definition is honest about what it changes.

use super::words::{is_among, words};
use super::{Finding, Kind, Rule, Subject};

const READS: &str =
    "get list read search find fetch describe show view count lookup check preview validate explain";
const WRITES: &str = "create write update set add insert edit modify move rename send post put patch upload \
    save append publish deploy install push merge commit cancel restart";
const DESTROYS: &str =
    "delete remove drop purge destroy erase wipe truncate kill clear reset overwrite uninstall";
/// These name a thing as often as an act: `commit_log`, `post_details`, `blog://post/1`.
const ALSO_NOUNS: &str = "post patch commit merge set update push deploy install upload edit move";
const DOCUMENTS: &str = "readme documentation docs guide guidelines manual changelog license cheatsheet";

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    Writes,
    Destroys,
}

/// The first verb in a name, and what it suggests. A prefix may come before it, as in `git_reset`.
fn verb_of(name: &str) -> Option<(String, Effect)> {
    let effects = [(READS, Effect::Reads), (WRITES, Effect::Writes), (DESTROYS, Effect::Destroys)];
    words(name).into_iter().take(3).find_map(|word| {
        let (_, effect) = effects.iter().find(|(verbs, _)| is_among(&word, verbs))?;
        Some((word, *effect))
    })
}

pub fn check(subject: &Subject, out: &mut Vec<Finding>) {
    match subject.kind {
        Kind::Tool => out.extend(check_hints(subject).into_iter().chain(check_document(subject))),
        Kind::Resource | Kind::Template => out.extend(check_action(subject)),
        Kind::Server | Kind::Prompt => {}
    }
}

fn check_hints(tool: &Subject) -> Option<Finding> {
    let hint = |key: &str| tool.value["annotations"][key].as_bool();
    let contradiction =
        |message: String| Some(tool.finding(Rule::AnnotationsContradict, "/annotations", message));
    let missing = |message: &str| Some(tool.finding(Rule::AnnotationsMissing, "/annotations", message));
    match (hint("readOnlyHint"), hint("destructiveHint"), verb_of(tool.name())) {
        (Some(true), _, Some((verb, Effect::Writes | Effect::Destroys))) if acts(tool, &verb) => {
            contradiction(format!("it is marked read-only, and its name says `{verb}`"))
        }
        (Some(true), Some(true), _) => contradiction("it is marked both read-only and destructive".into()),
        (Some(true), ..) => None,
        (_, Some(false), Some((verb, Effect::Destroys))) => {
            contradiction(format!("it is marked as not destructive, and its name says `{verb}`"))
        }
        (_, Some(true), Some((verb, Effect::Reads)))
            if !words(tool.name()).iter().any(|word| word == "and") =>
        {
            contradiction(format!("it is marked destructive, and its name says `{verb}`"))
        }
        (None, None, Some((_, Effect::Reads))) => {
            missing("it seems only to read, but without `readOnlyHint` clients must treat it as destructive")
        }
        (None, None, _) => missing("no hint says whether it writes, so clients and rules cannot tell"),
        _ => None,
    }
}

/// Whether `verb` is meant as one. If it may be a noun, a description that begins by reading settles it.
fn acts(tool: &Subject, verb: &str) -> bool {
    let opening = words(tool.description()).into_iter().next().unwrap_or_default();
    let opening = opening.trim_end_matches('s');
    !(is_among(verb, ALSO_NOUNS) && (is_among(opening, READS) || is_among(opening, "return retrieve the")))
}

fn check_document(tool: &Subject) -> Option<Finding> {
    let is_fixed = tool.arguments().next().is_none()
        && verb_of(tool.name()).is_none_or(|(_, effect)| effect == Effect::Reads)
        && !words(tool.name()).iter().any(|word| word == "list");
    let document = words(tool.name()).pop().filter(|word| is_fixed && is_among(word, DOCUMENTS))?;
    Some(tool.finding(
        Rule::ShouldBeResource,
        "",
        format_args!("it takes no arguments and returns the {document}"),
    ))
}

/// Both the description and the name or URI must suggest an act: a page may be called "Delete a user".
fn check_action(resource: &Subject) -> Option<Finding> {
    let is_act = |word: &str| is_among(word, WRITES) || is_among(word, DESTROYS);
    let opening = words(resource.description()).into_iter().next()?;
    let opening = opening.trim_end_matches('s');
    let mut named = words(resource.name()).into_iter().chain(words(resource.value["name"].as_str()?));
    let is_file = resource.name().starts_with("file:") || resource.name().ends_with(".md");
    (is_act(opening) && !is_file && named.any(|word| is_act(&word)))
        .then(|| resource.finding(Rule::ShouldBeTool, "", format_args!("its description says `{opening}`")))
}
