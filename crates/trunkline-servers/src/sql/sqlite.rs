//! SQLite. Queries run on connections that were opened read-only, and none can attach another file.

use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::{Value as SqlValue, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags};
use serde_json::Value;
use tokio::task::spawn_blocking;
use trunkline::{Error, RawJson, Result, RpcError};

use super::pool::{Pool, READERS};
use super::rows::{self, Rows};
use super::{Job, Mode, NO_TRANSACTIONS, NOT_A_QUERY, Statement};

pub const TABLES: &str = "SELECT name, type FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY 1";
pub const DEFINITION: &str =
    "SELECT sql FROM sqlite_schema WHERE tbl_name = $1 COLLATE NOCASE ORDER BY name <> tbl_name, type, name";

const MAX_VALUE_BYTES: i32 = 64 << 20;
/// SQLite builds a whole row before we can measure it. This bounds the process, with all its queries.
const MAX_MEMORY_BYTES: i64 = 512 << 20;
const LOCK_WAIT: Duration = Duration::from_secs(5);
const STEPS_BETWEEN_CHECKS: i32 = 1000;
/// The pragmas whose argument is no setting of the connection, which later calls would inherit.
const PRAGMAS_WITH_ARGUMENT: [&str; 12] = [
    "defer_foreign_keys",
    "foreign_key_check",
    "foreign_key_list",
    "index_info",
    "index_list",
    "index_xinfo",
    "integrity_check",
    "quick_check",
    "table_info",
    "table_list",
    "table_xinfo",
    "user_version",
];

pub struct Sqlite {
    path: String,
    readers: Pool<Connection>,
    writer: Pool<Connection>,
}

impl Sqlite {
    pub async fn open(path: &str, write: bool) -> Result<Self> {
        if path.is_empty() || (write && path == ":memory:") {
            return Err("give the path of a file, as in `sqlite:notes.db`".into());
        }
        let owned = path.to_owned();
        let first = spawn_blocking(move || connect(&owned, write)).await??;
        let (reader, writer) = if write { (None, Some(first)) } else { (Some(first), None) };
        Ok(Self { path: path.into(), readers: Pool::new(READERS, reader), writer: Pool::new(1, writer) })
    }

    pub async fn run(&self, job: Job) -> Result<Vec<Rows>> {
        let (path, write) = (self.path.clone(), job.mode != Mode::Read);
        let pool = if write { &self.writer } else { &self.readers };
        let (_place, idle) = pool.take(&job).await?;
        // A failure drops the connection, which rolls back.
        let (connection, results) = spawn_blocking(move || {
            let mut connection = idle.map_or_else(|| connect(&path, write), Ok)?;
            transact(&mut connection, &job).map(|results| (connection, results))
        })
        .await??;
        pool.keep(connection);
        Ok(results)
    }
}

fn connect(path: &str, write: bool) -> Result<Connection> {
    let open = || {
        let access = match write {
            true => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
            false => OpenFlags::SQLITE_OPEN_READ_ONLY,
        };
        let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(LOCK_WAIT)?;
        // VACUUM INTO attaches its file too.
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
        connection.pragma_update(None, "hard_heap_limit", MAX_MEMORY_BYTES)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        // Else a mistyped "column" would be read as a string, and give a wrong answer.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        connection.pragma_update(None, "query_only", !write)?;
        connection.pragma_update(None, "foreign_keys", true)?;
        // The file is first read here.
        connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
        Ok::<_, rusqlite::Error>(connection)
    };
    open().map_err(|error| format!("cannot open the SQLite database {path}: {error}").into())
}

fn transact(connection: &mut Connection, job: &Job) -> Result<Vec<Rows>> {
    let control =
        |connection: &Connection, sql| connection.execute_batch(sql).map_err(|error| explain(error, job));
    control(connection, if job.mode == Mode::Read { "BEGIN" } else { "BEGIN IMMEDIATE" })?;
    let (started, timeout, cancel) = (Instant::now(), job.options.timeout, job.cancel.clone());
    let must_stop = move || started.elapsed() > timeout || cancel.is_cancelled();
    connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(must_stop))?;
    connection.authorizer(Some(authorize))?;
    let each = |(index, statement)| run(connection, statement, job).map_err(|error| job.blame(index, error));
    let results = job.statements.iter().enumerate().map(each).collect::<Result<_>>()?;
    connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
    connection.progress_handler(0, None::<fn() -> bool>)?;
    control(connection, if job.mode == Mode::Commit { "COMMIT" } else { "ROLLBACK" })?;
    Ok(results)
}

fn authorize(asked: AuthContext<'_>) -> Authorization {
    match asked.action {
        AuthAction::Attach { .. } | AuthAction::Transaction { .. } | AuthAction::Unknown { .. } => {
            Authorization::Deny
        }
        AuthAction::Pragma { pragma_name, pragma_value: Some(_) }
            if !PRAGMAS_WITH_ARGUMENT.iter().any(|known| known.eq_ignore_ascii_case(pragma_name)) =>
        {
            Authorization::Deny
        }
        _ => Authorization::Allow,
    }
}

fn run(connection: &Connection, statement: &Statement, job: &Job) -> Result<Rows> {
    let failed = |error| explain(error, job);
    let mut prepared = connection.prepare(&statement.sql).map_err(failed)?;
    let width = prepared.column_count();
    if job.mode == Mode::Read && width == 0 {
        return Err(NOT_A_QUERY.into());
    }
    bind(&mut prepared, statement)?;
    let mut result = job.rows(prepared.column_names().map(Into::into).collect());
    let (changes_before, mut returned) = (connection.total_changes(), 0);
    let mut cursor = prepared.raw_query();
    while let Some(row) = cursor.next().map_err(failed)? {
        returned += 1;
        result.push((0..width).map(|column| value(row.get_ref_unwrap(column))));
        if result.truncated.is_some() && job.mode == Mode::Read {
            break;
        }
    }
    // `changes` keeps its last value through a statement that changes no row.
    let changed = if connection.total_changes() == changes_before { 0 } else { connection.changes() };
    result.affected = (job.mode != Mode::Read).then_some(changed.max(returned));
    Ok(result)
}

/// To SQLite `$2` is a name, numbered by where it first stands. Here it is the second parameter.
fn bind(prepared: &mut rusqlite::Statement<'_>, statement: &Statement) -> Result<()> {
    let number = |index| {
        let written = prepared.parameter_name(index).and_then(|name| name.strip_prefix('$')?.parse().ok());
        written.filter(|number| *number > 0).unwrap_or(index)
    };
    let numbers: Vec<usize> = (1..=prepared.parameter_count()).map(number).collect();
    let params = statement.params(numbers.iter().copied().max().unwrap_or(0))?;
    for (index, number) in numbers.into_iter().enumerate() {
        prepared.raw_bind_parameter(index + 1, parameter(&params[number - 1])?)?;
    }
    Ok(())
}

fn parameter(given: &RawJson) -> Result<SqlValue> {
    Ok(match given.text() {
        "null" => SqlValue::Null,
        "true" | "false" => SqlValue::Integer(given.is_true().into()),
        number if given.is_number() && number.contains(['.', 'e', 'E']) => SqlValue::Real(number.parse()?),
        number if given.is_number() => {
            let too_large = |_| format!("{number} does not fit SQLite's 64 bits. Pass it as a string.");
            SqlValue::Integer(number.parse().map_err(too_large)?)
        }
        json => SqlValue::Text(given.as_str().unwrap_or(json.into()).into()),
    })
}

fn value(stored: ValueRef<'_>) -> Value {
    match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => rows::integer(number),
        ValueRef::Real(number) => rows::float(number),
        ValueRef::Text(text) => str::from_utf8(text).map_or_else(|_| rows::bytes(text), Into::into),
        ValueRef::Blob(bytes) => rows::bytes(bytes),
    }
}

fn explain(error: rusqlite::Error, job: &Job) -> Error {
    match (error.sqlite_error_code(), error) {
        (Some(ErrorCode::OperationInterrupted), _) if job.cancel.is_cancelled() => {
            RpcError::cancelled().into()
        }
        (Some(ErrorCode::OperationInterrupted), _) => job.options.too_slow(),
        (Some(ErrorCode::AuthorizationForStatementDenied), _) => {
            format!("A statement cannot attach a file or change a setting. {NO_TRANSACTIONS}").into()
        }
        (Some(ErrorCode::TooBig), _) => {
            format!("A value is over the limit of {MAX_VALUE_BYTES} bytes.").into()
        }
        (Some(ErrorCode::OutOfMemory), _) => {
            format!("Queries may use {MAX_MEMORY_BYTES} bytes of memory. Select less, or use substr.").into()
        }
        (_, rusqlite::Error::MultipleStatement) => "Give one statement at a time.".into(),
        (_, rusqlite::Error::SqlInputError { msg, offset, .. }) => format!("{msg} (at byte {offset})").into(),
        (_, error) => error.to_string().into(),
    }
}
