//! Transactions, which all who share a database run one at a time.

use std::cell::Cell;

use deadpool::managed::Object;
use tokio::runtime::Handle;

use super::{Answer, Connector, Postgres, in_time};
use crate::store::{Open, off_thread};
use crate::{Error, Result, Value};

/// The lock's number is "trunklin" in ASCII.
const BEGIN: &str = "BEGIN; SELECT pg_advisory_xact_lock(8390898172853774702)";

/// An open transaction. Its functions block.
pub struct Transaction {
    connection: Option<Object<Connector>>,
    runtime: Handle,
    /// After any failure, PostgreSQL answers COMMIT by rolling back, and calls that no error.
    has_failed: Cell<bool>,
    is_open: bool,
}

impl Postgres {
    pub async fn transaction<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        work: impl FnOnce(&crate::Transaction<'_>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let (turn, mut transaction) = in_time(async {
            let turn = self.turn.clone().lock_owned().await;
            let (connection, runtime) = (Some(self.take().await?), Handle::current());
            let transaction = Transaction { connection, runtime, has_failed: false.into(), is_open: true };
            transaction.connection().script(BEGIN).await?;
            Ok((turn, transaction))
        })
        .await?;
        off_thread(move || {
            let _turn = turn;
            let result = work(&crate::Transaction(Open::Postgres(&transaction)));
            match (&result, transaction.has_failed.get()) {
                (Ok(_), true) => Err(Error::Database("a statement of the transaction failed".into()))?,
                (Ok(_), false) => transaction.end("COMMIT")?,
                (Err(_), true) => {}
                (Err(_), false) => drop(transaction.end("ROLLBACK")),
            }
            result
        })
        .await
    }
}

impl Transaction {
    pub fn run(&self, sql: &str, params: &[Value<'_>]) -> Result<Answer> {
        self.wait(self.connection().run(sql, params))
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        self.wait(self.connection().script(sql))
    }

    fn end(&mut self, how: &str) -> Result<()> {
        self.script(how).map(|()| self.is_open = false)
    }

    fn connection(&self) -> &Object<Connector> {
        self.connection.as_ref().expect("it is taken only on drop")
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(in_time(work)).inspect_err(|_| self.has_failed.set(true))
    }
}

/// A connection in mid-transaction is closed, which undoes the transaction.
impl Drop for Transaction {
    fn drop(&mut self) {
        if self.is_open {
            self.connection.take().map(Object::take);
        }
    }
}
