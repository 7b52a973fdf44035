//! The connection on which notices arrive.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use super::{Connection, Postgres, in_time};
use crate::Result;
use crate::notices::{CHANNEL, Topics};

/// A connection that only listens would never learn that its server has vanished.
const PING_EVERY: Duration = Duration::from_secs(1);
const RECONNECT_AFTER: Duration = Duration::from_millis(200);

impl Postgres {
    /// Passes notices to `topics`, for ever.
    pub async fn listen(self, topics: Arc<Topics>) {
        let mut is_lost = false;
        loop {
            let Err(error) = self.listen_once(&topics, &mut is_lost).await;
            if !std::mem::replace(&mut is_lost, true) {
                tracing::error!("{error}");
                self.forget_idle();
            }
            tokio::time::sleep(RECONNECT_AFTER).await;
        }
    }

    async fn listen_once(&self, topics: &Arc<Topics>, is_lost: &mut bool) -> Result<Infallible> {
        let hearers = topics.clone();
        let open = Connection::open(&self.pool.manager().0, move |notice| hearers.deliver(&notice));
        let connection = in_time(open).await?;
        in_time(connection.script(&format!("LISTEN {CHANNEL}"))).await?;
        if std::mem::take(is_lost) {
            tracing::warn!("the store is back");
        }
        topics.tell_of_gap();
        loop {
            tokio::time::sleep(PING_EVERY).await;
            in_time(connection.ping()).await?;
        }
    }
}
