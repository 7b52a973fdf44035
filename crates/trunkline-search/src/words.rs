//! Cutting names and prose into words.

use crate::lexicon::LEXICON;

/// A longer run is a hash or an encoded blob, and no word.
const MAX_WORD_BYTES: usize = 48;

/// How a word came from the text.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// It stands there, or it is the English of a Chinese word that does.
    Word,
    /// It overlaps other words: a pair of characters from a script without spaces, or a whole `camelCase` name.
    Overlap,
}

fn is_unspaced(c: char) -> bool {
    // Kana, ideographs and Hangul.
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{2ffff}')
}

/// Calls `found` with each lower-case word of `text`, in order, leaving out stop words.
pub(crate) fn for_each_word(text: &str, mut found: impl FnMut(&str, Origin)) {
    let mut lowercase = String::new();
    for mut run in text.split(|c: char| !c.is_alphanumeric()) {
        while let Some(first) = run.chars().next() {
            let end = run.find(|c| is_unspaced(c) != is_unspaced(first)).unwrap_or(run.len());
            if is_unspaced(first) {
                unspaced_words(&run[..end], &mut found);
            } else if end <= MAX_WORD_BYTES {
                spaced_words(&run[..end], &mut lowercase, &mut found);
            }
            run = &run[end..];
        }
    }
}

/// Splits `getHTTPStatus` into `get`, `http` and `status`. The whole is a word too, for `GitHub`'s sake.
fn spaced_words(run: &str, lowercase: &mut String, found: &mut impl FnMut(&str, Origin)) {
    let mut emit = |word: &str, origin| {
        lowercase.clear();
        // A Chinese keyboard types full-width letters and digits.
        let narrow = |c: char| match c {
            '\u{ff10}'..='\u{ff5a}' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
            _ => c,
        };
        lowercase.extend(word.chars().map(narrow).flat_map(char::to_lowercase));
        if !LEXICON.stop_words.contains(lowercase.as_str()) {
            found(lowercase, origin);
        }
    };
    let bytes = run.as_bytes();
    let lower = |index: usize| bytes.get(index).is_some_and(u8::is_ascii_lowercase);
    let mut start = 0;
    for index in 1..bytes.len() {
        // Two small letters must follow, or `URLs` would be cut.
        if bytes[index].is_ascii_uppercase() && (lower(index - 1) || lower(index + 1) && lower(index + 2)) {
            emit(&run[start..index], Origin::Word);
            start = index;
        }
    }
    emit(&run[start..], Origin::Word);
    if start > 0 {
        emit(run, Origin::Overlap);
    }
}

/// Gives the English of the longest known word at each place, and every pair of characters.
fn unspaced_words(run: &str, found: &mut impl FnMut(&str, Origin)) {
    let bounds: Vec<_> = run.char_indices().map(|(offset, _)| offset).chain([run.len()]).collect();
    let count = bounds.len() - 1;
    let mut position = 0;
    while position < count {
        let longest = (position + LEXICON.longest_chinese).min(count);
        let known = (position + 1..=longest)
            .rev()
            .find_map(|end| Some((end, LEXICON.english.get(&run[bounds[position]..bounds[end]])?)));
        known.iter().flat_map(|(_, words)| *words).for_each(|word| found(word, Origin::Word));
        position = known.map_or(position + 1, |(end, _)| end);
    }
    if count == 1 {
        found(run, Origin::Overlap);
    }
    bounds.windows(3).for_each(|pair| found(&run[pair[0]..pair[2]], Origin::Overlap));
}
