use std::collections::VecDeque;

use parking_lot::Mutex;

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
