//! Installs the working tree in both ways that users can, and tries what comes out.
//!
//! The builds are debug builds in the workspace's target folder, so that most dependencies are there already.

mod trial;

use std::collections::BTreeSet;
use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use trunkline_testkit::{cargo, repository, stdout_of};

use crate::shell::run;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PROGRAM: &str = "trunkline-cli";
/// A Cargo config that takes our libraries from their packages, as they are in no registry.
const PATCHES: &str = "patches.toml";

/// Every way of installing, each with its trial.
pub fn check() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();

    let from_git = install(scratch, "git", &["--git", &commit_working_tree()?, PROGRAM])?;
    trial::main_job_and_page(&from_git, &scratch.join("git"))?;

    unpack_packages(scratch)?;
    let from_packages = install(scratch, "packages", &["--path", PROGRAM, "--config", PATCHES])?;
    trial::main_job_and_page(&from_packages, &scratch.join("packages"))?;

    let project = scratch.join("server");
    trial::write_servers(&project)?;
    run(cargo_in(&project, "build")?.arg("--config").arg(scratch.join(PATCHES)))?;
    trial::servers(&from_packages, &target()?.join("debug"), &project)?;
    eprintln!("both ways of installing work, and so does the packaged SDK");
    Ok(())
}

/// The workspace's target folder, which this program is in.
fn target() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).context("xtask runs from target/PROFILE")?.into())
}

/// A Cargo command that runs outside the checkout, with the workspace's target folder and profile.
fn cargo_in(folder: &Path, subcommand: &str) -> Result<Command> {
    let mut command = cargo(subcommand);
    command.current_dir(folder).env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
    command.arg("--quiet").arg("--target-dir").arg(target()?);
    Ok(command)
}

fn install(scratch: &Path, way: &str, source: &[&str]) -> Result<PathBuf> {
    run(cargo_in(scratch, "install")?.args(["--debug", "--locked", "--root", way]).args(source))?;
    Ok(scratch.join(way).join(format!("bin/trunkline{EXE_SUFFIX}")))
}

/// Gives the URL of a repository whose last commit is the working tree, so that uncommitted work is tried too.
fn commit_working_tree() -> Result<String> {
    // Cargo keeps a clone for each URL and a build for each commit, so neither changes without need.
    let bare = target()?.join("working-tree.git");
    run(Command::new("git").args(["init", "--quiet", "--bare"]).arg(&bare))?;
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(repository()).env("GIT_DIR", &bare).env("GIT_WORK_TREE", ".");
        git.env("GIT_INDEX_FILE", bare.join("index"));
        stdout_of(git.args(["-c", "user.name=xtask", "-c", "user.email="]).args(args))
    };
    git(&["add", "--all"]);
    if !git(&["status", "--porcelain"]).is_empty() {
        git(&["commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message=The working tree"]);
    }
    let path = bare.to_string_lossy().replace('\\', "/");
    Ok(format!("file:///{}", path.trim_start_matches('/')))
}

/// Unpacks the output of `cargo package` in the folder [`PROGRAM`], and writes [`PATCHES`].
fn unpack_packages(scratch: &Path) -> Result<()> {
    let output = scratch.join("output");
    let mut package = cargo("package");
    package.args(["--quiet", "--no-verify", "--allow-dirty", "--target-dir"]).arg(&output);
    let names = published();
    run(package.args(names.iter().map(|name| format!("--package={name}"))))?;

    let program = scratch.join(PROGRAM);
    let mut patches = String::from("[patch.crates-io]\n");
    for name in names {
        // Cargo knows a crate below the root by its relative path, so runs do not pile up builds.
        let folder = if name == PROGRAM { program.clone() } else { program.join(&name) };
        fs::create_dir_all(&folder)?;
        // With fresh times, or Cargo would take an earlier run's build for this one's.
        let archive = fs::File::open(output.join(format!("package/{name}-{VERSION}.crate")))?;
        let unpack = ["-xzmf", "-", "--strip-components=1"];
        let status = Command::new("tar").args(unpack).stdin(archive).current_dir(&folder).status()?;
        ensure!(status.success(), "cannot unpack {name}");
        for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
            let is_whole = fs::read(folder.join(licence)).ok() == fs::read(repository().join(licence)).ok();
            ensure!(is_whole, "the package {name} lacks {licence}: link it into the crate's folder");
        }
        ensure!(!folder.join("tests").exists(), "the package {name} has tests: set `include`");
        if folder != program {
            patches += &format!("{name} = {{ path = {folder:?} }}\n");
        }
    }
    Ok(fs::write(scratch.join(PATCHES), patches)?)
}

/// The program's crate, and all of ours that it depends on.
fn published() -> BTreeSet<String> {
    let tree = stdout_of(cargo("tree").args(["--package=trunkline-cli", "--edges=normal", "--prefix=none"]));
    let names = tree.lines().filter_map(|line| line.split(' ').next());
    names.filter(|name| name.starts_with("trunkline")).map(String::from).collect()
}
