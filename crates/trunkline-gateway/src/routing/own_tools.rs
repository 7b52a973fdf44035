//! The gateway's own tools: search in place of a long list, and paging through a result that was cut.

use serde::Deserialize;
use serde_json::json;
use trunkline_config::Config;
use trunkline_config::settings::Settings;
use trunkline_core::Context;
use trunkline_proto::{Json, Object, Request, RpcError};

use crate::Gateway;
use crate::catalogue::Route;
use crate::large_results::PAGING_TOOL;
use crate::plan::Plan;
use crate::upstream::Kind;

const SEARCH: &str = "search_tools";
const CALL: &str = "call_tool";
const CALL_READ: &str = "call_read_tool";
const DEFAULT_MATCHES: usize = 5;
const MAX_MATCHES: usize = 100;

pub(super) const SEARCH_INSTRUCTIONS: &str =
    "Most tools are not listed. Find them with search_tools, then use call_read_tool or call_tool.";

pub(super) enum Outcome {
    Done(Object),
    /// The request now names the real tool.
    Unwrapped {
        read_only: bool,
    },
}

/// The names that the gateway keeps for itself under this config.
pub(crate) fn own_tools(config: &Config) -> impl Iterator<Item = &'static str> {
    let searching: &[_] = if config.settings.search { &[SEARCH, CALL, CALL_READ] } else { &[] };
    searching.iter().copied().chain(config.settings.max_result_bytes.map(|_| PAGING_TOOL))
}

pub(super) fn stays_listed(settings: &Settings, route: &Route) -> bool {
    let names = || std::iter::once(&route.target.name).chain(&route.target.aliases);
    !settings.search
        || settings.pinned.iter().any(|pin| names().any(|name| trunkline_guard::matches(pin, name)))
}

pub(crate) fn definitions(config: &Config) -> Vec<Json> {
    let calling = json!({
        "name": { "type": "string", "description": "The tool's name, exactly as search_tools gave it." },
        "arguments": { "type": "object", "description": "The tool's arguments, fitting its inputSchema.", "additionalProperties": true },
    });
    let define = |name| {
        let (description, properties, required) = match name {
            SEARCH => (
                "Finds tools by what they do, and gives their full definitions, best first. Use it before any task \
                 that no listed tool fits, with one search for each step.",
                json!({
                    "query": { "type": "string", "description": "What you want to do, in a few words." },
                    "limit": { "type": "integer", "minimum": 1, "maximum": MAX_MATCHES, "description": "How many tools to give. The default is 5." },
                }),
                "query",
            ),
            CALL => (
                "Calls a tool that search_tools found. Use it when that tool may change something; else use call_read_tool.",
                calling.clone(),
                "name",
            ),
            CALL_READ => (
                "Calls a tool that search_tools found, and refuses any other than a read-only one. Use it when the tool has readOnlyHint.",
                calling.clone(),
                "name",
            ),
            _ => (
                "Gives the next part of a tool result that was cut for length. Use it only when a result says that it was cut.",
                json!({
                    "id": { "type": "string", "description": "The id that the cut result gave." },
                    "offset": { "type": "integer", "minimum": 0, "description": "The byte to go on from, as the last part gave it." },
                }),
                "id",
            ),
        };
        let hints = json!({ "readOnlyHint": name != CALL, "destructiveHint": name == CALL, "openWorldHint": matches!(name, CALL | CALL_READ) });
        let schema = json!({ "type": "object", "properties": properties, "required": [required] });
        Json::of(
            &json!({ "name": name, "description": description, "inputSchema": schema, "annotations": hints }),
        )
    };
    own_tools(config).map(define).collect()
}

#[derive(Deserialize)]
struct Search {
    query: String,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct Wrapped {
    name: String,
    arguments: Option<Json>,
}

#[derive(Deserialize)]
struct Paging {
    id: String,
    offset: Option<usize>,
}

impl Gateway {
    pub(super) async fn call_own_tool(
        &self,
        plan: &Plan,
        request: &mut Request,
        cx: &Context,
    ) -> Result<Outcome, RpcError> {
        let (name, given) = (
            request.require_str("name")?.into_owned(),
            request.params.get("arguments").cloned().unwrap_or(Json::EMPTY_OBJECT),
        );
        let outcome = match name.as_str() {
            SEARCH => match given.decode() {
                Ok(search) => Ok(Outcome::Done(self.search(plan, &search, cx).await)),
                Err(fault) => Err(fault),
            },
            PAGING_TOOL => match given.decode() {
                Ok(Paging { id, offset }) => {
                    let paging =
                        self.inner.kept.page(&id, offset.unwrap_or(0), &cx.user, &plan.config.settings);
                    Ok(Outcome::Done(paging.await?))
                }
                Err(fault) => Err(fault),
            },
            _ => given.decode().map(|wrapped: Wrapped| {
                request.params.set("name", wrapped.name);
                request.params.set("arguments", wrapped.arguments.unwrap_or(Json::EMPTY_OBJECT));
                Outcome::Unwrapped { read_only: name == CALL_READ }
            }),
        };
        Ok(outcome.unwrap_or_else(|fault| {
            Outcome::Done(Object::tool_error(&format!("Invalid arguments: {fault}")))
        }))
    }

    async fn search(&self, plan: &Plan, search: &Search, cx: &Context) -> Object {
        self.prepare_lists(plan, Some(Kind::Tools), cx).await;
        let (catalogue, limit) =
            (self.catalogue(plan, cx), search.limit.unwrap_or(DEFAULT_MATCHES).clamp(1, MAX_MATCHES));
        let found = catalogue.search(&search.query, limit, |route| plan.offers(&cx.user, &route.target));
        let data = Object::new()
            .with("tools", Json::array(found.iter().filter_map(|route| route.definition())))
            .to_json();
        Object::tool_text(data.text()).with("structuredContent", data)
    }
}

pub(super) fn refuse_writing(route: &Route, only_reading: bool) -> Option<Object> {
    let refusal =
        || Object::tool_error(&format!("{} is not marked read-only. Use {CALL} for it.", route.target.name));
    (only_reading && !route.target.annotations.is_read_only()).then(refusal)
}

pub(super) fn not_found(error: &RpcError) -> Object {
    Object::tool_error(&format!("{error}. Use {SEARCH} to find the tool's name."))
}
