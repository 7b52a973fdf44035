//! Finding the programs that Cargo has built, and the system's.

use std::env::{self, consts::EXE_SUFFIX};
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use crate::repository;

/// A Cargo command at the root of the repository.
pub fn cargo(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(repository()).arg(subcommand);
    // `cargo run` describes the running package in variables that some build scripts watch. Passed on,
    // they would make Cargo rebuild what a plain `cargo build` has just built.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            command.env_remove(name);
        }
    }
    command
}

/// The path of an example that was built in the same profile as the running test.
pub fn example(name: &str) -> PathBuf {
    let test = env::current_exe().expect("the test's own path");
    let profile = test.ancestors().nth(2).expect("tests run from target/PROFILE/deps");
    let path = profile.join("examples").join(format!("{name}{EXE_SUFFIX}"));
    assert!(path.is_file(), "{} is not built. Run `cargo build --workspace --examples`.", path.display());
    path
}

/// Looks for a system program in `PATH`, and in `/usr/sbin`, which only root's `PATH` has on Debian.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain([PathBuf::from("/usr/sbin")]);
    folders.map(|folder| folder.join(format!("{name}{EXE_SUFFIX}"))).find(|path| path.is_file())
}

/// A system program that a test cannot run without, by name or by absolute path.
///
/// Where it is missing, this says to install `package` and gives `None`, and the test should return.
/// In CI (`CI=true`) it fails the test, so that nothing is skipped there unseen.
pub fn required_program(name: &str, package: &str) -> Option<PathBuf> {
    let found = find_program(name);
    if found.is_none() {
        let test = std::thread::current();
        let advice = format!("{} needs `{name}`: install {package}", test.name().unwrap_or("a test"));
        assert!(env::var("CI").as_deref() != Ok("true"), "{advice}");
        // Not `eprintln!`, whose output the harness hides for a test that passes.
        writeln!(std::io::stderr(), "skipped: {advice}").ok();
        let list = File::options().create(true).append(true).open(list_of_skipped());
        list.and_then(|mut list| list.write_all(format!("{advice}\n").as_bytes())).ok();
    }
    found
}

/// The file in which [`required_program`] notes each test that did not run, for the test command's last lines.
pub fn list_of_skipped() -> PathBuf {
    crate::repository().join("target/skipped-tests.txt")
}
