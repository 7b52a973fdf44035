//! The samples as Markdown tables.

use std::collections::{BTreeMap, BTreeSet};

use bench_load::Sample;
use serde::Serialize;

use crate::rows::{Role, Row, Subject};

/// Every sample of one row.
#[derive(Serialize)]
pub struct Measured {
    #[serde(flatten)]
    pub row: &'static Row,
    pub samples: BTreeMap<Subject, Vec<Sample>>,
}

/// A figure of which less is better.
struct Figure {
    title: &'static str,
    of: fn(&Sample) -> f64,
    /// How many times Trunkline's figure the best peer's should be, where there is a goal.
    goal: fn(&Row) -> Option<f64>,
}

const FIGURES: [Figure; 4] = [
    Figure { title: "Processor time per call, µs", of: |sample| sample.cpu_us, goal: |row| Some(row.goal) },
    Figure {
        title: "Median latency with one caller, µs",
        of: |sample| sample.median_alone_us,
        goal: latency_goal,
    },
    Figure {
        title: "99th percentile of latency under load, µs",
        of: |sample| sample.p99_us,
        goal: latency_goal,
    },
    Figure {
        title: "Peak memory, MiB",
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
        let mut values: Vec<f64> = measured.samples.get(&subject)?.iter().map(self.of).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied()
    }

    /// The best peer's figure over Trunkline's.
    fn ratio(&self, measured: &Measured) -> Option<f64> {
        let peers = measured.samples.keys().filter(|subject| subject.is_peer());
        let best = peers.filter_map(|peer| self.median(measured, *peer)).min_by(f64::total_cmp)?;
        Some(best / self.median(measured, Subject::Trunkline)?)
    }

    fn cells(&self, measured: &Measured, columns: &BTreeSet<Subject>) -> Vec<String> {
        let number = |value: f64| format!("{value:.*}", usize::from(value < 100.0));
        let figures = columns.iter().map(|subject| self.median(measured, *subject).map(number));
        let ratio = self.ratio(measured);
        let verdict = ratio
            .zip((self.goal)(measured.row))
            .map(|(ratio, goal)| format!("{goal}×, {}", if ratio >= goal { "met" } else { "**missed**" }));
        figures
            .chain([ratio.map(|ratio| format!("{ratio:.2}×")), verdict])
            .map(Option::unwrap_or_default)
            .collect()
    }
}

/// A table for each figure, with a line for each row and a column for each subject.
pub fn markdown(results: &[Measured]) -> String {
    let columns: BTreeSet<Subject> =
        results.iter().flat_map(|measured| measured.samples.keys().copied()).collect();
    let names = columns.iter().map(Subject::to_string).collect::<Vec<_>>().join(" | ");
    let mut text = String::new();
    for figure in &FIGURES {
        text += &format!("| {} | {names} | Best peer ÷ ours | Goal |\n", figure.title);
        text += &format!("|---|{}---|\n", "--:|".repeat(columns.len() + 1));
        for measured in results {
            text +=
                &format!("| {} | {} |\n", measured.row.name, figure.cells(measured, &columns).join(" | "));
        }
        text += "\n";
    }
    text
}

/// The model of this machine's processor.
pub fn processor() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    model.map_or(std::env::consts::ARCH, |(_, name)| name).to_owned()
}
