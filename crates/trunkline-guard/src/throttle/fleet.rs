//! Counts in PostgreSQL, for all nodes together. Each step is one round trip.
//!
//! A call's limits come in one order: the user's, the user's on the server, the server's. So none deadlock.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use trunkline_core::{Binding, random_id};
use trunkline_proto::RpcError;
use trunkline_store::{Component, Store, params};

use super::{Rate, Room, Scope};

const TABLES: Component = Component { name: "limits", migrations: &[include_str!("fleet.sql")] };

const RENEW_EVERY: Duration = Duration::from_secs(3);
/// A place that has not been renewed for so long is free.
const LIFE_MICROS: i64 = 10_000_000;
const RENEWALS_PER_SWEEP: usize = 20;
/// A reply is not held back longer than this for its place to be freed.
const LEAVING_TIME: Duration = Duration::from_secs(1);

/// A lapsed place stays for an hour, so that a node that was cut off can renew it.
const SWEEP: &str =
    "WITH slots AS (DELETE FROM limit_slots WHERE renewed < (SELECT clock_micros()) - 3600000000)
    DELETE FROM limit_scopes WHERE scope IN
        (SELECT scope FROM limit_scopes WHERE paid_at < (SELECT clock_micros()) FOR UPDATE SKIP LOCKED)";

pub struct Throttle {
    store: Store,
    /// The ids of this node's places.
    held: Mutex<HashSet<String>>,
    /// Whether this node has counted a call since its last sweep.
    is_used: AtomicBool,
}

pub struct Slot<'a> {
    throttle: &'a Throttle,
    id: String,
}

impl Throttle {
    pub(super) async fn open(store: Store) -> trunkline_store::Result<Arc<Self>> {
        store.migrate(TABLES).await?;
        let throttle = Arc::new(Self { store, held: Mutex::default(), is_used: false.into() });
        tokio::spawn(tend(Arc::downgrade(&throttle)));
        Ok(throttle)
    }

    pub(super) async fn spend(&self, rates: &[Rate<'_>]) -> Result<(), RpcError> {
        self.is_used.store(true, Ordering::Relaxed);
        let spend =
            "SELECT * FROM spend_rates(CAST(?1 AS TEXT[]), CAST(?2 AS BIGINT[]), CAST(?3 AS BIGINT[]))";
        let values = params![
            array(rates, |rate| key(rate.scope)),
            array(rates, |rate| rate.interval.as_micros()),
            array(rates, |rate| rate.credit.as_micros()),
        ];
        let Some(refused) = self.store.returning(spend, values).await?.pop() else { return Ok(()) };
        let wait = Duration::from_micros(refused.get::<i64>(1)?.unsigned_abs());
        Err(rates[refused.get::<i64>(0)? as usize].refusal(wait))
    }

    /// If this fails, the call stays counted.
    pub(super) async fn refund(&self, rates: &[Rate<'_>]) {
        for rate in rates {
            let refund = "UPDATE limit_scopes SET paid_at = paid_at - ?2 WHERE scope = ?1";
            let _ =
                self.store.execute(refund, params![&key(rate.scope), rate.interval.as_micros() as i64]).await;
        }
    }

    pub(super) async fn enter(&self, rooms: &[Room<'_>]) -> Result<Slot<'_>, RpcError> {
        self.is_used.store(true, Ordering::Relaxed);
        let (id, take) = (random_id(), "SELECT take_slot(?1, CAST(?2 AS TEXT[]), CAST(?3 AS BIGINT[]), ?4)");
        let values =
            params![&id, array(rooms, |room| key(room.scope)), array(rooms, |room| room.most), LIFE_MICROS];
        if let Some(full) = self.store.returning(take, values).await?[0].get::<Option<i64>>(0)? {
            return Err(rooms[full as usize].refusal());
        }
        self.held.lock().insert(id.clone());
        Ok(Slot { throttle: self, id })
    }
}

impl Slot<'_> {
    /// If this fails, or the slot is only dropped, the place lapses.
    pub(super) async fn leave(self) {
        let values = params![&self.id];
        let delete = self.throttle.store.execute("DELETE FROM limit_slots WHERE id = ?1", values);
        let _ = tokio::time::timeout(LEAVING_TIME, delete).await;
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.throttle.held.lock().remove(&self.id);
    }
}

/// What fails here is tried again in the next round.
async fn tend(throttle: Weak<Throttle>) {
    for round in 1.. {
        tokio::time::sleep(RENEW_EVERY).await;
        let Some(throttle) = throttle.upgrade() else { return };
        let held: Vec<_> = throttle.held.lock().iter().cloned().collect();
        if !held.is_empty() {
            let renew = "UPDATE limit_slots SET renewed = clock_micros() WHERE id = ANY (CAST(?1 AS TEXT[]))";
            let _ = throttle.store.execute(renew, params![array(&held, String::clone)]).await;
        }
        if round % RENEWALS_PER_SWEEP == 0 && throttle.is_used.swap(false, Ordering::Relaxed) {
            let _ = throttle.store.execute(SWEEP, &[]).await;
        }
    }
}

/// A hash, which is short and needs no quoting whatever the names are.
fn key(Scope { user, server }: &Scope) -> String {
    Binding::new(&[&format!("{user:?}"), &format!("{server:?}")]).to_text()
}

fn array<T, V: ToString>(items: &[T], value: impl Fn(&T) -> V) -> String {
    format!("{{{}}}", items.iter().map(|item| value(item).to_string()).collect::<Vec<_>>().join(","))
}
