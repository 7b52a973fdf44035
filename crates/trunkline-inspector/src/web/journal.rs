//! The latest messages, each request beside its reply.

use std::collections::VecDeque;
use std::time::Instant;

use serde::Serialize;
use trunkline_secrets::{Masker, Treatment};

const MAX_ENTRIES: usize = 2000;
const MAX_BYTES: usize = 16 << 20;

/// Which side of the gateway a message is on.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Client,
    Server,
}

/// What an entry is, and how far it has come.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Waiting,
    Ok,
    Error,
    Cancelled,
    Notice,
    Noise,
}

/// The start of a message's text, and the size of the whole.
#[derive(Clone, Serialize)]
pub struct Body {
    pub text: String,
    pub bytes: usize,
    pub cut: bool,
}

impl Body {
    /// `text` is JSON, unless the server has written something else.
    pub fn new(text: &str, limit: usize, masker: &Masker) -> Self {
        let kept = &text[..text.floor_char_boundary(limit)];
        let (bytes, cut) = (text.len(), kept.len() < text.len());
        let masked = match text.starts_with('{') {
            true => masker.json(kept, &|_| Treatment::Search),
            false => masker.log(kept, cut),
        };
        Self { text: masked.into(), bytes, cut }
    }
}

/// A message that is no reply.
#[derive(Clone, Serialize)]
pub struct Opening {
    pub side: Side,
    pub peer: String,
    /// Whether the gateway sent it.
    pub sent: bool,
    pub method: String,
    pub subject: Option<String>,
    pub message: Body,
}

#[derive(Clone, Serialize)]
pub struct Entry {
    id: u64,
    /// The journal's version when this entry last changed.
    version: u64,
    time: String,
    #[serde(skip)]
    began: Instant,
    #[serde(flatten)]
    opening: Opening,
    status: Status,
    reply: Option<Body>,
    milliseconds: Option<f64>,
}

impl Entry {
    fn size(&self) -> usize {
        self.opening.message.text.len() + self.reply.as_ref().map_or(0, |reply| reply.text.len())
    }
}

#[derive(Default)]
pub struct Journal {
    entries: VecDeque<Entry>,
    bytes: usize,
    version: u64,
}

impl Journal {
    /// Adds an entry, and gives its id.
    pub fn open(&mut self, opening: Opening, status: Status) -> u64 {
        self.version += 1;
        let (id, time, began) = (self.version, trunkline_core::timestamp(), Instant::now());
        let entry = Entry { id, version: id, time, began, opening, status, reply: None, milliseconds: None };
        self.bytes += entry.size();
        self.entries.push_back(entry);
        self.trim();
        id
    }

    /// Ends a waiting entry, unless it has been dropped meanwhile.
    pub fn close(&mut self, id: u64, status: Status, reply: Option<Body>) {
        let Ok(index) = self.entries.binary_search_by_key(&id, |entry| entry.id) else { return };
        self.version += 1;
        self.bytes += reply.as_ref().map_or(0, |reply| reply.text.len());
        let entry = &mut self.entries[index];
        (entry.version, entry.status, entry.reply) = (self.version, status, reply);
        entry.milliseconds = Some(entry.began.elapsed().as_secs_f64() * 1000.0);
        self.trim();
    }

    /// The present version, and the entries that have changed since an earlier one.
    pub fn since(&self, version: u64) -> (u64, Vec<Entry>) {
        // A version from the future is of a process before this one.
        let version = if version > self.version { 0 } else { version };
        (self.version, self.entries.iter().filter(|entry| entry.version > version).cloned().collect())
    }

    fn trim(&mut self) {
        while self.entries.len() > MAX_ENTRIES || self.bytes > MAX_BYTES {
            self.bytes -= self.entries.pop_front().map_or(self.bytes, |entry| entry.size());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opening(text: &str, limit: usize) -> Opening {
        let (peer, method, subject) = Default::default();
        Opening {
            side: Side::Server,
            peer,
            sent: true,
            method,
            subject,
            message: Body::new(text, limit, &Masker::default()),
        }
    }

    #[test]
    fn a_reply_brings_its_entry_up_again_and_old_entries_go() {
        let mut journal = Journal::default();
        let first = journal.open(opening("a", 9), Status::Waiting);
        let seen = journal.open(opening("b", 9), Status::Notice);
        journal.close(first, Status::Ok, None);
        assert_eq!(journal.since(seen).1.iter().map(|entry| entry.id).collect::<Vec<_>>(), [first]);

        let large = "x".repeat(1 << 20);
        (0..20).for_each(|_| _ = journal.open(opening(&large, usize::MAX), Status::Notice));
        assert_eq!(journal.since(0).1.len(), 16);
    }

    #[test]
    fn no_part_of_a_secret_survives_a_cut() {
        let masker = Masker::new([trunkline_secrets::Secret::new("K", "hunter2-x")]);
        let body = Body::new(r#"{"a":"hunter2-x","b":"hunter2-x"}"#, 28, &masker);
        assert_eq!(body.text, r#"{"a":"[trunkline:masked:K]","b":"[trunkline:masked:K]"#);
    }
}
