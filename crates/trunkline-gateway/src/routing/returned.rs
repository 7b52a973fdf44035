//! For each user, the server whose result last named a URI that is in no list. The oldest give way.

use std::collections::HashMap;

use indexmap::IndexMap;
use parking_lot::Mutex;
use trunkline_core::{Binding, User};
use trunkline_proto::{Json, RpcError};
use trunkline_store::{Component, Store, now_ms, params};

const TABLES: Component = Component {
    name: "returned_uris",
    migrations: &["
        CREATE TABLE returned_uris (key TEXT PRIMARY KEY, who TEXT NOT NULL, server TEXT NOT NULL,
            time BIGINT NOT NULL);
        CREATE INDEX returned_uris_by_user ON returned_uris (who, time);"],
};

const MAX_REMEMBERED: usize = 10_000;

pub(crate) struct ReturnedUris {
    by_user: Mutex<HashMap<String, IndexMap<String, String>>>,
    /// In a fleet, the next request may come to another node.
    shared: Option<Store>,
}

/// A URI may hold a token, so the store gets only its hash.
fn key(user: &User, uri: &str) -> String {
    Binding::new(&["returned", &user.name, uri]).to_text()
}

impl ReturnedUris {
    pub async fn open(store: &Store) -> trunkline_store::Result<Self> {
        let shared = store.is_shared().then(|| store.clone());
        if let Some(store) = &shared {
            store.migrate(TABLES).await?;
        }
        Ok(Self { by_user: Mutex::default(), shared })
    }

    pub fn server_of(&self, uri: &str, user: &User) -> Option<String> {
        self.by_user.lock().get(&user.name)?.get(uri).cloned()
    }

    pub fn remember(&self, uri: &str, server: &str, user: &User) {
        let mut by_user = self.by_user.lock();
        let own = by_user.entry(user.name.clone()).or_default();
        if own.len() >= MAX_REMEMBERED {
            own.drain(..MAX_REMEMBERED / 10);
        }
        own.insert(uri.into(), server.into());
    }

    /// Lets the other nodes know of URIs that were just remembered. Gives those that another node has already
    /// given out for another server.
    pub async fn share(&self, uris: &[String], server: &str, user: &User) -> Result<Vec<String>, RpcError> {
        const SHARE: &str = "INSERT INTO returned_uris
            SELECT DISTINCT json_array_elements_text(?1::json), ?2, ?3, ?4
            ON CONFLICT (key) DO UPDATE SET time = excluded.time RETURNING key, server";
        const TRIM: &str = "DELETE FROM returned_uris WHERE key IN
            (SELECT key FROM returned_uris WHERE who = ?1 ORDER BY time DESC OFFSET ?2)";
        let Some(store) = self.shared.as_ref().filter(|_| !uris.is_empty()) else { return Ok(Vec::new()) };
        let by_key: HashMap<_, _> = uris.iter().map(|uri| (key(user, uri), uri)).collect();
        let (keys, mut taken) = (Json::of(&by_key.keys().collect::<Vec<_>>()), Vec::new());
        for row in store.returning(SHARE, params![keys.text(), &user.name, server, now_ms()]).await? {
            let (uri, owner) = (by_key[&row.get::<String>(0)?], row.get::<String>(1)?);
            if owner != server {
                self.remember(uri, &owner, user);
                taken.push(uri.clone());
            }
        }
        // Keys are hashes, so this is once in 64 URIs.
        if by_key.keys().any(|key| key.starts_with('A')) {
            store.execute(TRIM, params![&user.name, MAX_REMEMBERED as i64]).await?;
        }
        Ok(taken)
    }

    /// Learns whether another node has given `uri` out.
    pub async fn recall(&self, uri: &str, user: &User) -> Result<(), RpcError> {
        let Some(store) = &self.shared else { return Ok(()) };
        for row in
            store.query("SELECT server FROM returned_uris WHERE key = ?1", params![key(user, uri)]).await?
        {
            self.remember(uri, &row.get::<String>(0)?, user);
        }
        Ok(())
    }
}
