//! Decides what happens to a call. The first rule that matches wins.

mod condition;
mod paths;
mod review;
mod selector;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use trunkline_config::Config;
use trunkline_config::settings::{Action, Rule};
use trunkline_core::{Target, TargetKind, User};
use trunkline_proto::{Method, Request};

use self::condition::{Condition, Facts};
pub(crate) use self::condition::{arguments_of, check_unambiguous};
use self::paths::{Folders, Globs, Paths};
pub use self::review::Review;
use crate::GuardError;
use crate::text::Fit;

/// Callers choose resource URIs, so the cache is emptied when it reaches this size.
const MAX_CACHED_TARGETS: usize = 20_000;
const MAX_CACHED_USERS: usize = 10_000;
const MAX_CACHED_NAME_BYTES: usize = 256;

/// A config's rules, ready to decide.
pub struct Rules {
    rules: Vec<CompiledRule>,
    folders: Folders,
    /// By the target's name.
    cache: RwLock<HashMap<String, Selection>>,
    /// By the user's name.
    concerned: RwLock<HashMap<String, Concern>>,
}

/// A target, and the rules that can apply to it, by index.
type Selection = (Target, Arc<[(usize, Fit)]>);

/// A user's groups, whether there are more, and how each rule's `who` then fits that user.
type Concern = (Vec<String>, bool, Arc<[Fit]>);

/// One rule.
pub struct CompiledRule {
    /// Its name, or its place, such as `rules[2]`.
    pub label: String,
    /// What the config says.
    pub settings: Rule,
    condition: Option<Condition>,
    globs: Option<Globs>,
}

/// What the rules say of one call.
pub struct Verdict<'a> {
    /// What happens to it.
    pub action: Action,
    /// The rule that decided. With none, the call is allowed.
    pub rule: Option<&'a CompiledRule>,
    /// Why the rule's `when` or `paths` could not be evaluated, which denies the call.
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
        let globs =
            rule.paths.as_ref().map(|globs| Globs::new(globs.as_slice())).transpose().map_err(wrong)?;
        Ok(Self { label, settings: rule.clone(), condition, globs })
    }

    fn applies(&self, fit: Fit) -> bool {
        fit >= if self.settings.action == Action::Allow { Fit::Yes } else { Fit::Maybe }
    }

    /// Whether it can be decided before the arguments are known. A resource has none.
    fn is_foreseeable(&self, target: &Target) -> bool {
        let is_template = || target.definition.as_ref().is_some_and(|it| it.at(&["uriTemplate"]).is_some());
        let has_no_paths = self.globs.is_none() || (target.kind == TargetKind::Resource && !is_template());
        has_no_paths && !self.condition.as_ref().is_some_and(Condition::reads_arguments)
    }
}

/// One call, and what has been worked out about it so far.
struct Call<'a> {
    user: &'a User,
    target: &'a Target,
    request: &'a Request,
    folders: &'a Folders,
    facts: Option<Facts<'a>>,
    paths: Option<Paths>,
}

impl Call<'_> {
    /// Narrows `fit` by the rule's `paths` and `when`.
    fn narrow(&mut self, rule: &CompiledRule, mut fit: Fit) -> Result<Fit, String> {
        if let Some(globs) = &rule.globs {
            let paths =
                self.paths.take().map_or_else(|| Paths::of(self.request, self.target, self.folders), Ok)?;
            fit = fit.min(globs.fit(self.paths.insert(paths)));
        }
        let Some(condition) = rule.condition.as_ref().filter(|_| rule.applies(fit)) else { return Ok(fit) };
        let facts = self.facts.get_or_insert_with(|| Facts::new(self.user, self.target, self.request));
        Ok(if facts.test(condition)? { fit } else { Fit::No })
    }
}

impl Rules {
    /// Checks a config's rules, and compiles their conditions and globs.
    pub fn new(config: &Config) -> Result<Self, GuardError> {
        let rules =
            config.settings.rules.iter().enumerate().map(|(index, rule)| CompiledRule::new(index, rule));
        Ok(Self {
            rules: rules.collect::<Result<_, _>>()?,
            folders: Folders::of(config),
            cache: RwLock::default(),
            concerned: RwLock::default(),
        })
    }

    /// Which rule decides this call, and how.
    pub fn decide(&self, user: &User, target: &Target, request: &Request) -> Verdict<'_> {
        let mut call = Call { user, target, request, folders: &self.folders, facts: None, paths: None };
        self.walk(user, target, |rule, fit| call.narrow(rule, fit))
    }

    /// Whether some arguments might get `user` through to `target`.
    pub fn offers(&self, user: &User, target: &Target) -> bool {
        let request = &Request::bare(Method::CallTool);
        let mut call = Call { user, target, request, folders: &self.folders, facts: None, paths: None };
        let at_best = |rule: &CompiledRule, fit| match rule.settings.action {
            _ if rule.is_foreseeable(target) => call.narrow(rule, fit),
            Action::Deny => Ok(Fit::No),
            Action::Allow | Action::Ask => Ok(fit),
        };
        self.walk(user, target, at_best).action != Action::Deny
    }

    fn walk(
        &self,
        user: &User,
        target: &Target,
        mut narrow: impl FnMut(&CompiledRule, Fit) -> Result<Fit, String>,
    ) -> Verdict<'_> {
        // An `ask` that may not be meant for this call must not get it past a later `deny`.
        let mut unsure: Option<&CompiledRule> = None;
        let (selected, mut concerned) = ((!self.rules.is_empty()).then(|| self.selecting(target)), None);
        for &(index, mut fit) in selected.iter().flat_map(|selected| selected.iter()) {
            let rule = &self.rules[index];
            if rule.settings.who.is_some() {
                fit = fit.min(concerned.get_or_insert_with(|| self.concerning(user))[index]);
            }
            if !rule.applies(fit) {
                continue;
            }
            match (narrow(rule, fit), rule.settings.action) {
                (Err(why), _) => {
                    return Verdict { action: Action::Deny, rule: Some(rule), failure: Some(why) };
                }
                (Ok(fit), _) if !rule.applies(fit) => {}
                (Ok(Fit::Maybe), Action::Ask) => unsure = Some(stricter(unsure, rule)),
                (Ok(_), Action::Ask) => return Verdict::by(Some(stricter(unsure, rule))),
                (Ok(_), Action::Allow) => return Verdict::by(unsure.or(Some(rule))),
                (Ok(_), Action::Deny) => return Verdict::by(Some(rule)),
            }
        }
        Verdict::by(unsure)
    }

    fn concerning(&self, user: &User) -> Arc<[Fit]> {
        if let Some((groups, has_more, known)) = self.concerned.read().get(&user.name)
            && (groups, *has_more) == (&user.groups, user.has_unknown_groups)
        {
            return known.clone();
        }
        let fit = |rule: &CompiledRule| {
            selector::fit_any(rule.settings.who.as_ref(), |who| Fit::of_user(who, user))
        };
        let found: Arc<[Fit]> = self.rules.iter().map(fit).collect();
        let mut concerned = self.concerned.write();
        if concerned.len() >= MAX_CACHED_USERS {
            concerned.clear();
        }
        concerned.insert(user.name.clone(), (user.groups.clone(), user.has_unknown_groups, found.clone()));
        found
    }

    fn selecting(&self, target: &Target) -> Arc<[(usize, Fit)]> {
        if let Some((known, selected)) = self.cache.read().get(&target.name)
            && (known.kind, &known.aliases, &known.annotations)
                == (target.kind, &target.aliases, &target.annotations)
            && known.servers().eq(target.servers())
        {
            return selected.clone();
        }
        let spellings = selector::Spellings::of(target);
        let fits = self.rules.iter().map(|rule| selector::selects(&rule.settings, &spellings)).enumerate();
        let selected: Arc<[_]> = fits.filter(|(index, fit)| self.rules[*index].applies(*fit)).collect();
        if target.name.len() <= MAX_CACHED_NAME_BYTES {
            let mut cache = self.cache.write();
            if cache.len() >= MAX_CACHED_TARGETS {
                cache.clear();
            }
            cache.insert(
                target.name.clone(),
                (Target { definition: None, ..target.clone() }, selected.clone()),
            );
        }
        selected
    }
}

impl<'a> Verdict<'a> {
    fn by(rule: Option<&'a CompiledRule>) -> Self {
        Self { action: rule.map_or(Action::Allow, |rule| rule.settings.action), rule, failure: None }
    }
}

/// Of two rules that ask, the earlier, unless only the later one wants somebody else to approve.
fn stricter<'a>(earlier: Option<&'a CompiledRule>, later: &'a CompiledRule) -> &'a CompiledRule {
    earlier
        .filter(|it| it.settings.approvers.is_some() || later.settings.approvers.is_none())
        .unwrap_or(later)
}
