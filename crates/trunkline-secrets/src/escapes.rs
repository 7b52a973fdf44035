//! Taking escapes out of a text, and finding the way back to it.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

/// A kind of escape.
#[derive(Clone, Copy)]
pub enum Escaping {
    /// As in JSON and in most languages' strings.
    Backslash,
    Percent,
    /// Base64 is often broken into lines.
    LineBreaks,
}

/// Where an escape stands, and the bytes that it means.
struct Escape {
    range: Range<usize>,
    bytes: [u8; 4],
    length: usize,
}

/// Whether no usual encoder escapes this byte.
pub fn is_never_escaped(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

/// Whether `text` escapes such a byte all the same, or the colon of a marker.
pub fn has_needless_escape(text: &[u8]) -> bool {
    static UNICODE: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\\u00"));
    let byte_at = |at: usize| hex(text, at, 2).map(|byte| byte as u8);
    // Encoded twice, `%41` is `%2541`.
    let percent = |at: usize| byte_at(if byte_at(at + 1) == Some(b'%') { at + 3 } else { at + 1 });
    memchr::memchr_iter(b'%', text).filter_map(percent).any(is_never_escaped)
        || (UNICODE.find_iter(text).filter_map(|at| byte_at(at + 4)))
            .any(|byte| is_never_escaped(byte) || byte == b':')
}

fn hex(text: &[u8], at: usize, digits: usize) -> Option<u32> {
    let mut digits = text.get(at..at + digits)?.iter().map(|digit| char::from(*digit).to_digit(16));
    digits.try_fold(0, |number, digit| Some(number * 16 + digit?))
}

impl Escaping {
    /// `text` without this kind of escape, if it has any.
    pub fn decode(self, text: &[u8]) -> Option<Vec<u8>> {
        let (mut decoded, mut copied) = (Vec::new(), 0);
        for escape in self.escapes(text) {
            decoded.extend_from_slice(&text[copied..escape.range.start]);
            decoded.extend_from_slice(&escape.bytes[..escape.length]);
            copied = escape.range.end;
        }
        (copied > 0).then(|| {
            decoded.extend_from_slice(&text[copied..]);
            decoded
        })
    }

    /// Turns ranges of the decoded text into those of `text` that they came from.
    pub fn trace_back<'a>(self, text: &[u8], ranges: impl Iterator<Item = &'a mut Range<usize>>) {
        let mut edges: Vec<_> = ranges.flat_map(|it| [(&mut it.start, true), (&mut it.end, false)]).collect();
        edges.sort_by_key(|(at, is_start)| (**at, *is_start));
        let (mut escapes, mut saved) = (self.escapes(text).peekable(), 0);
        for (at, is_start) in edges {
            // A line break at a range's edge stays outside it.
            let is_before = |escape: &Escape, saved: usize| match is_start {
                true => escape.range.start - saved + escape.length <= *at,
                false => escape.range.start - saved < *at,
            };
            while let Some(escape) = escapes.next_if(|escape| is_before(escape, saved)) {
                saved += escape.range.len() - escape.length;
            }
            *at += saved;
        }
    }

    fn escapes(self, text: &[u8]) -> impl Iterator<Item = Escape> {
        let mut at = 0;
        std::iter::from_fn(move || {
            loop {
                at += match self {
                    Self::Backslash => memchr::memchr(b'\\', &text[at..]),
                    Self::Percent => memchr::memchr(b'%', &text[at..]),
                    Self::LineBreaks => memchr::memchr2(b'\r', b'\n', &text[at..]),
                }?;
                let escape = self.escape_at(text, at);
                at = escape.as_ref().map_or(at + 1, |escape| escape.range.end);
                if escape.is_some() {
                    return escape;
                }
            }
        })
    }

    fn escape_at(self, text: &[u8], at: usize) -> Option<Escape> {
        let mut bytes = [0; 4];
        let (width, length) = match self {
            Self::Backslash => {
                let (meant, width) = after_backslash(text, at)?;
                (width, meant.encode_utf8(&mut bytes).len())
            }
            Self::Percent => {
                bytes[0] = hex(text, at + 1, 2)? as u8;
                (3, 1)
            }
            Self::LineBreaks => (1, 0),
        };
        Some(Escape { range: at..at + width, bytes, length })
    }
}

/// The character that the escape at `at` means, and the escape's width.
fn after_backslash(text: &[u8], at: usize) -> Option<(char, usize)> {
    let unit =
        |at: usize| hex(text, at + 2, 4).filter(|_| text[at..].starts_with(b"\\u")).map(|it| it as u16);
    let meant = match *text.get(at + 1)? {
        b'u' => {
            let units = [unit(at)?, unit(at + 6).unwrap_or_default()];
            let meant = char::decode_utf16(units).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
            return Some((meant, 6 * meant.len_utf16()));
        }
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'b' => '\x08',
        b'f' => '\x0c',
        sign if sign.is_ascii_punctuation() => sign.into(),
        _ => return None,
    };
    Some((meant, 2))
}
