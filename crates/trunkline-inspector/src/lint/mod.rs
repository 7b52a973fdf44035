//! Finding what is wrong with servers' definitions. It is a pure function of their lists, and calls no tool.

mod annotations;
mod descriptions;
mod hidden;
mod names;
mod overlap;
mod protocol;
mod report;
mod rules;
mod sarif;
mod schemas;
mod words;

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;

pub use protocol::Faults;
pub use report::{Cost, Report};
pub use rules::{Allowance, Rule, Severity};
use serde::Serialize;
use serde_json::{Value, json};
use trunkline_config::Config;
use trunkline_gateway::{Listing, estimate_tokens};
use trunkline_proto::{Json, RpcError};

const COSTLY_TOKENS: usize = 1000;

/// What a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The server as a whole.
    Server,
    /// A tool.
    Tool,
    /// A prompt.
    Prompt,
    /// A resource.
    Resource,
    /// A resource template.
    Template,
}

impl Kind {
    /// The word for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Tool => "tool",
            Self::Prompt => "prompt",
            Self::Resource => "resource",
            Self::Template => "template",
        }
    }

    /// A server's four lists, the tools first.
    pub(crate) fn lists(listing: &Listing) -> [(Self, &[Json]); 4] {
        let Listing { tools, prompts, resources, templates, .. } = listing;
        [
            (Self::Tool, tools),
            (Self::Prompt, prompts),
            (Self::Resource, resources),
            (Self::Template, templates),
        ]
    }

    /// The field that tells definitions of this kind apart.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Resource => "uri",
            Self::Template => "uriTemplate",
            _ => "name",
        }
    }
}

/// Where a finding is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    /// The server's name.
    pub server: String,
    /// The kind of definition.
    pub kind: Kind,
    /// The server's own name or URI for it. Empty for the server itself.
    pub name: String,
    /// A JSON pointer into the definition.
    pub pointer: String,
}

/// One thing to fix.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The rule that found it.
    pub rule: Rule,
    /// How much it matters.
    pub severity: Severity,
    /// Where it is.
    #[serde(flatten)]
    pub place: Place,
    /// What is wrong. It may quote the server.
    pub message: String,
    /// What to do.
    pub fix: &'static str,
}

impl Finding {
    fn new(rule: Rule, place: Place, message: impl Display) -> Self {
        let message = words::shorten(&message.to_string(), 400);
        Self { rule, severity: rule.severity(), place, message, fix: rule.fix() }
    }

    fn of_server(rule: Rule, server: &str, message: impl Display) -> Self {
        let (name, pointer) = Default::default();
        Self::new(rule, Place { server: server.into(), kind: Kind::Server, name, pointer }, message)
    }
}

/// A definition under examination.
struct Subject<'a> {
    server: &'a str,
    kind: Kind,
    value: Value,
}

impl Subject<'_> {
    fn name(&self) -> &str {
        self.value[self.kind.key()].as_str().unwrap_or_default()
    }

    fn description(&self) -> &str {
        self.value["description"].as_str().unwrap_or_default().trim()
    }

    /// A tool's arguments and their schemas.
    fn arguments(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.value["inputSchema"]["properties"].as_object().into_iter().flatten()
    }

    fn finding(&self, rule: Rule, pointer: &str, message: impl Display) -> Finding {
        let (name, pointer) = (words::shorten(self.name(), 300), words::shorten(pointer, 300));
        Finding::new(rule, Place { server: self.server.into(), kind: self.kind, name, pointer }, message)
    }
}

/// A server's name, and what it offers or why it cannot say.
pub type Listed = (String, Result<Arc<Listing>, RpcError>);

/// Examines the lists of the servers of `config`. `faults` were seen while connecting to them.
pub fn lint(listings: &[Listed], config: &Config, faults: &Faults, allowed: &[Allowance]) -> Report {
    let mut findings = faults.findings();
    let (mut tools, mut costs, mut groups) = (Vec::new(), Vec::new(), HashSet::new());
    for (server, listing) in listings {
        let entry = config.servers.iter().find(|entry| entry.name == *server);
        let listing = match listing {
            Err(error) => {
                findings.push(Finding::of_server(Rule::Unreachable, server, error));
                continue;
            }
            // Replicas are meant to be alike, and are offered once.
            Ok(_)
                if entry
                    .and_then(|entry| entry.settings.group.as_ref())
                    .is_some_and(|group| !groups.insert(group)) =>
            {
                continue;
            }
            Ok(listing) => listing,
        };
        let value = json!({ "instructions": listing.discovery.get_str("instructions") });
        hidden::check(&Subject { server, kind: Kind::Server, value }, &mut findings);
        let [own_tools, ..] =
            Kind::lists(listing).map(|(kind, definitions)| examine(server, kind, definitions, &mut findings));
        for (tool, definition) in own_tools.into_iter().zip(&listing.tools) {
            let tokens = estimate_tokens(definition.text());
            if tokens > COSTLY_TOKENS {
                findings.push(tool.finding(
                    Rule::TokenCost,
                    "",
                    format_args!("it takes about {tokens} tokens"),
                ));
            }
            costs.push(Cost { server: server.clone(), name: tool.name().into(), tokens });
            tools.push(tool);
        }
    }
    overlap::check(&tools, &mut findings);

    let found = findings.len();
    findings.retain(|finding| !allowed.iter().any(|allowance| allowance.covers(finding)));
    findings.sort_by(|a, b| a.place.cmp(&b.place).then(a.rule.cmp(&b.rule)));
    Report { silenced: found - findings.len(), findings, tools: costs }
}

fn examine<'a>(
    server: &'a str,
    kind: Kind,
    definitions: &[Json],
    out: &mut Vec<Finding>,
) -> Vec<Subject<'a>> {
    let subjects: Vec<_> =
        definitions.iter().map(|definition| Subject { server, kind, value: definition.to_value() }).collect();
    for subject in &subjects {
        protocol::check_shape(subject, out);
        if subject.name().is_empty() {
            continue;
        }
        hidden::check(subject, out);
        descriptions::check(subject, out);
        annotations::check(subject, out);
        if kind == Kind::Tool {
            schemas::check(subject, out);
        }
    }
    names::check(&subjects, out);
    subjects
}
