use crate::{Capabilities, Json, Object, Revision, keys};

/// A legacy client's capabilities as the inside knows them: only what its revision can carry.
/// Tasks are asked for call by call, so they are not among them.
pub fn client_capabilities_up(declared: &Capabilities, revision: Revision) -> Capabilities {
    let mut all = within(declared, revision);
    all.remove("tasks");
    Capabilities::from(all).with_tasks(false)
}

/// What to declare to a legacy server.
pub fn client_capabilities_down(capabilities: &Capabilities, revision: Revision) -> Object {
    within(&capabilities.with_tasks(false), revision)
}

fn within(capabilities: &Capabilities, revision: Revision) -> Object {
    let mut all = capabilities.to_object();
    if revision < Revision::V2025_11_25 {
        for kind in ["sampling", "elicitation"] {
            if all.has(kind) {
                all.set(kind, Json::EMPTY_OBJECT);
            }
        }
    }
    if revision < Revision::V2025_06_18 {
        all.remove("elicitation");
    }
    all
}

/// The result of `initialize`, as one of `server/discover`.
pub fn discovery_up(mut result: Object, revision: Revision) -> Object {
    let mut capabilities = result.get_object("capabilities");
    let has_tasks =
        capabilities.remove("tasks").is_some_and(|tasks| tasks.at(&["requests", "tools"]).is_some());
    if revision < Revision::V2025_03_26 && (capabilities.has("prompts") || capabilities.has("resources")) {
        // The first revision has completion, and no capability to announce it.
        capabilities.set_default("completions", Json::EMPTY_OBJECT);
    }
    result.remove("protocolVersion");
    if let Some(info) = result.remove("serverInfo") {
        result.edit("_meta", |meta| meta.set(keys::SERVER_INFO, info));
    }
    result
        .with("resultType", "complete")
        .with("supportedVersions", Json::of(&[revision.as_str()]))
        .with("capabilities", Capabilities::from(capabilities).with_tasks(has_tasks).as_json().clone())
        .uncached()
}

/// The result of `server/discover`, as one of `initialize`.
pub fn discovery_down(mut result: Object, revision: Revision) -> Object {
    let modern = Capabilities::from(result.get_object("capabilities"));
    let mut capabilities = modern.with_tasks(false).to_object();
    if modern.has_tasks() && revision >= Revision::V2025_11_25 {
        capabilities
            .set("tasks", Json::literal(r#"{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}"#));
    }
    let mut info =
        result.edit("_meta", |meta| meta.remove(keys::SERVER_INFO)).and_then(|info| info.to_object());
    let info = info.get_or_insert_default();
    info.set_default("name", Json::literal("\"server\""));
    info.set_default("version", Json::literal("\"\""));
    for modern_only in ["resultType", "supportedVersions", "ttlMs", "cacheScope"] {
        result.remove(modern_only);
    }
    result
        .with("protocolVersion", revision.as_str())
        .with("capabilities", capabilities)
        .with("serverInfo", info.to_json())
}
