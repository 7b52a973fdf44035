//! What a server said, made short enough for a log or an error.

/// Ends a text that was cut, so that a secret which the cut has split can still be found.
pub const CUT: &str = "[…]";

/// The first `limit` bytes of `said`, with a mark if there were more.
pub fn excerpt(said: &[u8], limit: usize) -> String {
    let text = String::from_utf8_lossy(&said[..said.len().min(limit)]);
    match said.len() > limit {
        true => format!("{}{CUT}", text.trim_end_matches(char::REPLACEMENT_CHARACTER)),
        false => text.into(),
    }
}
