use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use trunkline_proto::headers::Mirrored;
use trunkline_proto::types::{Execution, TaskSupport};
use trunkline_proto::{Json, Method, Object, Request};

use super::Connection;
use crate::sync::RwLock;
use crate::{Context, list_all};

/// What calling a tool needs to know from its definition. It is noted as lists pass by.
#[derive(Default)]
pub(super) struct ToolFacts {
    /// Only the few tools that mirror arguments or run as tasks.
    special: RwLock<HashMap<String, (Mirrored, TaskSupport)>>,
    pub listed: AtomicBool,
}

impl ToolFacts {
    /// Notes a page of tools. On HTTP, one with unusable header marks is taken out, as the specification asks.
    pub fn learn(&self, page: &mut Object, mirrors: bool) {
        self.listed.store(true, Ordering::Relaxed);
        let mut special = self.special.write();
        let matters = |tools: &&Json| {
            !special.is_empty() || tools.mentions("x-mcp-header") || tools.mentions("taskSupport")
        };
        let Some(tools) = page.get("tools").filter(matters) else { return };
        let usable = Json::array(tools.items().filter(|tool| {
            let tool = tool.to_object().unwrap_or_default();
            let name = tool.get_str("name").unwrap_or_default();
            let execution: Execution =
                tool.get("execution").and_then(|json| json.decode().ok()).unwrap_or_default();
            let schema = tool.get("inputSchema").filter(|_| mirrors).cloned().unwrap_or(Json::NULL);
            let Ok(mirrored) = Mirrored::from_schema(&schema)
                .inspect_err(|why| tracing::warn!("tool {name:?} is left out: {why}"))
            else {
                return false;
            };
            if mirrored.is_empty() && execution.task_support == TaskSupport::Forbidden {
                special.remove(&*name);
            } else {
                special.insert(name.into_owned(), (mirrored, execution.task_support));
            }
            true
        }));
        page.set("tools", usable);
    }

    fn of<T: Default>(&self, call: &Request, read: impl FnOnce(&(Mirrored, TaskSupport)) -> T) -> T {
        let special = self.special.read();
        let name = (!special.is_empty() && call.method == Method::CallTool).then(|| call.subject()).flatten();
        name.and_then(|name| special.get(&*name)).map(read).unwrap_or_default()
    }

    pub fn headers(&self, call: &Request) -> Vec<(String, String)> {
        self.of(call, |(mirrored, _)| mirrored.headers(call.params.get("arguments")))
    }

    pub fn task_support(&self, call: &Request) -> TaskSupport {
        self.of(call, |(_, support)| *support)
    }
}

impl Connection {
    /// Lists the tools for what that teaches. If it fails, the call that follows will say why.
    pub(super) async fn learn_tools(&self, cx: &Context) {
        let _ = list_all(self, Method::ListTools, &cx.aside(), &mut Vec::new()).await;
    }
}
