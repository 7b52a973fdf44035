/// Whether valid JSON nests deeper than `limit`. Parsers skip this check for values they leave raw.
pub(crate) fn exceeds(json: &[u8], limit: usize) -> bool {
    if json.len() <= 2 * limit || !opens_more_than(json, limit) {
        return false;
    }
    let (mut depth, mut at) = (0usize, 0);
    while let Some(&byte) = json.get(at) {
        at += 1;
        match byte {
            b'[' | b'{' if depth == limit => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' => at += string_length(&json[at..]),
            _ => {}
        }
    }
    false
}

/// Whether there are more than `limit` opening brackets, in strings or not.
fn opens_more_than(json: &[u8], limit: usize) -> bool {
    // A count that fits a byte becomes vector instructions.
    let count = |chunk: &[u8]| chunk.iter().map(|byte| u8::from(matches!(byte, b'[' | b'{'))).sum::<u8>();
    let mut opened = 0;
    json.chunks(224).any(|chunk| {
        opened += usize::from(count(chunk));
        opened > limit
    })
}

/// The length of a string's remainder, with its closing quote.
fn string_length(rest: &[u8]) -> usize {
    let escaped =
        |quote: usize| rest[..quote].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    memchr::memchr_iter(b'"', rest).find(|&quote| !escaped(quote)).map_or(rest.len(), |quote| quote + 1)
}
