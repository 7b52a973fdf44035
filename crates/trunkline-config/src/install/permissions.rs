//! The application's own tool permissions that name a replaced server, and so no longer match.

use serde_json::Value;

use super::Replaced;
use crate::apps::App;
use crate::document::Document;
use crate::node::Node;
use crate::read::{Files, claude_rule};

/// Keys of an entry that let its tools run unasked.
const GRANTS: [&str; 5] = ["autoApprove", "alwaysAllow", "trust", "default_tools_approval_mode", "tools"];
/// Keys under which the applications keep rules about tools.
const RULE_KEYS: [&str; 9] = [
    "permissions",
    "hooks",
    "tools",
    "allowedTools",
    "excludeTools",
    "agent",
    "mcpAllowlist",
    "chat.tools.autoApprove",
    "projects",
];

/// A note for each permission that is lost, and one on what the names have become.
pub(super) fn affected(app: App, files: &Files, replaced: &[Replaced], gateway: &str) -> Vec<String> {
    let others: Vec<_> =
        app.permission_files(files.environment).iter().flat_map(|path| Document::read(path)).collect();
    let documents = files.files.iter().map(|file| &file.document).chain(&others);
    let mut rules = Vec::new();
    for document in documents {
        document.root().any(&RULE_KEYS).for_each(|node| collect_rules(node, &mut rules));
    }

    let mut notes = indexmap::IndexSet::new();
    for Replaced { found, prefix } in replaced {
        let name = found.node.key();
        let tools = match prefix.as_deref() {
            Some(prefix) if is_spelled_as_it_is(prefix) => {
                format!("its tools are now `{prefix}__TOOL` of `{gateway}`")
            }
            _ => format!("its tools now come from `{gateway}`; `trunkline list` names them"),
        };
        let is_empty = |node: &Node| node.value == false || node.value.as_array().is_some_and(Vec::is_empty);
        for grant in found.node.any(&GRANTS).filter(|node| !is_empty(node)) {
            notes.insert(
                grant.error(format!("the permission {} is not carried over: {tools}", grant.value)).0,
            );
        }
        for rule in &rules {
            let text = rule.value.as_str().unwrap_or_default();
            let in_zed_profile = rule.path.ends_with(&["context_servers".into(), name.into()]);
            if in_zed_profile || names_server(text, name) || names_server(rule.key(), name) {
                let shown = if text.is_empty() { rule.key() } else { text };
                let shown = shown.escape_debug();
                notes.insert(
                    rule.error(format!("the permission `{shown}` no longer matches `{name}`: {tools}")).0,
                );
            }
        }
    }
    notes.into_iter().collect()
}

/// The gateway respells any other prefix.
fn is_spelled_as_it_is(prefix: &str) -> bool {
    prefix
        .split('_')
        .all(|word| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
}

fn collect_rules<'a>(node: Node<'a>, rules: &mut Vec<Node<'a>>) {
    // A project in `~/.claude.json` holds its history too.
    let in_project = node.path.len() == 3 && node.path[0] == "projects";
    if in_project && node.key() != "allowedTools" {
        return;
    }
    let children = match node.value {
        Value::Array(_) => node.items(),
        _ => node.members(),
    };
    children.into_iter().flatten().for_each(|child| collect_rules(child, rules));
    rules.push(node);
}

/// Whether a rule names the server, in the spelling of Claude Code, Gemini, Zed or Cursor.
fn names_server(rule: &str, name: &str) -> bool {
    let claude = claude_rule(name);
    let starts = [
        format!("{claude}__"),
        format!("mcp_{name}_"),
        format!("{name}__"),
        format!("mcp:{name}:"),
        format!("Mcp({name}:"),
        format!("{name}:"),
    ];
    rule.split('|').any(|part| part == claude || starts.iter().any(|start| part.starts_with(start)))
}
