//! Measures Trunkline beside the floor and its peers, and prints the result as Markdown.

mod callers;
mod guarded;
mod programs;
mod report;
mod rows;
mod subjects;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use programs::{Programs, Sources};
use report::Measured;
use rows::{ROWS, Row, Subject};
use subjects::{Bench, Cores};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures Trunkline beside the floor and its peers.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// Three short repeats, for a rough figure.
    #[arg(long)]
    quick: bool,
    /// Run only the rows whose name contains this. May be repeated.
    #[arg(long, value_name = "ROW")]
    only: Vec<String>,
    /// Measure only this subject. May be repeated.
    #[arg(long)]
    subject: Vec<Subject>,
    /// Write every sample to this file too.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Keep Trunkline, or one --subject, under the load of one row, and print its process id for a profiler.
    #[arg(long, value_name = "SECONDS", conflicts_with_all = ["quick", "json"])]
    hold: Option<u64>,
    #[command(flatten)]
    sources: Sources,
}

impl Options {
    fn rows(&self) -> Result<Vec<&'static Row>> {
        for part in &self.only {
            let names: Vec<_> = ROWS.iter().map(|row| row.name).collect();
            let known = names.iter().any(|name| name.contains(part));
            ensure!(known, "no row's name contains `{part}`. The rows are: {}", names.join(", "));
        }
        let wanted =
            |row: &&Row| self.only.is_empty() || self.only.iter().any(|part| row.name.contains(part));
        Ok(ROWS.iter().filter(wanted).collect())
    }

    fn subjects(&self, row: &Row) -> Vec<Subject> {
        let wanted = |subject: &Subject| match self.subject.as_slice() {
            [] => self.hold.is_none() || *subject == Subject::Trunkline,
            named => named.contains(subject),
        };
        row.subjects().into_iter().filter(wanted).collect()
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut work: Vec<_> = options.rows()?.into_iter().map(|row| (row, options.subjects(row))).collect();
    let pairs = work.iter().map(|(_, subjects)| subjects.len()).sum::<usize>();
    ensure!(pairs > 0, "none of these rows has such a subject");
    ensure!(options.hold.is_none() || pairs == 1, "--hold takes one row and one subject: choose with --only");

    // Before this process is pinned, so that a build has every core.
    let programs = Programs::gather(&options.sources, &mut work)?;
    let bench = Bench { programs, cores: Cores::claim()?, announce: options.hold.is_some() };
    let (repeats, duration) = match options.hold {
        Some(seconds) => (1, Duration::from_secs(seconds)),
        None if options.quick => (3, Duration::from_millis(400)),
        None => (5, Duration::from_secs(2)),
    };

    let mut results = Vec::new();
    for (row, subjects) in work {
        eprintln!("{}", row.name);
        let mut measured =
            Measured { row, samples: subjects.iter().map(|subject| (*subject, Vec::new())).collect() };
        // Interleaved, so that a slow spell of the machine falls on every subject.
        for _ in 0..repeats {
            for (subject, samples) in &mut measured.samples {
                let sample = bench.sample(row, *subject, duration);
                samples.push(sample.with_context(|| format!("{subject} in {}", row.name))?);
            }
        }
        results.push(measured);
    }
    print!("{}", report::markdown(&results));
    println!("Medians of {repeats} runs of {duration:?}, each in a new process, on {}.", report::processor());
    if let Some(path) = options.json {
        std::fs::write(&path, serde_json::to_vec_pretty(&results)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
