//! The node's secret, and how the nodes of one store agree on it.

use std::path::Path;
use std::time::Duration;

use trunkline_core::{Binding, Sealer, random_id};

use crate::{Component, Error, Result, Store, kept_text, params};

const VARIABLE: &str = "TRUNKLINE_SECRET";

/// One row, sealed with the secret that the store's nodes use.
const TABLES: Component = Component {
    name: "secret",
    migrations: &["CREATE TABLE secret_in_use (id BIGINT PRIMARY KEY, witness TEXT NOT NULL)"],
};

pub(crate) struct Secrets {
    sealer: Sealer,
}

pub(crate) fn in_environment() -> Option<String> {
    std::env::var_os(VARIABLE).map(|text| text.to_string_lossy().into_owned())
}

impl Secrets {
    /// The given secrets, else the one kept in the state folder.
    pub fn own(given: Option<&str>, folder: &Path) -> Result<Self> {
        let path = folder.join("secret");
        match given {
            Some(text) => Self::read(VARIABLE, text),
            None => Self::read(path.display(), &kept_text(&path, || random_id() + &random_id() + "\n")?),
        }
    }

    /// A secret that one node made for itself would be of no use to the others.
    pub fn shared(given: Option<&str>) -> Result<Self> {
        let missing = || {
            Error::Setting(format!(
                "a PostgreSQL store needs {VARIABLE}, the same on every node: \
                 for a new store, make one with `openssl rand -hex 32`"
            ))
        };
        Self::read(VARIABLE, given.ok_or_else(missing)?)
    }

    /// Earlier secrets may follow the current one, so that what they sealed still opens.
    fn read(source: impl std::fmt::Display, text: &str) -> Result<Self> {
        match text.split(',').map(parse).collect::<Option<Vec<_>>>().as_deref() {
            Some([secret, earlier @ ..]) => Ok(Self { sealer: Sealer::new(secret, earlier) }),
            _ => Err(Error::Setting(format!(
                "{source} must hold 64 hex digits, as `openssl rand -hex 32` prints"
            ))),
        }
    }

    pub fn sealer(&self) -> &Sealer {
        &self.sealer
    }
}

impl Store {
    /// The first node to open a shared store gives it its secret. A node without that one is refused.
    pub(crate) async fn agree_on_secret(&self) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        self.migrate(TABLES).await?;
        let binding = Binding::new(&["secret in use"]);
        let ours = self.sealer().seal(&binding, Duration::MAX, &());
        self.execute("INSERT INTO secret_in_use VALUES (1, ?1) ON CONFLICT DO NOTHING", params![ours])
            .await?;
        let witness: String = self.query("SELECT max(witness) FROM secret_in_use", &[]).await?[0].get(0)?;
        self.sealer().open(&binding, &witness).map_err(|_| {
            Error::Setting(format!(
                "{VARIABLE} does not hold this store's secret: give it the value that the other nodes have. \
                 To change the secret, list both, as NEW,OLD"
            ))
        })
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
