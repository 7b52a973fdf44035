use std::time::Duration;

use proptest::prelude::*;
use trunkline_proto::MessageLimits;
use trunkline_proto::lines::Lines;
use trunkline_proto::sse::{self, Decoder};

use crate::support::seeded;

const SMALL: MessageLimits = MessageLimits { max_bytes: 1000, max_depth: 128 };

/// Each line, or for an overlong one the id that was made out.
fn lines(stream: &[u8], piece: usize, limits: MessageLimits) -> Vec<String> {
    let (mut lines, mut found) = (Lines::new(limits), Vec::new());
    for piece in stream.chunks(piece).map(Some).chain([None]) {
        match piece {
            Some(bytes) => lines.buffer().extend_from_slice(bytes),
            None => lines.finish(),
        }
        found.extend(std::iter::from_fn(|| lines.next_line()).map(|line| match line {
            Ok(line) => String::from_utf8(line.trim_ascii().into()).unwrap(),
            Err(overlong) => format!("overlong {:?}", overlong.id),
        }));
    }
    found
}

fn events<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (Vec<String>, Decoder) {
    let (mut decoder, mut found) = (Decoder::default(), Vec::new());
    for piece in pieces {
        decoder.push(piece);
        while let Some(event) = decoder.next_event().unwrap() {
            found.push(format!(
                "{}|{}",
                event.name.unwrap_or_default(),
                str::from_utf8(&event.data).unwrap()
            ));
        }
    }
    (found, decoder)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn lines_are_the_same_however_they_are_cut(
        sent in prop::collection::vec(("[a-c{}é世]{1,9}", prop_oneof![20 => Just(1usize), 1 => Just(9000usize)], "\n|\r\n|\n\r\n \n"), 0..8),
        piece in prop_oneof![1usize..9, 9usize..100_000],
    ) {
        let stream: String = sent.iter().map(|(text, times, end)| text.repeat(*times) + end).collect();
        let meant: Vec<_> = sent.iter().map(|(text, times, _)| text.repeat(*times)).collect();
        prop_assert_eq!(lines(stream.trim_end().as_bytes(), piece, MessageLimits::default()), meant);
    }

    #[test]
    fn events_are_the_same_however_they_are_cut(
        sent in prop::collection::vec(prop::collection::vec("[a-c:é世][a-c: ]{0,5}", 1..4), 0..5),
        end in "\n|\r\n|\r",
        piece in 1usize..20,
    ) {
        let frame = |lines: &Vec<String>| lines.iter().map(|line| format!("data: {line}{end}:c{end}")).collect::<String>() + &end;
        let stream: String = sent.iter().map(frame).collect();
        let meant: Vec<_> = sent.iter().map(|lines| format!("|{}", lines.join("\n"))).collect();
        prop_assert_eq!(events(stream.as_bytes().chunks(piece)).0, meant);
    }
}

#[test]
fn the_limit_on_a_line_does_not_depend_on_where_it_is_cut() {
    let (longest, stream) = ("x".repeat(1000), format!("{0}\r\n{0}x\n", "x".repeat(1000)));
    for piece in [1, 1001, 4096] {
        assert_eq!(lines(stream.as_bytes(), piece, SMALL), [&longest, "overlong None"]);
    }
}

#[test]
fn an_overlong_line_costs_only_itself() {
    let filler = "x".repeat(50_000);
    let stream =
        format!("{{\"id\":1,\"result\":\"{filler}\"}}\n{{\"result\":\"{filler}\",\"id\":2}}\r\nnext\n");
    for piece in [1, 100, 4096] {
        assert_eq!(lines(stream.as_bytes(), piece, SMALL), ["overlong Some(1)", "overlong Some(2)", "next"]);
    }
}

#[test]
fn every_field_survives_a_cut_at_any_byte() {
    let stream = "\u{feff}event: endpoint\r\ndata:/a\r\n\r\nid: 7\r\nretry: 250\r\nevent: message\r\ndata: {\r\ndata:  }\r\n\r\ndata: unfinished";
    for cut in 0..stream.len() {
        let (found, decoder) = events(<[_; 2]>::from(stream.as_bytes().split_at(cut)));
        assert_eq!(found, ["endpoint|/a", "|{\n }"], "cut at {cut}");
        assert_eq!(
            (decoder.last_id.as_deref(), decoder.retry),
            (Some("7"), Some(Duration::from_millis(250)))
        );
    }
}

#[test]
fn only_a_whole_event_moves_the_id_and_it_needs_no_data() {
    for (stream, id) in
        [("id: a\ndata:\n\n", Some("a")), ("id: a\n\nid: b\n", Some("a")), ("id: a\n\nid\n\n", None)]
    {
        let (found, decoder) = events([stream.as_bytes()]);
        assert_eq!((found.len(), decoder.last_id.as_deref()), (0, id), "{stream:?}");
    }
}

#[test]
fn thousands_of_comments_hide_nothing() {
    let stream =
        [sse::HEARTBEAT.repeat(200_000), sse::event(Some("1"), |out| out.extend(b"{}")).into()].concat();
    assert_eq!(events([&stream[..]]).0, ["|{}"]);
}

#[test]
fn an_endless_event_is_refused() {
    for piece in ["x", "data: x\n"] {
        let mut decoder = Decoder::new(SMALL);
        decoder.push(piece.repeat(2000).as_bytes());
        assert!(decoder.next_event().unwrap_err().message.contains("maxMessageBytes"));
    }
}

#[test]
fn the_limit_on_an_event_does_not_depend_on_the_cut() {
    for (length, fits) in [(1000, true), (1001, false)] {
        let stream = format!("data: {}\nid: a long id after the data\n\n", "x".repeat(length));
        for piece in [1, 7, 2000] {
            let mut decoder = Decoder::new(SMALL);
            let outcome = stream.as_bytes().chunks(piece).find_map(|piece| {
                decoder.push(piece);
                decoder.next_event().transpose()
            });
            assert_eq!(outcome.unwrap().is_ok(), fits, "{length} bytes in pieces of {piece}");
        }
    }
}

#[test]
fn a_retry_time_is_digits_alone() {
    assert_eq!(events([&b"retry: 7\nretry: +8\nretry:\n"[..]]).1.retry, Some(Duration::from_millis(7)));
}
