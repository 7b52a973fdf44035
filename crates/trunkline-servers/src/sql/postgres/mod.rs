//! PostgreSQL. A query runs in a read-only transaction, as a role that cannot reach the server's files.

mod text;

use futures_util::TryStreamExt;
use tokio_postgres::error::{ErrorPosition, SqlState};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Column, SimpleQueryMessage, Transaction};
use trunkline::{Error, Result};
use trunkline_tls::postgres::Address;

use self::text::Parameter;
use super::pool::{Pool, READERS};
use super::rows::Rows;
use super::{Job, Mode, NO_TRANSACTIONS, NOT_A_QUERY, Statement};

const NEEDS_PLAIN_ROLE: &str = "this PostgreSQL user can read and write files on the server, and so could any \
    statement. Connect as a plain role: CREATE ROLE model LOGIN PASSWORD '...'; GRANT pg_read_all_data, \
    pg_write_all_data TO model;";
/// A cursor that is held past its transaction is run at COMMIT. This one fails then, so no statement can
/// commit, and it is gone after any other end of the transaction.
const OPEN_GUARD: &str =
    "DECLARE trunkline_guard CURSOR WITH HOLD FOR SELECT 1 / (pg_catalog.random() * 0)::int";
const CHECK_GUARD: &str = "MOVE 0 IN trunkline_guard";
/// So that a preview fails wherever the commit would.
const CLOSE_GUARD: &str = "CLOSE ALL; SET CONSTRAINTS ALL IMMEDIATE";
/// Forgets what a call has left in the session. DISCARD ALL would drop the driver's own statements too.
const RESET: &str = "RESET ROLE; RESET ALL; UNLISTEN *; SELECT pg_catalog.pg_advisory_unlock_all()";

pub struct Postgres {
    address: Address,
    pool: Pool<Client>,
    /// Whether the user is a superuser, whose queries run with fewer rights.
    confined: bool,
}

impl Postgres {
    pub async fn open(url: &str, write: bool) -> Result<Self> {
        let address = Address::parse(url, "".as_ref())?;
        let mut this = Self { address, pool: Pool::new(READERS, None), confined: false };
        let client = this.connect().await?;
        let reach = client.query_one(include_str!("reach.sql"), &[]).await?;
        let (is_superuser, reaches_files): (bool, bool) = (reach.try_get(0)?, reach.try_get(1)?);
        if reaches_files && (write || !is_superuser) {
            return Err(NEEDS_PLAIN_ROLE.into());
        }
        this.confined = is_superuser;
        this.confine(&client).await?;
        this.pool.keep(client);
        Ok(this)
    }

    async fn connect(&self) -> Result<Client> {
        let (client, connection) =
            self.address.connect().await.map_err(|error| crate::Unreachable(error.to_string()))?;
        tokio::spawn(connection);
        self.confine(&client).await?;
        Ok(client)
    }

    async fn confine(&self, client: &Client) -> Result<()> {
        if self.confined {
            // It fails on a standby, and before version 14.
            client.batch_execute(include_str!("confine.sql")).await.map_err(|_| NEEDS_PLAIN_ROLE)?;
        }
        Ok(())
    }

    pub async fn run(&self, job: Job) -> Result<Vec<Rows>> {
        let (_place, idle) = self.pool.take(&job).await?;
        let mut client = match idle.filter(|client| !client.is_closed()) {
            Some(client) => client,
            None => job.cancel.or(self.connect()).await??,
        };
        let results = self.transact(&mut client, &job).await?;
        // A change may leave more behind, such as a temporary table, so its connection is not kept.
        if job.mode == Mode::Read && client.batch_execute(RESET).await.is_ok() {
            self.pool.keep(client);
        }
        Ok(results)
    }

    async fn transact(&self, client: &mut Client, job: &Job) -> Result<Vec<Rows>> {
        let (canceller, started) = (client.cancel_token(), tokio::time::Instant::now());
        let work = async {
            let transaction = client.build_transaction().read_only(job.mode == Mode::Read).start().await?;
            self.run_all(&transaction, job).await.map(|results| (transaction, results))
        };
        let outcome = job.cancel.or(tokio::time::timeout(job.options.timeout, work)).await;
        let outcome =
            outcome.and_then(|timed| timed.map_err(|_| job.options.too_slow())).inspect_err(|_| {
                let tls = self.address.tls();
                tokio::spawn(async move { canceller.cancel_query(tls).await });
            })?;
        let is_late = started.elapsed() >= job.options.timeout;
        let (transaction, results) =
            outcome.map_err(|error| if is_late { job.options.too_slow() } else { error })?;
        // Outside the time limit, so that the caller is told what really became of the change.
        let ended =
            if job.mode == Mode::Commit { transaction.commit().await } else { transaction.rollback().await };
        ended.map(|()| results).map_err(explain)
    }

    async fn run_all(&self, transaction: &Transaction<'_>, job: &Job) -> Result<Vec<Rows>> {
        let first = match (job.mode, self.confined) {
            // With row security off, a policy that would hide rows from this role is an error.
            (Mode::Read, true) => "SET LOCAL ROLE pg_read_all_data; SET LOCAL row_security = off",
            (Mode::Read, false) => "",
            _ => OPEN_GUARD,
        };
        // The server's own limit holds even if this process dies.
        let millis = job.options.timeout.as_millis().clamp(1, i32::MAX as u128);
        let settings =
            format!("SET LOCAL statement_timeout = {millis}; SET LOCAL extra_float_digits = 3; {first}");
        transaction.batch_execute(&settings).await.map_err(explain)?;
        let mut results = Vec::new();
        for (index, statement) in job.statements.iter().enumerate() {
            let result = self.run_one(transaction, statement, job).await;
            results.push(result.map_err(|error| job.blame(index, error))?);
        }
        if job.mode != Mode::Read {
            transaction.batch_execute(CLOSE_GUARD).await.map_err(explain)?;
        }
        Ok(results)
    }

    async fn run_one(&self, transaction: &Transaction<'_>, statement: &Statement, job: &Job) -> Result<Rows> {
        let prepared = transaction.prepare(&statement.sql).await.map_err(explain)?;
        let params = statement.params(prepared.params().len())?.iter().map(Parameter);
        let columns = prepared.columns();
        let mut result = job.rows(columns.iter().map(|column| column.name().into()).collect());
        let affected = if !columns.is_empty() {
            let _portal = transaction.bind_raw(&prepared, params).await.map_err(explain)?;
            self.fetch(transaction, &statement.sql, columns, job, &mut result).await.map_err(explain)?
        } else if job.mode == Mode::Read {
            return Err(NOT_A_QUERY.into());
        } else {
            let executed = transaction.execute_raw(&prepared, params).await;
            // An error of an ordinary statement leaves the transaction open, and failed.
            let is_guard =
                |error: &tokio_postgres::Error| error.code() == Some(&SqlState::INVALID_CURSOR_NAME);
            if transaction.batch_execute(CHECK_GUARD).await.is_err_and(|error| is_guard(&error)) {
                return Err(NO_TRANSACTIONS.into());
            }
            executed.map_err(explain)?
        };
        result.affected = (job.mode != Mode::Read).then_some(affected);
        Ok(result)
    }

    /// Reads a bound statement's rows, and counts them. The driver asks for binary values, of which it
    /// can read only some types. So its portal is read as a cursor, by a simple query, which gives text.
    async fn fetch(
        &self,
        transaction: &Transaction<'_>,
        sql: &str,
        columns: &[Column],
        job: &Job,
        result: &mut Rows,
    ) -> Result<u64, tokio_postgres::Error> {
        let find = "SELECT name FROM pg_catalog.pg_cursors WHERE statement = $1 AND name ~ '^p[0-9]+$'";
        let portal: String =
            transaction.client().query_typed_one(find, &[(&sql, Type::TEXT)]).await?.try_get(0)?;
        let most = job.options.max_rows.saturating_add(1).min(i32::MAX as usize);
        let fetch = match (job.mode, self.confined) {
            (Mode::Read, true) => format!("SELECT pg_temp.trunkline_fetch('{portal}', {most})"),
            (Mode::Read, false) => format!("FETCH {most} IN {portal}"),
            _ => format!("FETCH {most} IN {portal}; MOVE ALL IN {portal}"),
        };
        let (mut messages, mut count) = (Box::pin(transaction.client().simple_query_raw(&fetch).await?), 0);
        while let Some(message) = messages.try_next().await? {
            let kinds = columns.iter().map(Column::type_);
            match message {
                SimpleQueryMessage::Row(row) if self.confined => {
                    let fields = text::fields(row.try_get(0)?.unwrap_or_default());
                    result.push(kinds.zip(fields).map(|(kind, field)| text::value(kind, field.as_deref())));
                }
                SimpleQueryMessage::Row(row) => {
                    let values = kinds.enumerate().map(|(at, kind)| Ok(text::value(kind, row.try_get(at)?)));
                    result.push(values.collect::<Result<Vec<_>, tokio_postgres::Error>>()?);
                }
                SimpleQueryMessage::CommandComplete(rows) => count += rows,
                _ => {}
            }
        }
        Ok(count)
    }
}

fn explain(error: tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else { return error.into() };
    let mut text = refusal.message().to_owned();
    if let Some(ErrorPosition::Original(at)) = refusal.position() {
        text += &format!(" (at character {at})");
    }
    for more in [refusal.detail(), refusal.hint()].into_iter().flatten() {
        text += &format!("\n{more}");
    }
    text.into()
}
