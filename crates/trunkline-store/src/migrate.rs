//! Versions of tables.

use crate::{Error, Result, Store, params};

const VERSIONS: &str =
    "CREATE TABLE IF NOT EXISTS versions (component TEXT PRIMARY KEY, version BIGINT NOT NULL)";

/// The tables that one crate owns.
#[derive(Clone, Copy, Debug)]
pub struct Component {
    /// What its version is recorded under.
    pub name: &'static str,
    /// Scripts that each lead to the next version. Once released, a script never changes.
    pub migrations: &'static [&'static str],
}

impl Store {
    /// In PostgreSQL, even `IF NOT EXISTS` fails when two make a table at once, so they take turns.
    pub(crate) async fn make_versions(&self) -> Result<()> {
        match self.query("SELECT 1 FROM versions LIMIT 1", params![]).await {
            Err(Error::Database(_)) => self.transaction(|tx| tx.script(VERSIONS)).await,
            read => read.map(drop),
        }
    }

    /// Brings a component's tables to their latest version, all at once or not at all.
    /// Tables of a later version are refused and left as they are.
    pub async fn migrate(&self, component: Component) -> Result<()> {
        const READ: &str = "SELECT version FROM versions WHERE component = ?1";
        let Component { name, migrations } = component;
        let known = migrations.len();
        let version = |rows: Vec<crate::Row>| rows.first().map_or(Ok(0), |row| row.get::<i64>(0));
        // Most starts have nothing to do, and need not wait for the write lock.
        if version(self.query(READ, params![name]).await?)? as usize == known {
            return Ok(());
        }
        self.transaction(move |tx| {
            let found = version(tx.query(READ, params![name])?)? as usize;
            let due = migrations.get(found..).ok_or(Error::Newer { component: name, found, known })?;
            due.iter().try_for_each(|script| tx.script(script))?;
            let record =
                "INSERT INTO versions VALUES (?1, ?2) ON CONFLICT (component) DO UPDATE SET version = ?2";
            tx.execute(record, params![name, known as i64]).map(drop)
        })
        .await
    }
}
