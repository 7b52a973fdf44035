//! What the program `timings` reports.

use serde::{Deserialize, Serialize};

/// One job's times.
#[derive(Debug, Serialize, Deserialize)]
pub struct Timing {
    /// The table that it belongs in.
    pub part: String,
    /// What was done.
    pub name: String,
    /// Each size in words, with its milliseconds.
    pub figures: Vec<(String, f64)>,
    /// For a job with a goal: how many times as large its output is at the larger size.
    pub output_growth: Option<f64>,
}

impl Timing {
    /// A job with no times yet.
    pub fn new(part: &str, name: &str, output_growth: Option<f64>) -> Self {
        Self { part: part.into(), name: name.into(), figures: Vec::new(), output_growth }
    }

    /// What `--only` is matched against.
    pub fn id(&self) -> String {
        format!("{} {}", self.part, self.name.replace('`', ""))
    }

    /// Notes the time at a size, if it could be taken.
    pub fn add(&mut self, size: usize, unit: &str, milliseconds: impl Into<Option<f64>>) {
        let unit = if size == 1 { unit.trim_end_matches('s') } else { unit };
        self.figures.extend(milliseconds.into().map(|time| (format!("{} {unit}", grouped(size)), time)));
    }

    /// Prints it as a line of JSON.
    pub fn print(&self) {
        println!("{}", serde_json::to_string(self).expect("it holds only text and numbers"));
    }
}

fn grouped(number: usize) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

/// Whether `id` contains one of the filters, if there are any.
pub fn is_chosen(id: &str, filters: &[String]) -> bool {
    filters.is_empty() || filters.iter().any(|filter| id.contains(filter))
}

/// The middle value, or the greater of the two.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
