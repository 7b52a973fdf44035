//! The tools and resources, which are the same for both databases.

use schemars::JsonSchema;
use serde::Serialize;
use trunkline::prelude::*;
use trunkline::types::Resource;
use trunkline::{Call, RawJson, ResourceDef};

use super::rows::Rows;
use super::{Database, Job, Mode, Options, Statement};

const MAX_STATEMENTS: usize = 100;
const MAX_TABLES: usize = 10_000;
const MAX_CATALOG_BYTES: usize = 1 << 20;

impl Database {
    async fn read(&self, statement: Statement, options: Options, cancel: Cancel) -> Result<Rows> {
        let job = Job { statements: vec![statement], mode: Mode::Read, options, cancel };
        Ok(self.engine.run(job).await?.remove(0))
    }

    /// Asks the catalog, under limits of its own.
    async fn look_up(&self, sql: &str, params: Vec<RawJson>, cancel: Cancel) -> Result<Rows> {
        let options = Options { max_rows: MAX_TABLES, max_bytes: MAX_CATALOG_BYTES, ..self.options };
        self.read(Statement { sql: sql.into(), params: Some(params) }, options, cancel).await
    }

    async fn tables(&self, cancel: Cancel) -> Result<Rows> {
        self.look_up(self.engine.catalog().0, Vec::new(), cancel).await
    }

    async fn definition(&self, table: &str, cancel: Cancel) -> Result<Option<String>> {
        let found = self.look_up(self.engine.catalog().1, vec![table.into()], cancel).await?;
        let parts: String =
            found.rows.iter().filter_map(|row| Some(format!("{};\n", row[0].as_str()?))).collect();
        Ok(Some(parts).filter(|parts| !parts.is_empty()))
    }
}

/// Runs one read-only SQL statement, and gives its rows. Use it to answer a question about the data,
/// once describe_table has shown you the columns. It cannot change anything.
#[tool(read_only, closed_world)]
pub async fn query(
    database: State<Database>,
    cancel: Cancel,
    /// One statement that returns rows, such as `SELECT name FROM users WHERE id = $1`.
    sql: String,
    /// The values of `$1`, `$2` and so on. Pass values here, and do not write them into `sql`.
    #[schemars(with = "Option<Vec<super::Scalar>>")]
    params: Option<Vec<RawJson>>,
) -> Result<Json<Rows>> {
    Ok(Json(database.read(Statement { sql, params }, database.options, cancel).await?))
}

#[derive(Serialize, JsonSchema)]
struct Executed {
    /// Whether the changes were kept. After a preview they were not.
    committed: bool,
    /// The result of each statement.
    results: Vec<Rows>,
}

/// Changes data or tables, in one transaction: all of it happens, or none. Use it for INSERT, UPDATE,
/// DELETE and CREATE, with `preview` first if you are unsure what it will touch. To read, use query.
#[tool(destructive, closed_world)]
pub async fn execute(
    database: State<Database>,
    cancel: Cancel,
    server: Server,
    /// One statement. Add `RETURNING *` to see the rows that it changes.
    sql: String,
    /// The values of `$1`, `$2` and so on. Pass values here, and do not write them into `sql`.
    #[schemars(with = "Option<Vec<super::Scalar>>")]
    params: Option<Vec<RawJson>>,
    /// More statements, to run after it in the same transaction.
    then: Option<Vec<Statement>>,
    /// Whether to run it all, report the results, and then roll back. The default is to commit.
    preview: Option<bool>,
) -> Result<Json<Executed>> {
    let statements: Vec<_> =
        std::iter::once(Statement { sql, params }).chain(then.into_iter().flatten()).collect();
    if statements.len() > MAX_STATEMENTS {
        return Err(format!("One call runs at most {MAX_STATEMENTS} statements.").into());
    }
    let committed = preview != Some(true);
    let mode = if committed { Mode::Commit } else { Mode::Preview };
    let results = database.engine.run(Job { statements, mode, options: database.options, cancel }).await?;
    // A statement that creates or drops a table is among those that touch no row.
    if committed && results.iter().any(|result| result.affected == Some(0)) {
        server.resources_changed();
    }
    Ok(Json(Executed { committed, results }))
}

/// Lists the tables and views. Use it first, to learn what the database holds.
#[tool(read_only, closed_world)]
pub async fn list_tables(database: State<Database>, cancel: Cancel) -> Result<String> {
    let tables = database.tables(cancel).await?;
    let mut lines: Vec<_> = names_and_kinds(&tables).map(|(name, kind)| format!("{name} ({kind})")).collect();
    if tables.truncated.is_some() {
        lines.push("[There are more. Query the database's catalog for them.]".into());
    }
    Ok(if lines.is_empty() { "[The database has no tables.]".into() } else { lines.join("\n") })
}

/// Gives a table's or view's columns, types, keys and indexes, as SQL. Use it before you query that table.
#[tool(read_only, closed_world)]
pub async fn describe_table(
    database: State<Database>,
    cancel: Cancel,
    /// The name, as list_tables gives it.
    table: String,
) -> Result<String> {
    let definition = database.definition(&table, cancel).await?;
    Ok(definition.ok_or(format!("There is no table or view `{table}`. See list_tables."))?)
}

pub fn tables() -> ResourceDef {
    table().list(list)
}

/// The definition of a table or view, as SQL.
#[resource("sql://tables/{name}", mime_type = "application/sql")]
async fn table(database: State<Database>, cancel: Cancel, name: String) -> Result<Option<String>> {
    database.definition(&name, cancel).await
}

async fn list(call: Call) -> Result<Vec<Resource>> {
    let tables = call.get::<State<Database>>()?.tables(call.get()?).await?;
    let describe = |(name, kind): (&str, &str)| Resource {
        uri: format!("sql://tables/{}", crate::percent_encoded(name)),
        name: name.into(),
        description: Some(format!("The definition of this {kind}.")),
        mime_type: Some("application/sql".into()),
        ..Resource::default()
    };
    Ok(names_and_kinds(&tables).map(describe).collect())
}

fn names_and_kinds(tables: &Rows) -> impl Iterator<Item = (&str, &str)> {
    tables.rows.iter().filter_map(|row| row[0].as_str().zip(row[1].as_str()))
}
