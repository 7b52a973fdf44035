//! The incident switch. Blocks live in the store, so they reach every process and outlast restarts.

use std::time::Duration;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use trunkline_core::{Target, TargetKind, User};
use trunkline_proto::RpcError;
use trunkline_store::{Component, Mirror, Row, Store, now_ms, params};

use crate::text::Fit;

const TABLES: Component = Component {
    name: "blocks",
    migrations: &["CREATE TABLE blocks (kind TEXT NOT NULL, name TEXT NOT NULL, reason TEXT,
                   who TEXT NOT NULL, time BIGINT NOT NULL, PRIMARY KEY (kind, name))"],
};
const MAX_BLOCKS: usize = 1000;
/// PostgreSQL limits the length of a key.
const MAX_NAME_BYTES: usize = 2048;
const TOPIC: &str = "blocks";

/// What a block stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum BlockKind {
    /// Every call to a server, and to the others of its group.
    Server,
    /// A tool, by any of its names.
    Tool,
    /// Every call of a user, or of `group:NAME`.
    User,
}

impl BlockKind {
    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Tool => "tool",
            Self::User => "user",
        }
    }
}

/// One block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// What kind of thing it stops.
    pub kind: BlockKind,
    /// Which. `*` matches any text.
    pub name: String,
    /// Why, for whoever is refused.
    pub reason: Option<String>,
    /// Who set it.
    #[serde(default)]
    pub by: String,
    /// When, in milliseconds since 1970.
    #[serde(default)]
    pub time: i64,
}

impl Block {
    fn stops(&self, user: &User, target: &Target) -> bool {
        let fit = match self.kind {
            BlockKind::Server => Fit::of_names(&self.name, target.servers()),
            BlockKind::Tool if target.kind == TargetKind::Tool => Fit::of_names(&self.name, target.names()),
            BlockKind::Tool => Fit::No,
            BlockKind::User => Fit::of_user(&self.name, user),
        };
        fit != Fit::No
    }

    fn from_row(row: &Row) -> trunkline_store::Result<Self> {
        let kind: String = row.get(0)?;
        let kind = [BlockKind::Server, BlockKind::Tool].into_iter().find(|known| known.as_str() == kind);
        let kind = kind.unwrap_or(BlockKind::User);
        Ok(Self { kind, name: row.get(1)?, reason: row.get(2)?, by: row.get(3)?, time: row.get(4)? })
    }
}

pub(crate) struct Blocks {
    store: Store,
    current: RwLock<Vec<Block>>,
    mirror: Mirror,
    changed: Notify,
}

impl Blocks {
    pub async fn open(store: Store) -> trunkline_store::Result<Self> {
        store.migrate(TABLES).await?;
        let blocks =
            Self { store, current: RwLock::default(), mirror: Mirror::default(), changed: Notify::new() };
        blocks.refresh().await?;
        Ok(blocks)
    }

    /// The blocks that any process has set.
    pub async fn list(&self) -> trunkline_store::Result<Vec<Block>> {
        self.refresh().await?;
        Ok(self.current.read().clone())
    }

    async fn refresh(&self) -> trunkline_store::Result<()> {
        let read = async {
            let select = "SELECT kind, name, reason, who, time FROM blocks ORDER BY time, name";
            let rows = self.store.query(select, &[]).await?;
            let found = rows.iter().map(Block::from_row).collect::<Result<Vec<_>, _>>()?;
            if *self.current.read() != found {
                *self.current.write() = found;
                self.changed.notify_waiters();
            }
            Ok(())
        };
        self.mirror.refresh(read).await
    }

    /// Follows the store, for ever. While that cannot be read, the blocks last seen stay in force.
    pub async fn watch(&self) {
        // Only on a shared store do other processes' notices reach us.
        let poll = Duration::from_millis(if self.store.is_shared() { 1000 } else { 250 });
        let (mut notices, mut was_failing) = (self.store.hear(TOPIC), false);
        loop {
            let _ = tokio::time::timeout(poll, notices.next()).await;
            let failure = self.refresh().await.err();
            if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
                tracing::error!("cannot look for new blocks: {error}");
            }
            was_failing = failure.is_some();
        }
    }

    /// Fails if another node may have set a block that we cannot learn of.
    pub async fn be_current(&self) -> Result<(), RpcError> {
        if self.store.is_shared() && !self.mirror.is_fresh() {
            Box::pin(self.refresh()).await?;
        }
        Ok(())
    }

    /// Has a change take effect here and elsewhere. A node that misses the notice polls.
    async fn spread(&self) -> Result<(), RpcError> {
        let _ = self.store.announce(TOPIC, "").await;
        Ok(self.refresh().await?)
    }

    pub fn check(&self, user: &User, target: &Target) -> Result<(), RpcError> {
        let current = self.current.read();
        let Some(Block { kind, name, reason, .. }) = current.iter().find(|block| block.stops(user, target))
        else {
            return Ok(());
        };
        let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        Err(RpcError::denied(format_args!(
            "an administrator has blocked the {} {name}{reason}",
            kind.as_str()
        )))
    }

    /// Waits until this call is blocked.
    pub async fn stopped(&self, user: &User, target: &Target) -> RpcError {
        loop {
            let changed = self.changed.notified();
            match self.check(user, target) {
                Ok(()) => changed.await,
                Err(refusal) => return refusal,
            }
        }
    }

    pub async fn add(&self, block: &Block, by: &User) -> Result<(), RpcError> {
        if block.name.len() > MAX_NAME_BYTES {
            return Err(RpcError::invalid_params(format_args!("a name has at most {MAX_NAME_BYTES} bytes")));
        }
        if self.list().await?.len() >= MAX_BLOCKS {
            return Err(RpcError::busy(format_args!(
                "there are {MAX_BLOCKS} blocks: lift some, or use a pattern"
            )));
        }
        let upsert = "INSERT INTO blocks VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (kind, name) DO UPDATE SET reason = ?3";
        let values = params![block.kind.as_str(), &block.name, block.reason.as_ref(), &by.name, now_ms()];
        self.store.execute(upsert, values).await?;
        self.spread().await
    }

    pub async fn lift(&self, Block { kind, name, .. }: &Block) -> Result<(), RpcError> {
        let delete = "DELETE FROM blocks WHERE kind = ?1 AND lower(name) = lower(?2)";
        if self.store.execute(delete, params![kind.as_str(), name]).await? == 0 {
            let kind = kind.as_str();
            return Err(RpcError::invalid_params(format_args!(
                "the {kind} {name} is not blocked: `trunkline block` lists what is"
            )));
        }
        self.spread().await
    }
}
