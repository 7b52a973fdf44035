//! Decides what happens to a call. The first rule that matches wins.

mod condition;
mod selector;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use trunkline_config::settings::{Action, Rule};
use trunkline_core::{Target, User};
use trunkline_proto::Request;

use self::condition::{Condition, Facts};
pub(crate) use self::condition::{arguments_of, check_unambiguous};
use crate::GuardError;
use crate::text::names_user;

/// Callers choose resource URIs, so the cache is emptied when it reaches this size.
const MAX_CACHED_TARGETS: usize = 20_000;
const MAX_CACHED_USERS: usize = 10_000;
const MAX_CACHED_NAME_BYTES: usize = 256;

/// A config's rules, ready to decide.
pub struct Rules {
    rules: Vec<CompiledRule>,
    /// By the target's name.
    cache: RwLock<HashMap<String, Selection>>,
    /// By the user's name.
    concerned: RwLock<HashMap<String, Concern>>,
}

/// A target, and the indexes of the rules that can apply to it.
type Selection = (Target, Arc<[usize]>);

/// A user's groups, and for each rule whether its `who` then takes that user in.
type Concern = (Vec<String>, Arc<[bool]>);

/// One rule.
pub struct CompiledRule {
    /// Its name, or its place, such as `rules[2]`.
    pub label: String,
    /// What the config says.
    pub settings: Rule,
    condition: Option<Condition>,
}

/// What the rules say of one call.
pub struct Verdict<'a> {
    /// What happens to it.
    pub action: Action,
    /// The rule that decided. With none, the call is allowed.
    pub rule: Option<&'a CompiledRule>,
    /// Why the rule's condition could not be evaluated, which denies the call.
    pub failure: Option<String>,
}

impl CompiledRule {
    fn new(index: usize, rule: &Rule) -> Result<Self, GuardError> {
        let label = rule.name.clone().unwrap_or_else(|| format!("rules[{index}]"));
        let wrong = |why: String| GuardError::Setting(format!("rule {label}: {why}"));
        if rule.approvers.is_some() && rule.action != Action::Ask {
            return Err(wrong("`approvers` needs the action `ask`".into()));
        }
        let condition = rule.when.as_deref().map(Condition::new).transpose().map_err(wrong)?;
        Ok(Self { label, settings: rule.clone(), condition })
    }

    fn concerns(&self, user: &User) -> bool {
        self.settings.who.as_ref().is_none_or(|who| who.as_slice().iter().any(|name| names_user(name, user)))
    }
}

impl Rules {
    /// Checks the rules and compiles their conditions.
    pub fn new(rules: &[Rule]) -> Result<Self, GuardError> {
        let rules = rules.iter().enumerate().map(|(index, rule)| CompiledRule::new(index, rule));
        Ok(Self {
            rules: rules.collect::<Result<_, _>>()?,
            cache: RwLock::default(),
            concerned: RwLock::default(),
        })
    }

    /// Which rule decides this call, and how.
    pub fn decide(&self, user: &User, target: &Target, request: &Request) -> Verdict<'_> {
        let mut facts = None;
        for rule in self.candidates(user, target) {
            let holds = rule.condition.as_ref().map_or(Ok(true), |condition| {
                facts.get_or_insert_with(|| Facts::new(user, target, request)).test(condition)
            });
            match holds {
                Ok(false) => {}
                Ok(true) => return Verdict { action: rule.settings.action, rule: Some(rule), failure: None },
                Err(why) => return Verdict { action: Action::Deny, rule: Some(rule), failure: Some(why) },
            }
        }
        Verdict { action: Action::Allow, rule: None, failure: None }
    }

    /// Whether some arguments might get `user` through to `target`.
    pub fn offers(&self, user: &User, target: &Target) -> bool {
        let denies = |rule: &CompiledRule| rule.settings.action == Action::Deny;
        !self
            .candidates(user, target)
            .find(|rule| !denies(rule) || rule.condition.is_none())
            .is_some_and(denies)
    }

    /// A message for each rule, or name in one, that matches none of `targets`. Rules on resources
    /// and methods are passed over, because no list of those is complete.
    pub fn unmatched<'t>(&self, targets: impl Iterator<Item = &'t Target> + Clone) -> Vec<String> {
        let report = |rule: &CompiledRule| {
            let why = selector::idle_part(&rule.settings, targets.clone())?;
            Some(format!("rule {}: {why}. Correct it, or remove it", rule.label))
        };
        self.rules.iter().filter_map(report).collect()
    }

    fn candidates(&self, user: &User, target: &Target) -> impl Iterator<Item = &CompiledRule> {
        let indexes = (!self.rules.is_empty()).then(|| self.selecting(target));
        let (mut next, mut concerned) = (0.., None);
        let indexes = std::iter::from_fn(move || indexes.as_ref()?.get(next.next()?).copied());
        let concerns = move |index: &usize| {
            self.rules[*index].settings.who.is_none()
                || concerned.get_or_insert_with(|| self.concerning(user))[*index]
        };
        indexes.filter(concerns).map(|index| &self.rules[index])
    }

    fn concerning(&self, user: &User) -> Arc<[bool]> {
        if let Some((_, known)) =
            self.concerned.read().get(&user.name).filter(|(groups, _)| *groups == user.groups)
        {
            return known.clone();
        }
        let found: Arc<[bool]> = self.rules.iter().map(|rule| rule.concerns(user)).collect();
        let mut concerned = self.concerned.write();
        if concerned.len() >= MAX_CACHED_USERS {
            concerned.clear();
        }
        concerned.insert(user.name.clone(), (user.groups.clone(), found.clone()));
        found
    }

    fn selecting(&self, target: &Target) -> Arc<[usize]> {
        if let Some((known, indexes)) = self.cache.read().get(&target.name)
            && (known.kind, &known.server, &known.aliases) == (target.kind, &target.server, &target.aliases)
            && known.annotations == target.annotations
        {
            return indexes.clone();
        }
        let spellings = selector::Spellings::of(target);
        let selects = |index: &usize| selector::selects(&self.rules[*index].settings, &spellings);
        let indexes: Arc<[usize]> = (0..self.rules.len()).filter(selects).collect();
        if target.name.len() <= MAX_CACHED_NAME_BYTES {
            let mut cache = self.cache.write();
            if cache.len() >= MAX_CACHED_TARGETS {
                cache.clear();
            }
            cache.insert(
                target.name.clone(),
                (Target { definition: None, ..target.clone() }, indexes.clone()),
            );
        }
        indexes
    }
}
