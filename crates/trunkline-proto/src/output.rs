//! Where messages are written.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::Json;

/// Copying a shorter value costs less than the system call that sends it by itself.
const SHARE_FROM: usize = 256 << 10;

/// Takes the text of messages: a `Vec<u8>`, or [`Pieces`].
pub trait Output {
    /// The end of the text, to append to.
    fn end(&mut self) -> &mut Vec<u8>;

    /// Appends a value.
    #[inline]
    fn put(&mut self, value: &Json) {
        self.end().extend_from_slice(value.as_bytes());
    }

    /// Makes room for about this many bytes.
    #[inline]
    fn expect(&mut self, bytes: usize) {
        self.end().reserve(bytes);
    }
}

impl Output for Vec<u8> {
    #[inline]
    fn end(&mut self) -> &mut Vec<u8> {
        self
    }
}

/// Text that holds its long values by reference, so that they go to the system without being copied.
/// Iterating takes the pieces in order, and none is empty.
#[derive(Clone, Debug, Default)]
pub struct Pieces {
    done: VecDeque<Bytes>,
    done_bytes: usize,
    end: Vec<u8>,
}

impl Pieces {
    /// How many bytes are left.
    #[inline]
    pub fn len(&self) -> usize {
        self.done_bytes + self.end.len()
    }

    /// Whether nothing is left.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes the next piece, unless that is the [end](Output::end), whose allocation a writer may want to keep.
    #[inline]
    pub fn next_before_end(&mut self) -> Option<Bytes> {
        self.done.pop_front().inspect(|piece| self.done_bytes -= piece.len())
    }

    #[cold]
    fn share(&mut self, value: &Json) {
        let pieces = [std::mem::take(&mut self.end).into(), value.source().clone()];
        self.done_bytes += pieces.iter().map(Bytes::len).sum::<usize>();
        self.done.extend(pieces.into_iter().filter(|piece| !piece.is_empty()));
    }
}

impl Output for Pieces {
    #[inline]
    fn end(&mut self) -> &mut Vec<u8> {
        &mut self.end
    }

    #[inline]
    fn put(&mut self, value: &Json) {
        if value.as_bytes().len() < SHARE_FROM { self.end.put(value) } else { self.share(value) }
    }

    #[inline]
    fn expect(&mut self, bytes: usize) {
        if bytes < SHARE_FROM {
            self.end.reserve(bytes);
        }
    }
}

impl Iterator for Pieces {
    type Item = Bytes;

    #[inline]
    fn next(&mut self) -> Option<Bytes> {
        self.next_before_end()
            .or_else(|| (!self.end.is_empty()).then(|| std::mem::take(&mut self.end).into()))
    }
}

impl From<Bytes> for Pieces {
    fn from(whole: Bytes) -> Self {
        let done_bytes = whole.len();
        Self { done: (done_bytes > 0).then_some(whole).into_iter().collect(), done_bytes, end: Vec::new() }
    }
}
