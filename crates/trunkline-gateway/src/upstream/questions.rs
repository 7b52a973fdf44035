//! A server that has asked a question keeps running until the answer comes, also if it is idle or replaced.
//! It may hold the call, or the key to its state, in memory.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio_util::sync::DropGuard;
use trunkline_core::{Binding, CancellationToken};
use trunkline_proto::Json;

use super::Lease;

/// Past this many, a question does not keep its server.
const MAX_KEPT: usize = 10_000;

/// By server, caller and `requestState`. Several calls may have the same state.
#[derive(Default)]
pub(crate) struct OpenQuestions(Mutex<HashMap<String, Open>>);

struct Open {
    asker: Lease,
    count: usize,
    _stops_timer: DropGuard,
}

fn key(lease: &Lease, client: u64, state: &Json) -> String {
    let state = state.as_str().unwrap_or_default();
    Binding::new(&[lease.server(), &lease.instance.user.name, &client.to_string(), &state]).to_text()
}

impl OpenQuestions {
    pub(super) fn asked(&self, asker: &Lease, client: u64, state: &Json) {
        let (key, answered, mut open) = (key(asker, client, state), CancellationToken::new(), self.0.lock());
        if open.len() >= MAX_KEPT {
            return;
        }
        let count = open.get(&key).map_or(1, |earlier| earlier.count + 1);
        open.insert(
            key.clone(),
            Open { asker: asker.clone(), count, _stops_timer: answered.clone().drop_guard() },
        );
        let (instance, lifetime) = (asker.instance.clone(), asker.limits().state_lifetime);
        tokio::spawn(answered.run_until_cancelled_owned(async move {
            let around = &instance.upstream.around;
            let needless = around.stopping.run_until_cancelled(instance.client_gone());
            let _ = tokio::time::timeout(lifetime, needless).await;
            around.open_questions.0.lock().remove(&key);
        }));
    }

    /// The connection that asked, if it is still open. `present` is the one that would serve a new call.
    pub(super) fn answered(&self, present: &Lease, client: u64, state: &Json) -> Option<Lease> {
        let (key, mut open) = (key(present, client, state), self.0.lock());
        let question = open.get_mut(&key)?;
        question.count -= 1;
        let asker = if question.count > 0 { question.asker.clone() } else { open.remove(&key)?.asker };
        Some(asker).filter(|asker| !asker.connection.is_closed())
    }
}
