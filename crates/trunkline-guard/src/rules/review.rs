//! Finds the rules that do not do what they seem to.

use heck::ToSnakeCase;
use trunkline_config::settings::Action;
use trunkline_core::Target;

use super::selector::{Spellings, list, selects};
use super::{CompiledRule, Rules};
use crate::names::{KnownNames, NameKind, Standing};

/// An argument whose name has one of these words holds a path.
const PATH_WORDS: [&str; 10] =
    ["path", "paths", "file", "files", "filename", "dir", "directory", "folder", "source", "destination"];

/// What is wrong with a config's restrictions.
#[derive(Clone, Debug, Default)]
pub struct Review {
    /// Restrictions that name something which does not exist.
    pub faults: Vec<String>,
    /// What cannot be checked yet, or is better written another way.
    pub warnings: Vec<String>,
}

impl Review {
    /// Enters how a name in the setting at `place` stands.
    pub fn note(&mut self, place: &str, standing: Standing) {
        match standing {
            Standing::Known => {}
            Standing::Unchecked(why) => self.warnings.push(format!("{place}: {why}")),
            Standing::Unknown(why) => self.faults.push(format!("{place}: {why}")),
        }
    }
}

impl Rules {
    /// Holds each rule against the known names, and against all `targets` once every server has listed its own.
    pub fn review(&self, known: &KnownNames, targets: Option<&[Target]>) -> Review {
        let mut review = Review::default();
        for rule in &self.rules {
            let (settings, place, earlier) =
                (&rule.settings, format!("rule {}", rule.label), review.faults.len());
            let restricts = settings.action != Action::Allow;
            for (kind, patterns, any_case) in [
                (NameKind::Server, &settings.servers, restricts),
                (NameKind::Tool, &settings.tools, restricts),
                (NameKind::Prompt, &settings.prompts, restricts),
                (NameKind::User, &settings.who, restricts),
                (NameKind::User, &settings.approvers, false),
            ] {
                let standings =
                    list(patterns.as_ref()).iter().map(|name| known.standing(kind, name, any_case));
                standings.for_each(|standing| review.note(&place, standing));
            }
            if review.faults.len() == earlier && targets.is_some_and(|targets| is_idle(rule, targets)) {
                review
                    .faults
                    .push(format!("{place}: it matches nothing that is offered. Correct it, or remove it"));
            }
            review.warnings.extend(settings.when.as_deref().and_then(path_read_as_text).map(|argument| {
                format!(
                    "{place}: `when` reads `args.{argument}` as text, so `./` or a link gets past it. Use `paths`"
                )
            }));
        }
        review
    }
}

/// No list of resources or methods is complete, so a rule on those is never known to be idle.
fn is_idle(rule: &CompiledRule, targets: &[Target]) -> bool {
    let applies = |target: &Target| rule.applies(selects(&rule.settings, &Spellings::of(target)));
    rule.settings.resources.is_none() && rule.settings.methods.is_none() && !targets.iter().any(applies)
}

fn path_read_as_text(condition: &str) -> Option<&str> {
    let arguments = condition.split("args").skip(1).filter_map(|rest| {
        let rest = rest.strip_prefix(['.', '['])?.trim_start_matches(['\'', '"']);
        let (name, after) =
            rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
        // `has(args.path)` does not look at the text.
        (!after.starts_with(')')).then_some(name)
    });
    arguments.into_iter().find(|name| name.to_snake_case().split('_').any(|word| PATH_WORDS.contains(&word)))
}
