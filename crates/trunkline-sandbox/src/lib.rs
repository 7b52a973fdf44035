//! Confines a stdio server to its own runtime and the folders that its settings name.
//!
//! Landlock guards files and seccomp guards sockets, so no container engine or privilege is needed.

#[cfg(target_os = "linux")]
mod linux;

use std::path::{Path, PathBuf};
use std::process::Command;

use trunkline_config::settings::SandboxSettings;

/// The places that a sandbox is built around.
#[derive(Clone, Copy, Debug)]
pub struct Places<'a> {
    /// The folder that relative paths in the settings start at.
    pub base: &'a Path,
    /// Trunkline's state folder, which no server may read.
    pub state: &'a Path,
    /// The config's files. A server that could change them could turn its sandbox off.
    pub config_files: &'a [PathBuf],
}

/// Owns a confined server's private folder. Keep it for as long as the server runs.
#[derive(Debug)]
pub struct Sandbox {
    _private: tempfile::TempDir,
}

/// Why a server cannot be confined, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("cannot enforce its sandbox: {0}")]
pub struct SandboxError(String);

/// Replaces `command` with one that runs confined.
///
/// The program, arguments, folder and the variables set on `command` carry over; the child inherits
/// no other variable. Set its stdio and process group afterwards.
///
/// This blocks, for seconds if the package of an `npx` or `uvx` command has to be fetched.
pub fn confine(
    command: &mut Command,
    settings: &SandboxSettings,
    places: Places<'_>,
) -> Result<Sandbox, SandboxError> {
    #[cfg(target_os = "linux")]
    return linux::confine(command, settings, places).map_err(SandboxError);

    #[cfg(not(target_os = "linux"))]
    {
        let _ = (command, settings, places);
        Err(SandboxError("it needs Linux. Remove `sandbox` to run the server unconfined".into()))
    }
}
