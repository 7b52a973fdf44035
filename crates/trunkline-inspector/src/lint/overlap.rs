//! Tools of different servers that a model could take for each other.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::Regex;

use super::words::{shorten, terms};
use super::{Finding, Rule, Subject};

/// How many earlier tools are compared for each word of a name. It keeps the work linear.
const MOST_CANDIDATES: usize = 32;

static SAYS_WHEN_NOT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)\b(not for|not use|n't use|never use|instead|rather than|prefer|unlike|only for|only when|only works)\b|不要|不适用|而不是|仅用于";
    Regex::new(pattern).expect("the pattern is valid")
});

struct Profile<'a> {
    tool: &'a Subject<'a>,
    name: BTreeSet<String>,
    /// The terms of the description's first sentence, which says what the tool does.
    summary: BTreeSet<String>,
}

pub fn check(tools: &[Subject], out: &mut Vec<Finding>) {
    let unguided = tools.iter().filter(|tool| !SAYS_WHEN_NOT.is_match(tool.description()));
    let profiles: Vec<_> = unguided.map(profile).collect();
    let mut by_word: HashMap<&str, Vec<&Profile>> = HashMap::new();
    for server in profiles.chunk_by(|a, b| a.tool.server == b.tool.server) {
        for this in server {
            let sharing = this.name.iter().filter_map(|word| by_word.get(word.as_str()));
            let mut candidates = sharing.flat_map(|earlier| earlier.iter().rev().take(MOST_CANDIDATES));
            if let Some(Profile { tool: twin, .. }) = candidates.find(|other| are_alike(this, other)) {
                let message = format!("it is much like `{}` of {}", twin.name(), twin.server);
                out.push(this.tool.finding(Rule::NearDuplicate, "/description", message));
            }
        }
        for this in server {
            this.name.iter().for_each(|word| by_word.entry(word).or_default().push(this));
        }
    }
}

fn profile<'a>(tool: &'a Subject<'a>) -> Profile<'a> {
    let opening = shorten(tool.description(), 300);
    let sentence = opening.split(['\n', '。']).next().and_then(|line| line.split(". ").next());
    // Many servers put their own name before each tool's.
    let name = &terms(&shorten(tool.name(), 128)) - &terms(tool.server);
    Profile { tool, name, summary: terms(sentence.unwrap_or_default()) }
}

fn are_alike(a: &Profile, b: &Profile) -> bool {
    let names = likeness(&a.name, &b.name);
    names >= 0.5 && likeness(&a.summary, &b.summary) >= if names == 1.0 { 0.4 } else { 0.75 }
}

/// The share of terms that two sets have in common.
fn likeness(a: &BTreeSet<String>, b: &BTreeSet<String>) -> f64 {
    let common = a.intersection(b).count();
    common as f64 / (a.len() + b.len() - common).max(1) as f64
}
