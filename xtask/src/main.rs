//! The repository's chores. See [`USAGE`].

mod dependencies;
mod fuzz;
mod install;
mod lint;
mod peers;
mod shell;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};
use shell::run;
use trunkline_testkit::{cargo, list_of_skipped, repository};

const USAGE: &str = "\
cargo xtask test             install the peers, lint, build, run every test, and try installing
cargo xtask test FILTER...   install the peers, build, and run the tests whose names contain a FILTER
cargo xtask peers            install the pinned peers in target/peers, or in TRUNKLINE_PEERS
cargo xtask lint [PART]      check format and lints; PART is `rust`, `scripts` or `dependencies`
cargo xtask lint advisories  look up our dependencies' security advisories, on the internet
cargo xtask install          install from git and from packages, in a temporary folder, and try each
cargo xtask schemas SPEC [EXT_TASKS]
                             check the golden transcripts against a checkout of the specification;
                             the checkout of ext-tasks is looked for beside it
cargo xtask fuzz [SECONDS] [TARGET]
                             fuzz each parser, or one, for 60 s or SECONDS; needs cargo-fuzz
cargo xtask chaos [--help]   run three nodes under load and faults, and check what they guarantee
cargo xtask bench [--help]   measure against the floor and the peers";

/// The same packages and features for every command, so that each reuses what the last one built.
const EVERYTHING: [&str; 3] = ["--workspace", "--features", "xtask/schemas"];

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match dispatch(&args.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(args: &[&str]) -> Result<()> {
    match args {
        ["test"] => naming_skipped(test_everything),
        ["test", filters @ ..] => naming_skipped(|| peers::install().and_then(|()| test(filters))),
        ["peers"] => peers::install(),
        ["lint"] => lint::all(),
        ["lint", "rust"] => lint::rust(),
        ["lint", "scripts"] => lint::scripts(),
        ["lint", "dependencies"] => dependencies::check(),
        ["lint", "advisories"] => dependencies::advisories(),
        ["install"] => install::check(),
        ["schemas", checkouts @ ..] if matches!(checkouts.len(), 1 | 2) => schemas(checkouts),
        ["fuzz", rest @ ..] if rest.len() <= 2 => fuzz::fuzz(rest),
        ["chaos", options @ ..] => chaos(options),
        ["bench", options @ ..] => bench(options),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("unknown task `{}`\n\n{USAGE}", args.join(" ")),
    }
}

/// The harness counts a test as passed if it returns for want of a program.
fn naming_skipped(tests: impl FnOnce() -> Result<()>) -> Result<()> {
    let list = list_of_skipped();
    std::fs::create_dir_all(repository().join("target"))?;
    std::fs::write(&list, "")?;
    let outcome = tests();
    let skipped = std::fs::read_to_string(list)?;
    if !skipped.is_empty() {
        eprintln!("\nThese did not run, though they are shown as `ok`:");
        skipped.lines().collect::<BTreeSet<_>>().iter().for_each(|line| eprintln!("  {line}"));
    }
    outcome
}

fn test_everything() -> Result<()> {
    lint::all()?;
    test(&[])?;
    // The workspace always has the feature `simd`.
    run(cargo("test").args(["--package=trunkline-proto", "--no-default-features", "--test=it"]))?;
    install::check()
}

fn test(filters: &[&str]) -> Result<()> {
    // With no target named, `cargo test` builds the binaries and examples too, and runs the doctests.
    run(cargo("test").args(EVERYTHING).args(["--no-fail-fast", "--"]).args(filters))
}

fn schemas(checkouts: &[&str]) -> Result<()> {
    let checkouts = checkouts.iter().map(std::path::absolute).collect::<Result<Vec<_>, _>>()?;
    run(cargo("run").args(["--package=xtask", "--features=schemas", "--bin=check-schemas"]).args(checkouts))
}

fn chaos(options: &[&str]) -> Result<()> {
    run(cargo("build").args(["--release", "--package=trunkline-cli"]))?;
    run(cargo("run").args(["--release", "--package=trunkline-chaos", "--"]).args(options))
}

fn bench(options: &[&str]) -> Result<()> {
    let target = std::env::var_os("TRUNKLINE_BENCH_TARGET");
    let target =
        std::path::absolute(target.map_or_else(|| repository().join("target/bench"), PathBuf::from))?;
    run(cargo("build").args(["--release", "--manifest-path=bench/Cargo.toml", "--target-dir"]).arg(&target))?;
    run(Command::new(target.join("release/harness")).args(options))
}
