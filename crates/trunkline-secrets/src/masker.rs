//! Finding known secrets in a text, and putting markers in their place.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use crate::escapes::{Escaping, has_needless_escape};
use crate::needles::Needles;
use crate::secret::{MARKER, Secret, Spelling};

/// The layers of escaping that are taken off in turn. JSON within a JSON string is the most usual.
const LAYERS: [Escaping; 7] = {
    use Escaping::{Backslash, LineBreaks, Percent};
    [Backslash, Backslash, Backslash, Percent, Backslash, Percent, LineBreaks]
};
/// Less of a secret that was cut tells nothing.
const SHORTEST_BEGINNING: usize = 4;
/// The most bytes that the usual layers make of one.
const WIDEST_ESCAPE: usize = 9;
/// How far before a value its name is looked for.
const NAME_DISTANCE: usize = 128;
/// What may stand between a name and its value, beside punctuation.
const FILLERS: [&str; 5] = ["value", "is", "bearer", "basic", "token"];

/// Masks some secrets: as they are, with JSON's or percent escapes, and in Base64.
#[derive(Default)]
pub struct Masker {
    secrets: Vec<Secret>,
    /// A text that has none of these, and no needless escape, holds no secret.
    anchors: Option<Needles>,
    /// Each spelling, and the index of its secret. Most maskers never need them.
    spellings: OnceLock<(Needles, Vec<usize>)>,
}

/// A text to search, and how.
#[derive(Clone, Copy, Default)]
pub(crate) struct Search<'a> {
    pub text: &'a str,
    /// What stands before the text, where a secret's name may be.
    pub before: &'a [u8],
    /// It is the inside of a JSON string, so only its decoded form counts.
    pub is_escaped: bool,
    /// Its end was cut off, perhaps within a secret.
    pub is_cut: bool,
    /// A short or plain secret counts wherever it is a whole word.
    pub is_log: bool,
}

struct Hit {
    range: Range<usize>,
    secret: usize,
}

impl Masker {
    /// A masker for `secrets`. Of two with one value, the first gives the marker its name.
    pub fn new(secrets: impl IntoIterator<Item = Secret>) -> Self {
        let secrets: Vec<_> = secrets.into_iter().filter(|secret| !secret.value().is_empty()).collect();
        let mut anchors: Vec<_> =
            secrets.iter().flat_map(Secret::spellings).flat_map(|it| it.anchors).collect();
        anchors.sort();
        anchors.dedup();
        let anchors = (!secrets.is_empty()).then(|| Needles::new(anchors.iter()));
        Self { secrets, anchors, spellings: OnceLock::new() }
    }

    /// What it masks.
    pub fn secrets(&self) -> &[Secret] {
        &self.secrets
    }

    /// A quick look. `false` means that `text` holds no secret.
    pub fn suspects(&self, text: &[u8]) -> bool {
        self.anchors.as_ref().is_some_and(|anchors| anchors.occur_in(text) || has_needless_escape(text))
    }

    /// `text` with a marker for each secret.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.mask(Search { text, ..Search::default() })
    }

    /// As [`Self::text`], for a text whose end was cut off.
    pub fn cut_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.mask(Search { text, is_cut: true, ..Search::default() })
    }

    /// As [`Self::text`], for a log or an error of ours. Nobody writes that back to a file, so a short or
    /// plain secret is masked without its name too.
    pub fn log<'a>(&self, text: &'a str, is_cut: bool) -> Cow<'a, str> {
        self.mask(Search { text, is_cut, is_log: true, ..Search::default() })
    }

    /// The secrets that `text` holds, each once.
    pub fn found_in(&self, text: &str) -> Vec<&Secret> {
        let mut found: Vec<_> =
            self.hits(Search { text, ..Search::default() }).iter().map(|hit| hit.secret).collect();
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|index| &self.secrets[index]).collect()
    }

    pub(crate) fn mask<'a>(&self, search: Search<'a>) -> Cow<'a, str> {
        let (text, mut hits) = (search.text, self.hits(search));
        if hits.is_empty() {
            return text.into();
        }
        hits.sort_by_key(|hit| (hit.range.start, std::cmp::Reverse(hit.range.end), hit.secret));
        let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
        for Hit { range, secret } in hits {
            // Secrets that overlap share the first one's marker.
            if range.start >= copied {
                let kept = &text[copied..text.floor_char_boundary(range.start)];
                masked.extend([kept, MARKER, self.secrets[secret].name(), "]"]);
            }
            copied = copied.max(text.ceil_char_boundary(range.end));
        }
        (masked + &text[copied..]).into()
    }

    fn hits(&self, search: Search) -> Vec<Hit> {
        let text = search.text.as_bytes();
        let mut hits = Vec::new();
        if self.suspects(text) {
            let find = |decoded: &[u8]| self.whole_secrets(decoded, search);
            hits = through_layers(text, &LAYERS, search.is_escaped, &find);
        }
        if search.is_cut && !self.secrets.is_empty() {
            hits.extend(self.beginning_at_end(text));
        }
        hits
    }

    fn spellings(&self) -> &(Needles, Vec<usize>) {
        self.spellings.get_or_init(|| {
            let numbered = self.secrets.iter().enumerate();
            let (owners, spellings): (Vec<_>, Vec<Spelling>) = numbered
                .flat_map(|(index, secret)| secret.spellings().into_iter().map(move |it| (index, it)))
                .unzip();
            (Needles::new(spellings.iter().map(|spelling| &spelling.text)), owners)
        })
    }

    fn whole_secrets(&self, text: &[u8], search: Search) -> Vec<Hit> {
        let ((needles, owners), mut hits) = (self.spellings(), Vec::new());
        needles.any(text, |needle, start| {
            let (range, secret) = (start..start + needles.get(needle).len(), &self.secrets[owners[needle]]);
            let is_named = || search.is_log || is_beside_name(secret, search.before, text, &range);
            if secret.is_distinct() || (is_whole_word(text, &range) && is_named()) {
                hits.push(Hit { range, secret: owners[needle] });
            }
            false
        });
        hits
    }

    /// The start of a secret that a cut has gone through.
    fn beginning_at_end(&self, text: &[u8]) -> Option<Hit> {
        let (needles, owners) = self.spellings();
        let from = text.len().saturating_sub(needles.iter().map(<[u8]>::len).max()? * WIDEST_ESCAPE);
        let find = |decoded: &[u8]| {
            // The cut may have gone through an escape too.
            let ends = decoded.len().saturating_sub(WIDEST_ESCAPE + 2)..=decoded.len();
            let ends = ends.filter(|end| decoded.get(*end).is_none_or(|byte| b"\\%".contains(byte)));
            let mut hits = Vec::new();
            for end in ends {
                let Some(last) = decoded[..end].last_chunk::<SHORTEST_BEGINNING>() else { continue };
                for (needle, &secret) in needles.iter().zip(owners) {
                    let lengths = needle.windows(SHORTEST_BEGINNING).zip(SHORTEST_BEGINNING..);
                    let begun = lengths.filter(|(part, length)| {
                        part == last && *length < needle.len() && decoded[..end].ends_with(&needle[..*length])
                    });
                    hits.extend(begun.map(|(_, length)| Hit { range: end - length..end, secret }));
                }
            }
            hits
        };
        let hits = through_layers(&text[from..], &LAYERS, false, &find).into_iter();
        let longest =
            hits.filter(|hit| self.secrets[hit.secret].is_distinct()).min_by_key(|hit| hit.range.start)?;
        Some(Hit { range: from + longest.range.start..text.len(), ..longest })
    }
}

/// What `find` finds in `text` and in each form that it has as `layers` come off, as ranges of `text`.
fn through_layers(
    text: &[u8],
    layers: &[Escaping],
    is_escaped: bool,
    find: &dyn Fn(&[u8]) -> Vec<Hit>,
) -> Vec<Hit> {
    let mut decodings = layers.iter().enumerate().filter_map(|(at, layer)| Some((at, layer.decode(text)?)));
    let Some((at, decoded)) = decodings.next() else { return find(text) };
    let mut hits = through_layers(&decoded, &layers[at + 1..], false, find);
    layers[at].trace_back(text, hits.iter_mut().map(|hit| &mut hit.range));
    if !(is_escaped && at == 0) {
        hits.extend(find(text));
    }
    hits
}

fn is_whole_word(text: &[u8], range: &Range<usize>) -> bool {
    let neighbours = [text[..range.start].last(), text.get(range.end)];
    !neighbours.into_iter().flatten().any(u8::is_ascii_alphanumeric)
}

/// Whether the value follows its name on one line, or is the password of a URL.
fn is_beside_name(secret: &Secret, before: &[u8], text: &[u8], range: &Range<usize>) -> bool {
    if text[..range.start].ends_with(b":") && text[range.end..].starts_with(b"@") {
        return true;
    }
    let near = |text: &[u8]| text[text.len().saturating_sub(NAME_DISTANCE)..].to_vec();
    let lead = [near(before), near(&text[..range.start])].concat();
    let lead = String::from_utf8_lossy(&lead).to_lowercase();
    let is_sign = |c: char| !c.is_alphanumeric() && c != '\n';
    let name = secret.name().to_lowercase();
    let mut lead = lead.trim_end_matches(is_sign);
    while !lead.ends_with(name.trim_end_matches(is_sign)) {
        let Some(shorter) = FILLERS.iter().find_map(|filler| lead.strip_suffix(filler)) else { return false };
        lead = shorter.trim_end_matches(is_sign);
    }
    true
}
