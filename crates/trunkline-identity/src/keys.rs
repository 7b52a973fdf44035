//! Named keys, as the store holds them.

use ring::digest::{SHA256, digest};
use serde::Serialize;
use trunkline_core::{User, random_id};
use trunkline_proto::RpcError;
use trunkline_store::{Component, Row, Store, Transaction, now_ms, params};

use crate::{Result, accounts};

/// What every key starts with, so that it is never shown to an identity provider, and scanners can find it.
pub(crate) const PREFIX: &str = "tlk_";
/// Tells the nodes that keys have changed.
pub(crate) const TOPIC: &str = "keys";
const MAX_KEYS: i64 = 100_000;

const TABLES: Component = Component {
    name: "keys",
    migrations: &["
        CREATE TABLE keys (name TEXT PRIMARY KEY, hash BYTEA NOT NULL, group_names TEXT NOT NULL,
            is_admin BIGINT NOT NULL, created BIGINT NOT NULL, expires BIGINT);
        CREATE TABLE key_changes (total BIGINT NOT NULL);
        INSERT INTO key_changes VALUES (0)"],
};

/// The named keys of one store.
#[derive(Clone)]
pub struct Keys(pub(crate) Store);

/// A key, without its secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    /// The name of the user who holds it.
    pub name: String,
    /// That user's groups.
    pub groups: Vec<String>,
    /// Whether that user may approve, block and read the audit log.
    pub is_admin: bool,
    /// When it was made, in milliseconds since 1970.
    pub created_ms: i64,
    /// When it stops working.
    pub expires_ms: Option<i64>,
}

impl Key {
    /// A key for `name`, made now, with no groups and no end.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), created_ms: now_ms(), ..Self::default() }
    }

    /// Whether its time is up.
    pub fn has_expired(&self) -> bool {
        self.expires_ms.is_some_and(|end| end <= now_ms())
    }

    /// Names have no colon, which keeps them apart from those of OAuth users.
    fn check(&self) -> Result<()> {
        let plain = |it: char| it.is_ascii_alphanumeric() || "._-@".contains(it);
        let is_group = |group: &String| (1..=256).contains(&group.len()) && !group.contains(char::is_control);
        let problem = if !(1..=64).contains(&self.name.len()) || !self.name.chars().all(plain) {
            "a key's name is 1 to 64 letters, digits and characters of `._-@`"
        } else if self.name.eq_ignore_ascii_case(&User::local().name) {
            "`local` is the user who runs trunkline: choose another name"
        } else if self.groups.len() > 256 || !self.groups.iter().all(is_group) {
            "a key has at most 256 groups, each named by 1 to 256 printable bytes"
        } else {
            return Ok(());
        };
        Err(RpcError::invalid_params(problem))
    }
}

impl Keys {
    /// Opens the keys' tables.
    pub async fn open(store: &Store) -> Result<Self> {
        store.migrate(TABLES).await?;
        store.migrate(accounts::TABLES).await?;
        Ok(Self(store.clone()))
    }

    /// Makes a key and gives its secret, which cannot be had again.
    ///
    /// With `replace`, an earlier key of that name stops working, and its user keeps their accounts.
    pub async fn add(&self, key: Key, replace: bool) -> Result<String> {
        key.check()?;
        let secret = format!("{PREFIX}{}{}", random_id(), random_id());
        let hash = hash(&secret);
        self.change(move |tx| {
            let Key { name, groups, is_admin, created_ms, expires_ms } = &key;
            if tx.execute("DELETE FROM keys WHERE name = ?1", params![name])? > 0 && !replace {
                let problem = format!("`{name}` has a key already: revoke it, or pass --replace");
                return Err(RpcError::invalid_params(problem));
            }
            if tx.query("SELECT COUNT(*) FROM keys", params![])?[0].get::<i64>(0)? >= MAX_KEYS {
                return Err(RpcError::invalid_params(format!("a store holds {MAX_KEYS} keys at most")));
            }
            let row = params![name, &hash[..], groups.join("\n"), *is_admin, *created_ms, *expires_ms];
            Ok(tx.execute("INSERT INTO keys VALUES (?1, ?2, ?3, ?4, ?5, ?6)", row).map(drop)?)
        })
        .await?;
        Ok(secret)
    }

    /// Deletes a key. Its user's accounts go too, so that the next holder of the name does not get them.
    pub async fn revoke(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.change(move |tx| match tx.execute("DELETE FROM keys WHERE name = ?1", params![&name])? {
            0 => Err(RpcError::invalid_params(format!("no key is named `{}`", name.escape_debug()))),
            _ => accounts::forget_user(tx, &name),
        })
        .await
    }

    /// Every key, by name.
    pub async fn list(&self) -> Result<Vec<Key>> {
        let mut keys: Vec<_> = self.with_hashes().await?.into_iter().map(|(_, key)| key).collect();
        keys.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(keys)
    }

    pub(crate) async fn with_hashes(&self) -> trunkline_store::Result<Vec<(Vec<u8>, Key)>> {
        let read = |row: &Row| {
            let groups = row.get::<String>(2)?.lines().map(Into::into).collect();
            let (is_admin, created_ms, expires_ms) = (row.get(3)?, row.get(4)?, row.get(5)?);
            Ok((row.get(1)?, Key { name: row.get(0)?, groups, is_admin, created_ms, expires_ms }))
        };
        let all = "SELECT name, hash, group_names, is_admin, created, expires FROM keys";
        self.0.query(all, params![]).await?.iter().map(read).collect()
    }

    /// A number that every change raises.
    pub(crate) async fn changes(&self) -> trunkline_store::Result<i64> {
        self.0.query("SELECT MAX(total) FROM key_changes", params![]).await?[0].get(0)
    }

    async fn change(&self, work: impl FnOnce(&Transaction<'_>) -> Result<()> + Send + 'static) -> Result<()> {
        let counted = self.0.transaction(|tx| {
            tx.execute("UPDATE key_changes SET total = total + 1", params![])?;
            work(tx)
        });
        counted.await?;
        // A node that misses the notice polls.
        let _ = self.0.announce(TOPIC, "").await;
        Ok(self.0.sync().await?)
    }
}

/// A key has 256 random bits, so a fast hash without salt is enough.
pub(crate) fn hash(secret: &str) -> Vec<u8> {
    digest(&SHA256, secret.as_bytes()).as_ref().into()
}
