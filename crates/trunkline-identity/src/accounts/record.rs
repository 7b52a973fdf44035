//! One user's row for one server. What is secret in it is sealed, and opens only in that row.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trunkline_config::{Launch, ServerEntry};
use trunkline_core::{Binding, BoxFuture};
use trunkline_oauth::TokenStore;
use trunkline_proto::RpcError;
use trunkline_store::{Component, Store, Transaction, params};

use crate::Result;

pub const TABLES: Component = Component {
    name: "accounts",
    migrations: &["
        CREATE TABLE accounts (user_name TEXT NOT NULL, place TEXT NOT NULL, server TEXT NOT NULL,
            tokens TEXT, entered TEXT, changed BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (user_name, place));
        CREATE INDEX accounts_by_change ON accounts (changed);
        CREATE TABLE sign_ins (slot TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, sealed TEXT NOT NULL,
            expires BIGINT NOT NULL);
        CREATE INDEX sign_ins_by_expiry ON sign_ins (expires)"],
};

/// Tells the nodes that an account has changed.
pub const TOPIC: &str = "accounts";
/// Longer than the requests of one renewal can take.
const LEASE: Duration = Duration::from_secs(60);

/// The values of `${user:NAME}`, by name.
pub type Values = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Record {
    store: Store,
    pub user: String,
    pub server: String,
    /// The server's name and address, hashed. An entry that is pointed elsewhere gets none of the old secrets.
    pub place: String,
}

#[derive(Clone, Copy)]
pub enum Column {
    Tokens,
    Entered,
}

impl Column {
    pub fn binding(self, user: &str, place: &str) -> Binding {
        Binding::new(&[["tokens", "entered"][self as usize], user, place])
    }
}

impl Record {
    pub fn new(store: &Store, user: &str, entry: &ServerEntry) -> Self {
        let address = match &entry.launch {
            Ok(Launch::Url { url, .. }) => url,
            Ok(Launch::Command { program, .. }) => program,
            Err(_) => "",
        };
        let place = Binding::new(&[&entry.name, address]).to_text();
        Self { store: store.clone(), user: user.into(), server: entry.name.clone(), place }
    }

    pub async fn values(&self) -> Result<Values> {
        Ok(self.read(Column::Entered).await?.unwrap_or_default())
    }

    /// Empties the row.
    pub async fn forget(&self) -> Result<()> {
        self.set_values(None).await?;
        self.save(None).await
    }

    pub async fn set_values(&self, values: Option<&Values>) -> Result<()> {
        self.write(Column::Entered, values).await
    }

    /// Tells every process that the user has signed in or out, or entered values. A renewal is no news.
    pub async fn announce(&self) -> Result<()> {
        let raise = "UPDATE accounts SET changed = (SELECT MAX(changed) + 1 FROM accounts)
            WHERE user_name = ?1 AND place = ?2";
        let (user, place) = (self.user.clone(), self.place.clone());
        // In a transaction, so that the numbers are committed in their order, and no watcher skips one.
        self.store.transaction(move |tx| tx.execute(raise, params![user, place])).await?;
        // A node that misses the notice polls.
        let _ = self.store.announce(TOPIC, "").await;
        Ok(())
    }

    /// A number that [`Record::announce`] raises.
    pub async fn changed(&self) -> Result<i64> {
        let read = "SELECT changed FROM accounts WHERE user_name = ?1 AND place = ?2";
        let rows = self.store.query(read, params![&self.user, &self.place]).await?;
        Ok(rows.first().map_or(Ok(0), |row| row.get(0))?)
    }

    async fn read<T: DeserializeOwned>(&self, column: Column) -> Result<Option<T>> {
        let read = "SELECT tokens, entered FROM accounts WHERE user_name = ?1 AND place = ?2";
        let rows = self.store.query(read, params![&self.user, &self.place]).await?;
        let sealed = rows.first().map_or(Ok(None), |row| row.get::<Option<String>>(column as usize))?;
        let opened =
            sealed.map(|sealed| self.store.sealer().open(&column.binding(&self.user, &self.place), &sealed));
        opened.transpose().map_err(|_| {
            let advice = "set TRUNKLINE_SECRET to that one, or run `trunkline logout`";
            RpcError::internal(format!("the stored account was sealed with another secret: {advice}"))
        })
    }

    async fn write<T: Serialize>(&self, column: Column, value: Option<&T>) -> Result<()> {
        let write = match column {
            Column::Tokens => {
                "INSERT INTO accounts (user_name, place, server, tokens) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT (user_name, place) DO UPDATE SET tokens = ?4"
            }
            Column::Entered => {
                "INSERT INTO accounts (user_name, place, server, entered) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT (user_name, place) DO UPDATE SET entered = ?4"
            }
        };
        let sealed = value.map(|value| {
            self.store.sealer().seal(&column.binding(&self.user, &self.place), Duration::MAX, value)
        });
        // The provider has already retired the refresh token that this one replaces.
        self.store.persist(write, params![&self.user, &self.place, &self.server, sealed]).await?;
        Ok(self.store.sync().await?)
    }
}

impl TokenStore for Record {
    fn load(&self) -> BoxFuture<'_, Result<Option<String>>> {
        Box::pin(self.read(Column::Tokens))
    }

    fn save(&self, text: Option<String>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move { self.write(Column::Tokens, text.as_ref()).await })
    }

    fn exclusively<'a>(&'a self, work: BoxFuture<'a, ()>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            let lease = self.store.lease(&format!("tokens {} {}", self.place, self.user), LEASE).await?;
            work.await;
            lease.release().await;
            Ok(())
        })
    }
}

/// Empties all of a user's rows. They stay, so that other processes see the change.
pub fn forget_user(tx: &Transaction<'_>, user: &str) -> Result<()> {
    // A row with no server stands for all of them: the user's processes must not pass to the name's next holder.
    let for_all =
        "INSERT INTO accounts (user_name, place, server) VALUES (?1, '', '') ON CONFLICT DO NOTHING";
    tx.execute(for_all, params![user])?;
    let empty =
        "UPDATE accounts SET tokens = NULL, entered = NULL, changed = (SELECT MAX(changed) + 1 FROM accounts)
        WHERE user_name = ?1";
    Ok(tx.execute(empty, params![user]).map(drop)?)
}
