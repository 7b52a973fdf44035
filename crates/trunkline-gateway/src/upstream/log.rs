use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use trunkline_core::connect::Tap;
use trunkline_proto::{Message, RpcError};

use super::Upstream;

const KEPT_LINES: usize = 1000;

/// The latest lines from and about a server, numbered so that a reader can follow.
#[derive(Default)]
pub(crate) struct Log(Mutex<VecDeque<(u64, String)>>);

impl Log {
    pub fn add(&self, line: String) {
        let mut lines = self.0.lock();
        let number = lines.back().map_or(1, |(last, _)| last + 1);
        lines.push_back((number, line));
        if lines.len() > KEPT_LINES {
            lines.pop_front();
        }
    }

    /// The lines after number `seen`, and the last one's number. After a reload the numbers start again.
    pub fn after(&self, seen: u64) -> (Vec<String>, u64) {
        let lines = self.0.lock();
        let last = lines.back().map_or(0, |(last, _)| *last);
        let fresh = lines.iter().filter(|(number, _)| *number > seen || seen > last);
        (fresh.map(|(_, line)| line.clone()).collect(), last)
    }
}

/// Takes what one copy of a server says outside the protocol.
pub(super) struct Recorder {
    pub upstream: Arc<Upstream>,
    /// The user's own values in this copy's environment.
    pub secrets: Vec<String>,
    pub further: Option<Arc<dyn Tap>>,
}

impl Recorder {
    pub fn redact(&self, text: &str) -> String {
        self.upstream.around.redact(text, &self.secrets)
    }

    pub fn stderr(&self, line: &str) {
        let line = self.redact(line);
        tracing::debug!(server = self.upstream.name(), "{line}");
        self.upstream.log.add(line);
    }
}

impl Tap for Recorder {
    fn message(&self, sent: bool, message: &Message) {
        self.further.iter().for_each(|tap| tap.message(sent, message));
    }

    fn noise(&self, text: &str, cause: &RpcError) {
        let text = self.redact(text);
        self.further.iter().for_each(|tap| tap.noise(&text, cause));
        self.upstream.warn(format_args!("skipped output that is not MCP: {text:?} ({cause})"));
    }
}
