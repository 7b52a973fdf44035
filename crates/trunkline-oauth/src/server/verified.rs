//! Tokens that have been checked, so that a call costs a look-up and no signature.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use trunkline_core::{CancellationToken, User};

use crate::now_ms;

const MAX_TOKENS: usize = 50_000;

/// The map's hash has a secret key, so the time that a look-up takes says nothing of the tokens in it.
#[derive(Default)]
pub struct Verified(Arc<RwLock<HashMap<Arc<str>, Entry>>>);

struct Entry {
    user: Arc<User>,
    good_until_ms: u64,
    ended: CancellationToken,
}

impl Verified {
    pub fn get(&self, token: &str) -> Option<Arc<User>> {
        self.0
            .read()
            .get(token)
            .filter(|entry| now_ms() < entry.good_until_ms)
            .map(|entry| entry.user.clone())
    }

    /// Believes `token` for `trust`. Its user's `revoked` fires when it expires or is removed.
    pub fn insert(&self, token: &str, mut user: User, expires_ms: u64, trust: Duration) -> Arc<User> {
        let mut entries = self.0.write();
        let token = Arc::<str>::from(token);
        let ended = match entries.get(&token) {
            Some(entry) => entry.ended.clone(),
            None => {
                // Whoever makes room only has to open their streams again.
                let oldest = || entries.iter().take(16).min_by_key(|(_, entry)| entry.good_until_ms);
                if let Some(evicted) =
                    (entries.len() >= MAX_TOKENS).then(oldest).flatten().map(|it| it.0.clone())
                {
                    entries.remove(&evicted);
                }
                self.end_at(token.clone(), expires_ms)
            }
        };
        user.revoked = Some(ended.clone());
        let user = Arc::new(user);
        let good_until_ms = expires_ms.min(now_ms() + trust.as_millis() as u64);
        entries
            .entry(token)
            .and_modify(|entry| (entry.user, entry.good_until_ms) = (user.clone(), good_until_ms))
            .or_insert_with(|| Entry { user: user.clone(), good_until_ms, ended });
        user
    }

    pub fn remove(&self, token: &str) {
        self.0.write().remove(token);
    }

    fn end_at(&self, token: Arc<str>, expires_ms: u64) -> CancellationToken {
        let (entries, ended) = (Arc::downgrade(&self.0), CancellationToken::new());
        let life = Duration::from_millis(expires_ms.saturating_sub(now_ms()));
        tokio::spawn(ended.clone().run_until_cancelled_owned(async move {
            tokio::time::sleep(life).await;
            if let Some(entries) = entries.upgrade() {
                entries.write().remove(&token);
            }
        }));
        ended
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}
