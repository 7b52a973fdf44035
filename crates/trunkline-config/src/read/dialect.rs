//! The few things that mean something else in each application's file.

use crate::apps::{App, Source};
use crate::document::Document;

/// The unit of `timeout`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TimeUnit {
    Seconds,
    Milliseconds,
    /// Nothing tells whose file it is.
    Unknown,
}

#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    pub timeout: TimeUnit,
    /// Whether `$NAME` is a variable, as in Gemini's files.
    pub bare_variables: bool,
    /// Whether `${NAME}` in an argument is the child's business, as in an application without variables.
    pub literal_args: bool,
}

impl Dialect {
    /// A file outside any application's own place is recognised by its name and by telltale keys.
    pub fn of(source: &Source, document: &Document) -> Self {
        let root = &document.value;
        let entries = || root.get("mcpServers").and_then(|map| map.as_object()).into_iter().flatten();
        let has = |key: &str| entries().any(|(_, entry)| entry.get(key).is_some());
        let name = source.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let app = source.app.or_else(|| {
            let gemini_settings =
                ["/mcp/allowed", "/mcp/excluded"].iter().any(|key| root.pointer(key).is_some());
            if root.get("context_servers").is_some() {
                Some(App::Zed)
            } else if name == "settings.json" || name.contains("gemini") || has("httpUrl") || gemini_settings
            {
                Some(App::Gemini)
            } else {
                None
            }
        });
        let cherry =
            has("isActive") || has("baseUrl") || entries().any(|(_, e)| e["type"] == "streamableHttp");
        Self {
            timeout: match app {
                Some(App::ClaudeCode | App::Gemini) => TimeUnit::Milliseconds,
                Some(App::Zed) => TimeUnit::Seconds,
                None if cherry => TimeUnit::Seconds,
                _ => TimeUnit::Unknown,
            },
            bare_variables: app == Some(App::Gemini),
            literal_args: matches!(source.app, Some(App::ClaudeDesktop | App::Codex | App::Zed)),
        }
    }
}
