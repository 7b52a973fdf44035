//! The audit log.
//!
//! Records are lines of JSON. Those that wait together are committed as one row of `audit`, a batch,
//! whose hash covers the one before in its chain. The indexes are built apart from the calls.

mod chain;
mod fleet;
mod hidden_keys;
mod index;
mod prune;
mod query;
mod record;
mod task;
mod verify;
mod writer;

use trunkline_store::{Component, Result, Store};

pub(crate) use self::hidden_keys::HiddenKeys;
pub(crate) use self::index::{keep_up, names};
pub(crate) use self::prune::prune;
pub(crate) use self::query::query;
pub use self::query::{AuditPage, AuditQuery};
pub use self::record::{AuditEntry, Outcome};
pub(crate) use self::record::{End, Start};
pub use self::task::TaskRecord;
pub use self::verify::Verification;
pub(crate) use self::verify::verify;
pub(crate) use self::writer::{Audit, Recorded};

/// An outcome is looked for in this many batches after its start's. `audit_late` names any later one.
const NEAR: i64 = 8;

const TABLES: Component = Component {
    name: "audit",
    migrations: &["
        CREATE TABLE audit (id INTEGER PRIMARY KEY, time BIGINT NOT NULL, hash TEXT NOT NULL, records TEXT NOT NULL);
        CREATE TABLE audit_late (started BIGINT, ended BIGINT, PRIMARY KEY (started, ended)) WITHOUT ROWID;
        CREATE TABLE audit_terms (term TEXT, batch BIGINT, PRIMARY KEY (term, batch)) WITHOUT ROWID;
        CREATE TABLE audit_minutes (minute INTEGER PRIMARY KEY, first BIGINT NOT NULL, last BIGINT NOT NULL);
        CREATE TABLE audit_indexed (through BIGINT NOT NULL);
        INSERT INTO audit_indexed VALUES (0);"],
};

/// The newest batch. No earlier one can be committed any more.
async fn head(store: &Store) -> Result<i64> {
    if store.is_shared() {
        return fleet::settled_head(store).await;
    }
    store.query("SELECT coalesce(max(id), 0) FROM audit", &[]).await?[0].get(0)
}
