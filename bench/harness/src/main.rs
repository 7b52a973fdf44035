//! Measures Trunkline beside the floor and its peers, and prints the result as Markdown.

mod callers;
mod chart;
mod goals;
mod guarded;
mod programs;
mod report;
mod rows;
mod subjects;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bench_load::is_chosen;
use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use programs::{Programs, Sources};
use report::{Measured, Results, TIMED_PARTS};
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
    /// Run only the rows whose name contains this; or `capacity`, `command-line`, `growth`, `timings` or
    /// `start-up`; or some of the jobs, as with "timings lint". May be repeated.
    #[arg(long, value_name = "ROW")]
    only: Vec<String>,
    /// Measure only this subject. May be repeated.
    #[arg(long)]
    subject: Vec<Subject>,
    /// Write every sample to this file too.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Put the tables in this page, such as docs/speed.md, and the chart beside it.
    #[arg(long, value_name = "FILE", conflicts_with = "subject")]
    page: Option<PathBuf>,
    /// Keep Trunkline, or one --subject, under the load of one row, and print its process id for a profiler.
    #[arg(long, value_name = "SECONDS", conflicts_with_all = ["quick", "json", "page"])]
    hold: Option<u64>,
    #[command(flatten)]
    sources: Sources,
}

impl Options {
    fn rows(&self) -> Result<Vec<&'static Row>> {
        let parts = [goals::CAPACITY, goals::COMMAND].into_iter().chain(TIMED_PARTS);
        let names: Vec<_> = ROWS.iter().map(|row| row.name).chain(parts).collect();
        for filter in &self.only {
            let known =
                names.iter().any(|name| name.contains(filter) || filter.starts_with(&format!("{name} ")));
            ensure!(known, "no name contains `{filter}`. They are: {}", names.join(", "));
        }
        Ok(ROWS.iter().filter(|row| is_chosen(row.name, &self.only)).collect())
    }

    /// Whether to measure a part that is not a row.
    fn wants(&self, part: &str) -> bool {
        let is_named = self.only.iter().any(|filter| filter.starts_with(part));
        is_named || (self.only.is_empty() && self.subject.is_empty())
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
    let has_timings = TIMED_PARTS.iter().any(|part| options.wants(part));
    let has_more = has_timings || options.wants(goals::CAPACITY) || options.wants(goals::COMMAND);
    ensure!(pairs > 0 || has_more, "none of these rows has such a subject");
    ensure!(options.hold.is_none() || pairs == 1, "--hold takes one row and one subject: choose with --only");
    let (repeats, duration) = match options.hold {
        Some(seconds) => (1, Duration::from_secs(seconds)),
        None if options.quick => (3, Duration::from_millis(400)),
        None => (5, Duration::from_secs(2)),
    };
    // Each stream is an open file, here and in the subject, which inherits the limit.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;

    // Before this process is pinned, so that builds and the timings have every core.
    let programs = Programs::gather(&options.sources, &mut work, has_more)?;
    let mut results = Results::default();
    if options.wants(goals::COMMAND) {
        programs.install_inspector()?;
    }
    if has_timings {
        let is_for_jobs = |filter: &&String| TIMED_PARTS.iter().any(|part| filter.starts_with(part));
        results.timings = programs.timings(duration / 2, options.only.iter().filter(is_for_jobs))?;
    }
    let bench = Bench { programs, cores: Cores::claim()?, announce: options.hold.is_some() };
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
        results.rows.push(measured);
    }
    if options.wants(goals::COMMAND) {
        results.goals.push(bench.command_line(repeats)?);
    }
    if options.wants(goals::CAPACITY) {
        results.goals.extend(bench.capacity()?);
    }

    let (tables, processor) = (results.markdown(), report::processor());
    let text = format!(
        "{tables}A row's figure is the median of {repeats} samples of {duration:?}, on {processor}.\n"
    );
    print!("{text}");
    if let Some(path) = &options.json {
        write(path, &serde_json::to_string_pretty(&results)?)?;
    }
    options.page.map_or(Ok(()), |page| publish(&page, &text, &chart::svg(&results.rows)))
}

/// Replaces what stands between the page's two marks.
fn publish(page: &Path, tables: &str, chart: &str) -> Result<()> {
    const MARK: &str = "<!-- written by the benchmark -->\n";
    let old = std::fs::read_to_string(page).with_context(|| format!("cannot read {}", page.display()))?;
    let [before, _, after] = old.split(MARK).collect::<Vec<_>>()[..] else {
        bail!("{} must have the line {MARK:?} twice", page.display())
    };
    let picture = page.with_extension("svg");
    let name = picture.file_name().unwrap_or_default().display();
    let shown = format!("\n![Each row's ratio to the best peer, beside its goal]({name})\n\n{tables}\n");
    write(page, &[before, &shown, after].join(MARK))?;
    write(&picture, chart)
}

fn write(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
