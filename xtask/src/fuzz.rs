//! Fuzzing our own parsers with cargo-fuzz, on stable Rust.

use std::fs;

use anyhow::{Context, Result, ensure};
use trunkline_testkit::{cargo, repository};

use crate::shell::run;

const TARGETS: [&str; 5] = ["framing", "scan", "sse", "template", "config"];

/// Runs each target, or the one named, for some seconds. The first finding ends the run.
pub fn fuzz(args: &[&str]) -> Result<()> {
    let seconds = args.first().map_or(Ok(60), |text| text.parse::<std::num::NonZeroU32>().map(u32::from));
    let seconds = seconds.context("SECONDS is a whole number above 0")?;
    let targets = args.get(1..).filter(|named| !named.is_empty()).unwrap_or(&TARGETS);
    ensure!(targets.iter().all(|name| TARGETS.contains(name)), "the targets are {}", TARGETS.join(", "));
    run(cargo("fuzz").arg("--version")).context("run `cargo install cargo-fuzz` first")?;
    for target in targets {
        // libFuzzer adds what it finds to the first folder, so the seeds stay as they were written.
        let corpus = format!("fuzz/corpus/{target}");
        fs::create_dir_all(repository().join(&corpus))?;
        run(cargo("fuzz")
            .args(["run", "--sanitizer=none", target, &corpus, &format!("fuzz/seeds/{target}"), "--"])
            .args([format!("-max_total_time={seconds}"), format!("-dict=fuzz/dictionaries/{target}.dict")])
            .args(["-timeout=10", "-max_len=4096", "-print_final_stats=1"]))?;
    }
    Ok(())
}
