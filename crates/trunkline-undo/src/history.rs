//! The tables, and the calls and changes in them.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trunkline_store::{Component, Row, Transaction, now_ms, params};

use crate::node::{Node, decode, encode, hash_of};
use crate::platform::{bytes_of, path_from};
use crate::{Result, UndoError};

/// A folder's `open_call` is the call that is at work in it, or was when its process died.
/// A call's `restoring` is the id of a restore of it that has not finished.
pub const TABLES: Component = Component {
    name: "undo",
    migrations: &["
        CREATE TABLE contents (id INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, size BIGINT NOT NULL);
        CREATE TABLE chunks (content BIGINT NOT NULL REFERENCES contents ON DELETE CASCADE,
            part BIGINT NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (content, part));
        CREATE TABLE usage (bytes BIGINT NOT NULL);
        INSERT INTO usage VALUES (0);
        CREATE TRIGGER stored AFTER INSERT ON contents BEGIN UPDATE usage SET bytes = bytes + new.size; END;
        CREATE TRIGGER freed AFTER DELETE ON contents BEGIN UPDATE usage SET bytes = bytes - old.size; END;
        CREATE TABLE folders (id INTEGER PRIMARY KEY, path BYTEA NOT NULL UNIQUE, version TEXT NOT NULL,
            used BIGINT NOT NULL, open_call TEXT);
        CREATE TABLE files (folder BIGINT NOT NULL REFERENCES folders ON DELETE CASCADE, path BYTEA NOT NULL,
            entry TEXT NOT NULL, hash TEXT, PRIMARY KEY (folder, path));
        CREATE TABLE calls (id TEXT PRIMARY KEY, time BIGINT NOT NULL, who TEXT NOT NULL, what TEXT NOT NULL,
            restoring TEXT);
        CREATE INDEX calls_by_time ON calls (time);
        CREATE TABLE changes (call TEXT NOT NULL REFERENCES calls ON DELETE CASCADE, folder BYTEA NOT NULL,
            path BYTEA NOT NULL, was TEXT NOT NULL, became TEXT NOT NULL, was_hash TEXT,
            PRIMARY KEY (call, folder, path));"],
};

/// A call that changed files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Its id in the audit log.
    pub id: String,
    /// When it began, in milliseconds since 1970.
    pub time: i64,
    /// Who made it.
    pub user: String,
    /// The tool, or `undo` and the id of the call that was undone.
    pub tool: String,
}

pub struct Change {
    pub path: PathBuf,
    pub before: Option<Node>,
    pub after: Option<Node>,
}

const CALLS: &str = "SELECT id, time, who, what FROM calls";

fn call_from(row: &Row) -> Result<Call> {
    Ok(Call { id: row.get(0)?, time: row.get(1)?, user: row.get(2)?, tool: row.get(3)? })
}

pub fn call(tx: &Transaction, id: &str) -> Result<Call> {
    let rows = tx.query(&format!("{CALLS} WHERE id = ?1"), params![id])?;
    call_from(rows.first().ok_or_else(|| UndoError::Unknown(id.into()))?)
}

pub fn recent(tx: &Transaction, limit: u32) -> Result<Vec<Call>> {
    let select = format!("{CALLS} ORDER BY time DESC, rowid DESC LIMIT ?1");
    tx.query(&select, params![i64::from(limit)])?.iter().map(call_from).collect()
}

pub fn add_call(tx: &Transaction, call: &Call) -> Result<()> {
    let insert = "INSERT INTO calls VALUES (?1, ?2, ?3, ?4, NULL) ON CONFLICT DO NOTHING";
    tx.execute(insert, params![&call.id, call.time, &call.user, &call.tool])?;
    Ok(())
}

pub fn drop_if_idle(tx: &Transaction, id: &str) -> Result<()> {
    let delete = "DELETE FROM calls WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM changes WHERE call = ?1)
                  AND NOT EXISTS (SELECT 1 FROM folders WHERE open_call = ?1)";
    tx.execute(delete, params![id])?;
    Ok(())
}

/// Records a change. Of several to one path in one call, the first state and the last are kept.
pub fn credit(
    tx: &Transaction,
    call: &str,
    folder: &Path,
    path: &Path,
    before: Option<&Node>,
    after: Option<&Node>,
) -> Result<()> {
    let upsert = "INSERT INTO changes VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET became = ?5";
    let (folder, path) = (bytes_of(folder), bytes_of(path));
    tx.execute(upsert, params![call, folder, path, encode(&before), encode(&after), hash_of(before)])?;
    Ok(())
}

pub fn folders_of(tx: &Transaction, id: &str) -> Result<Vec<PathBuf>> {
    call(tx, id)?;
    let select =
        "SELECT folder FROM changes WHERE call = ?1 UNION SELECT path FROM folders WHERE open_call = ?1";
    tx.query(select, params![id])?.iter().map(|row| Ok(path_from(&row.get::<Vec<u8>>(0)?))).collect()
}

/// A call's changes in one folder, parents first.
pub fn changes(tx: &Transaction, id: &str, folder: &Path) -> Result<Vec<Change>> {
    let select = "SELECT path, was, became FROM changes WHERE call = ?1 AND folder = ?2 ORDER BY path";
    let read = |row: &Row| {
        let (before, after) = (decode(&row.get::<String>(1)?)?, decode(&row.get::<String>(2)?)?);
        Ok(Change { path: path_from(&row.get::<Vec<u8>>(0)?), before, after })
    };
    let mut changes =
        tx.query(select, params![id, bytes_of(folder)])?.iter().map(read).collect::<Result<Vec<_>>>()?;
    changes.retain(|change| change.before != change.after);
    Ok(changes)
}

/// Forgets old calls, the folders that no call has used since, and the content that only they needed.
pub fn prune(tx: &Transaction, days: u32) -> Result<usize> {
    let cutoff = now_ms() - i64::from(days) * 86_400_000;
    tx.execute("DELETE FROM folders WHERE used <= ?1 AND open_call IS NULL", params![cutoff])?;
    let calls = "DELETE FROM calls WHERE time <= ?1 AND NOT EXISTS (SELECT 1 FROM folders WHERE open_call = calls.id)";
    let forgotten = tx.execute(calls, params![cutoff])?;
    let contents = "DELETE FROM contents WHERE hash NOT IN (SELECT hash FROM files WHERE hash IS NOT NULL
                    UNION ALL SELECT was_hash FROM changes WHERE was_hash IS NOT NULL)";
    tx.execute(contents, params![])?;
    Ok(forgotten)
}
