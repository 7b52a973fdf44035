//! Which batches hold a user, tool, server, outcome or minute. A query brings this up to date.

use std::collections::{BTreeMap, BTreeSet};

use trunkline_proto::Json;
use trunkline_store::{Result, Store, params};

use super::record::{self, Outcome};

const PAGE: i64 = 256;
pub const MINUTE_MS: i64 = 60_000;

pub fn term(kind: &str, value: &str) -> String {
    format!("{kind}:{value}")
}

pub fn outcome_term(outcome: Outcome) -> String {
    term("outcome", Json::of(&outcome).text())
}

/// Indexes the batches up to `head` that no query has seen yet, in commits short enough to delay no call.
pub async fn catch_up(store: &Store, head: i64) -> Result<()> {
    loop {
        let select =
            "SELECT id, records FROM audit WHERE id > (SELECT through FROM audit_indexed) AND id <= ?1
                      ORDER BY id LIMIT ?2";
        let rows = store.query(select, params![head, PAGE]).await?;
        let Some(through) = rows.last().map(|row| row.get::<i64>(0)).transpose()? else { return Ok(()) };
        let (mut terms, mut minutes) = (BTreeSet::new(), BTreeMap::new());
        for row in rows {
            let (id, records): (i64, String) = (row.get(0)?, row.get(1)?);
            for call in record::starts(&records) {
                let named = [("user", &call.user), ("tool", &call.tool), ("server", &call.server)];
                terms.extend(named.map(|(kind, value)| (term(kind, value), id)));
                minutes.entry(call.time / MINUTE_MS).or_insert((id, id)).1 = id;
            }
            terms.extend(record::ends(id, &records).map(|end| (outcome_term(end.outcome), end.started)));
            tokio::task::yield_now().await;
        }
        let write = store.transaction(move |tx| {
            for (term, batch) in terms {
                tx.execute(
                    "INSERT INTO audit_terms VALUES (?1, ?2) ON CONFLICT DO NOTHING",
                    params![term, batch],
                )?;
            }
            let span = "INSERT INTO audit_minutes VALUES (?1, ?2, ?3)
                        ON CONFLICT (minute) DO UPDATE SET first = min(first, ?2), last = max(last, ?3)";
            for (minute, (first, last)) in minutes {
                tx.execute(span, params![minute, first, last])?;
            }
            tx.execute("UPDATE audit_indexed SET through = max(through, ?1)", params![through])
        });
        write.await?;
    }
}
