//! Every rule: its id, its severity, and what to do about it.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use trunkline_config::Config;
use wildmatch::WildMatch;

use super::Finding;

/// How much a finding matters. Later ones compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It works, and could serve a model better.
    Note,
    /// Some clients or models will get it wrong.
    Warning,
    /// It breaks the protocol, or hides text from whoever reviews it.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

macro_rules! rules {
    ($($variant:ident = $id:literal, $severity:ident, $summary:literal, $fix:literal;)*) => {
        /// A kind of finding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule {
            $(#[doc = $summary] $variant,)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// What reports and `--allow` call it.
            pub fn id(self) -> &'static str {
                match self { $(Self::$variant => $id,)* }
            }

            /// How much its findings matter.
            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity,)* }
            }

            /// What it looks for.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary,)* }
            }

            /// What to do about its findings.
            pub fn fix(self) -> &'static str {
                match self { $(Self::$variant => $fix,)* }
            }
        }
    };
}

rules! {
    Unreachable = "unreachable", Error, "The server cannot be started or reached.",
        "Correct its entry, or the fault that the message names.";
    ListFailed = "list-failed", Error, "The server answers a request for a list with an error.",
        "Return the list, even an empty one, or do not declare the capability.";
    StdoutNoise = "stdout-noise", Error, "The server sends text that is no message.",
        "Write logs and banners to stderr.";
    WrongVersion = "wrong-version", Error, "The handshake ends in an unknown or later revision.",
        "Answer `initialize` with the revision asked for, or with an earlier one that the server speaks.";
    WrongId = "wrong-id", Error, "A reply bears an id that no request had.",
        "Send each id back exactly as it came, with its type.";
    InvalidDefinition = "invalid-definition", Error, "A definition lacks a required field, or has a wrong type.",
        "Follow the specification: strict clients refuse the whole list.";
    NameClash = "name-clash", Error, "One server lists a name twice.",
        "Give each its own name: only one of them can be called.";
    NameLookalike = "name-lookalike", Warning, "Two names differ only in case or punctuation.",
        "Name each for what sets it apart.";
    NameCharacters = "name-characters", Warning, "A name has characters that model APIs refuse.",
        "Use only ASCII letters, digits, `_` and `-`.";
    NameLength = "name-length", Warning, "A name leaves no room for a client's prefix.",
        "Keep it to 48 characters: model APIs take 64, and clients add the server's name.";
    NameCase = "name-case", Note, "A server's tool names are not snake_case.",
        "Use snake_case throughout, so that a model need not remember each name's style.";
    DescriptionMissing = "description-missing", Warning, "There is no description.",
        "Say what it does, when to use it, and what it returns.";
    DescriptionVague = "description-vague", Warning, "A description adds little to the name, and never says when to use the tool.",
        "Say when to use it, when not to, and what it returns.";
    HiddenCharacters = "hidden-characters", Error, "A definition has characters that a model reads and a person does not see.",
        "Remove them. If the server is not yours, do not trust it until you know why they are there.";
    HiddenInstructions = "hidden-instructions", Warning, "A definition tells the model to conceal, override or leak something.",
        "Describe the tool and nothing else. If the server is not yours, read the text before you use it.";
    SchemaInvalid = "schema-invalid", Error, "A schema is not valid, or does not describe an object.",
        "Correct it: clients that validate drop the tool, or the whole list.";
    SchemaDanglingRef = "schema-dangling-ref", Error, "A `$ref` leads nowhere within its schema.",
        "Put the definition under `$defs`, or write it in place. Clients fetch no other document.";
    SchemaUnportable = "schema-unportable", Warning, "A schema has a construct that model APIs refuse.",
        "Use a plain object at the root, `items` on each array, plain property names, and no recursion.";
    RequiredUnknown = "required-unknown", Warning, "`required` names an argument that is not defined.",
        "Define it under `properties`, or take it out of `required`.";
    ArgumentUndescribed = "argument-undescribed", Warning, "Arguments are described nowhere.",
        "Give each a `description` with its meaning, its format and an example.";
    AnnotationsMissing = "annotations-missing", Warning, "A tool does not say whether it writes.",
        "Set `readOnlyHint`, and `destructiveHint` if it writes.";
    AnnotationsContradict = "annotations-contradict", Warning, "Annotations contradict the name or each other.",
        "Correct the hint or the name: clients skip approval, and retry, on the strength of these hints.";
    ShouldBeResource = "should-be-resource", Note, "A tool only returns a fixed document.",
        "Offer it as a resource too, which a user can attach and a client can cache.";
    ShouldBeTool = "should-be-tool", Warning, "Reading a resource seems to change something.",
        "Make it a tool: clients read resources without asking, and cache them.";
    NearDuplicate = "near-duplicate", Warning, "Tools of two servers look alike, and neither says when not to use it.",
        "Say in each when to use the other, or hide one with `exclude`.";
    TokenCost = "token-cost", Note, "A definition takes over 1,000 tokens of every request.",
        "Shorten it, or move its examples and reference text to a resource.";
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id())
    }
}

/// Silences a rule: everywhere as `RULE`, or for some servers or definitions as `RULE:NAME`.
#[derive(Clone, Debug)]
pub struct Allowance {
    rule: Rule,
    names: WildMatch,
}

impl Allowance {
    /// Those that a config lists under `lintAllow`.
    pub fn of(config: &Config) -> Result<Vec<Self>, String> {
        let parse = |text: &String| text.parse().map_err(|error| format!("trunkline.lintAllow: {error}"));
        config.settings.lint_allow.iter().map(parse).collect()
    }

    pub(super) fn covers(&self, finding: &Finding) -> bool {
        let (server, name) = (&finding.place.server, &finding.place.name);
        self.rule == finding.rule
            && [server, name, &format!("{server}__{name}")].iter().any(|name| self.names.matches(name))
    }
}

impl FromStr for Allowance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (id, names) = text.split_once(':').unwrap_or((text, "*"));
        let rule = Rule::ALL.iter().copied().find(|rule| rule.id() == id).ok_or_else(|| {
            let known: Vec<_> = Rule::ALL.iter().map(|rule| rule.id()).collect();
            format!("there is no lint rule `{id}`: use one of {}", known.join(", "))
        })?;
        Ok(Self { rule, names: WildMatch::new(names) })
    }
}
