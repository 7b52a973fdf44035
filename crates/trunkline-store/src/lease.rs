//! Turns that processes take.

use std::time::Duration;

use trunkline_core::random_id;

use crate::{Component, Error, Result, Store, now_ms, params};

pub(crate) const TABLES: Component = Component {
    name: "leases",
    migrations: &[
        "CREATE TABLE leases (name TEXT PRIMARY KEY, holder TEXT NOT NULL, expires BIGINT NOT NULL)",
    ],
};

/// The sole right to something, among all who share the store. Dropping it passes it on.
pub struct Lease {
    store: Store,
    name: String,
    holder: String,
}

impl Store {
    /// Waits for the lease called `name`. It lapses after `term`, so a holder that dies blocks nobody for
    /// longer: finish sooner than that.
    pub async fn lease(&self, name: &str, term: Duration) -> Result<Lease> {
        const TAKE: &str = "INSERT INTO leases VALUES (?1, ?2, ?3)
            ON CONFLICT (name) DO UPDATE SET holder = ?2, expires = ?3 WHERE leases.expires <= ?4";
        let lease = Lease { store: self.clone(), name: name.into(), holder: random_id() };
        let term = i64::try_from(term.as_millis()).unwrap_or(i64::MAX);
        loop {
            let now = now_ms();
            if self.execute(TAKE, params![name, &lease.holder, now.saturating_add(term), now]).await? == 1 {
                return Ok(lease);
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }
}

impl Lease {
    /// Passes the lease on, and waits until that is written. Use it where the process may exit next.
    pub async fn release(mut self) {
        self.give_up().await;
    }

    /// While the store is away, it goes on trying in the background. If all fails, the lease lapses.
    fn give_up(&mut self) -> impl Future<Output = ()> + use<> {
        const DELETE: &str = "DELETE FROM leases WHERE name = ?1 AND holder = ?2";
        let (store, key) =
            (self.store.clone(), [self.name.clone().into(), std::mem::take(&mut self.holder).into()]);
        async move {
            if let Err(Error::Away(_)) = store.execute(DELETE, &key).await {
                tokio::spawn(async move { store.persist(DELETE, &key).await });
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.holder.is_empty()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(self.give_up());
        }
    }
}
