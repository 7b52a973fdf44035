//! Names: their characters, length and style, and clashes among them.

use std::collections::{HashMap, HashSet};

use super::words::{some_of, words};
use super::{Finding, Kind, Rule, Subject};

const LONGEST: usize = 48;

/// Checks one server's definitions of one kind.
pub fn check(subjects: &[Subject], out: &mut Vec<Finding>) {
    let (mut seen, mut spellings, mut other_case) = (HashSet::new(), HashMap::new(), Vec::new());
    for subject in subjects.iter().filter(|subject| !subject.name().is_empty()) {
        let name = subject.name();
        let mut report = |rule, message: String| {
            out.push(subject.finding(rule, &format!("/{}", subject.kind.key()), message));
        };
        if !seen.insert(name) {
            report(Rule::NameClash, format!("another {} has the same name", subject.kind.as_str()));
            continue;
        }
        if subject.kind != Kind::Tool {
            continue;
        }
        if let Some(twin) = spellings.insert(words(name).concat(), name) {
            report(Rule::NameLookalike, format!("it is easily taken for `{twin}`"));
        }
        if name.chars().count() > LONGEST {
            report(Rule::NameLength, format!("it has {} characters", name.chars().count()));
        }
        match name.chars().find(|c| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '-')) {
            Some(odd) => report(Rule::NameCharacters, format!("it contains {odd:?}")),
            None if name.contains(|c: char| c == '-' || c.is_ascii_uppercase()) => other_case.push(name),
            None => {}
        }
    }
    // A style is one decision, so it is one finding.
    if let ([first, ..], [example, ..]) = (subjects, &other_case[..]) {
        let message =
            format!("not snake_case, as `{}` would be: {}", words(example).join("_"), some_of(&other_case));
        out.push(Finding::of_server(Rule::NameCase, first.server, message));
    }
}
