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
    pub fn push(&mut self, values: impl IntoIterator<Item = Value>) {
        if self.truncated.is_none() {
            self.truncated = self.try_push(values).err();
        }
    }

    fn try_push(&mut self, values: impl IntoIterator<Item = Value>) -> Result<(), String> {
        let Self { max_rows, max_bytes, .. } = *self;
        if self.rows.len() == max_rows {
            return Err(format!("The limit is {max_rows} rows. Aggregate, or page with LIMIT and OFFSET."));
        }
        let mut row = Vec::new();
        for value in values {
            self.bytes += 1 + value.as_str().map_or_else(|| value.to_string().len(), |text| text.len() + 2);
            if self.bytes > max_bytes {
                return Err(format!("The limit is {max_bytes} bytes. Select less, or use substr."));
            }
            row.push(value);
        }
        self.rows.push(row);
        Ok(())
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
