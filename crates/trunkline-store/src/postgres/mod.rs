//! All that knows of PostgreSQL.

mod connection;
mod dialect;
mod listener;
mod pooler;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, QueueMode, RecycleError, RecycleResult};
use tokio::sync::Mutex;
use trunkline_tls::postgres::Address;

pub(crate) use self::connection::Answer;
use self::connection::{Connection, in_time};
pub(crate) use self::transaction::Transaction;
use crate::{Error, Result, Value};

const POOL_SIZE: usize = 8;
/// No server restarts faster than this. A connection that has rested longer is tried before its use,
/// because a write that meets a dead one cannot be repeated.
const TRUSTED_REST: Duration = Duration::from_millis(25);
const PING_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Postgres {
    pool: Pool<Connector>,
    /// A node asks for one transaction at a time, so that if it stalls it holds up the others only once.
    turn: Arc<Mutex<()>>,
}

struct Connector(Address);

impl Postgres {
    pub async fn open(address: Address) -> Result<Self> {
        in_time(pooler::require_own_sessions(&address)).await?;
        let pool = Pool::builder(Connector(address)).max_size(POOL_SIZE).queue_mode(QueueMode::Lifo);
        let this = Self { pool: pool.build().expect("no timeout needs a runtime"), turn: Arc::default() };
        let encoding: String = this.run("SHOW server_encoding", &[]).await?.rows[0].get(0)?;
        if encoding != "UTF8" {
            return Err(Error::Setting(format!(
                "the store's database has the encoding {encoding}, which cannot hold all text: \
                 make one with `CREATE DATABASE trunkline ENCODING 'UTF8' TEMPLATE template0`"
            )));
        }
        Ok(this)
    }

    /// Runs one statement, at most once.
    pub async fn run(&self, sql: &str, params: &[Value<'_>]) -> Result<Answer> {
        let mut held = None;
        let answer = in_time(async { held.insert(self.take().await?).run(sql, params).await }).await;
        if let Err(Error::Away(_)) = answer {
            held.map(Object::take);
            self.forget_idle();
        }
        answer
    }

    async fn take(&self) -> Result<Object<Connector>> {
        self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            other => Error::Away(other.to_string()),
        })
    }

    /// What has ended one connection has most likely ended all.
    fn forget_idle(&self) {
        self.pool.retain(|_, _| false);
    }
}

impl Manager for Connector {
    type Type = Connection;
    type Error = Error;

    async fn create(&self) -> Result<Connection> {
        Connection::open(&self.0, drop).await
    }

    async fn recycle(&self, connection: &mut Connection, metrics: &Metrics) -> RecycleResult<Error> {
        let answers = async || matches!(tokio::time::timeout(PING_TIME, connection.ping()).await, Ok(Ok(())));
        let is_good = !connection.is_closed() && (metrics.last_used() < TRUSTED_REST || answers().await);
        if is_good { Ok(()) } else { Err(RecycleError::message("it has ended")) }
    }
}
