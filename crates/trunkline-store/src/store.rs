use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use trunkline_core::Sealer;
use trunkline_tls::postgres::Address;

use crate::notices::Notices;
use crate::postgres::{self, Answer, Postgres};
use crate::secret::{self, Secrets};
use crate::sqlite::{self, Sqlite};
use crate::{Error, Result, Row, Value, lease};

/// A handle to the database and the node's secret. Clones share both.
///
/// A write that has begun runs to its end, even if its future is dropped.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub database: Database,
    pub notices: Notices,
    pub secrets: Secrets,
    folder: PathBuf,
}

pub(crate) enum Database {
    Sqlite(Sqlite),
    Postgres(Postgres),
}

/// Statements that take effect together, or not at all. Give up after one that fails.
pub struct Transaction<'a>(Open<'a>);

enum Open<'a> {
    Sqlite(&'a sqlite::Connection),
    Postgres(&'a postgres::Transaction),
}

impl Store {
    /// Opens or creates the store. `folder` is the state folder, which must exist.
    ///
    /// `location` is a config's `store` setting, `sqlite:PATH` or `postgres://...`, with the folder that a
    /// relative path starts at. Without one, the database is in the state folder.
    pub async fn open(folder: &Path, location: Option<(&str, &Path)>) -> Result<Self> {
        Self::open_with(folder, location, secret::in_environment().as_deref()).await
    }

    /// [`Store::open`], with `secrets` in place of `TRUNKLINE_SECRET`.
    pub async fn open_with(
        folder: &Path,
        location: Option<(&str, &Path)>,
        secrets: Option<&str>,
    ) -> Result<Self> {
        let (secrets, database) = match location {
            Some((url, base)) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
                let address =
                    Address::parse(url, base).map_err(|why| Error::Setting(format!("`store`: {why}")))?;
                (Secrets::shared(secrets)?, Database::Postgres(Postgres::open(address).await?))
            }
            _ => {
                let path = location.map_or(Ok(folder.join("store.db")), sqlite_path)?;
                (Secrets::own(secrets, folder)?, Database::Sqlite(Sqlite::open(path).await?))
            }
        };
        let store =
            Self(Arc::new(Inner { database, notices: Notices::default(), secrets, folder: folder.into() }));
        store.make_versions().await?;
        store.migrate(lease::TABLES).await?;
        store.agree_on_secret().await?;
        Ok(store)
    }

    /// Whether other machines may use this store too: whether it is on PostgreSQL.
    pub fn is_shared(&self) -> bool {
        matches!(self.0.database, Database::Postgres(_))
    }

    /// The state folder.
    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// Seals with the node's secret. For secrets at rest, bind to the row's key and use `Duration::MAX`.
    pub fn sealer(&self) -> &Sealer {
        self.0.secrets.sealer()
    }

    /// Runs one statement that writes, at most once, and says how many rows it changed.
    pub async fn execute(&self, sql: &'static str, params: &[Value<'_>]) -> Result<usize> {
        let params = owned(params);
        match &self.0.database {
            Database::Sqlite(database) => database.writer.run(move |it| it.execute(sql, &params)).await,
            Database::Postgres(database) => Ok(write(database, sql, params).await?.changed),
        }
    }

    /// [`Store::execute`] for a statement with `RETURNING`, which gives those rows.
    pub async fn returning(&self, sql: &'static str, params: &[Value<'_>]) -> Result<Vec<Row>> {
        let params = owned(params);
        match &self.0.database {
            Database::Sqlite(database) => database.writer.run(move |it| it.query(sql, &params)).await,
            Database::Postgres(database) => Ok(write(database, sql, params).await?.rows),
        }
    }

    /// Runs one statement that only reads. All its rows are held in memory, so give it a `LIMIT`.
    pub async fn query(&self, sql: &str, params: &[Value<'_>]) -> Result<Vec<Row>> {
        match &self.0.database {
            Database::Sqlite(database) => {
                let (sql, params) = (sql.to_owned(), owned(params));
                database.reader.run(move |it| it.query(&sql, &params)).await
            }
            Database::Postgres(database) => Ok(database.run(sql, params).await?.rows),
        }
    }

    /// Runs `work` off the async threads, and commits if it returns `Ok`.
    ///
    /// No other transaction runs meanwhile, on any node, so keep it short and off a call's path. On
    /// PostgreSQL single statements do run meanwhile, and each statement of `work` sees them.
    pub async fn transaction<T, E>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        match &self.0.database {
            Database::Sqlite(database) => {
                database.writer.run(|it| it.transaction(|| work(&Transaction(Open::Sqlite(it))))).await
            }
            Database::Postgres(database) => {
                database.transaction(|open| work(&Transaction(Open::Postgres(open)))).await
            }
        }
    }

    /// A commit survives the death of the process. After this, all so far survive a power cut too.
    /// PostgreSQL sees to that before it answers.
    pub async fn sync(&self) -> Result<()> {
        match &self.0.database {
            Database::Sqlite(database) => database.reader.run(sqlite::Connection::sync).await,
            Database::Postgres(_) => Ok(()),
        }
    }
}

impl Transaction<'_> {
    /// Runs one statement, and says how many rows it changed.
    pub fn execute(&self, sql: &str, params: &[Value<'_>]) -> Result<usize> {
        match self.0 {
            Open::Sqlite(connection) => connection.execute(sql, params),
            Open::Postgres(open) => Ok(open.run(sql, params)?.changed),
        }
    }

    /// Runs one statement that gives rows, such as a write with `RETURNING`.
    pub fn query(&self, sql: &str, params: &[Value<'_>]) -> Result<Vec<Row>> {
        match self.0 {
            Open::Sqlite(connection) => connection.query(sql, params),
            Open::Postgres(open) => Ok(open.run(sql, params)?.rows),
        }
    }

    pub(crate) fn script(&self, sql: &str) -> Result<()> {
        match self.0 {
            Open::Sqlite(connection) => connection.script(sql),
            Open::Postgres(open) => open.script(sql),
        }
    }
}

/// The time as tables hold it: milliseconds since 1970.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as i64)
}

/// The error does not repeat the setting, which may hold a password.
fn sqlite_path((location, base): (&str, &Path)) -> Result<PathBuf> {
    let path = location.strip_prefix("sqlite://").or(location.strip_prefix("sqlite:"));
    path.filter(|path| !path.is_empty()).map(|path| base.join(path)).ok_or_else(|| {
        Error::Setting("`store` must be `sqlite:PATH` or `postgres://USER@HOST/DATABASE`".into())
    })
}

fn owned(params: &[Value<'_>]) -> Vec<Value<'static>> {
    params.iter().map(Value::to_static).collect()
}

/// In a task of its own, which goes on if the caller gives up.
async fn write(database: &Postgres, sql: &'static str, params: Vec<Value<'static>>) -> Result<Answer> {
    let database = database.clone();
    let task = tokio::spawn(async move { database.run(sql, &params).await });
    task.await.map_err(|error| Error::Database(error.to_string()))?
}

pub(crate) async fn off_thread<T: Send + 'static, E: From<Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Database(error.to_string()))?
}
