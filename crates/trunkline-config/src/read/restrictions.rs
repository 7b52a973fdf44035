//! What an entry forbids. Each restriction is honoured, or else the server stays off.

use super::Notes;
use super::layout::SECTION;
use crate::error::{Result, distance, suggest};
use crate::node::Node;
use crate::settings::ServerSettings;

const INCLUDE_KEYS: [&str; 3] = ["includeTools", "enabled_tools", "allowedTools"];
const EXCLUDE_KEYS: [&str; 3] = ["excludeTools", "disabled_tools", "disabledTools"];
const SWITCH_KEYS: [(&str, bool); 3] = [("disabled", true), ("enabled", false), ("isActive", false)];
/// Restrictions that only the application itself can apply.
const FOREIGN_KEYS: [&str; 5] =
    ["sandboxEnabled", "sandbox", "approval_mode", "default_tools_approval_mode", "tools"];
/// The keys that say how to reach a server, and how long to wait for it.
const LAUNCH_KEYS: &str = "command args env cwd envFile env_vars type transport transportType url httpUrl \
    serverUrl baseUrl headers http_headers env_http_headers bearer_token_env_var timeout tool_timeout_sec \
    startup_timeout_sec startup_timeout_ms";
/// Labels, and permissions that an application grants: to ignore them allows nothing more.
const IGNORED_KEYS: &str = "name description id source settings version gallery dev icon logoUrl provider \
    providerUrl tags registryUrl longRunning installSource isTrusted trust autoApprove alwaysAllow required \
    supports_parallel_tool_calls comment";

pub(super) fn is_disabled(entry: &Node) -> Result<bool> {
    let mut disabled = false;
    for (key, off) in SWITCH_KEYS {
        disabled |= entry.get(key).map(|node| node.flag()).transpose()? == Some(off);
    }
    Ok(disabled)
}

/// Merges the entry's tool filters into `settings`, and fails on a restriction that would be lost.
pub(super) fn apply(entry: &Node, settings: &mut ServerSettings, notes: &mut Notes) -> Result<()> {
    check_keys(entry, notes)?;
    refuse_foreign(entry)?;
    // GitHub Copilot's `tools` is a list of those allowed; Codex's is a table, of approvals.
    let listed = entry.get("tools").filter(|tools| tools.value.is_array());
    for list in entry.any(&INCLUDE_KEYS).chain(listed) {
        let names = list.texts()?;
        settings.include = Some(match &settings.include {
            Some(others) => intersect(others, &names),
            None => names,
        });
    }
    for list in entry.any(&EXCLUDE_KEYS) {
        settings.exclude.extend(list.texts()?);
    }
    Ok(())
}

/// The patterns of each list that the other one covers. It never allows more than both do.
pub(crate) fn intersect(a: &[String], b: &[String]) -> Vec<String> {
    let covered = |name: &String, by: &[String]| {
        by.iter().any(|pattern| wildmatch::WildMatchPattern::<'*', '\0'>::new(pattern).matches(name))
    };
    let both = a.iter().filter(|name| covered(name, b)).chain(b.iter().filter(|name| covered(name, a)));
    both.cloned().collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

fn refuse_foreign(entry: &Node) -> Result<()> {
    let enabled = entry.get("sandboxEnabled").map(|node| node.flag().map(|on| (node, on))).transpose()?;
    let sandbox = match enabled {
        Some((node, on)) => on.then_some(node),
        None => entry.get("sandbox").filter(|node| node.value != false),
    };
    if let Some(node) = sandbox {
        return Err(node.error(format!(
            "only the application can apply this sandbox, so the server stays off. Replace it with `sandbox` under `{SECTION}.servers`."
        )));
    }

    let tools = entry.get("tools").filter(|tools| !tools.value.is_array());
    let mut modes: Vec<_> = entry.any(&["approval_mode", "default_tools_approval_mode"]).collect();
    for tool in tools.map_or(Ok(Vec::new()), |tools| tools.members())? {
        modes.extend(tool.members()?);
    }
    modes.retain(|mode| mode.value != "auto" && mode.value != "approve");
    modes.extend(entry.get("disabledAutoApproveTools").filter(|list| list.value.get(0).is_some()));
    match modes.first() {
        Some(node) => Err(node.error(format!(
            "only the application can ask for this approval, so the server stays off. Replace it with an `ask` rule under `{SECTION}.rules`."
        ))),
        None => Ok(()),
    }
}

/// An unknown key is a warning, unless it looks like a restriction that is misspelt or misplaced.
fn check_keys(entry: &Node, notes: &mut Notes) -> Result<()> {
    let restricting = || {
        let filters = INCLUDE_KEYS.into_iter().chain(EXCLUDE_KEYS).chain(FOREIGN_KEYS);
        filters.chain(SWITCH_KEYS.map(|(key, _)| key)).chain(["disabledAutoApproveTools"])
    };
    let known = || restricting().chain(LAUNCH_KEYS.split_whitespace()).chain(IGNORED_KEYS.split_whitespace());
    for member in entry.members()? {
        let key = member.key();
        if known().any(|known| known == key) || key.starts_with(['_', '/', '$']) {
            continue;
        }
        let own_keys = serde_json::to_value(ServerSettings::default()).unwrap_or_default();
        // `oauth` and `scopes` are applications' keys too, and take nothing away.
        if key == SECTION || own_keys.get(key).is_some() && !["oauth", "auth"].contains(&key) {
            return Err(member.error(format!(
                "this belongs under `{SECTION}.servers`, by the server's name. Move it there."
            )));
        }
        let lowercase = key.to_lowercase();
        let forbids = ["deny", "denied", "block", "exclude", "readonly", "read_only", "allowed", "disable"];
        if restricting().any(|known| distance(key, known) <= 1 + known.len() / 8)
            || forbids.iter().any(|word| lowercase.contains(word))
        {
            let hint = suggest(key, restricting());
            return Err(member.error(format!(
                "unknown key that looks like a restriction, so the server stays off.{hint}"
            )));
        }
        let hint = suggest(key, known().filter(|known| distance(key, known) <= 2));
        notes.warnings.push(member.error(format!("unknown key, ignored.{hint}")).0);
    }
    Ok(())
}
