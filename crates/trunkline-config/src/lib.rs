//! Reads and edits the MCP configs of Trunkline and of other applications.

mod model;
pub mod settings;

pub use model::*;
