//! The table of nodes. Each keeps its own row fresh, by the database's clock. When a row goes, all that its
//! node held is free.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use trunkline_core::{CancellationToken, random_id};
use trunkline_proto::RpcError;
use trunkline_store::{Component, Row, Store, params};

use crate::Result;

const TABLES: Component = Component {
    name: "fleet",
    migrations: &[
        "
        CREATE TABLE nodes (id TEXT PRIMARY KEY, address TEXT NOT NULL, seen TIMESTAMPTZ NOT NULL);
        CREATE TABLE homes (key TEXT PRIMARY KEY, node TEXT NOT NULL REFERENCES nodes ON DELETE CASCADE,
            followed TEXT);
        CREATE INDEX homes_by_node ON homes (node);
        CREATE TABLE sessions (key TEXT PRIMARY KEY, node TEXT REFERENCES nodes ON DELETE SET NULL,
            state TEXT, moves BIGINT NOT NULL DEFAULT 0, orphaned TIMESTAMPTZ);
        CREATE INDEX sessions_by_node ON sessions (node);",
        "ALTER TABLE nodes ADD COLUMN secrets TEXT",
    ],
};

const BEAT: Duration = Duration::from_secs(1);
/// A node that cannot be reached is struck off once it has been silent this long.
const SILENCE: Duration = Duration::from_secs(3);
/// How long a request waits for a node to learn whether that has happened to it.
const CATCH_UP_TIME: Duration = Duration::from_secs(2);
/// One that nobody has tried to reach gets longer. A node sweeps only after as many beats in a row, so that
/// the database's own absence costs nobody their place.
const SWEEP_BEATS: i64 = 60;
const OUT_OF_TOUCH: Duration = Duration::from_secs(5);

/// A node's time under one id. One that has been struck off comes back under another, holding nothing.
#[derive(Clone)]
pub struct Tenure {
    /// The node's id.
    pub node: Arc<str>,
    /// Fires when the node learns that it was struck off.
    pub ended: CancellationToken,
}

/// A node, and where it listens.
#[derive(Clone)]
pub(crate) struct Node {
    pub id: Arc<str>,
    pub address: Arc<str>,
}

impl Node {
    /// From the first two columns, unless they are null.
    pub fn of(row: &Row) -> Result<Option<Self>> {
        let named = row.get::<Option<String>>(0)?.zip(row.get::<Option<String>>(1)?);
        Ok(named.map(|(id, address)| Self { id: id.into(), address: address.into() }))
    }
}

pub(crate) struct Roll {
    store: Store,
    pub address: String,
    session_idle: Duration,
    tenure: Mutex<Tenure>,
    /// When the last beat that arrived was sent. Nobody can strike this node off until [`SILENCE`] after it.
    last_beat: watch::Sender<Instant>,
    /// Whether the database turned the last beat away at once, so that waiting for the next is of no use.
    is_refused: AtomicBool,
    /// The ids in the table at the last beat, with spaces between.
    members: Mutex<String>,
}

impl Roll {
    pub async fn enter(store: &Store, address: String, session_idle: Duration) -> Result<Self> {
        store.migrate(TABLES).await?;
        let (last_beat, tenure) = (watch::Sender::new(Instant::now()), enrol(store, &address).await?.into());
        let (is_refused, members) = Default::default();
        let roll =
            Self { store: store.clone(), address, session_idle, tenure, last_beat, is_refused, members };
        roll.beat().await.map(|()| roll)
    }

    pub fn tenure(&self) -> Tenure {
        self.tenure.lock().clone()
    }

    pub fn own_id(&self) -> Arc<str> {
        self.tenure.lock().node.clone()
    }

    pub fn is_in_touch(&self) -> bool {
        self.last_beat.borrow().elapsed() < OUT_OF_TOUCH
    }

    /// Waits for the next beat if this node may have been struck off, as after a pause. Until then it cannot
    /// tell whether its sessions and servers are still its own.
    pub async fn catch_up(&self) {
        let is_recent = |sent: &Instant| sent.elapsed() < SILENCE;
        if !is_recent(&self.last_beat.borrow()) && !self.is_refused.load(Relaxed) {
            let _ = timeout(CATCH_UP_TIME, self.last_beat.subscribe().wait_for(is_recent)).await;
        }
    }

    pub async fn keep_beating(&self) {
        let (mut in_a_row, mut sent) = (0, Instant::now());
        loop {
            sleep_until(sent + BEAT).await;
            sent = Instant::now();
            let has_arrived = self.beat().await.is_ok();
            self.is_refused.store(!has_arrived && sent.elapsed() < BEAT, Relaxed);
            if has_arrived {
                self.last_beat.send_replace(sent);
            }
            in_a_row = if has_arrived { in_a_row + 1 } else { 0 };
            if in_a_row == SWEEP_BEATS {
                in_a_row = 0;
                // What fails now is swept the next time.
                let _ = self.sweep().await;
            }
        }
    }

    async fn beat(&self) -> Result<()> {
        const RENEW: &str =
            "UPDATE nodes SET seen = now() WHERE id = ?1 RETURNING (SELECT string_agg(id, ' ') FROM nodes)";
        if let Some(row) = self.store.returning(RENEW, params![&*self.own_id()]).await?.first() {
            *self.members.lock() = row.get(0)?;
        } else {
            tracing::warn!("the other nodes took this one for gone, and have its sessions and servers now");
            let next = enrol(&self.store, &self.address).await?;
            let last = std::mem::replace(&mut *self.tenure.lock(), next);
            last.ended.cancel();
        }
        Ok(())
    }

    async fn sweep(&self) -> Result<()> {
        const SILENT: &str = "DELETE FROM nodes WHERE seen < now() - ?1 * interval '1 s'";
        const ORPHANED: &str = "UPDATE sessions SET orphaned = now() WHERE node IS NULL AND orphaned IS NULL";
        const EXPIRED: &str =
            "DELETE FROM sessions WHERE node IS NULL AND extract(epoch FROM now() - orphaned) > ?1";
        let idle_seconds = i64::try_from(self.session_idle.as_secs()).unwrap_or(i64::MAX);
        self.store.execute(SILENT, params![SWEEP_BEATS]).await?;
        self.store.execute(ORPHANED, &[]).await?;
        self.store.execute(EXPIRED, params![idle_seconds]).await?;
        Ok(())
    }

    pub async fn look_up(&self, id: &str) -> Result<Option<Node>> {
        let rows = self.store.query("SELECT id, address FROM nodes WHERE id = ?1", params![id]).await?;
        rows.first().map_or(Ok(None), Node::of)
    }

    /// Whether `id` is a member. A node on a restored copy of the database has our secret and our address, but
    /// its calls would pass our blocks and our audit log by.
    pub async fn has(&self, id: &str) -> bool {
        // Refusing a member while the database is away would get this node struck off as it comes back.
        let is_known = self.members.lock().split(' ').any(|member| member == id);
        is_known || matches!(timeout(BEAT, self.look_up(id)).await, Ok(Ok(Some(_))))
    }

    /// For a node that cannot be reached. One that still reaches the database keeps its place: the fault may
    /// be in the network between us, and it may be serving others.
    pub async fn strike_off_if_silent(&self, node: &Node) -> Result<bool> {
        // A node that was struck off itself is turned away by all, so it cannot judge.
        const STRIKE: &str = "DELETE FROM nodes WHERE id = ?1 AND seen < now() - ?2 * interval '1 s'
            AND EXISTS (SELECT FROM nodes WHERE id = ?3)";
        let own_id = self.own_id();
        let values = params![&*node.id, SILENCE.as_secs() as i64, &*own_id];
        let is_struck = self.store.execute(STRIKE, values).await? > 0;
        if is_struck {
            tracing::warn!("the node at {} is gone", node.address);
        }
        Ok(is_struck)
    }

    /// If this fails, the row is struck off a little later.
    pub async fn exit(&self) {
        let id = self.own_id();
        let _ = self.store.execute("DELETE FROM nodes WHERE id = ?1", params![&*id]).await;
    }
}

async fn enrol(store: &Store, address: &str) -> Result<Tenure> {
    let id = random_id();
    let values = params![&id, address, store.secret_marks().join(" ")];
    store.execute("INSERT INTO nodes VALUES (?1, ?2, now(), ?3)", values).await?;
    Ok(Tenure { node: id.into(), ended: CancellationToken::new() })
}

/// The addresses of the running nodes that have not been given the first of our secrets.
pub async fn nodes_without_first_secret(store: &Store) -> Result<Vec<String>> {
    const LACKING: &str = "SELECT address FROM nodes
        WHERE seen > now() - ?1 * interval '1 s' AND strpos(secrets, ?2) = 0 ORDER BY 1";
    if !store.is_shared() {
        return Ok(Vec::new());
    }
    store.migrate(TABLES).await?;
    let rows = store.query(LACKING, params![SWEEP_BEATS, &store.secret_marks()[0]]).await?;
    Ok(rows.iter().map(|row| row.get(0)).collect::<Result<_, _>>()?)
}

pub(crate) async fn own_address(store: &Store, mut bound: SocketAddr) -> Result<String> {
    if bound.ip().is_unspecified() {
        let seen: Option<String> = store.query("SELECT host(inet_client_addr())", &[]).await?[0].get(0)?;
        let unknown =
            || RpcError::internal("the database cannot tell this node's address: give --peer-address");
        bound.set_ip(seen.and_then(|ip| ip.parse().ok()).ok_or_else(unknown)?);
    }
    Ok(bound.to_string())
}
