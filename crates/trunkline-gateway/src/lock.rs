//! Pinned tool definitions.

use std::path::PathBuf;

use trunkline_config::Config;
use trunkline_proto::Json;

use crate::SetupError;

/// The definitions that a config's servers were accepted with.
pub struct Lock(Vec<(String, Json)>);

impl Lock {
    /// Where the lock of `config` is kept. The file is watched, whether or not it exists.
    pub fn path(config: &Config) -> Option<PathBuf> {
        Some(config.files.first()?.with_extension("lock"))
    }

    /// The lock of `config`, if it has one.
    pub fn load(_config: &Config) -> Result<Option<Self>, SetupError> {
        Ok(None)
    }

    /// Whether `server` may offer a tool with this definition.
    pub fn admits(&self, server: &str, tool: &Json) -> bool {
        self.0.iter().any(|(name, pinned)| name == server && pinned == tool)
    }
}
