//! A call with a question is between two requests, and would be lost with its node. So a draining node waits.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use trunkline_core::Binding;

/// A question older than this no longer holds up a drain.
const WORTH_WAITING: Duration = Duration::from_secs(30);
const MAX_REMEMBERED: usize = 65_536;

/// When each `requestState` that has not come back was given out.
#[derive(Default)]
pub struct OpenQuestions(Mutex<HashMap<String, Instant>>);

impl OpenQuestions {
    /// A server has asked, with this `requestState`.
    pub fn asked(&self, state: &str) {
        let mut open = self.0.lock();
        if open.len() == open.capacity() {
            open.retain(|_, asked| asked.elapsed() < WORTH_WAITING);
        }
        if open.len() < MAX_REMEMBERED {
            open.insert(Binding::new(&[state]).to_text(), Instant::now());
        }
    }

    /// The round that brought this `requestState` back has ended.
    pub fn answered(&self, state: &str) {
        self.0.lock().remove(&Binding::new(&[state]).to_text());
    }

    pub(crate) fn are_open(&self) -> bool {
        self.0.lock().values().any(|asked| asked.elapsed() < WORTH_WAITING)
    }
}
