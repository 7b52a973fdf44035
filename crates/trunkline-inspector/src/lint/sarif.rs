//! The report in SARIF 2.1.0, which code-scanning services read.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use trunkline_config::Config;

use super::{Finding, Report, Rule};

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

impl Report {
    /// The report as a SARIF log. Each finding points to its server's entry in `config`, by a path from `root`.
    pub fn to_sarif(&self, config: &Config, root: &Path) -> Value {
        let file = config.files.first().map(|file| file.strip_prefix(root).unwrap_or(file).to_string_lossy());
        let rule = |rule: &Rule| {
            json!({
                "id": rule.id(),
                "shortDescription": { "text": rule.summary() },
                "help": { "text": rule.fix() },
                "defaultConfiguration": { "level": rule.severity() },
            })
        };
        let result = |Finding { rule, severity, place, message, fix }: &Finding| {
            let name = format!("{}{}", place.heading(), place.pointer);
            let mut location = json!({ "logicalLocations": [{ "fullyQualifiedName": name }] });
            if let Some(file) = &file {
                let uri = utf8_percent_encode(&file.replace('\\', "/"), NOT_IN_A_PATH).to_string();
                let entry = config.servers.iter().find(|entry| entry.name == place.server);
                let line =
                    entry.and_then(|entry| entry.place.rsplit(' ').next()?.parse().ok()).unwrap_or(1u64);
                location["physicalLocation"] =
                    json!({ "artifactLocation": { "uri": uri }, "region": { "startLine": line } });
            }
            json!({
                "ruleId": rule.id(),
                "level": severity,
                "message": { "text": as_plain_text(&format!("{}: {message}. {fix}", place.heading())) },
                "locations": [location],
                "partialFingerprints": { "place/v1": name },
            })
        };
        let rules: Vec<_> = Rule::ALL.iter().map(rule).collect();
        let results: Vec<_> = self.findings.iter().map(result).collect();
        let driver = json!({ "name": "trunkline", "version": env!("CARGO_PKG_VERSION"), "rules": rules });
        json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{ "tool": { "driver": driver }, "results": results }],
        })
    }
}

/// In a SARIF message, brackets make a link and braces a placeholder.
fn as_plain_text(text: &str) -> String {
    text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]").replace('{', "{{").replace('}', "}}")
}
