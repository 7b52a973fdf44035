//! A SQLite or PostgreSQL database.
//!
//! No statement is parsed or matched here. What a query may do is the database's decision.

mod pool;
mod postgres;
mod rows;
mod sqlite;
mod tools;

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use trunkline::{Cancel, RawJson, Result, Server};

use self::rows::Rows;

/// What the server may do, and how much.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether it offers `execute`, which changes the database.
    pub write: bool,
    /// The most rows in one result.
    pub max_rows: usize,
    /// The most bytes of values in one result.
    pub max_bytes: usize,
    /// How long one call may run.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            write: false,
            max_rows: 1000,
            max_bytes: crate::MAX_RESULT_BYTES,
            timeout: Duration::from_secs(30),
        }
    }
}

impl Options {
    fn too_slow(&self) -> trunkline::Error {
        format!("Stopped at the time limit of {:?}. Nothing was changed. Ask for less.", self.timeout).into()
    }
}

/// A server for the database at `sqlite:PATH` or `postgres://...`. It fails if that cannot be opened.
pub async fn server(url: &str, options: Options) -> Result<Server> {
    let (engine, dialect) = match url.split_once(':') {
        Some(("sqlite", path)) => {
            let path = path.strip_prefix("//").unwrap_or(path);
            (Engine::Sqlite(sqlite::Sqlite::open(path, options.write).await?), "SQLite")
        }
        Some(("postgres" | "postgresql", _)) => {
            (Engine::Postgres(Box::new(postgres::Postgres::open(url, options.write).await?)), "PostgreSQL")
        }
        // Not quoted, since it may hold a password.
        _ => return Err("give the database as `sqlite:PATH` or `postgres://USER@HOST/DATABASE`".into()),
    };
    let server = Server::new("sql")
        .version(env!("CARGO_PKG_VERSION"))
        .instructions(format!(
            "A {dialect} database. Call list_tables and describe_table before you write SQL."
        ))
        .state(Database { engine, options })
        .resource(tools::tables())
        .tool(tools::query().title(format!("Query {dialect}")))
        .tool(tools::list_tables)
        .tool(tools::describe_table);
    Ok(if options.write { server.tool(tools::execute) } else { server })
}

#[derive(Deserialize, JsonSchema)]
struct Statement {
    /// One SQL statement.
    sql: String,
    /// The values of `$1`, `$2` and so on.
    #[serde(default)]
    #[schemars(with = "Option<Vec<Scalar>>")]
    params: Option<Vec<RawJson>>,
}

/// Stands for a parameter in schemas. The parameter itself stays as it was written, with every digit.
struct Scalar;

impl JsonSchema for Scalar {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": ["string", "number", "boolean", "null"] })
    }
}

impl Statement {
    /// The parameters, if there are as many as the statement has places for.
    fn params(&self, places: usize) -> Result<&[RawJson]> {
        let params = self.params.as_deref().unwrap_or_default();
        if params.len() != places {
            return Err(format!("The statement takes {places} parameters, and got {}.", params.len()).into());
        }
        Ok(params)
    }
}

/// What becomes of a transaction.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Read,
    Preview,
    Commit,
}

/// Statements for one transaction.
struct Job {
    statements: Vec<Statement>,
    mode: Mode,
    options: Options,
    cancel: Cancel,
}

impl Job {
    /// An empty result, with its share of the limits.
    fn rows(&self, columns: Vec<String>) -> Rows {
        Rows::new(columns, self.options.max_rows, self.options.max_bytes / self.statements.len())
    }

    /// Says which of several statements has failed.
    fn blame(&self, index: usize, error: trunkline::Error) -> trunkline::Error {
        match self.statements.len() {
            1 => error,
            _ => format!("Statement {} failed, and all were rolled back: {error}", index + 1).into(),
        }
    }
}

const NOT_A_QUERY: &str = "`query` is read-only, and takes only a statement that returns rows.";
const NO_TRANSACTIONS: &str = "Each call is one transaction, so a statement cannot begin or end one.";

struct Database {
    engine: Engine,
    options: Options,
}

enum Engine {
    Sqlite(sqlite::Sqlite),
    Postgres(Box<postgres::Postgres>),
}

impl Engine {
    async fn run(&self, job: Job) -> Result<Vec<Rows>> {
        match self {
            Self::Sqlite(database) => database.run(job).await,
            Self::Postgres(database) => database.run(job).await,
        }
    }

    /// Queries for the name and kind of each table, and for the definition of the table `$1`.
    fn catalog(&self) -> (&'static str, &'static str) {
        match self {
            Self::Sqlite(_) => (sqlite::TABLES, sqlite::DEFINITION),
            Self::Postgres(_) => {
                (include_str!("postgres/tables.sql"), include_str!("postgres/definition.sql"))
            }
        }
    }
}
