//! What lint found, and its form for people.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use trunkline_guard::printable;

use super::{Finding, Kind, Place, Rule, Severity};

/// What a tool's definition adds to each request to a model.
#[derive(Clone, Debug, Serialize)]
pub struct Cost {
    /// The tool's server.
    pub server: String,
    /// The server's own name for it.
    pub name: String,
    /// An estimate.
    pub tokens: usize,
}

/// The outcome of a lint. `Display` writes it for a terminal, and `Serialize` for scripts.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The findings, by place.
    pub findings: Vec<Finding>,
    /// How many more were silenced.
    pub silenced: usize,
    /// Every tool.
    pub tools: Vec<Cost>,
}

impl Report {
    /// Whether a server could not be reached, and so was not examined.
    pub fn is_incomplete(&self) -> bool {
        self.findings.iter().any(|finding| finding.rule == Rule::Unreachable)
    }

    /// Whether there is an error, or if `strict`, any finding.
    pub fn fails(&self, strict: bool) -> bool {
        self.findings.iter().any(|finding| strict || finding.severity == Severity::Error)
    }
}

impl Place {
    /// The definition, without the pointer into it.
    pub(super) fn heading(&self) -> String {
        match self.kind {
            Kind::Server => self.server.clone(),
            kind => format!("{}: {} {}", self.server, kind.as_str(), self.name),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for group in self.findings.chunk_by(|a, b| a.place.heading() == b.place.heading()) {
            writeln!(f, "{}", printable(&group[0].place.heading()))?;
            for Finding { rule, severity, place, message, .. } in group {
                let at =
                    if place.pointer.is_empty() { String::new() } else { format!(" at {}", place.pointer) };
                writeln!(f, "  {severity:7} {}{}: {}", rule.id(), printable(&at), printable(message))?;
            }
        }
        let rules: BTreeSet<_> = self.findings.iter().map(|finding| finding.rule).collect();
        if !rules.is_empty() {
            writeln!(f, "\nTo fix")?;
            rules.iter().try_for_each(|rule| writeln!(f, "  {}: {}", rule.id(), rule.fix()))?;
            writeln!(f)?;
        }
        for severity in [Severity::Error, Severity::Warning, Severity::Note] {
            let count = self.findings.iter().filter(|finding| finding.severity == severity).count();
            write!(f, "{}, ", counted(count, severity))?;
        }
        let tokens: usize = self.tools.iter().map(|tool| tool.tokens).sum();
        write!(
            f,
            "{} silenced. {}, about {tokens} tokens",
            self.silenced,
            counted(self.tools.len(), "tool")
        )?;
        match self.tools.iter().max_by_key(|tool| tool.tokens).filter(|_| self.tools.len() > 1) {
            Some(most) => writeln!(f, "; the largest is {}, with {}.", printable(&most.name), most.tokens),
            None => writeln!(f, "."),
        }
    }
}

fn counted(count: usize, noun: impl fmt::Display) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
