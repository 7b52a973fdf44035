//! All that knows of SQLite. Every function of a [`Connection`] blocks.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{ErrorCode, OpenFlags, ToSql, params_from_iter};
use tokio::sync::{Mutex, MutexGuard};

use crate::folder::create_once;
use crate::store::{Open, off_thread};
use crate::{Error, Result, Row, Transaction, Value};

/// How long to wait for another process's write.
const PATIENCE: Duration = Duration::from_secs(10);
/// Takes the write lock at once, because a reader that turns writer is refused without waiting.
const BEGIN: &str = "BEGIN IMMEDIATE";
const CHECKPOINT_EVERY: usize = 256;

pub(crate) struct Sqlite {
    pub path: PathBuf,
    pub writer: Line,
    /// A connection of its own, so that reads wait for no write.
    pub reader: Line,
    /// How many transactions have asked to begin at once.
    hurried: AtomicUsize,
}

/// A connection at which tasks take turns.
pub(crate) struct Line(pub Arc<Mutex<Connection>>);

impl Sqlite {
    pub async fn open(path: PathBuf) -> Result<Self> {
        off_thread(move || {
            let connect = || Connection::open(&path).map(|connection| Line(Arc::new(connection.into())));
            let (writer, reader) = (connect()?, connect()?);
            Ok(Self {
                path: path.canonicalize().map_err(Error::file(&path))?,
                writer,
                reader,
                hurried: 0.into(),
            })
        })
        .await
    }

    pub async fn transaction<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let run = |connection: &Connection| {
            connection.execute(BEGIN, &[])?;
            connection.finish(work)
        };
        self.writer.run(run).await
    }

    /// The writer in a transaction, if that will wait for neither a lock nor the disk.
    pub fn begin_at_once(&self) -> Option<MutexGuard<'_, Connection>> {
        // One commit may move the log to the database, and the next then starts a new log. Both flush.
        if self.hurried.fetch_add(1, Ordering::Relaxed) % CHECKPOINT_EVERY < 2 {
            return None;
        }
        let connection = self.writer.0.try_lock().ok()?;
        connection.set_may_wait(false).and_then(|()| connection.execute(BEGIN, &[])).ok()?;
        Some(connection)
    }
}

impl Line {
    pub async fn run<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let connection = self.0.clone().lock_owned().await;
        off_thread(move || connection.set_may_wait(true).map_err(E::from).and_then(|()| work(&connection)))
            .await
    }
}

pub(crate) struct Connection {
    inner: rusqlite::Connection,
    path: PathBuf,
    may_wait: Cell<bool>,
}

impl Connection {
    pub fn open(path: &Path) -> Result<Self> {
        // SQLite gives its side files the mode of the main one.
        create_once(path, String::new)?;
        let open = || {
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let inner = rusqlite::Connection::open_with_flags(path, flags)?;
            inner.busy_timeout(PATIENCE)?;
            inner.set_prepared_statement_cache_capacity(48);
            // The cache, in KiB, need hold only the top of each tree. The system caches the file.
            inner.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;
                 PRAGMA journal_size_limit = 67108864; PRAGMA cache_size = -256",
            )?;
            Ok::<_, rusqlite::Error>(inner)
        };
        let start = Instant::now();
        loop {
            match open() {
                Ok(inner) => return Ok(Self { inner, path: path.into(), may_wait: true.into() }),
                // The switch to WAL does not wait for its lock, so first starts that race must try again.
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && start.elapsed() < PATIENCE =>
                {
                    std::thread::sleep(Duration::from_millis(5));
                }
                Err(error) => return Err(Error::Database(format!("{}: {error}", path.display()))),
            }
        }
    }

    pub fn execute(&self, sql: &str, params: &[Value<'_>]) -> Result<usize> {
        self.inner.prepare_cached(sql).and_then(|mut it| it.execute(params_from_iter(params))).map_err(failed)
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        self.inner.execute_batch(sql).map_err(failed)
    }

    pub fn query(&self, sql: &str, params: &[Value<'_>]) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(())
        };
        self.each_row(sql, params, keep).map(|()| rows)
    }

    pub fn each_row(
        &self,
        sql: &str,
        params: &[Value<'_>],
        mut take: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.inner.prepare_cached(sql).map_err(failed)?;
        let width = statement.column_count();
        let read = |row: &rusqlite::Row<'_>| {
            (0..width).map(|column| row.get_ref(column).map(cell)).collect::<Result<_, _>>().map(Row)
        };
        let mut rows = statement.query_map(params_from_iter(params), read).map_err(failed)?;
        rows.try_for_each(|row| take(row.map_err(failed)?))
    }

    /// Runs `work` in the transaction that has begun, and ends that.
    pub fn finish<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let _rollback = Rollback(self);
        let result = work(&Transaction(Open::Sqlite(self)))?;
        self.execute("COMMIT", &[])?;
        Ok(result)
    }

    /// Whether it may wait for another process's lock, and flush the disk after a commit.
    fn set_may_wait(&self, may_wait: bool) -> Result<()> {
        if self.may_wait.get() != may_wait {
            let (patience, log_pages) = if may_wait { (PATIENCE, 1000) } else { (Duration::ZERO, 0) };
            self.inner.busy_timeout(patience).map_err(failed)?;
            self.inner.pragma_update(None, "wal_autocheckpoint", log_pages).map_err(failed)?;
            self.may_wait.set(may_wait);
        }
        Ok(())
    }

    /// Commits are in the write-ahead log. SQLite holds no lock on that file, so we may open it.
    pub fn sync(&self) -> Result<()> {
        let mut log = self.path.clone();
        log.as_mut_os_string().push("-wal");
        std::fs::File::options()
            .write(true)
            .open(&log)
            .and_then(|log| log.sync_data())
            .map_err(Error::file(&log))
    }
}

/// Undoes a transaction that an error or a panic left open.
struct Rollback<'a>(&'a Connection);

impl Drop for Rollback<'_> {
    fn drop(&mut self) {
        if !self.0.inner.is_autocommit() {
            let _ = self.0.script("ROLLBACK");
        }
    }
}

fn failed(error: rusqlite::Error) -> Error {
    Error::Database(error.to_string())
}

fn cell(value: ValueRef<'_>) -> Value<'static> {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.to_string().into(),
        ValueRef::Text(text) => match str::from_utf8(text) {
            Ok(text) => text.to_owned().into(),
            Err(_) => String::from_utf8_lossy(text).into_owned().into(),
        },
        ValueRef::Blob(bytes) => bytes.to_vec().into(),
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Null => slot.assign_null(),
            Self::Integer(number) => slot.assign_int(*number),
            Self::Text(text) => slot.assign_transient_text(text),
            Self::Bytes(bytes) => slot.assign_transient_blob(bytes),
        }
    }
}
