//! A stream of lines gives the same messages however it is cut, and no line is held past the limit.

#![no_main]

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;
use trunkline_fuzz::{LIMITS, cuts};
use trunkline_proto::lines::Lines;
use trunkline_proto::{MessageLimits, Unreadable, scan};

fuzz_target!(|stream: &[u8]| {
    for pieces in cuts(stream) {
        check(stream, &pieces, LIMITS);
    }
    // Long lines take another way through the buffer, so a few inputs are stretched: `~` is 12 KiB.
    if stream.len().is_multiple_of(16)
        && (1..12).contains(&stream.iter().filter(|&&byte| byte == b'~').count())
    {
        let long = stream.split(|&byte| byte == b'~').collect::<Vec<_>>().join(&[b'~'; 12 << 10][..]);
        for read in [1500 + stream.len(), 16 << 10, long.len()] {
            check(
                &long,
                &long.chunks(read).collect::<Vec<_>>(),
                MessageLimits { max_bytes: 50_000, ..LIMITS },
            );
        }
    }
});

fn check(stream: &[u8], pieces: &[&[u8]], limits: MessageLimits) {
    let (mut lines, mut found) = (Lines::new(limits), Vec::new());
    for piece in pieces.iter().map(Some).chain([None]) {
        match piece {
            Some(piece) => lines.buffer().extend_from_slice(piece),
            None => lines.finish(),
        }
        found.extend(std::iter::from_fn(|| lines.next_line()));
        assert!(lines.buffer().len() <= limits.max_bytes + "\r".len());
    }

    let mut found = found.into_iter().peekable();
    for line in stream.split(|&byte| byte == b'\n') {
        let length = line.strip_suffix(b"\r").unwrap_or(line).len();
        if length > limits.max_bytes {
            let refusal = found.next().expect("a line is missing").expect_err("an overlong line passed");
            assert!(refusal.error.message.contains("maxMessageBytes"));
            assert_same_salvage(&refusal, line, limits);
        } else if !line.trim_ascii().is_empty() {
            assert_eq!(found.next().expect("a line is missing").expect("a short line was refused"), line);
        }
    }
    assert!(found.peek().is_none(), "a line was invented");
}

/// Whoever waits for an overlong message is found as surely as if it had come whole.
fn assert_same_salvage(refusal: &Unreadable, line: &[u8], limits: MessageLimits) {
    let is_tidy = line.starts_with(b"{") && line.ends_with(b"}");
    let whole = scan(&Bytes::copy_from_slice(line), &limits);
    if let (true, Err(whole)) = (is_tidy, whole) {
        assert_eq!((&refusal.id, refusal.is_reply), (&whole.id, whole.is_reply));
    }
}
