//! The web page: its files, the endpoint that it calls, and the record of traffic that it shows.
//!
//! The page is a modern MCP client. Its endpoint is the gateway with a few more methods, and is served
//! like `/mcp`, behind the same guard. None of those methods starts a command or changes a config.

mod activity;
mod api;
mod catalogue;
mod files;
mod journal;
mod recorder;

pub use api::API_PATH;
pub use files::{PAGE_PATH, file};
pub use recorder::Recorder;
