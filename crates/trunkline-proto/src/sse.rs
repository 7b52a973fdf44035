//! Server-sent events, as the HTML standard defines them.

use std::time::Duration;

use bytes::{Bytes, BytesMut};

use crate::{MessageLimits, RpcError};

/// A comment, which keeps idle proxies from closing a stream.
pub const HEARTBEAT: &[u8] = b":\n\n";

/// Frames one line of data as a `message` event.
pub fn event(id: Option<&str>, write_data: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut out = Vec::new();
    if let Some(id) = id {
        out.extend_from_slice(format!("id: {id}\n").as_bytes());
    }
    out.extend_from_slice(b"event: message\ndata: ");
    write_data(&mut out);
    out.extend_from_slice(b"\n\n");
    out.into()
}

/// An event that has data.
#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    /// Its type, unless that is the default, `message`.
    pub name: Option<String>,
    /// Its data lines, joined by line feeds.
    pub data: Bytes,
}

/// Reads events from a stream that may be cut at any byte.
#[derive(Debug, Default)]
pub struct Decoder {
    limits: MessageLimits,
    buffer: BytesMut,
    searched: usize,
    after_carriage_return: bool,
    started: bool,
    name: Option<String>,
    data: Option<BytesMut>,
    pending_id: Option<String>,
    /// The id of the last whole event, to resume after.
    pub last_id: Option<String>,
    /// How long the server asked us to wait before reconnecting.
    pub retry: Option<Duration>,
}

impl Decoder {
    /// A decoder that refuses events over the limit.
    pub fn new(limits: MessageLimits) -> Self {
        Self { limits, ..Self::default() }
    }

    /// Forgets a half-read event, and keeps what is needed to resume.
    pub fn restart(&mut self) {
        *self = Self { last_id: self.last_id.take(), retry: self.retry, ..Self::new(self.limits) };
    }

    /// Adds received bytes.
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// The next whole event that has data.
    pub fn next_event(&mut self) -> Result<Option<Event>, RpcError> {
        while let Some(line) = self.next_line()? {
            if !line.is_empty() {
                self.read_field(line);
                if self.data.as_ref().is_some_and(|data| data.len() > self.limits.max_bytes) {
                    return Err(self.limits.too_large());
                }
                continue;
            }
            self.last_id = self.pending_id.take().or(self.last_id.take()).filter(|id| !id.is_empty());
            let name = self.name.take().filter(|name| name != "message" && !name.is_empty());
            if let Some(data) = self.data.take().filter(|data| !data.trim_ascii().is_empty()) {
                return Ok(Some(Event { name, data: data.freeze() }));
            }
        }
        Ok(None)
    }

    fn next_line(&mut self) -> Result<Option<BytesMut>, RpcError> {
        if !self.buffer.is_empty()
            && std::mem::take(&mut self.after_carriage_return)
            && self.buffer[0] == b'\n'
        {
            let _ = self.buffer.split_to(1);
        }
        let end = memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..]);
        self.searched = end.map_or(self.buffer.len(), |offset| self.searched + offset);
        // Whole or not, so that the outcome does not depend on where the stream was cut.
        if self.searched > self.limits.max_bytes.saturating_add("\u{feff}data: ".len()) {
            return Err(self.limits.too_large());
        }
        if end.is_none() {
            return Ok(None);
        }
        let mut line = self.buffer.split_to(std::mem::take(&mut self.searched));
        self.after_carriage_return = self.buffer.split_to(1)[0] == b'\r';
        if !std::mem::replace(&mut self.started, true) && line.starts_with(b"\xEF\xBB\xBF") {
            line = line.split_off(3);
        }
        Ok(Some(line))
    }

    fn read_field(&mut self, mut line: BytesMut) {
        let colon = memchr::memchr(b':', &line).unwrap_or(line.len());
        let value_start = colon + if line.get(colon + 1) == Some(&b' ') { 2 } else { 1 };
        let value = line.split_off(value_start.min(line.len()));
        let text = || String::from_utf8_lossy(&value).into_owned();
        match (&line[..colon], &mut self.data) {
            (b"data", None) => self.data = Some(value),
            (b"data", Some(data)) => {
                data.extend_from_slice(b"\n");
                data.extend_from_slice(&value);
            }
            (b"event", _) => self.name = Some(text()),
            (b"id", _) if !value.contains(&0) => self.pending_id = Some(text()),
            (b"retry", _) if value.iter().all(u8::is_ascii_digit) => {
                self.retry = text().parse().ok().map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
    }
}
