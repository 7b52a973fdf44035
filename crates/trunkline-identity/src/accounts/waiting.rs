//! Sign-ins that wait for a browser. They are in the store, so that any node can take the next step.
//!
//! A user has one link and one trip for each server, which bounds the table.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use trunkline_core::{Binding, random_id};
use trunkline_oauth::Pending;
use trunkline_store::{Row, Store, now_ms, params};

use super::record::Record;
use crate::Result;

pub const LIFE: Duration = Duration::from_secs(600);

/// What a link stands for. Holding one grants nothing.
#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    pub user: String,
    pub server: String,
    pub place: String,
    /// The `WWW-Authenticate` value with which the server refused the user.
    pub challenge: Option<String>,
    /// Whether the server wants values, and not a token.
    pub wants_values: bool,
    /// The named key with which the user has shown who they are. The name may pass to somebody else.
    pub key: Option<String>,
}

/// A browser's trip to a provider.
#[derive(Serialize, Deserialize)]
pub struct Trip {
    pub link: Link,
    /// Whether it goes to our own provider, to show who is at the browser, and not yet to the server's.
    pub is_proof: bool,
    pub pending: Pending,
}

impl Link {
    /// Keeps the link, and gives its id. One that the user may already have open keeps its id.
    pub async fn save(&self, store: &Store) -> Result<String> {
        put(store, slot("link", &self.user, &self.place), random_id(), Self::binding(), self, true).await
    }

    pub async fn find(store: &Store, id: &str) -> Result<Option<Self>> {
        let rows = store.query("SELECT sealed FROM sign_ins WHERE id = ?1", params![id]).await?;
        open(store, &rows, &Self::binding())
    }

    /// The link that was last made for this account.
    pub async fn latest(store: &Store, record: &Record) -> Result<Option<Self>> {
        let slot = slot("link", &record.user, &record.place);
        open(
            store,
            &store.query("SELECT sealed FROM sign_ins WHERE slot = ?1", params![slot]).await?,
            &Self::binding(),
        )
    }

    fn binding() -> Binding {
        Binding::new(&["sign-in link"])
    }
}

impl Trip {
    /// Keeps the trip for the browser that holds `cookie`.
    pub async fn save(&self, store: &Store, cookie: &str) -> Result<()> {
        let (slot, state) = (slot("trip", &self.link.user, &self.link.place), &self.pending.state);
        put(store, slot, state.clone(), Self::binding(state, cookie), self, false).await.map(drop)
    }

    /// The trip, once, and only for the browser that began it.
    pub async fn take(store: &Store, state: &str, cookie: &str) -> Result<Option<Self>> {
        let rows = store.query("SELECT sealed FROM sign_ins WHERE id = ?1", params![state]).await?;
        let Some(trip) = open(store, &rows, &Self::binding(state, cookie))? else { return Ok(None) };
        Ok((store.execute("DELETE FROM sign_ins WHERE id = ?1", params![state]).await? == 1).then_some(trip))
    }

    fn binding(state: &str, cookie: &str) -> Binding {
        Binding::new(&["sign-in trip", state, cookie])
    }
}

fn slot(kind: &str, user: &str, place: &str) -> String {
    format!("{kind} {place} {user}")
}

async fn put(
    store: &Store,
    slot: String,
    id: String,
    binding: Binding,
    value: &(impl Serialize + Sync),
    keep_id: bool,
) -> Result<String> {
    const PUT: &str = "INSERT INTO sign_ins VALUES (?1, ?2, ?3, ?4) ON CONFLICT (slot) DO UPDATE
        SET id = CASE WHEN ?5 = 1 THEN sign_ins.id ELSE ?2 END, sealed = ?3, expires = ?4 RETURNING id";
    let (sealed, now) = (store.sealer().seal(&binding, LIFE, value), now_ms());
    let written = store.transaction(move |tx| {
        tx.execute("DELETE FROM sign_ins WHERE expires < ?1", params![now])?;
        tx.query(PUT, params![slot, id, sealed, now + LIFE.as_millis() as i64, keep_id])?[0].get(0)
    });
    Ok(written.await?)
}

fn open<T: DeserializeOwned>(store: &Store, rows: &[Row], binding: &Binding) -> Result<Option<T>> {
    let sealed = rows.first().map(|row| row.get::<String>(0)).transpose()?;
    Ok(sealed.and_then(|sealed| store.sealer().open(binding, &sealed).ok()))
}
