//! What the targets that read streams share.

use trunkline_proto::MessageLimits;

/// Small enough for a fuzzer to pass, and above the 512 bytes that are kept of an overlong line.
pub const LIMITS: MessageLimits = MessageLimits { max_bytes: 600, max_depth: 8 };

/// Ways to cut `stream` into reads: whole, byte by byte, and by lengths that its own bytes choose.
pub fn cuts(stream: &[u8]) -> [Vec<&[u8]>; 4] {
    let uneven = |length_of: fn(u8) -> usize| {
        let (mut rest, mut lengths) = (stream, stream.iter().rev().map(|&byte| length_of(byte)));
        std::iter::from_fn(|| rest.split_off(..lengths.next()?.min(rest.len())).filter(|cut| !cut.is_empty()))
            .collect()
    };
    let (short, long) = (|byte| usize::from(byte % 7) + 1, |byte| usize::from(byte) * 5 + 1);
    [vec![stream], stream.chunks(1).collect(), uneven(short), uneven(long)]
}
