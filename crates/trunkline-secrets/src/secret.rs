//! One secret, and the ways in which it can be written.

use std::fmt;

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};

use crate::escapes::is_never_escaped;

/// How the text that takes a secret's place begins. The secret's name and `]` follow.
pub const MARKER: &str = "[trunkline:masked:";

/// A shorter value occurs in ordinary text.
const SHORTEST_DISTINCT: usize = 8;
/// A shorter run of only letters or only digits may be a word or a number.
const SHORTEST_DISTINCT_WORD: usize = 16;
/// Base64 of this length is found also where a line break has split it.
const SHORTEST_WRAPPED: usize = 24;
const MAX_NAME_CHARS: usize = 64;

/// A value to keep from others, and what to call it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    name: String,
    value: String,
    is_distinct: bool,
}

/// One way to write a secret, before any escaping.
pub(crate) struct Spelling {
    pub text: String,
    /// However it is escaped, one of these parts stands in the result as it is.
    pub anchors: Vec<String>,
}

impl Secret {
    /// A secret that is masked anywhere or, if it is a short or plain word, beside its name.
    pub fn new(name: &str, value: impl Into<String>) -> Self {
        let value: String = value.into();
        let is_word = value.chars().skip(1).all(char::is_lowercase) && value.starts_with(char::is_alphabetic)
            || value.chars().all(char::is_uppercase)
            || value.chars().all(char::is_numeric);
        let is_distinct = value.len() >= if is_word { SHORTEST_DISTINCT_WORD } else { SHORTEST_DISTINCT };
        Self { is_distinct, ..Self::anywhere(name, value) }
    }

    /// A secret that is masked anywhere, however short or plain it is.
    pub fn anywhere(name: &str, value: impl Into<String>) -> Self {
        // The marker must need no escaping in JSON or a terminal.
        let safe = |c: char| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' };
        let name: String = name.trim_start_matches('-').chars().map(safe).take(MAX_NAME_CHARS).collect();
        Self {
            name: if name.is_empty() { "secret".into() } else { name },
            value: value.into(),
            is_distinct: true,
        }
    }

    /// The marker itself, for finding text that has been masked.
    pub fn marker() -> Self {
        Self::anywhere("marker", MARKER)
    }

    /// What the marker calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The secret itself.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// Whether it is masked anywhere, and not only beside its name.
    pub fn is_distinct(&self) -> bool {
        self.is_distinct
    }

    pub(crate) fn spellings(&self) -> Vec<Spelling> {
        let literal = |text: String| Spelling { anchors: vec![anchor(&text)], text };
        let mut all = vec![literal(self.value.clone())];
        if self.value == MARKER {
            // Its longest plain part is this program's name, which is too common.
            all[0].anchors =
                [":", "%3A", "%3a", "%253A"].map(|colon| format!("trunkline{colon}masked")).into();
        }
        // A form writes a space as a plus.
        all.extend(self.value.contains(' ').then(|| literal(self.value.replace(' ', "+"))));
        if self.is_distinct && self.value.len() >= SHORTEST_DISTINCT {
            all.extend(self.in_base64().into_iter().map(|text| {
                let (first, second) = text.split_at(text.len() / 2);
                let parts = if text.len() >= SHORTEST_WRAPPED { vec![first, second] } else { vec![&*text] };
                Spelling { anchors: parts.into_iter().map(anchor).collect(), text }
            }));
        }
        all
    }

    /// The characters that it alone decides, at each of the three offsets that it can have in longer data.
    fn in_base64(&self) -> Vec<String> {
        let mut all = Vec::new();
        for offset in 0..3_usize {
            let shifted = [&[0; 2][..offset], self.value.as_bytes()].concat();
            let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
            let alphabets = [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD];
            all.extend(alphabets.map(|alphabet| alphabet.encode(&shifted)[own.clone()].to_owned()));
        }
        all.dedup();
        all
    }
}

fn anchor(text: &str) -> String {
    let runs = text.split(|c| !u8::try_from(c).is_ok_and(is_never_escaped));
    runs.max_by_key(|run| run.len()).unwrap_or_default().into()
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MARKER}{}]", self.name)
    }
}
