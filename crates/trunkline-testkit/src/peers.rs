//! The published servers, clients and tools that `cargo xtask peers` installs.

use std::env::{self, consts::EXE_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{find_program, repository};

/// Where the peers are installed: `TRUNKLINE_PEERS`, else `target/peers`.
pub fn folder() -> PathBuf {
    env::var_os("TRUNKLINE_PEERS").map_or_else(|| repository().join("target/peers"), PathBuf::from)
}

/// The folder that holds the npm peers' `node_modules`.
pub fn npm_folder() -> PathBuf {
    folder().join("npm")
}

/// The Python peers' virtual environment.
pub fn python_folder() -> PathBuf {
    folder().join("python")
}

/// The folder of the Node.js that is installed where the system's is too old.
pub fn node_folder() -> PathBuf {
    folder().join("node")
}

/// The environment that peers run in: their programs first in `PATH`, and Node.js preloads that keep
/// servers on loopback and let a script in any folder import the npm peers.
///
/// A gateway gives its children a clean environment, so put these in a config entry's `env`.
pub fn environment() -> [(&'static str, String); 3] {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(program_folders().into_iter().chain(env::split_paths(&inherited)));
    let preload = |name| format!("--require {:?}", repository().join("peers").join(name));
    [
        ("PATH", path.expect("a usable PATH").to_string_lossy().into_owned()),
        ("NODE_OPTIONS", ["loopback.cjs", "resolve.cjs"].map(preload).join(" ")),
        ("TRUNKLINE_NPM_PEERS", npm_folder().to_string_lossy().into_owned()),
    ]
}

/// The path of a peer's program, such as `mcp-server-everything`, `conformance` or `python`.
pub fn program(name: &str) -> PathBuf {
    let installed = program_folders().into_iter().find_map(|folder| program_in(&folder, name));
    // The system's Node.js is used when it is new enough.
    let system = || find_program(name).filter(|_| name == "node" && npm_folder().exists());
    installed.or_else(system).unwrap_or_else(|| {
        panic!("`{name}` is not installed in {}. Run `cargo xtask peers`.", folder().display())
    })
}

/// A command for a peer's [`program`], or for `node`, in the peers' [`environment`].
pub fn command(name: &str) -> Command {
    let mut command = Command::new(program(name));
    command.envs(environment());
    command
}

fn program_folders() -> [PathBuf; 3] {
    [
        node_folder().join("node_modules/node/bin"),
        npm_folder().join("node_modules/.bin"),
        python_folder().join(if cfg!(windows) { "Scripts" } else { "bin" }),
    ]
}

fn program_in(folder: &Path, name: &str) -> Option<PathBuf> {
    // On Windows, npm's launchers are batch files.
    [".cmd", EXE_SUFFIX]
        .iter()
        .map(|suffix| folder.join(format!("{name}{suffix}")))
        .find(|path| path.is_file())
}
