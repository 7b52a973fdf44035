//! The names that a rule or a block can mean, so that a misspelt one is caught.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use trunkline_config::{distance, suggest};
use trunkline_core::User;

use crate::text::Fit;

/// A name this near to a known one is taken for a misspelling of it.
const NEAR: usize = 2;

/// What a name is the name of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NameKind {
    /// A server, or a group of them.
    Server,
    /// A tool.
    Tool,
    /// A prompt.
    Prompt,
    /// A user, or `group:NAME`.
    User,
}

/// The names that exist, as far as is known.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KnownNames {
    names: BTreeMap<NameKind, BTreeSet<String>>,
    /// How the names begin that cannot be listed, such as the tools of a server that has never run.
    unlisted: BTreeMap<NameKind, BTreeSet<String>>,
}

/// Whether a pattern fits a name that exists.
#[derive(Debug, PartialEq)]
pub enum Standing {
    /// It does.
    Known,
    /// Nobody can tell yet, for this reason.
    Unchecked(String),
    /// It does not. The message gives the nearest name.
    Unknown(String),
}

impl KnownNames {
    /// Adds names that exist.
    pub fn add(&mut self, kind: NameKind, names: impl IntoIterator<Item = String>) {
        self.names.entry(kind).or_default().extend(names);
    }

    /// Says that there may be any names which begin with `start`.
    pub fn add_unlisted(&mut self, kind: NameKind, start: String) {
        self.unlisted.entry(kind).or_default().insert(start);
    }

    /// Adds all that `other` knows.
    pub fn merge(&mut self, other: Self) {
        other.names.into_iter().for_each(|(kind, names)| self.add(kind, names));
        other
            .unlisted
            .into_iter()
            .for_each(|(kind, starts)| self.unlisted.entry(kind).or_default().extend(starts));
    }

    /// How `pattern` stands. A restriction fits names in `any_case`.
    pub fn standing(&self, kind: NameKind, pattern: &str, any_case: bool) -> Standing {
        let local = Some(User::local().name.clone()).filter(|_| kind == NameKind::User);
        let names = || self.names.get(&kind).into_iter().flatten().chain(&local);
        if Fit::of_names(pattern, names()) >= if any_case { Fit::Maybe } else { Fit::Yes } {
            return Standing::Known;
        }
        let noun = format!("{kind:?}").to_lowercase();
        let (fixed, has_star) = pattern.split_once('*').map_or((pattern, false), |(fixed, _)| (fixed, true));
        let could_begin = |start: &String| {
            let (fixed, start) = (fixed.to_lowercase(), start.to_lowercase());
            fixed.starts_with(&start) || (has_star && start.starts_with(&fixed))
        };
        let starts = || self.unlisted.get(&kind).into_iter().flatten();
        let nearest =
            suggest(pattern, names().chain(starts()).map(String::as_str).filter(|it| !it.is_empty()));
        let is_misspelt = kind == NameKind::User && names().any(|name| distance(pattern, name) <= NEAR);
        let knows_none = names().all(|name| Some(name) == local.as_ref()) && starts().next().is_none();
        match kind {
            _ if is_misspelt || !(knows_none || starts().any(could_begin)) => {
                Standing::Unknown(format!("`{pattern}` matches no {noun}.{nearest}"))
            }
            NameKind::Tool | NameKind::Prompt if !knows_none => Standing::Unchecked(format!(
                "`{pattern}` cannot be checked until its server has listed its {noun}s"
            )),
            _ => Standing::Unchecked(format!("`{pattern}` matches no {noun} that is known so far")),
        }
    }
}
