//! The record of a call that goes on as a task.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use trunkline_proto::Reply;
use trunkline_secrets::Masker;

use super::{Audit, End, Outcome, Recorded};

/// In the [`Context::extensions`](trunkline_core::Context) of a recorded call that may become a task.
pub struct TaskRecord {
    audit: Arc<Audit>,
    masker: Arc<Masker>,
    call: Recorded,
    began: Instant,
    has_ended: Mutex<bool>,
}

impl TaskRecord {
    pub(crate) fn new(audit: Arc<Audit>, masker: Arc<Masker>, call: Recorded, began: Instant) -> Self {
        Self { audit, masker, call, began, has_ended: false.into() }
    }

    /// Records what the call, or later its task, gave. The first outcome other than `task` stands.
    pub fn end(&self, reply: &Reply) {
        let (outcome, mut has_ended) = (Outcome::of(reply), self.has_ended.lock());
        if !*has_ended {
            *has_ended = outcome != Outcome::Task;
            self.audit.end(self.call, &End::of(reply, outcome, self.began, &self.masker));
        }
    }
}
