//! What a server said, made fit for a log or an error: short, and without secrets.

/// Ends a text that was cut, so that a secret which the cut has split can still be found.
const CUT: &str = "[…]";
/// Less of a secret tells nothing, and would match ordinary words.
const LEAST_TELLING_BYTES: usize = 4;
/// A line of a secret is masked alone from this length. The shorter ones of a JSON key are braces and the like.
const LEAST_TELLING_LINE: usize = 16;
const MASK: &str = "[secret]";

/// The first `limit` bytes of `said`, with a mark if there were more.
pub fn excerpt(said: &[u8], limit: usize) -> String {
    let text = String::from_utf8_lossy(&said[..said.len().min(limit)]);
    match said.len() > limit {
        true => format!("{}{CUT}", text.trim_end_matches(char::REPLACEMENT_CHARACTER)),
        false => text.into(),
    }
}

/// `text` without the `secrets`: whole, a line at a time, or as far as an [`excerpt`] has them.
pub fn mask<'a>(text: &str, secrets: impl Iterator<Item = &'a str> + Clone) -> String {
    let lines = secrets.clone().filter(|secret| secret.contains('\n')).flat_map(str::lines).map(str::trim);
    let parts = secrets.chain(lines.filter(|line| line.len() >= LEAST_TELLING_LINE));
    let masked = parts.clone().fold(text.to_owned(), |text, part| text.replace(part, MASK));
    let mask_end = |piece: &str| {
        let before = piece.strip_suffix(CUT)?;
        let begun = parts.clone().filter_map(|part| {
            (LEAST_TELLING_BYTES..part.len().min(before.len() + 1))
                .rfind(|&length| part.get(..length).is_some_and(|start| before.ends_with(start)))
        });
        Some(format!("{}{MASK}{CUT}", &before[..before.len() - begun.max()?]))
    };
    masked.split_inclusive(CUT).map(|piece| mask_end(piece).unwrap_or_else(|| piece.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::{excerpt, mask};

    #[test]
    fn no_cut_shows_the_start_of_a_secret() {
        let (secret, said) = ("pä55-wörd-ünï", "key: pä55-wörd-ünï, and more");
        for limit in 0..=said.len() {
            let shown = mask(&excerpt(said.as_bytes(), limit), [secret].into_iter());
            assert!(!shown.contains("pä5"), "{shown}");
            assert_eq!(shown.ends_with("[…]"), limit < said.len(), "{shown}");
        }
        assert_eq!(mask(&excerpt(said.as_bytes(), 14), [secret].into_iter()), "key: [secret][…]");
    }

    #[test]
    fn each_line_of_a_key_is_masked_and_its_braces_are_not() {
        let key = "{\n  \"private\": \"0123456789abcdef\"\n}";
        assert_eq!(
            mask("bad line: \"private\": \"0123456789abcdef\" }", [key].into_iter()),
            "bad line: [secret] }"
        );
    }
}
