//! Short notices to every node. They are hints: one that matters has a row to fall back on.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio_util::task::AbortOnDropHandle;

use crate::store::Database;
use crate::{Error, Result, Store, params};

/// All topics share one of PostgreSQL's channels.
pub(crate) const CHANNEL: &str = "trunkline";
/// PostgreSQL takes fewer than 8000.
const MAX_NOTICE_BYTES: usize = 7900;
const MAX_UNREAD: usize = 256;

/// What a [`Hearer`] learns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Heard {
    /// What some node has announced, perhaps this one.
    Text(Arc<str>),
    /// Notices may have been lost, and are heard from now on: read again whatever they tell of.
    Missed,
}

/// Hears one topic.
pub struct Hearer(broadcast::Receiver<Heard>);

#[derive(Default)]
pub(crate) struct Notices {
    topics: Arc<Topics>,
    /// Started by the first hearer, so that a short command needs no connection for it.
    listener: OnceLock<AbortOnDropHandle<()>>,
}

#[derive(Default)]
pub(crate) struct Topics(Mutex<HashMap<String, broadcast::Sender<Heard>>>);

impl Store {
    /// Tells the hearers of `topic`, which is one word: on PostgreSQL those of every node, and on SQLite
    /// only those of this store and its clones. Topic and text together may have 7900 bytes.
    pub async fn announce(&self, topic: &str, text: &str) -> Result<()> {
        let notice = format!("{topic} {text}");
        if notice.len() > MAX_NOTICE_BYTES {
            return Err(Error::Database(format!("a notice has at most {MAX_NOTICE_BYTES} bytes")));
        }
        if self.is_shared() {
            self.execute("SELECT pg_notify(?1, ?2)", params![CHANNEL, notice]).await?;
        } else {
            self.0.notices.topics.deliver(&notice);
        }
        Ok(())
    }

    /// Hears `topic`. Whatever is announced from now on is heard, or else followed by [`Heard::Missed`].
    pub fn hear(&self, topic: &str) -> Hearer {
        let Notices { topics, listener } = &self.0.notices;
        let mut senders = topics.0.lock();
        senders.retain(|_, sender| sender.receiver_count() > 0);
        let sender = senders.entry(topic.into()).or_insert_with(|| broadcast::Sender::new(MAX_UNREAD));
        if let Database::Postgres(database) = &self.0.database {
            let listen = || database.clone().listen(topics.clone());
            listener.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(listen())));
        }
        Hearer(sender.subscribe())
    }
}

impl Hearer {
    /// Waits for the next notice. Once the store is dropped, there is none. It is safe to cancel.
    pub async fn next(&mut self) -> Heard {
        match self.0.recv().await {
            Ok(heard) => heard,
            Err(RecvError::Lagged(_)) => Heard::Missed,
            Err(RecvError::Closed) => std::future::pending().await,
        }
    }
}

impl Topics {
    pub fn deliver(&self, notice: &str) {
        let (topic, text) = notice.split_once(' ').unwrap_or((notice, ""));
        if let Some(sender) = self.0.lock().get(topic) {
            let _ = sender.send(Heard::Text(text.into()));
        }
    }

    pub fn tell_of_gap(&self) {
        self.0.lock().values().for_each(|sender| drop(sender.send(Heard::Missed)));
    }
}
