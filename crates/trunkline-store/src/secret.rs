//! The node's secret.

use std::path::Path;

use trunkline_core::{Sealer, random_id};

use crate::{Error, Result, kept_text};

const VARIABLE: &str = "TRUNKLINE_SECRET";

/// A sealer with the secret in the environment, else with the one kept in the state folder.
pub(crate) fn sealer(folder: &Path) -> Result<Sealer> {
    let (source, text) = match std::env::var_os(VARIABLE) {
        Some(text) => (VARIABLE.to_owned(), text.to_string_lossy().into_owned()),
        None => {
            let path = folder.join("secret");
            (path.display().to_string(), kept_text(&path, || random_id() + &random_id() + "\n")?)
        }
    };
    // Earlier secrets may follow the current one, so that what they sealed still opens.
    match text.split(',').map(parse).collect::<Option<Vec<_>>>().as_deref() {
        Some([secret, earlier @ ..]) => Ok(Sealer::new(secret, earlier)),
        _ => {
            Err(Error::Setting(format!("{source} must hold 64 hex digits, as `openssl rand -hex 32` prints")))
        }
    }
}

fn parse(text: &str) -> Option<[u8; 32]> {
    let digits: Vec<u32> = text.trim().chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    (digits.len() == 64).then(|| std::array::from_fn(|at| (digits[2 * at] << 4 | digits[2 * at + 1]) as u8))
}

#[test]
fn a_secret_is_exactly_64_hex_digits() {
    assert_eq!(parse(&"0F".repeat(32)), Some([15; 32]));
    for wrong in ["".into(), "0f".repeat(31), "0f".repeat(33), "+f".repeat(32), "é".repeat(32)] {
        assert_eq!(parse(&wrong), None);
    }
}
