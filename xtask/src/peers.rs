//! Installs what `peers/` pins, and skips what is already there.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use trunkline_testkit::{find_program, peers, repository, required_program};

use crate::shell::run;

/// The conformance suite needs Node.js 22, and `peers/resolve.cjs` needs 22.15.
const OLDEST_NODE: (u32, u32) = (22, 15);
const NODE_PACKAGE: &str = "node@24.24.0";
const OLDEST_PYTHON: (u32, u32) = (3, 11);

/// Brings the peers' folder up to date.
pub fn install() -> Result<()> {
    let _lock = lock()?;
    install_node()?;
    install_npm_packages()?;
    install_python_packages()
}

/// Runs a tool of `peers/conda.txt` at the root, after installing them. Outside CI, it is skipped without micromamba.
pub fn run_conda_tool(name: &str, args: &[&str]) -> Result<()> {
    let advice = format!("micromamba, which gets {name} from conda-forge");
    let Some(micromamba) = required_program("micromamba", &advice) else { return Ok(()) };
    let (folder, pins) = (peers::folder().join("conda"), pinned("conda.txt"));
    let lock = lock()?;
    once(&folder, &fs::read_to_string(&pins)?, |folder| {
        let create = ["create", "--quiet", "--yes", "--channel", "conda-forge", "--file"];
        run(Command::new(micromamba).args(create).arg(&pins).arg("--prefix").arg(folder.join("tools")))
    })?;
    drop(lock);
    // actionlint looks for shellcheck in PATH.
    let (tools, inherited) = (folder.join("tools/bin"), env::var_os("PATH").unwrap_or_default());
    let path = env::join_paths([tools.clone()].into_iter().chain(env::split_paths(&inherited)))?;
    run(Command::new(tools.join(name)).args(args).env("PATH", path).current_dir(repository()))
}

/// Several checkouts may share one folder.
fn lock() -> Result<File> {
    fs::create_dir_all(peers::folder())?;
    let lock = File::create(peers::folder().join("lock"))?;
    lock.lock()?;
    Ok(lock)
}

fn install_node() -> Result<()> {
    if version_of("node") >= Some(OLDEST_NODE) {
        return Ok(());
    }
    once(&peers::node_folder(), NODE_PACKAGE, |folder| {
        // The package's install script picks the build for this platform.
        fs::write(folder.join("package.json"), r#"{"private": true, "allowScripts": {"node": true}}"#)?;
        run(npm(folder)?.args(["install", "--save-exact", NODE_PACKAGE]))
    })
}

fn install_npm_packages() -> Result<()> {
    once(&peers::npm_folder(), &fs::read_to_string(pinned("package-lock.json"))?, |folder| {
        for name in ["package.json", "package-lock.json"] {
            fs::copy(pinned(name), folder.join(name))?;
        }
        // npm may be running on an older Node.js than the packages will, and would warn of each.
        run(npm(folder)?.args(["ci", "--ignore-scripts", "--loglevel=error"]))
    })
}

fn install_python_packages() -> Result<()> {
    let requirements = pinned("requirements.txt");
    once(&peers::python_folder(), &fs::read_to_string(&requirements)?, |folder| {
        let python = if cfg!(windows) { "python" } else { "python3" };
        let (major, minor) = OLDEST_PYTHON;
        ensure!(
            version_of(python) >= Some(OLDEST_PYTHON),
            "the tests need Python {major}.{minor} or later: install it"
        );
        run(Command::new(python).args(["-m", "venv"]).arg(folder))
            .context("cannot make a virtual environment: on Debian, install python3-venv")?;
        let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--requirement"];
        run(peers::command("python").args(install).arg(&requirements))
    })
}

/// Runs `install` in `folder`, unless it has already finished there for the same `pins`.
fn once(folder: &Path, pins: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let stamp = folder.join("installed");
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed == pins) {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    fs::write(&stamp, "")?;
    install(folder)?;
    Ok(fs::write(stamp, pins)?)
}

fn pinned(name: &str) -> PathBuf {
    repository().join("peers").join(name)
}

fn npm(folder: &Path) -> Result<Command> {
    let npm = find_program("npm").context("the tests need `npm`: install Node.js with npm")?;
    let mut command = Command::new(npm);
    command.current_dir(folder).args(["--no-audit", "--no-fund"]);
    Ok(command)
}

/// The major and minor version of a system program, from `v20.1.2` or `Python 3.11.7`.
fn version_of(program: &str) -> Option<(u32, u32)> {
    let printed = String::from_utf8(Command::new(program).arg("--version").output().ok()?.stdout).ok()?;
    let mut numbers = printed.trim_start_matches(|letter: char| !letter.is_ascii_digit()).split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
