//! Refusing a pooler that passes one server session from client to client.

use tokio_postgres::{Client, SimpleQueryMessage};
use trunkline_tls::postgres::{Address, describe};

use crate::{Error, Result};

const ROUNDS: usize = 3;

/// Our settings, prepared statements and notices need a session of their own. This look leaves nothing in one.
pub async fn require_own_sessions(address: &Address) -> Result<()> {
    let connect = async || {
        let (client, connection) = address.connect().await?;
        tokio::spawn(connection);
        Ok::<_, Error>(client)
    };
    let (one, other) = tokio::try_join!(connect(), connect())?;
    let mut seen = Vec::new();
    for _ in 0..ROUNDS {
        seen.push((backend(&one).await?, backend(&other).await?));
    }
    if seen.iter().all(|pair| *pair == seen[0] && pair.0 != pair.1) {
        return Ok(());
    }
    Err(Error::Setting(
        "the store's URL leads to a pooler in transaction or statement mode, such as PgBouncer's, which shares \
         sessions among clients. Connect to PostgreSQL directly, or set `pool_mode = session`"
            .into(),
    ))
}

async fn backend(client: &Client) -> Result<Option<String>> {
    let answer = client.simple_query("SELECT pg_backend_pid()").await;
    Ok(answer.map_err(|error| Error::Away(describe(&error)))?.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(Into::into),
        _ => None,
    }))
}
