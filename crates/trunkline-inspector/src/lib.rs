//! Looking at MCP servers before trusting them: [`lint`] their definitions, see the [`changes`] since
//! a lock, [`bench`](mod@bench) a tool, or try everything on a [`web`] page.

pub mod bench;
pub mod changes;
mod latency;
pub mod lint;
pub mod web;
