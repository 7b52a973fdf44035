//! Reads and edits the MCP configs of Trunkline and of other applications.
//!
//! ```
//! let config = trunkline_config::load("https://docs.example.com/mcp")?;
//! assert!(config.passthrough);
//! assert_eq!(config.servers[0].name, "docs.example.com");
//! # Ok::<(), trunkline_config::ConfigError>(())
//! ```

mod apps;
mod document;
mod edit;
mod environment;
mod error;
mod exposure;
mod files;
mod import;
mod install;
mod manage;
mod model;
mod node;
mod read;
pub mod secrets;
pub mod settings;
mod target;

pub use apps::App;
pub use edit::edit_file;
pub use environment::{Environment, home};
pub use error::{ConfigError, distance, suggest};
pub use files::{create_private_dir, write_private};
pub use import::{Imported, Outcome, import};
pub use install::{Install, InstallOptions, uninstall};
pub use manage::{NewServer, json_schema, remove};
pub use model::*;
pub use target::{Target, load, load_config, load_in};
