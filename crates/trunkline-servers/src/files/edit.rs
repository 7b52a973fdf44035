//! Replacing exact text.

use std::time::Duration;

use trunkline::Call;
use trunkline::prelude::*;

use super::change::{in_turn, replace};

const MAX_FILE_BYTES: usize = 32 << 20;
const MAX_DIFF_BYTES: usize = 32 << 10;
/// A diff takes memory for each line of the file.
const MAX_DIFFED_LINES: usize = 2_000_000;
/// After this, the diff is still right, but may be longer than it need be.
const DIFF_TIME: Duration = Duration::from_secs(1);

/// Replaces an exact piece of a text file, and shows the diff. Use it to change part of a file that you
/// have read. The file keeps its own kind of line end.
#[tool(destructive, closed_world)]
pub async fn edit_file(
    #[from_call] call: Call,
    /// The file, relative to the served folder.
    path: String,
    /// The text to replace, exactly as in the file, with enough around it to occur only once.
    old_text: String,
    /// The text to put in its place.
    new_text: String,
    /// Whether to replace every occurrence. The default is to insist on exactly one.
    replace_all: Option<bool>,
    /// Whether only to show the diff, and leave the file as it is. The default is false.
    preview: Option<bool>,
) -> Result<String> {
    in_turn(&call, move |scope| {
        let place = scope.place(path)?;
        let before = String::from_utf8(place.read_whole(MAX_FILE_BYTES as u64)?)
            .map_err(|_| format!("{place} is not UTF-8 text, so an edit would damage it."))?;
        let after = edited(&before, &old_text, &new_text, replace_all == Some(true))
            .map_err(|fault| format!("{place} is unchanged: {fault}"))?;
        let outcome = if preview == Some(true) {
            "would change"
        } else {
            replace(&place, after.as_bytes())?;
            "has changed"
        };
        Ok(format!("{place} {outcome}:\n{}", diff(&place.to_string(), &before, &after)))
    })
    .await
}

/// Matches as if every line ended in LF. New lines end as the line does where the match begins.
fn edited(text: &str, old: &str, new: &str, all: bool) -> Result<String, String> {
    let [plain, old, new] = [text, old, new].map(|text| text.replace("\r\n", "\n"));
    if old.is_empty() || old == new {
        return Err("`old_text` must not be empty, or the same as `new_text`.".into());
    }
    let starts = || plain.match_indices(&old).map(|(at, _)| at);
    let first = starts().next().ok_or("`old_text` is not in it. Read it again, and copy the spaces too.")?;
    if !all && plain.rfind(&old) != Some(first) {
        let count = starts().count().max(2);
        return Err(format!("`old_text` occurs {count} times. Add lines around it, or set `replace_all`."));
    }
    // The line ends of `plain` that have lost a CR.
    let crlf: Vec<_> = text.match_indices("\r\n").enumerate().map(|(lost, (at, _))| at - lost).collect();
    let in_text = |at: usize| at + crlf.partition_point(|end| *end < at);
    let (with_crlf, last_end) = (new.replace('\n', "\r\n"), plain.rfind('\n'));
    let mut ends = plain.match_indices('\n').map(|(at, _)| at).peekable();
    let (mut result, mut copied) = (String::with_capacity(text.len()), 0);
    for start in starts() {
        while ends.next_if(|end| *end < start).is_some() {}
        let end = ends.peek().or(last_end.as_ref());
        result += &text[copied..in_text(start)];
        result += if end.is_some_and(|end| crlf.binary_search(end).is_ok()) { &with_crlf } else { &new };
        copied = in_text(start + old.len());
        if result.len() > MAX_FILE_BYTES {
            return Err(format!("it would grow past the limit of {MAX_FILE_BYTES} bytes."));
        }
    }
    Ok(result + &text[copied..])
}

fn diff(name: &str, before: &str, after: &str) -> String {
    let lines_in = |text: &str| text.matches('\n').count().max(text.matches('\r').count());
    if [before, after].iter().any(|text| lines_in(text) > MAX_DIFFED_LINES) {
        return format!("[No diff is made of a file with over {MAX_DIFFED_LINES} lines.]");
    }
    let lines = similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(before, after);
    let mut diff = lines.unified_diff().header(name, name).to_string();
    if diff.len() > MAX_DIFF_BYTES {
        diff.truncate(diff.floor_char_boundary(MAX_DIFF_BYTES));
        diff += "\n[The rest of the diff is left out.]";
    }
    diff
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::{MAX_DIFFED_LINES, diff, edited};

    #[test]
    fn a_file_of_very_many_lines_gets_no_diff() {
        let lines = "\n".repeat(MAX_DIFFED_LINES + 1);
        assert!(diff("a", "x", &lines).contains("over 2000000 lines"));
    }

    #[test]
    fn each_line_keeps_its_own_end() {
        assert_eq!(edited("a\r\nb\nc\r\nd", "b", "x\ny", false).unwrap(), "a\r\nx\ny\nc\r\nd");
        assert_eq!(edited("a\r\nb\nc\r\nd", "d", "x\ny", false).unwrap(), "a\r\nb\nc\r\nx\r\ny");
    }

    #[test]
    fn overlapping_occurrences_are_ambiguous() {
        assert!(edited("aaa", "aa", "b", false).unwrap_err().contains("occurs 2 times"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(8), ..Config::default() })]

        #[test]
        fn a_crlf_file_is_edited_like_its_lf_twin(text in "[aé\n]{0,12}\n", old in "[aé\n]{1,2}", new in "[x\n]{0,3}x") {
            let crlf = |text: &str| text.replace('\n', "\r\n");
            let expected = text.contains(&old).then(|| text.replace(&old, &new));
            prop_assert_eq!(edited(&crlf(&text), &old, &new, true).ok(), expected.as_deref().map(crlf));
            prop_assert_eq!(edited(&text, &old, &new, true).ok(), expected);
        }
    }
}
