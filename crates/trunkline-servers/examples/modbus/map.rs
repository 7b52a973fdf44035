//! The register map: what a device's registers mean.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Map {
    /// The unit identifier, for a gateway with several devices behind it.
    pub unit_id: u8,
    pub points: BTreeMap<String, Point>,
}

/// One named value.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Point {
    pub description: String,
    pub table: Table,
    /// As on the wire, counted from 0.
    pub address: u16,
    #[serde(default, rename = "type")]
    pub kind: Kind,
    /// Whether the second register of a 32-bit value holds its high half.
    #[serde(default)]
    low_word_first: bool,
    /// The value is `raw * scale + offset`.
    scale: Option<f64>,
    #[serde(default)]
    offset: f64,
    #[serde(default)]
    pub unit: String,
    /// The least and the most that may be written. Without it the point is read-only.
    pub write_range: Option<[f64; 2]>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Table {
    Coil,
    DiscreteInput,
    Holding,
    Input,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    U16,
    I16,
    U32,
    I32,
    F32,
}

impl Map {
    pub fn read(path: &str) -> Result<Self, String> {
        let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
        let map: Self = serde_json::from_str(&text).map_err(|error| format!("{path}: {error}"))?;
        for (name, point) in &map.points {
            point.check(name).map_err(|fault| format!("{path}: point `{name}`: {fault}"))?;
        }
        Ok(map)
    }
}

impl Point {
    fn check(&self, name: &str) -> Result<(), String> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err("a name has only letters, digits and `_`".into());
        }
        if self.scale() == 0.0 || self.address.checked_add(self.width() - 1).is_none() {
            return Err("`scale` is 0, or the value ends past the last address".into());
        }
        match (self.write_range, self.table) {
            (None, _) => Ok(()),
            (Some(range), Table::Coil | Table::Holding) => {
                range.iter().try_for_each(|end| self.encode(*end).map(drop))
            }
            _ => Err("only coils and holding registers can be written".into()),
        }
    }

    fn scale(&self) -> f64 {
        self.scale.unwrap_or(1.0)
    }

    fn is_bit(&self) -> bool {
        matches!(self.table, Table::Coil | Table::DiscreteInput)
    }

    /// How many registers it takes.
    pub fn width(&self) -> u16 {
        if self.is_bit() || matches!(self.kind, Kind::U16 | Kind::I16) { 1 } else { 2 }
    }

    /// The value of its registers, or `null` for a float that is no number.
    pub fn decode(&self, words: &[u16]) -> Value {
        let join = |bits: u32, word: &u16| bits << 16 | u32::from(*word);
        let bits =
            if self.low_word_first { words.iter().rev().fold(0, join) } else { words.iter().fold(0, join) };
        let (raw, digits) = match self.kind {
            _ if self.is_bit() => return (bits != 0).into(),
            Kind::U16 | Kind::U32 => (f64::from(bits), 12),
            Kind::I16 => (f64::from(bits as i16), 12),
            Kind::I32 => (f64::from(bits.cast_signed()), 12),
            Kind::F32 => (f64::from(f32::from_bits(bits)), 7),
        };
        // Without the rounding, 217 tenths would be 21.700000000000003.
        format!("{:.*e}", digits - 1, raw * self.scale() + self.offset).parse::<f64>().ok().into()
    }

    /// The registers for `value`, if it may be written and they can hold it exactly.
    pub fn encode(&self, value: f64) -> Result<Vec<u16>, String> {
        let [least, most] = self.write_range.ok_or("it is read-only")?;
        if !(least..=most).contains(&value) {
            return Err(format!("{value} is outside its range, {least} to {most}"));
        }
        let raw = (value - self.offset) / self.scale();
        let whole = |low: i64, high: i64| match raw.round() {
            rounded if (raw - rounded).abs() > 1e-6 => Err(format!("it goes in steps of {}", self.scale())),
            rounded if (low..=high).contains(&(rounded as i64)) => Ok(rounded as i64 as u32),
            _ => Err(format!("{value} does not fit its type")),
        };
        let bits = match self.kind {
            _ if self.is_bit() => whole(0, 1)?,
            Kind::U16 => whole(0, u16::MAX.into())?,
            Kind::I16 => whole(i16::MIN.into(), i16::MAX.into())?,
            Kind::U32 => whole(0, u32::MAX.into())?,
            Kind::I32 => whole(i32::MIN.into(), i32::MAX.into())?,
            Kind::F32 => (raw as f32).to_bits(),
        };
        let (high, low) = ((bits >> 16) as u16, bits as u16);
        Ok(match (self.width(), self.low_word_first) {
            (1, _) => vec![low],
            (_, true) => vec![low, high],
            (_, false) => vec![high, low],
        })
    }
}
