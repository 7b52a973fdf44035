//! Rules about what we depend on.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use trunkline_testkit::{cargo, stdout_of};

use crate::peers::run_conda_tool;

/// What rmcp 3.17.1 brings to a stdio server, with the fewest features that its README gives.
const RMCP_CRATES: usize = 61;
const SDK_CRATES: [&str; 8] = [
    "trunkline",
    "trunkline-core",
    "trunkline-http",
    "trunkline-macros",
    "trunkline-oauth",
    "trunkline-proto",
    "trunkline-secrets",
    "trunkline-tls",
];
const DATABASES: [&str; 2] = ["libsqlite3-sys", "tokio-postgres"];

/// The SDK stays light, and `deny.toml` holds.
pub fn check() -> Result<()> {
    let count = crates_of_sdk("--no-default-features").len();
    ensure!(
        count < RMCP_CRATES,
        "a stdio server needs {count} crates, and must need fewer than rmcp's {RMCP_CRATES}. \
        See `cargo tree -p trunkline --no-default-features -e normal,build`"
    );
    eprintln!("a stdio server needs {count} crates");
    for (name, _) in crates_of_sdk("--all-features") {
        let is_of_the_program = name.starts_with("trunkline") && !SDK_CRATES.contains(&&*name);
        ensure!(!is_of_the_program && !DATABASES.contains(&&*name), "the SDK must not depend on {name}");
    }
    run_conda_tool("cargo-deny", &["check", "licenses", "bans", "sources"])
}

/// No dependency has a known vulnerability.
pub fn advisories() -> Result<()> {
    run_conda_tool("cargo-deny", &["check", "advisories"])
}

/// The name and version of each crate that a build of the SDK compiles on Linux.
fn crates_of_sdk(features: &str) -> BTreeSet<(String, String)> {
    let shape = ["--edges=normal,build", "--prefix=none", "--target=x86_64-unknown-linux-gnu"];
    let tree = stdout_of(cargo("tree").args(["--package=trunkline", features]).args(shape));
    let words = tree.lines().map(|line| line.split(' ').map(String::from));
    words.filter_map(|mut words| Some((words.next()?, words.next()?))).collect()
}
