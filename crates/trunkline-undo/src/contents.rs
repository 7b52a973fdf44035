//! The contents of files, each stored once under its SHA-256.

use std::io::{self, Read, Write};
use std::path::Path;

use ring::digest::{Context, SHA256};
use trunkline_store::{Transaction, params};

use crate::{Result, at};

const CHUNK_BYTES: u64 = 1 << 20;

pub fn name_of(hash: Context) -> String {
    let digits = hash.finish().as_ref().iter().flat_map(|byte| [byte >> 4, byte & 15]).collect::<Vec<_>>();
    digits.into_iter().filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

/// Gives `each` the file piece by piece, and returns its hash and size.
pub fn read(
    mut file: impl Read,
    path: &Path,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<(String, u64)> {
    let (mut hash, mut size, mut chunk) = (Context::new(&SHA256), 0, Vec::with_capacity(8192));
    while file.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(at(path))? > 0 {
        hash.update(&chunk);
        size += chunk.len() as u64;
        each(&chunk)?;
        chunk.clear();
    }
    Ok((name_of(hash), size))
}

/// The size of the content, if it is stored.
pub fn size(tx: &Transaction, hash: &str) -> Result<Option<u64>> {
    let rows = tx.query("SELECT size FROM contents WHERE hash = ?1", params![hash])?;
    Ok(rows.first().map(|row| row.get::<i64>(0)).transpose()?.map(|size| size as u64))
}

pub fn total_size(tx: &Transaction) -> Result<u64> {
    Ok(tx.query("SELECT bytes FROM usage", params![])?[0].get::<i64>(0)? as u64)
}

/// Stores `file`, unless it turns out not to have this hash any more.
pub fn store(tx: &Transaction, hash: &str, size: u64, file: impl Read, path: &Path) -> Result<()> {
    let insert = "INSERT INTO contents (hash, size) VALUES (?1, ?2) RETURNING id";
    let id: i64 = tx.query(insert, params![hash, size as i64])?[0].get(0)?;
    let mut parts = 0_i64..;
    let copied = read(file.take(size), path, |chunk| {
        tx.execute("INSERT INTO chunks VALUES (?1, ?2, ?3)", params![id, parts.next(), chunk])?;
        Ok(())
    });
    if copied.as_ref().is_ok_and(|(found, _)| found == hash) {
        return Ok(());
    }
    tx.execute("DELETE FROM contents WHERE id = ?1", params![id])?;
    copied.and(Err(at(path)(io::Error::other("it changed while it was being copied"))))
}

/// Writes the content out, and checks that it is whole. `path` is for errors.
pub fn copy(tx: &Transaction, hash: &str, mut out: impl Write, path: &Path) -> Result<()> {
    let select = "SELECT data FROM chunks JOIN contents ON id = content WHERE hash = ?1 AND part = ?2";
    let mut found = Context::new(&SHA256);
    for part in 0_i64.. {
        let Some(row) = tx.query(select, params![hash, part])?.pop() else { break };
        let chunk: Vec<u8> = row.get(0)?;
        found.update(&chunk);
        out.write_all(&chunk).map_err(at(path))?;
    }
    let damaged = || at(path)(io::Error::other("its earlier content is missing or damaged"));
    if name_of(found) == hash { Ok(()) } else { Err(damaged()) }
}
