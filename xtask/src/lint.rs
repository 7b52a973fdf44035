//! Format and lint checks for every language in the repository.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use trunkline_testkit::{cargo, peers, repository};

use crate::EVERYTHING;
use crate::peers::run_conda_tool;
use crate::shell::run;

/// Folders that hold nothing of ours.
const GENERATED: [&str; 3] = ["target", "node_modules", "__pycache__"];

/// Every check, the quick ones first.
pub fn all() -> Result<()> {
    scripts()?;
    crate::dependencies::check()?;
    rust()
}

/// rustfmt and Clippy, on the product, the benchmark and the fuzz targets.
pub fn rust() -> Result<()> {
    let deny_warnings = ["--all-targets", "--", "--deny=warnings"];
    run(cargo("fmt").args(["--all", "--check"]))?;
    run(cargo("clippy").args(EVERYTHING).args(deny_warnings))?;
    if cfg!(target_os = "linux") {
        let bench = "--manifest-path=bench/Cargo.toml";
        run(cargo("fmt").args([bench, "--all", "--check"]))?;
        run(cargo("clippy").args([bench, "--target-dir=target/bench"]).args(deny_warnings))?;
        let fuzz = "--manifest-path=fuzz/Cargo.toml";
        run(cargo("fmt").args([fuzz, "--check"]))?;
        // Without its default feature, libFuzzer's C++ is not compiled.
        run(cargo("clippy")
            .args([fuzz, "--no-default-features", "--target-dir=target/bench"])
            .args(deny_warnings))?;
    }
    Ok(())
}

/// Ruff on Python, Biome on JavaScript and CSS, the type checker wherever it has a config, and CI's own files.
pub fn scripts() -> Result<()> {
    crate::peers::install()?;
    run_conda_tool("actionlint", &[".github/workflows/ci.yml"])?;
    run_conda_tool("shellcheck", &[".ci/run"])?;
    let files = files_in(repository())?;
    let check = |linter: &str, args: &[&str], extensions: &[&str]| {
        let wanted =
            |file: &&PathBuf| file.extension().is_some_and(|found| extensions.iter().any(|e| found == *e));
        let files: Vec<_> = files.iter().filter(wanted).collect();
        if files.is_empty() { Ok(()) } else { run(at_root(linter).args(args).args(files)) }
    };
    for config in
        files.iter().filter(|file| file.ends_with("tsconfig.json") || file.ends_with("jsconfig.json"))
    {
        run(at_root("tsc").arg("--project").arg(config))?;
    }
    check("ruff", &["check", "--no-cache", "--config=peers/ruff.toml"], &["py"])?;
    check("ruff", &["format", "--check", "--no-cache", "--config=peers/ruff.toml"], &["py"])?;
    check(
        "biome",
        &["ci", "--error-on-warnings", "--config-path=peers/biome-rules.json"],
        &["js", "cjs", "mjs", "ts", "css"],
    )
}

fn at_root(peer: &str) -> Command {
    let mut command = peers::command(peer);
    command.current_dir(repository());
    command
}

/// The files below `folder` that are neither hidden nor generated, relative to the repository.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name();
        if name.as_encoded_bytes().starts_with(b".") || GENERATED.iter().any(|generated| name == *generated) {
            continue;
        }
        if entry.file_type()?.is_dir() {
            files.extend(files_in(&entry.path())?);
        } else {
            files.push(entry.path().strip_prefix(repository())?.to_owned());
        }
    }
    Ok(files)
}
