//! Small helpers for names and prose.

use std::collections::BTreeSet;

const FILLERS: &str = "a an and any are as at be by for from given in into is it its of on or specific \
    specified that the this to tool using with";

/// The lower-case words of a name or a text. `getHTTPStatus` has three, and each ideograph is one.
pub fn words(text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let (mut previous, mut characters) = (' ', text.chars().peekable());
    while let Some(character) = characters.next() {
        if character.is_alphanumeric() {
            let small_follows = characters.peek().is_some_and(|next| next.is_lowercase() && *next != 's');
            let hump = character.is_uppercase() && (previous.is_lowercase() || small_follows);
            let starts =
                hump || !previous.is_alphanumeric() || is_ideograph(character) || is_ideograph(previous);
            match words.last_mut() {
                Some(word) if !starts => word.extend(character.to_lowercase()),
                _ => words.push(character.to_lowercase().collect()),
            }
        }
        previous = character;
    }
    words
}

/// The words that carry meaning, without a plural's or a verb's `s`.
pub fn terms(text: &str) -> BTreeSet<String> {
    let meaningful = words(text).into_iter().filter(|word| !is_among(word, FILLERS));
    meaningful.map(|word| word.trim_end_matches('s').to_owned()).collect()
}

pub fn is_ideograph(character: char) -> bool {
    matches!(character, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// Whether `word` is in a list that spaces divide.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// At most `limit` characters of `text`.
pub fn shorten(text: &str, limit: usize) -> String {
    text.char_indices().nth(limit).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[&str]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| format!("`{name}`")).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The JSON pointer to the member `key` of what `parent` points to.
pub fn pointer_to(parent: &str, key: &str) -> String {
    format!("{parent}/{}", shorten(key, 100).replace('~', "~0").replace('/', "~1"))
}
