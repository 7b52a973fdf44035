//! Which node can undo a call. The records stay with the folder, so a shared store holds only this.

use std::path::Path;

use trunkline_store::{Component, Result, Store, now_ms, params};

const TABLES: Component = Component {
    name: "undo whereabouts",
    migrations: &["
        CREATE TABLE undo_whereabouts (call TEXT PRIMARY KEY, machine TEXT NOT NULL, state TEXT NOT NULL,
            expires BIGINT NOT NULL);
        CREATE INDEX undo_whereabouts_by_expiry ON undo_whereabouts (expires)"],
};

#[derive(Clone)]
pub struct Whereabouts {
    store: Store,
    here: Node,
}

/// A machine's name, and a state folder on it.
pub type Node = (String, String);

impl Whereabouts {
    pub async fn open(store: &Store) -> Result<Self> {
        store.migrate(TABLES).await?;
        let state = std::path::absolute(store.folder());
        let state = state.as_deref().unwrap_or(Path::new("")).display().to_string();
        Ok(Self { store: store.clone(), here: (whoami::hostname().unwrap_or_default(), state) })
    }

    /// Notes that this node has the call's records. Without the note, it can be undone here all the same.
    pub async fn claim(&self, call: &str, keep_days: u32) {
        let claim = "WITH lapsed AS (DELETE FROM undo_whereabouts WHERE expires < ?5 AND call <> ?1)
            INSERT INTO undo_whereabouts VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (call) DO UPDATE SET machine = ?2, state = ?3, expires = ?4";
        let (now, (machine, state)) = (now_ms(), &self.here);
        let expires = now + i64::from(keep_days) * 86_400_000;
        if let Err(error) = self.store.execute(claim, params![call, machine, state, expires, now]).await {
            tracing::warn!("other nodes will not know that call {call} can be undone here: {error}");
        }
    }

    /// The node that has the call's records, if that is another.
    pub async fn elsewhere(&self, call: &str) -> Result<Option<Node>> {
        let select = "SELECT machine, state FROM undo_whereabouts WHERE call = ?1 AND expires > ?2";
        let Some(row) = self.store.query(select, params![call, now_ms()]).await?.pop() else {
            return Ok(None);
        };
        Ok(Some((row.get(0)?, row.get(1)?)).filter(|node| *node != self.here))
    }
}
