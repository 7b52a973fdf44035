//! Texts that are kept for one user for a while. They are in the store, so that any node can read them, and
//! in sealed parts, so that reading a little costs little.

use std::time::Duration;

use trunkline_config::settings::Limits;
use trunkline_core::{Binding, User, random_id};
use trunkline_proto::RpcError;
use trunkline_store::{Component, Store, now_ms, params};

pub(crate) const TABLES: Component = Component {
    name: "kept_results",
    migrations: &["
        CREATE TABLE kept_results (id TEXT PRIMARY KEY, who TEXT NOT NULL, expires BIGINT NOT NULL,
            size BIGINT NOT NULL);
        CREATE INDEX kept_results_by_user ON kept_results (who, expires);
        CREATE INDEX kept_results_by_expiry ON kept_results (expires);
        CREATE TABLE kept_parts (result TEXT NOT NULL REFERENCES kept_results ON DELETE CASCADE,
            start BIGINT NOT NULL, sealed TEXT NOT NULL, PRIMARY KEY (result, start));"],
};

const PART_BYTES: usize = 128 << 10;
const TIDY_INTERVAL: Duration = Duration::from_secs(60);
const MAX_RESULTS_OF_USER: i64 = 1000;

#[derive(Clone)]
pub(crate) struct Kept(pub Store);

/// A stretch of a kept text.
pub(crate) struct Excerpt<T = String> {
    pub text: T,
    /// Where it starts in the whole, and the length of that.
    pub start: usize,
    pub total: usize,
}

fn number(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

fn binding(id: &str, start: i64) -> Binding {
    Binding::new(&["kept result", id, &start.to_string()])
}

impl Kept {
    /// Gives the text's id, or `None` if it is over the user's whole allowance. Their oldest texts give way.
    pub async fn keep(&self, text: &str, user: &User, limits: &Limits) -> Result<Option<String>, RpcError> {
        const MAKE_ROOM: &str = "DELETE FROM kept_results WHERE id IN (SELECT id FROM (
            SELECT id, sum(size) OVER newer AS bytes, count(*) OVER newer AS results FROM kept_results
            WHERE who = ?1 WINDOW newer AS (ORDER BY expires DESC, id)) AS own WHERE bytes > ?2 OR results >= ?3)";
        let Some(room) = limits.kept_result_bytes.checked_sub(text.len()) else { return Ok(None) };
        let (store, id) = (&self.0, random_id());
        let expires = now_ms().saturating_add(number(limits.kept_result_seconds).saturating_mul(1000));
        store.execute(MAKE_ROOM, params![&user.name, number(room), MAX_RESULTS_OF_USER]).await?;
        let result = params![&id, &user.name, expires, number(text.len())];
        store.execute("INSERT INTO kept_results VALUES (?1, ?2, ?3, ?4)", result).await?;
        let mut start = 0;
        while start < text.len() {
            let end = text.floor_char_boundary(start + PART_BYTES);
            let sealed = store.sealer().seal(&binding(&id, number(start)), Duration::MAX, &&text[start..end]);
            store
                .execute("INSERT INTO kept_parts VALUES (?1, ?2, ?3)", params![&id, number(start), sealed])
                .await?;
            start = end;
        }
        Ok(Some(id))
    }

    /// An excerpt that covers `length` bytes from `offset`, as far as there are any.
    pub async fn read(
        &self,
        id: &str,
        user: &User,
        offset: usize,
        length: usize,
    ) -> Result<Option<Excerpt>, RpcError> {
        const SIZE: &str = "SELECT size FROM kept_results WHERE id = ?1 AND who = ?2 AND expires > ?3";
        const PARTS: &str = "SELECT start, sealed FROM kept_parts WHERE result = ?1 AND start > ?2 AND start <= ?3 ORDER BY start";
        let Some(row) = self.0.query(SIZE, params![id, &user.name, now_ms()]).await?.pop() else {
            return Ok(None);
        };
        let total = row.get::<i64>(0)? as usize;
        let (after, until) = (number(offset) - PART_BYTES as i64, number(offset.saturating_add(length)));
        let mut excerpt = Excerpt { text: String::new(), start: total, total };
        for part in self.0.query(PARTS, params![id, after, until]).await? {
            let (start, sealed) = (part.get(0)?, part.get::<String>(1)?);
            let Ok(text) = self.0.sealer().open::<String>(&binding(id, start), &sealed) else {
                return Ok(None);
            };
            excerpt.start = excerpt.start.min(start as usize);
            excerpt.text += &text;
        }
        // It may have given way between the two queries.
        Ok(Some(excerpt).filter(|excerpt| !excerpt.text.is_empty() || offset >= total))
    }

    pub async fn keep_tidy(self) {
        loop {
            tokio::time::sleep(TIDY_INTERVAL).await;
            // What fails now goes the next time.
            let _ = self.0.execute("DELETE FROM kept_results WHERE expires <= ?1", params![now_ms()]).await;
        }
    }
}
