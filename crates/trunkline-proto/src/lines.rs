//! Newline-delimited framing, as on stdio.

use bytes::{Buf, Bytes, BytesMut};

use crate::{MessageLimits, Unreadable};

/// How much of each end of an unreadable message is searched for its id.
pub(crate) const SALVAGE_BYTES: usize = 512;
/// The least room that a read is offered.
const READ_SIZE: usize = 16 << 10;
/// A shorter line is copied out, so that a call in progress does not pin the read buffer.
const SHARE_FROM: usize = 32 << 10;

/// Splits a byte stream into lines, in bounded memory.
#[derive(Debug)]
pub struct Lines {
    limits: MessageLimits,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    /// The start of an overlong line whose remainder is being thrown away.
    overlong: Option<Bytes>,
    /// The length of the last long line: the next is often as long, and growing by steps copies it.
    expected: usize,
}

impl Lines {
    /// A splitter that refuses lines over the limit.
    pub fn new(limits: MessageLimits) -> Self {
        Self { limits, buffer: BytesMut::new(), searched: 0, overlong: None, expected: 0 }
    }

    /// The buffer to append received bytes to, with room for a read.
    pub fn buffer(&mut self) -> &mut BytesMut {
        let wanted = if self.buffer.len() >= READ_SIZE { std::mem::take(&mut self.expected) } else { 0 };
        self.buffer.reserve(wanted.max(READ_SIZE));
        &mut self.buffer
    }

    /// Marks the end of the stream, so that a last line needs no line end.
    pub fn finish(&mut self) {
        self.buffer.extend_from_slice(b"\n");
    }

    /// The next whole line that is not blank.
    pub fn next_line(&mut self) -> Option<Result<Bytes, Unreadable>> {
        loop {
            let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.searched..]) else {
                self.discard_overlong();
                self.searched = self.buffer.len();
                return None;
            };
            let line = self.take(self.searched + offset);
            // Also a line that came whole, so that the outcome does not depend on where the stream was cut.
            let is_over = line.strip_suffix(b"\r").unwrap_or(&line).len() > self.limits.max_bytes;
            if let Some(head) = self.overlong.take().or_else(|| is_over.then(|| line.clone())) {
                return Some(Err(Unreadable::salvage(&head, &line, self.limits.too_large())));
            }
            if !line.trim_ascii().is_empty() {
                return Some(Ok(line));
            }
        }
    }

    fn take(&mut self, length: usize) -> Bytes {
        self.searched = 0;
        if length < SHARE_FROM {
            let line = Bytes::copy_from_slice(&self.buffer[..length]);
            self.buffer.advance(length + 1);
            return line;
        }
        self.expected = length + READ_SIZE;
        let line = self.buffer.split_to(length).freeze();
        // The large allocation goes with the line, so that an idle connection holds little.
        self.buffer = BytesMut::from(&self.buffer[1..]);
        line
    }

    fn discard_overlong(&mut self) {
        let length = self.buffer.len();
        if length > self.limits.max_bytes.saturating_add("\r".len()).max(SALVAGE_BYTES)
            && self.overlong.is_none()
        {
            self.overlong = Some(Bytes::copy_from_slice(&self.buffer[..SALVAGE_BYTES]));
        }
        if self.overlong.is_some() && length > SALVAGE_BYTES {
            self.buffer = BytesMut::from(&self.buffer[length - SALVAGE_BYTES..]);
        }
    }
}
