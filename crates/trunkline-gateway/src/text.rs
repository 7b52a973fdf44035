//! Text from servers, on its way to a model or a terminal.

use std::borrow::Cow;

/// About how many tokens `text` costs a model: four ASCII characters, or one other, make a token.
pub fn estimate_tokens(text: &str) -> usize {
    text.chars().map(|c| if c.is_ascii() { 1 } else { 4 }).sum::<usize>().div_ceil(4)
}

/// `text` with whatever could steer a terminal or reorder a line written as an escape. Line ends and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let shown = |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.replace("\r\n", "\n").chars().map(shown).collect::<String>().into()
}
