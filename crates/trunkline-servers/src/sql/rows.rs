//! A statement's result, within its limits and with exact values.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

/// Beyond this, a client that reads numbers as doubles would round.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

#[derive(Serialize, JsonSchema)]
pub struct Rows {
    /// The names of the columns.
    columns: Vec<String>,
    /// A list of values for each row. Decimals, very large integers and bytes (as `\x` and hex) are strings.
    #[schemars(with = "Vec<Vec<super::Scalar>>")]
    pub rows: Vec<Vec<Value>>,
    /// Why rows are left out, if any are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<String>,
    /// How many rows the statement changed or returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affected: Option<u64>,
    #[serde(skip)]
    max_rows: usize,
    #[serde(skip)]
    max_bytes: usize,
    #[serde(skip)]
    bytes: usize,
}

impl Rows {
    pub fn new(columns: Vec<String>, max_rows: usize, max_bytes: usize) -> Self {
        Self { columns, rows: Vec::new(), truncated: None, affected: None, max_rows, max_bytes, bytes: 0 }
    }

    /// Adds a row, if it is within the limits. No value is ever cut.
    pub fn push(&mut self, row: Vec<Value>) {
        if self.truncated.is_some() {
            return;
        }
        let size =
            |value: &Value| value.as_str().map_or_else(|| value.to_string().len(), |text| text.len() + 2);
        self.bytes += row.iter().map(|value| size(value) + 1).sum::<usize>();
        self.truncated = if self.rows.len() == self.max_rows {
            Some(format!("The limit is {} rows. Aggregate, or page with LIMIT and OFFSET.", self.max_rows))
        } else if self.bytes > self.max_bytes {
            Some(format!(
                "The limit is {} bytes. Select less, or part of a value with substr.",
                self.max_bytes
            ))
        } else {
            return self.rows.push(row);
        };
    }
}

pub fn integer(number: i64) -> Value {
    if number.unsigned_abs() <= MAX_SAFE_INTEGER { number.into() } else { number.to_string().into() }
}

pub fn float(number: f64) -> Value {
    match number {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if number.is_nan() => "NaN".into(),
        _ => number.into(),
    }
}

/// As PostgreSQL writes them.
pub fn bytes(bytes: &[u8]) -> Value {
    let mut text = String::from("\\x");
    bytes.iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
    text.into()
}
