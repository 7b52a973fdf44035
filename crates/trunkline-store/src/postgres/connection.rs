//! One connection to PostgreSQL.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use parking_lot::Mutex;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::Type;
use tokio_postgres::{AsyncMessage, Client, Statement};
use tokio_util::task::AbortOnDropHandle;
use trunkline_tls::postgres::{Address, describe};

use super::dialect::{self, Cell, Parameter};
use crate::{Error, Result, Row, Value};

/// How long we wait for an answer, including the wait for a connection.
const PATIENCE: Duration = Duration::from_secs(5);
/// A node that stalls in a transaction loses it before those who wait for it give up, and they give up
/// before [`PATIENCE`] ends. The server also drops a node that has vanished, or reads nothing.
const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '3s'; SET statement_timeout = '4500ms';
    SET default_transaction_isolation = 'read committed'; SET tcp_user_timeout = '10s';
    SET tcp_keepalives_idle = 30; SET client_min_messages = warning";
/// We find rows by index. A plan that was made while a table was small must not read all of it later.
const PLANNING: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off";
const MAX_PREPARED: usize = 128;
/// Of a longer statement, which lists rows or ids, there will be no second.
const MAX_KEPT_BYTES: usize = 2048;

pub struct Connection {
    client: Client,
    /// By their text, one for each set of parameter types.
    prepared: Mutex<HashMap<String, Vec<Prepared>>>,
    /// Dropping it closes the socket without waiting for the server.
    _io: AbortOnDropHandle<()>,
}

type Prepared = (Vec<Type>, Statement);

/// What a statement gave.
pub struct Answer {
    pub rows: Vec<Row>,
    pub changed: usize,
}

impl Connection {
    /// `hear` gets the text of each notification.
    pub async fn open(address: &Address, hear: impl Fn(String) + Send + 'static) -> Result<Self> {
        let (client, mut io) = address.connect().await?;
        let _io = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| io.poll_message(cx)).await {
                if let AsyncMessage::Notification(notification) = message {
                    hear(dialect::unescaped(notification.payload()));
                }
            }
        }));
        let connection = Self { client, prepared: Mutex::default(), _io };
        connection.script(&format!("{SETTINGS}; {PLANNING}")).await?;
        Ok(connection)
    }

    pub async fn run(&self, sql: &str, params: &[Value<'_>]) -> Result<Answer> {
        let run = async {
            let statement = self.prepare(sql, params.iter().map(dialect::type_of).collect()).await?;
            let parameters: Vec<_> = params.iter().map(Parameter).collect();
            let (mut stream, mut rows) = (pin!(self.client.query_raw(&statement, parameters).await?), vec![]);
            while let Some(row) = stream.try_next().await? {
                let cells = (0..row.len()).map(|column| row.try_get(column).map(|Cell(value)| value));
                rows.push(Row(cells.collect::<Result<_, _>>()?));
            }
            Ok(Answer { rows, changed: stream.rows_affected().unwrap_or(0) as usize })
        };
        run.await.map_err(|error| self.failed(error))
    }

    pub async fn script(&self, sql: &str) -> Result<()> {
        self.client.batch_execute(&dialect::script(sql)).await.map_err(|error| self.failed(error))
    }

    pub async fn ping(&self) -> Result<()> {
        self.client.check_connection().await.map_err(|error| self.failed(error))
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    async fn prepare(&self, sql: &str, types: Vec<Type>) -> Result<Statement, tokio_postgres::Error> {
        if let Some((_, statement)) =
            self.prepared.lock().get(sql).into_iter().flatten().find(|(known, _)| *known == types)
        {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare_typed(&dialect::statement(sql), &types).await?;
        let mut prepared = self.prepared.lock();
        if sql.len() <= MAX_KEPT_BYTES {
            if prepared.values().map(Vec::len).sum::<usize>() >= MAX_PREPARED {
                prepared.clear();
            }
            prepared.entry(sql.into()).or_default().push((types, statement.clone()));
        }
        Ok(statement)
    }

    fn failed(&self, error: tokio_postgres::Error) -> Error {
        let is_away = match error.as_db_error() {
            // A server that refuses writes has become a standby, and the URL may lead to its successor.
            Some(refusal) => {
                refusal.parsed_severity() != Some(Severity::Error)
                    || *refusal.code() == SqlState::READ_ONLY_SQL_TRANSACTION
            }
            None => error.is_closed() || self.is_closed(),
        };
        if is_away { Error::Away(describe(&error)) } else { Error::Database(describe(&error)) }
    }
}

/// The outcome of `work`, unless the database is too slow.
pub async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::Away(format!("PostgreSQL has not answered within {} s", PATIENCE.as_secs()));
    tokio::time::timeout(PATIENCE, work).await.map_err(late)?
}
