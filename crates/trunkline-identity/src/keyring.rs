//! The keys in memory, kept in step with the store, so that a call reads no database.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use trunkline_core::{CancellationToken, User};
use trunkline_store::{Heard, Hearer, Mirror, Store};

use crate::Result;
use crate::keys::{Key, Keys, TOPIC, hash};

const POLL: Duration = Duration::from_secs(1);
/// How long streams with no end of their own go on while the store is away, and so could hide a revocation.
const MAX_BLINDNESS: Duration = Duration::from_secs(5);

pub struct Keyring {
    keys: Keys,
    live: RwLock<HashMap<Vec<u8>, Live>>,
    /// The count of changes that `live` reflects.
    seen: Mutex<Option<i64>>,
    mirror: Mirror,
}

/// Dropping one ends the streams that were opened with its key.
struct Live {
    key: Key,
    user: Arc<User>,
    /// The store has been away too long. The key is refused, and its calls in progress finish.
    is_doubted: bool,
}

impl Keyring {
    pub async fn open(store: &Store) -> Result<Arc<Self>> {
        let ring = Arc::new(Self {
            keys: Keys::open(store).await?,
            live: RwLock::default(),
            seen: None.into(),
            mirror: Mirror::default(),
        });
        tokio::spawn(follow(Arc::downgrade(&ring), store.hear(TOPIC)));
        Ok(ring)
    }

    /// Finds nothing if another node may have revoked the key without our knowing.
    pub fn find_if_current(&self, secret: &str) -> Option<Arc<User>> {
        self.find(secret).filter(|_| !self.keys.0.is_shared() || self.mirror.is_fresh())
    }

    pub fn find(&self, secret: &str) -> Option<Arc<User>> {
        self.live
            .read()
            .get(&hash(secret))
            .filter(|live| !live.is_doubted && !live.key.has_expired())
            .map(|live| live.user.clone())
    }

    pub fn has(&self, name: &str, credential: &str) -> bool {
        let is_it = |user: &User| user.name == name && user.credential.as_deref() == Some(credential);
        self.live.read().values().any(|live| is_it(&live.user) && !live.key.has_expired())
    }

    pub async fn update(&self) -> Result<()> {
        Ok(self.mirror.refresh(self.read()).await?)
    }

    async fn read(&self) -> trunkline_store::Result<()> {
        let changes = Some(self.keys.changes().await?);
        if *self.seen.lock() != changes {
            let stored = self.keys.with_hashes().await?;
            let mut live = self.live.write();
            let kept = stored.into_iter().map(|(hash, key)| {
                let mut entry = live.remove(&hash).unwrap_or_else(|| Live::new(key, &hash));
                if std::mem::take(&mut entry.is_doubted) {
                    Arc::make_mut(&mut entry.user).doubted = Some(CancellationToken::new());
                }
                (hash, entry)
            });
            *live = kept.collect();
            *self.seen.lock() = changes;
        }
        Ok(())
    }
}

async fn follow(ring: Weak<Keyring>, mut notices: Hearer) {
    let mut last_seen = Instant::now();
    loop {
        let heard = tokio::time::timeout(POLL, notices.next()).await;
        let Some(ring) = ring.upgrade() else { return };
        if heard == Ok(Heard::Missed) {
            // A database that was restored, or replaced by its standby, may count the same number twice.
            *ring.seen.lock() = None;
        }
        match ring.update().await {
            Ok(()) => last_seen = Instant::now(),
            Err(error) if last_seen.elapsed() > MAX_BLINDNESS && !ring.mirror.is_fresh() => {
                let mut live = ring.live.write();
                if ring.seen.lock().take().is_some() {
                    tracing::error!("keys are refused until the store is back: {error}");
                }
                live.values_mut().for_each(Live::doubt);
            }
            Err(_) => {}
        }
        if ring.live.read().values().any(|live| live.key.has_expired()) {
            ring.live.write().retain(|_, live| !live.key.has_expired());
        }
    }
}

impl Live {
    fn new(key: Key, hash: &[u8]) -> Self {
        // Tells a user's successive keys apart in the audit log.
        let mark: String = hash.iter().take(4).map(|byte| format!("{byte:02x}")).collect();
        let user = User {
            groups: key.groups.clone(),
            credential: Some(format!("key:{mark}")),
            is_admin: key.is_admin,
            revoked: Some(CancellationToken::new()),
            doubted: Some(CancellationToken::new()),
            ..User::named(&key.name)
        };
        Self { key, user: Arc::new(user), is_doubted: false }
    }

    fn doubt(&mut self) {
        self.is_doubted = true;
        self.user.doubted.iter().for_each(CancellationToken::cancel);
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.user.revoked.iter().for_each(CancellationToken::cancel);
    }
}
