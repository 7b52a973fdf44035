//! The node's secret, and how the nodes of one store agree on it.
//!
//! A shared store names the secret that seals, by a witness sealed with it. So a node that is given a new
//! secret goes on sealing with the old one, which all can open, until [`Store::switch_secret`].

use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;
use trunkline_core::{Binding, SealError, Sealer, random_id};
use trunkline_proto::Json;

use crate::store::Inner;
use crate::{Component, Error, Result, Store, kept_text, params};

const VARIABLE: &str = "TRUNKLINE_SECRET";
const FILE: &str = "secret";
/// How often a node reads the witness.
const POLL: Duration = Duration::from_secs(1);

const TABLES: Component = Component {
    name: "secret",
    migrations: &["CREATE TABLE secret_in_use (id BIGINT PRIMARY KEY, witness TEXT NOT NULL)"],
};

pub(crate) struct Secrets {
    /// Never empty.
    listed: Vec<[u8; 32]>,
    sealer: Sealer,
    follower: OnceLock<AbortOnDropHandle<()>>,
}

pub(crate) fn in_environment() -> Option<String> {
    std::env::var_os(VARIABLE).map(|text| text.to_string_lossy().into_owned())
}

impl Secrets {
    /// The given secrets, else the one kept in the state folder.
    pub fn own(given: Option<&str>, folder: &Path) -> Result<Self> {
        match given {
            Some(text) => list(VARIABLE, text).map(Self::new),
            None => kept_in(folder).map(Self::new),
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
        list(VARIABLE, given.ok_or_else(missing)?).map(Self::new)
    }

    /// These, and after them whatever the store in `folder` may have sealed with.
    pub fn followed_by(self, others: &Self, folder: &Path) -> Result<Self> {
        let kept = if folder.join(FILE).exists() { kept_in(folder)? } else { Vec::new() };
        Ok(Self::new([self.listed, others.listed.clone(), kept].concat()))
    }

    fn new(listed: Vec<[u8; 32]>) -> Self {
        Self { sealer: Sealer::new(&listed[0], &listed[1..]), listed, follower: OnceLock::new() }
    }

    pub fn sealer(&self) -> &Sealer {
        &self.sealer
    }

    fn alone(&self, place: usize) -> Sealer {
        Sealer::new(&self.listed[place], &[])
    }

    fn witness(&self) -> String {
        self.alone(0).seal(&witness_binding(), Duration::MAX, &())
    }
}

impl Store {
    /// Has every node seal with the first of our secrets, and waits until those that run have noticed.
    /// Each of them must have been given it.
    pub async fn switch_secret(&self) -> Result<()> {
        if self.is_shared() && self.follow_witness().await? != 0 {
            self.execute("UPDATE secret_in_use SET witness = ?1", params![self.0.secrets.witness()]).await?;
            self.follow_witness().await?;
            tokio::time::sleep(2 * POLL).await;
        }
        Ok(())
    }

    /// A name for each of our secrets, in their order, that tells nothing of it.
    pub fn secret_marks(&self) -> Vec<String> {
        let mark =
            |place| self.0.secrets.alone(place).derive("its name")[0].map(|byte| format!("{byte:02x}"));
        (0..self.0.secrets.listed.len()).map(|place| mark(place)[..8].concat()).collect()
    }

    /// A value at rest, sealed anew with the first of our secrets, unless it is sealed with that already.
    pub fn resealed(&self, binding: &Binding, sealed: &str) -> Result<Option<String>, SealError> {
        let first = self.0.secrets.alone(0);
        if first.open::<Json>(binding, sealed).is_ok() {
            return Ok(None);
        }
        Ok(Some(first.seal(binding, Duration::MAX, &self.sealer().open::<Json>(binding, sealed)?)))
    }

    /// The first node to open a shared store gives it its secret. A node without that one is refused.
    pub(crate) async fn agree_on_secret(&self) -> Result<()> {
        let secrets = &self.0.secrets;
        self.migrate(TABLES).await?;
        let offer = "INSERT INTO secret_in_use VALUES (1, ?1) ON CONFLICT DO NOTHING";
        self.execute(offer, params![secrets.witness()]).await?;
        self.follow_witness().await?;
        if secrets.listed.len() > 1 {
            let follow = || AbortOnDropHandle::new(tokio::spawn(follow(Arc::downgrade(&self.0))));
            secrets.follower.get_or_init(follow);
        }
        Ok(())
    }

    /// Seals with the store's secret from now on, and gives its place among ours.
    async fn follow_witness(&self) -> Result<usize> {
        let secrets = &self.0.secrets;
        let witness: String = self.query("SELECT max(witness) FROM secret_in_use", &[]).await?[0].get(0)?;
        let opens = |place: &usize| secrets.alone(*place).open::<()>(&witness_binding(), &witness).is_ok();
        let place = (0..secrets.listed.len()).find(opens).ok_or_else(|| {
            Error::Setting(format!(
                "{VARIABLE} does not hold this store's secret: give it the value that the other nodes have. \
                 To change the secret, list both, as NEW,OLD, until `trunkline store reseal` has run"
            ))
        })?;
        secrets.sealer.seal_with(place);
        Ok(place)
    }
}

async fn follow(store: Weak<Inner>) {
    loop {
        tokio::time::sleep(POLL).await;
        let Some(store) = store.upgrade().map(Store) else { return };
        if let Err(error @ Error::Setting(_)) = store.follow_witness().await {
            return tracing::error!("{error}");
        }
    }
}

fn witness_binding() -> Binding {
    Binding::new(&["secret in use"])
}

fn kept_in(folder: &Path) -> Result<Vec<[u8; 32]>> {
    let path = folder.join(FILE);
    list(path.display(), &kept_text(&path, || random_id() + &random_id() + "\n")?)
}

/// Earlier secrets may follow the current one, so that what they sealed still opens.
fn list(source: impl Display, text: &str) -> Result<Vec<[u8; 32]>> {
    text.split(',').map(parse).collect::<Option<_>>().ok_or_else(|| {
        Error::Setting(format!("{source} must hold 64 hex digits, as `openssl rand -hex 32` prints"))
    })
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
