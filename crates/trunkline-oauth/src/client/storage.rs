//! Where a client's tokens are kept.

use parking_lot::Mutex;
use trunkline_core::BoxFuture;

use crate::Result;

/// Keeps one user's tokens for one server, as a text that holds secrets.
pub trait TokenStore: Send + Sync + 'static {
    /// What was last saved, by any process.
    fn load(&self) -> BoxFuture<'_, Result<Option<String>>>;

    /// Replaces the text, or deletes it.
    fn save(&self, text: Option<String>) -> BoxFuture<'_, Result<()>>;

    /// Runs `work` while no other user of these tokens runs any, because a refresh token may be good
    /// for one use only. It takes under a minute.
    fn exclusively<'a>(&'a self, work: BoxFuture<'a, ()>) -> BoxFuture<'a, Result<()>>;
}

/// Tokens that last as long as the process.
#[derive(Default)]
pub struct Memory {
    text: Mutex<Option<String>>,
    turn: tokio::sync::Mutex<()>,
}

impl TokenStore for Memory {
    fn load(&self) -> BoxFuture<'_, Result<Option<String>>> {
        Box::pin(async { Ok(self.text.lock().clone()) })
    }

    fn save(&self, text: Option<String>) -> BoxFuture<'_, Result<()>> {
        *self.text.lock() = text;
        Box::pin(async { Ok(()) })
    }

    fn exclusively<'a>(&'a self, work: BoxFuture<'a, ()>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            let _turn = self.turn.lock().await;
            work.await;
            Ok(())
        })
    }
}
