use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use trunkline_core::Sealer;
use trunkline_tls::postgres::Address;

use crate::notices::Notices;
use crate::postgres::{self, Answer, Postgres};
use crate::secret::{self, Secrets};
use crate::sqlite::{self, Sqlite};
use crate::{Error, Result, Row, Value, lease};

/// The [`Store::place`] of a shared store, whose URL may hold a password.
pub const POSTGRESQL: &str = "PostgreSQL";

const PERSISTENCE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(250);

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
pub struct Transaction<'a>(pub(crate) Open<'a>);

pub(crate) enum Open<'a> {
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
        match location.and_then(|(url, base)| postgres_address(url, base)) {
            Some(address) => {
                let (address, secrets) = (address?, Secrets::shared(secrets)?);
                Self::on(Database::Postgres(Box::pin(Postgres::open(address)).await?), secrets, folder).await
            }
            None => {
                let path = location.map_or(Ok(folder.join("store.db")), sqlite_path)?;
                let secrets = Secrets::own(secrets, folder)?;
                Self::on(Database::Sqlite(Sqlite::open(path).await?), secrets, folder).await
            }
        }
    }

    pub(crate) async fn on(database: Database, secrets: Secrets, folder: &Path) -> Result<Self> {
        let store =
            Self(Arc::new(Inner { database, notices: Notices::default(), secrets, folder: folder.into() }));
        store.make_versions().await?;
        store.migrate(lease::TABLES).await?;
        if store.is_shared() {
            store.agree_on_secret().await?;
        }
        Ok(store)
    }

    /// Whether other machines may use this store too: whether it is on PostgreSQL.
    pub fn is_shared(&self) -> bool {
        matches!(self.0.database, Database::Postgres(_))
    }

    /// The path of its SQLite file, or [`POSTGRESQL`].
    pub fn place(&self) -> String {
        match &self.0.database {
            Database::Sqlite(database) => database.path.display().to_string(),
            Database::Postgres(_) => POSTGRESQL.into(),
        }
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

    /// [`Store::execute`] for a statement that may run twice. While the store is away, it is tried for 30 s.
    pub async fn persist(&self, sql: &'static str, params: &[Value<'_>]) -> Result<usize> {
        let began = Instant::now();
        loop {
            match self.execute(sql, params).await {
                Err(Error::Away(_)) if began.elapsed() < PERSISTENCE => tokio::time::sleep(RETRY).await,
                outcome => return outcome,
            }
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
            Database::Postgres(database) => Ok(Box::pin(database.run(sql, params)).await?.rows),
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
            Database::Sqlite(database) => database.transaction(work).await,
            Database::Postgres(database) => Box::pin(database.transaction(work)).await,
        }
    }

    /// [`Store::transaction`] for `work` that writes a few kilobytes and computes next to nothing. Where
    /// SQLite is free and has no flush to make, it runs on this thread: two hops would take longer.
    pub async fn brief_transaction<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Database::Sqlite(database) = &self.0.database
            && let Some(connection) = database.begin_at_once()
        {
            return connection.finish(work);
        }
        self.transaction(work).await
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

    /// Runs `head`, a list of `rows`, and `tail`, such as `INSERT INTO t VALUES` and `ON CONFLICT DO NOTHING`.
    /// The rows may have 30,000 values in all.
    pub fn insert_all(&self, head: &str, rows: &[Vec<Value<'_>>], tail: &str) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut places = (1..).map(|place| format!("?{place}"));
        let list = |row: &Vec<_>| places.by_ref().take(row.len()).collect::<Vec<_>>().join(",");
        let lists = rows.iter().map(list).collect::<Vec<_>>().join("),(");
        self.execute(&format!("{head} ({lists}) {tail}"), &rows.concat()).map(drop)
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

/// `None` if `location` is of another kind.
pub(crate) fn postgres_address(location: &str, base: &Path) -> Option<Result<Address>> {
    let parse = || Address::parse(location, base).map_err(|why| Error::Setting(format!("`store`: {why}")));
    (location.starts_with("postgres://") || location.starts_with("postgresql://")).then(parse)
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
