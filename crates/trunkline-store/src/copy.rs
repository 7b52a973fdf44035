//! Copying a SQLite store to PostgreSQL. It goes by SQLite's own list of tables, and so misses none.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use crate::postgres::Postgres;
use crate::secret::{self, Secrets};
use crate::sqlite::Connection;
use crate::store::{Database, postgres_address};
use crate::{Error, Result, Row, Store, Transaction};

/// Rows are sent when they have so many values or bytes.
const CHUNK_VALUES: usize = 4096;
const CHUNK_BYTES: usize = 1 << 20;

/// A store that has been copied.
pub struct Copied {
    /// The copy. It seals with `TRUNKLINE_SECRET`, and also opens what the original had sealed.
    pub store: Store,
    /// Each table's name, and how many rows it has.
    pub tables: Vec<(String, u64)>,
}

/// How many rows there are, and a hash of them that their order does not change.
#[derive(Default, PartialEq)]
struct Tally {
    rows: u64,
    hash: u64,
}

impl Tally {
    fn add(&mut self, row: &Row) {
        let mut hasher = DefaultHasher::new();
        row.0.hash(&mut hasher);
        (self.rows, self.hash) = (self.rows + 1, self.hash.wrapping_add(hasher.finish()));
    }
}

impl Store {
    /// Copies every table to the empty PostgreSQL database at `url`, reads it back and compares it.
    /// If anything fails, or this store is written to meanwhile, that database stays empty.
    pub async fn copy_to(&self, url: &str) -> Result<Copied> {
        self.copy_with(url, secret::in_environment().as_deref()).await
    }

    /// [`Store::copy_to`], with `secrets` in place of `TRUNKLINE_SECRET`.
    pub async fn copy_with(&self, url: &str, secrets: Option<&str>) -> Result<Copied> {
        let (Database::Sqlite(source), Some(address)) =
            (&self.0.database, postgres_address(url, Path::new("")))
        else {
            return Err(Error::Setting("a store is copied from SQLite to a `postgres://` URL".into()));
        };
        let secrets = Secrets::shared(secrets)?.followed_by(&self.0.secrets, self.folder())?;
        // Opening a store makes it, with the tables of one component.
        if self.query("SELECT count(*) FROM versions", &[]).await?[0].get::<i64>(0)? < 2 {
            return Err(Error::Setting(format!(
                "nothing has used the store {}: name the right one, by TRUNKLINE_HOME or --config",
                self.place()
            )));
        }
        let target = Postgres::open(address?).await?;
        let source = source.reader.0.clone().lock_owned().await;
        let tables = target.transaction(move |tx| copy_all(&source, tx)).await?;
        Ok(Copied { store: Self::on(Database::Postgres(target), secrets, self.folder()).await?, tables })
    }
}

fn copy_all(source: &Connection, target: &Transaction<'_>) -> Result<Vec<(String, u64)>> {
    let present = "SELECT min(CAST(tablename AS TEXT)) FROM pg_tables WHERE schemaname = current_schema()";
    if let Some(table) = target.query(present, &[])?[0].get::<Option<String>>(0)? {
        return Err(Error::Setting(format!(
            "the target is not empty: it has the table `{table}`. Copy to a new database, before any node uses it"
        )));
    }
    target.script("SET LOCAL idle_in_transaction_session_timeout = '60s'")?;
    // It changes when another connection commits.
    let version = || source.query("PRAGMA data_version", &[]);
    let before = version()?;

    let schema = "SELECT type, name, sql FROM sqlite_schema
                  WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY rowid";
    let mut names = Vec::<String>::new();
    for entry in source.query(schema, &[])? {
        target.script(&entry.get::<String>(2)?)?;
        if entry.get::<String>(0)? == "table" {
            names.push(entry.get(1)?);
        }
    }
    let copy = |name: String| {
        let rows = copy_table(source, target, &name)?;
        Ok((name, rows))
    };
    let tables = names.into_iter().map(copy).collect::<Result<_>>()?;
    if version()? != before {
        return Err(Error::Setting(
            "nothing was copied, since the store changed meanwhile: stop every gateway that uses it".into(),
        ));
    }
    Ok(tables)
}

fn copy_table(source: &Connection, target: &Transaction<'_>, name: &str) -> Result<u64> {
    let table = format!("\"{}\"", name.replace('"', "\"\""));
    let (select, insert) = (format!("SELECT * FROM {table}"), format!("INSERT INTO {table} VALUES"));
    let (mut sent, mut chunk, mut bytes, mut most_bytes) = (Tally::default(), Vec::new(), 0, 1);
    source.each_row(&select, &[], |row| {
        sent.add(&row);
        let (width, size) = (row.0.len(), row.0.iter().map(|value| value.size()).sum::<usize>());
        (bytes, most_bytes) = (bytes + size, most_bytes.max(size));
        chunk.push(row.0);
        if bytes >= CHUNK_BYTES || chunk.len() * width >= CHUNK_VALUES {
            bytes = 0;
            target.insert_all(&insert, &std::mem::take(&mut chunk), "")?;
        }
        Ok(())
    })?;
    target.insert_all(&insert, &chunk, "")?;

    target.script(&format!("DECLARE {table} CURSOR FOR {select}"))?;
    let fetch = format!("FETCH {} FROM {table}", (32 * CHUNK_BYTES / most_bytes).clamp(1, CHUNK_VALUES));
    let mut found = Tally::default();
    while let rows @ [_, ..] = &*target.query(&fetch, &[])? {
        rows.iter().for_each(|row| found.add(row));
    }
    if found != sent {
        return Err(Error::Database(format!("nothing was copied, since `{name}` reads back differently")));
    }
    Ok(sent.rows)
}
