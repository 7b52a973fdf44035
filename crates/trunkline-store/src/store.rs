use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use tokio::sync::Mutex;
use trunkline_core::Sealer;

use crate::sqlite::Connection;
use crate::{Error, Result, Row, Value, lease, migrate, secret};

/// A handle to the database and the node's secret. Clones share both.
///
/// Work that has begun runs to its end, even if its future is dropped.
#[derive(Clone)]
pub struct Store {
    writer: Arc<Mutex<Connection>>,
    /// A connection of its own, so that reads wait for no write.
    reader: Arc<Mutex<Connection>>,
    folder: Arc<Path>,
    sealer: Sealer,
}

/// Statements that take effect together, or not at all.
pub struct Transaction<'a>(pub(crate) &'a Connection);

impl Store {
    /// Opens or creates the store. `folder` is the state folder, which must exist.
    ///
    /// `location` is a config's `store` setting, `sqlite:PATH`, with the folder that a relative path starts
    /// at. Without one, the database is in the state folder.
    pub async fn open(folder: &Path, location: Option<(&str, &Path)>) -> Result<Self> {
        let path = match location {
            Some((location, base)) => base.join(sqlite_path(location)?),
            None => folder.join("store.db"),
        };
        let folder = Arc::<Path>::from(folder);
        let store = off_thread(move || {
            let connect = || Connection::open(&path).map(|connection| Arc::new(Mutex::new(connection)));
            Ok(Self { sealer: secret::sealer(&folder)?, writer: connect()?, reader: connect()?, folder })
        });
        let store: Self = store.await?;
        store.execute(migrate::VERSIONS, &[]).await?;
        store.migrate(lease::TABLES).await?;
        Ok(store)
    }

    /// The state folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Seals with the node's secret. For secrets at rest, bind to the row's key and use `Duration::MAX`.
    pub fn sealer(&self) -> &Sealer {
        &self.sealer
    }

    /// Runs one statement that writes, and says how many rows it changed.
    pub async fn execute(&self, sql: &'static str, params: &[Value<'_>]) -> Result<usize> {
        let params: Vec<_> = params.iter().map(Value::to_static).collect();
        on(&self.writer, move |connection| connection.execute(sql, &params)).await
    }

    /// Runs one statement that only reads. All its rows are held in memory, so give it a `LIMIT`.
    pub async fn query(&self, sql: &str, params: &[Value<'_>]) -> Result<Vec<Row>> {
        let (sql, params): (_, Vec<_>) = (sql.to_owned(), params.iter().map(Value::to_static).collect());
        on(&self.reader, move |connection| connection.query(&sql, &params)).await
    }

    /// Runs `work` off the async threads, and commits if it returns `Ok`. No other writer runs meanwhile.
    pub async fn transaction<T, E>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        on(&self.writer, |connection| connection.transaction(|| work(&Transaction(connection)))).await
    }

    /// [`Store::transaction`] for a thread of its own. It panics on an async thread.
    pub fn blocking_transaction<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let connection = self.writer.blocking_lock();
        connection.transaction(|| work(&Transaction(&connection)))
    }

    /// A commit survives the death of the process. After this, all so far survive a power cut too.
    pub async fn sync(&self) -> Result<()> {
        on(&self.reader, Connection::sync).await
    }
}

impl Transaction<'_> {
    /// Runs one statement, and says how many rows it changed.
    pub fn execute(&self, sql: &str, params: &[Value<'_>]) -> Result<usize> {
        self.0.execute(sql, params)
    }

    /// Runs one statement that gives rows, such as a write with `RETURNING`.
    pub fn query(&self, sql: &str, params: &[Value<'_>]) -> Result<Vec<Row>> {
        self.0.query(sql, params)
    }
}

/// The time as tables hold it: milliseconds since 1970.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as i64)
}

/// The error does not repeat the setting, which may hold a password.
fn sqlite_path(location: &str) -> Result<PathBuf> {
    let path = location.strip_prefix("sqlite://").or(location.strip_prefix("sqlite:"));
    path.filter(|path| !path.is_empty()).map(PathBuf::from).ok_or_else(|| {
        Error::Setting("`store` must be `sqlite:PATH`: this version has no other kind of store".into())
    })
}

async fn on<T: Send + 'static, E: From<Error> + Send + 'static>(
    connection: &Arc<Mutex<Connection>>,
    work: impl FnOnce(&Connection) -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    let connection = connection.clone().lock_owned().await;
    off_thread(move || work(&connection)).await
}

async fn off_thread<T: Send + 'static, E: From<Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Database(error.to_string()))?
}
