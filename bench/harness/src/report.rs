//! The results as Markdown tables.

use std::collections::{BTreeMap, BTreeSet};

use bench_load::{Sample, Timing, median};
use serde::Serialize;

use crate::goals::Goal;
use crate::rows::{Role, Row, Subject};

/// The tables of the program `timings`.
pub const TIMED_PARTS: [&str; 3] = ["growth", "timings", "start-up"];
/// Times move this much by themselves, so growth counts as faster than the output's only beyond it.
const NOISE: f64 = 1.25;

/// All that one run measured.
#[derive(Default, Serialize)]
pub struct Results {
    pub rows: Vec<Measured>,
    pub goals: Vec<Goal>,
    pub timings: Vec<Timing>,
}

/// Every sample of one row.
#[derive(Serialize)]
pub struct Measured {
    #[serde(flatten)]
    pub row: &'static Row,
    pub samples: BTreeMap<Subject, Vec<Sample>>,
}

/// A figure of which less is better.
pub struct Figure {
    title: &'static str,
    pub short_title: &'static str,
    of: fn(&Sample) -> f64,
    /// How many times Trunkline's figure the best peer's should be, where there is a goal.
    pub goal: fn(&Row) -> Option<f64>,
}

pub const FIGURES: [Figure; 4] = [
    Figure {
        title: "Processor time per call, µs",
        short_title: "Processor time",
        of: |sample| sample.cpu_us,
        goal: |row| Some(row.goal),
    },
    Figure {
        title: "Median latency with one caller, µs",
        short_title: "Latency, one caller",
        of: |sample| sample.median_alone_us,
        goal: latency_goal,
    },
    Figure {
        title: "99th percentile of latency under load, µs",
        short_title: "99th percentile",
        of: |sample| sample.p99_us,
        goal: latency_goal,
    },
    Figure {
        title: "Peak memory, MiB",
        short_title: "Peak memory",
        of: |sample| sample.peak_mib,
        // A client's process also holds the latencies that it measures: the more, the faster it is.
        goal: |row| (row.role != Role::Client).then_some(1.0),
    },
];

fn latency_goal(row: &Row) -> Option<f64> {
    (row.role == Role::Gateway).then_some(1.0)
}

impl Figure {
    fn median(&self, measured: &Measured, subject: Subject) -> Option<f64> {
        median(measured.samples.get(&subject)?.iter().map(self.of))
    }

    /// The best peer's figure over Trunkline's.
    pub fn ratio(&self, measured: &Measured) -> Option<f64> {
        let peers = measured.samples.keys().filter(|subject| subject.is_peer());
        let best = peers.filter_map(|peer| self.median(measured, *peer)).min_by(f64::total_cmp)?;
        Some(best / self.median(measured, Subject::Trunkline)?)
    }

    /// A line for each row that has a goal for this figure, and a column for each of their subjects.
    fn table(&self, rows: &[Measured]) -> String {
        let rows = || rows.iter().filter_map(|measured| Some((measured, (self.goal)(measured.row)?)));
        let columns: BTreeSet<_> = rows().flat_map(|(measured, _)| measured.samples.keys()).collect();
        let line = |(measured, goal): (&Measured, f64)| {
            let figures = columns.iter().map(|subject| self.median(measured, **subject).map(number));
            let judged = self
                .ratio(measured)
                .map(|ratio| format!("{ratio:.2}× | {goal}×, {}", verdict(ratio >= goal)));
            let cells: Vec<_> = figures.map(Option::unwrap_or_default).collect();
            format!("{} | {} | {}", measured.row.name, cells.join(" | "), judged.unwrap_or(" | ".into()))
        };
        let names: Vec<_> = columns.iter().map(ToString::to_string).collect();
        table(&format!("{} | {} | Best peer ÷ ours | Goal", self.title, names.join(" | ")), rows().map(line))
    }
}

/// Three digits, or all that come before the point.
fn number(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|step| value < **step).count();
    format!("{value:.decimals$}")
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

/// Nothing, if there are no lines.
fn table(head: &str, lines: impl Iterator<Item = String>) -> String {
    let lines: String = lines.map(|line| format!("| {line} |\n")).collect();
    let rule = "--:|".repeat(head.matches('|').count());
    if lines.is_empty() { lines } else { format!("| {head} |\n|---|{rule}\n{lines}\n") }
}

fn timed(timing: &Timing) -> String {
    let [(small, before), (large, after)] = &timing.figures[..] else {
        return format!("{} | not measured: a program that it needs is missing | | |", timing.name);
    };
    let line = format!("{} | {small} | {} | {large} | {}", timing.name, number(*before), number(*after));
    let Some(goal) = timing.output_growth else { return line };
    format!("{line} | {:.2}× | {goal}×, {}", after / before, verdict(after / before <= goal * NOISE))
}

impl Results {
    pub fn markdown(&self) -> String {
        let [growth, timings, start_up] =
            TIMED_PARTS.map(|part| self.timings.iter().filter(move |timing| timing.part == part));
        let goal = |Goal { what, figure, goal, is_met }: &Goal| {
            format!("{what} | {figure} | {goal}, {}", verdict(*is_met))
        };
        let starts: Vec<_> = start_up
            .filter_map(|timing| Some(format!("`{}` {:.1}", timing.name, timing.figures.first()?.1)))
            .collect();
        let mut text: String = FIGURES.iter().map(|figure| figure.table(&self.rows)).collect();
        text += &table("Other goals | Figure | Goal", self.goals.iter().map(goal));
        text += &table(
            "The gateway's processor time | With | ms | With | ms | Growth | The output's",
            growth.map(timed),
        );
        text += &table("Time that a user waits | Small | ms | Large | ms", timings.map(timed));
        text + &table("A command from start to end, ms | | | ", starts.chunks(4).map(|line| line.join(" | ")))
    }
}

/// The model of this machine's processor.
pub fn processor() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    model.map_or(std::env::consts::ARCH, |(_, name)| name).to_owned()
}
