//! Masking JSON text without building a tree.

use std::borrow::Cow;

use crate::escapes::Escaping;
use crate::masker::{Masker, Search};

/// What to do with the value of a member, by its key.
#[derive(Clone, Copy, PartialEq)]
pub enum Treatment {
    /// Mask the secrets in it, and decide anew for its own members.
    Search,
    /// Mask the secrets in all of it.
    SearchAll,
    /// Put stars in its place.
    Hide,
    /// Leave it, if it is a string.
    Keep,
}

impl Masker {
    /// Masks the strings and numbers of JSON text, which may be cut off anywhere. Whole JSON stays valid.
    pub fn json<'a>(&self, text: &'a str, treat: &dyn Fn(&str) -> Treatment) -> Cow<'a, str> {
        let (bytes, mut out) = (text.as_bytes(), String::new());
        let is_suspect = self.suspects(bytes);
        let (mut at, mut copied, mut treatment) = (0, 0, Treatment::Search);
        // Up to here no key gets a say.
        let mut searched_until = 0;
        while let Some(&byte) = bytes.get(at) {
            let is_opening = matches!(byte, b'{' | b'[');
            if is_opening && treatment != Treatment::Hide {
                if std::mem::replace(&mut treatment, Treatment::Search) == Treatment::SearchAll {
                    searched_until = value_end(bytes, at);
                }
                at += 1;
                continue;
            }
            if byte.is_ascii_whitespace() || matches!(byte, b':' | b',' | b'}' | b']') {
                at += 1;
                continue;
            }
            let end = value_end(bytes, at);
            let masked = match std::mem::replace(&mut treatment, Treatment::Search) {
                Treatment::Hide => Some("\"***\"".into()),
                Treatment::Keep if byte == b'"' => None,
                _ => {
                    if at >= searched_until && text[end..].trim_ascii_start().starts_with(':') {
                        treatment = treat(&key(&text[at..end]));
                    }
                    // Only the last token can have been cut.
                    (is_suspect || end == text.len()).then(|| self.token(text, at, end)).flatten()
                }
            };
            if let Some(masked) = masked {
                out.extend([&text[copied..at], &masked]);
                copied = end;
            }
            at = end;
        }
        if copied == 0 { text.into() } else { (out + &text[copied..]).into() }
    }

    /// The string or number at `start`, as a string with its secrets masked, if it holds any.
    fn token(&self, json: &str, start: usize, end: usize) -> Option<String> {
        let (before, token) = (&json.as_bytes()[..start], &json[start..end]);
        let (text, is_cut) = match token.strip_prefix('"') {
            Some(inside) if string_end(json.as_bytes(), start + 1).is_none() => (inside, true),
            Some(inside) => (&inside[..inside.len() - 1], false),
            None if token.starts_with(char::is_alphabetic) => return None,
            None => (token, false),
        };
        let Cow::Owned(masked) = self.mask(Search { text, before, is_escaped: true, is_cut, is_log: false })
        else {
            return None;
        };
        Some(["\"", &masked, if is_cut { "" } else { "\"" }].concat())
    }
}

fn key(token: &str) -> Cow<'_, str> {
    let inside = token.trim_matches('"');
    let decoded = Escaping::Backslash.decode(inside.as_bytes());
    decoded.map_or(inside.into(), |decoded| String::from_utf8_lossy(&decoded).into_owned().into())
}

/// Where the string whose inside begins at `at` ends, after its quote.
fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
        if bytes[at - 1] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}

/// Where the value that starts at `start` ends, or the text does.
fn value_end(bytes: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0_usize);
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => at = string_end(bytes, at).unwrap_or(bytes.len()),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ if bytes.get(at).is_some_and(|next| !b",}] \t\r\n".contains(next)) => continue,
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    at
}
