//! Calls that wait for `trunkline approve`. They wait in the store, so any process can answer.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use trunkline_core::{Binding, User, fired, random_id};
use trunkline_proto::{Fault, Json, RpcError};
use trunkline_store::{Error, Heard, Row, now_ms, params};

use super::{Approvals, Ask, from_now, webhook};
use crate::FOR_ADMINISTRATORS;
use crate::text::Fit;

const TOPIC: &str = "approvals";
/// A waiting call renews its row, so that one whose process has died is soon gone from the list.
const ALIVE_SECONDS: u64 = 10;
const RENEW_EVERY: Duration = Duration::from_secs(2);
const MAX_LISTED: i64 = 1000;

/// A call that waits for approval.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    /// What `trunkline approve` takes.
    pub id: String,
    /// Who made the call.
    pub user: String,
    /// The tool, prompt or resource.
    pub tool: String,
    /// Exactly as they were sent.
    pub arguments: Json,
    /// The rule that asks.
    pub rule: String,
    /// The rule's reason.
    pub reason: Option<String>,
    /// Who may approve. If nobody is named, any administrator.
    pub approvers: Option<Vec<String>>,
    /// When it stops waiting, in milliseconds since 1970.
    pub expires: i64,
}

impl Waiting {
    /// The store's owner can change anything in it, and so is not kept from approving.
    fn is_for(&self, user: &User) -> bool {
        let is_owner = user.is_admin && user.name == User::local().name;
        match &self.approvers {
            Some(names) => {
                is_owner
                    || (user.name != self.user
                        && names.iter().any(|name| Fit::of_user(name, user) == Fit::Yes))
            }
            None => user.is_admin,
        }
    }
}

/// Arguments may hold secrets, so a row is sealed.
fn binding(id: &str) -> Binding {
    Binding::new(&["waiting call", id])
}

impl Approvals {
    /// Who approved the call, or why it is not approved.
    pub(super) async fn wait(
        &self,
        ask: &Ask<'_>,
        arguments: Json,
    ) -> Result<Result<String, String>, RpcError> {
        let Ask { rule, target, cx, settings } = ask;
        let call = Waiting {
            id: random_id()[..12].into(),
            user: cx.user.name.clone(),
            tool: target.name.clone(),
            arguments,
            rule: rule.label.clone(),
            reason: rule.settings.reason.clone(),
            approvers: rule.settings.approvers.as_ref().map(|names| names.as_slice().into()),
            expires: from_now(settings.timeout_seconds),
        };
        self.enqueue(&call, settings.max_waiting).await?;
        tracing::warn!("{:?} of {:?} waits for `trunkline approve {}`", call.tool, call.user, call.id);
        if let Some(url) = &settings.webhook {
            webhook::announce(&url.0, &call);
        }
        let cancelled = || {
            let why =
                "its client or a shutdown cancelled the call while it waited for approval, so it did not run";
            Err(RpcError::fault(Fault::Cancelled, why))
        };
        let outcome = tokio::select! {
            biased;
            () = cx.cancel.cancelled() => cancelled(),
            () = fired(cx.client.as_ref().map(|client| &client.closed)) => cancelled(),
            () = fired(cx.user.revoked.as_ref()) => Ok(Err("its caller's credential has ended".into())),
            () = tokio::time::sleep(Duration::from_secs(settings.timeout_seconds)) => Ok(Err(format!(
                "nobody ran `trunkline approve` within `approval.timeoutSeconds` ({})", settings.timeout_seconds
            ))),
            verdict = self.verdict(&call.id) => verdict,
        };
        // Should this fail, the row lapses, and nobody is left to act on it.
        let _ = self.store.execute("DELETE FROM approvals WHERE id = ?1", params![&call.id]).await;
        outcome
    }

    async fn enqueue(&self, call: &Waiting, most: usize) -> Result<(), RpcError> {
        let sealed = self.store.sealer().seal(&binding(&call.id), Duration::MAX, call);
        let (id, user) = (call.id.clone(), call.user.clone());
        let insert = self.store.transaction(move |tx| {
            tx.execute("DELETE FROM approvals WHERE alive_until < ?1", params![now_ms() - 60_000])?;
            let count = "SELECT count(*) FROM approvals WHERE who = ?1 AND alive_until > ?2";
            if tx.query(count, params![&user, now_ms()])?[0].get::<i64>(0)? as usize >= most {
                return Err(RpcError::busy(format_args!(
                    "{most} of your calls wait for approval, which is `approval.maxWaiting`"
                )));
            }
            let insert = "INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, ?5, NULL, NULL)";
            tx.execute(insert, params![id, user, now_ms(), from_now(ALIVE_SECONDS), sealed])?;
            Ok(())
        });
        insert.await
    }

    /// A call goes on waiting while the store is away.
    async fn verdict(&self, id: &str) -> Result<Result<String, String>, RpcError> {
        // Only on a shared store do other processes' notices reach us.
        let poll = Duration::from_millis(if self.store.is_shared() { 1000 } else { 100 });
        let (mut notices, mut renewed) = (self.store.hear(TOPIC), Instant::now());
        loop {
            match self.look(id, &mut renewed).await {
                Ok(Some(verdict)) => return Ok(verdict),
                Ok(None) | Err(Error::Away(_)) => {}
                Err(error) => return Err(error.into()),
            }
            let news = async { while matches!(notices.next().await, Heard::Text(other) if *other != *id) {} };
            let _ = tokio::time::timeout(poll, news).await;
        }
    }

    async fn look(&self, id: &str, renewed: &mut Instant) -> Result<Option<Result<String, String>>, Error> {
        if renewed.elapsed() > RENEW_EVERY {
            let renew = "UPDATE approvals SET alive_until = ?2 WHERE id = ?1";
            self.store.execute(renew, params![id, from_now(ALIVE_SECONDS)]).await?;
            *renewed = Instant::now();
        }
        let select = "SELECT approved, decided_by FROM approvals WHERE id = ?1";
        let Some(row) = self.store.query(select, params![id]).await?.pop() else {
            return Ok(Some(Err("its place in the queue has lapsed".into())));
        };
        let decision = row.get::<Option<bool>>(0)?.zip(row.get::<Option<String>>(1)?);
        Ok(decision.map(|(approved, by)| if approved { Ok(by) } else { Err(format!("{by} declined")) }))
    }

    /// The waiting calls that `user` may see, oldest first.
    pub async fn waiting(&self, user: &User) -> Result<Vec<Waiting>, RpcError> {
        let select = "SELECT id, call FROM approvals WHERE approved IS NULL AND alive_until > ?1 ORDER BY time LIMIT ?2";
        let rows = self.store.query(select, params![now_ms(), MAX_LISTED]).await?;
        Ok(rows
            .iter()
            .filter_map(|row| self.unseal(row))
            .filter(|call| user.is_admin || call.is_for(user))
            .collect())
    }

    pub async fn decide(&self, id: &str, approved: bool, user: &User) -> Result<Waiting, RpcError> {
        let gone = || {
            RpcError::invalid_params(format_args!(
                "no call {id} is waiting: it has been answered, given up or timed out"
            ))
        };
        let rows = self.store.query("SELECT id, call FROM approvals WHERE id = ?1", params![id]).await?;
        let call = rows.first().and_then(|row| self.unseal(row)).ok_or_else(gone)?;
        // Any administrator may stop a call.
        if !(call.is_for(user) || (user.is_admin && !approved)) {
            let who = call.approvers.map_or_else(
                || FOR_ADMINISTRATORS.into(),
                |names| format!("for {} only, and not for its caller", names.join(" or ")),
            );
            return Err(RpcError::denied(format_args!("answering call {id} is {who}")));
        }
        let update = "UPDATE approvals SET approved = ?2, decided_by = ?3 WHERE id = ?1 AND approved IS NULL AND alive_until > ?4";
        let changed = self.store.execute(update, params![id, approved, &user.name, now_ms()]).await?;
        if changed == 0 {
            return Err(gone());
        }
        // A call that misses the notice polls.
        let _ = self.store.announce(TOPIC, id).await;
        Ok(call)
    }

    fn unseal(&self, row: &Row) -> Option<Waiting> {
        self.store.sealer().open(&binding(&row.get::<String>(0).ok()?), &row.get::<String>(1).ok()?).ok()
    }
}
