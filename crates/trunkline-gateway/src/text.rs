//! Text from servers, on its way to a model or a terminal.

use std::borrow::Cow;

/// About how many tokens `text` costs a model: four ASCII characters, or one other, make a token.
pub fn estimate_tokens(text: &str) -> usize {
    text.chars().map(|c| if c.is_ascii() { 1 } else { 4 }).sum::<usize>().div_ceil(4)
}

/// `text` with whatever is invisible or could steer a terminal written as an escape. Line ends stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let lines =
        text.split('\n').map(|line| trunkline_guard::printable(line.strip_suffix('\r').unwrap_or(line)));
    lines.reduce(|all, line| (all.into_owned() + "\n" + &line).into()).unwrap_or_default()
}
