//! The decoder finds the events that the HTML standard defines, however a stream is cut, and reads
//! what we write.

#![no_main]

use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use trunkline_fuzz::{LIMITS, cuts};
use trunkline_proto::sse::{self, Decoder, Event};

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    events: Vec<Event>,
    last_id: Option<String>,
    retry: Option<Duration>,
    refused: bool,
}

fuzz_target!(|stream: &[u8]| {
    let expected = by_the_standard(stream);
    for pieces in cuts(stream) {
        assert_eq!(decode(&pieces), expected, "in {} pieces", pieces.len());
    }

    let lines = stream.split(|byte| b"\r\n".contains(byte));
    let lines = lines.filter(|line| !line.trim_ascii().is_empty() && line.len() <= LIMITS.max_bytes);
    let (mut written, mut expected) = (Vec::new(), Outcome::default());
    for line in lines {
        let id = expected.last_id.insert(expected.events.len().to_string());
        written.extend(sse::event(Some(id), |out| out.extend(line)));
        written.extend(sse::HEARTBEAT);
        expected.events.push(Event { name: None, data: line.to_vec().into() });
    }
    assert_eq!(decode(&[&written]), expected);
});

fn decode(pieces: &[&[u8]]) -> Outcome {
    let (mut decoder, mut events) = (Decoder::new(LIMITS), Vec::new());
    let refused = pieces.iter().any(|piece| {
        decoder.push(piece);
        loop {
            match decoder.next_event() {
                Ok(Some(event)) => events.push(event),
                outcome => return outcome.is_err(),
            }
        }
    });
    Outcome { events, last_id: decoder.last_id, retry: decoder.retry, refused }
}

/// A plain reading of the whole stream, with our limits, and without events whose data is blank.
fn by_the_standard(stream: &[u8]) -> Outcome {
    let text = |value: &[u8]| String::from_utf8_lossy(value).into_owned();
    let (mut outcome, mut name, mut id, mut data) = (Outcome::default(), None, None, Vec::new());
    let (mut rest, mut is_first) = (stream, true);
    loop {
        let (line, end) = rest.split_at(rest.iter().position(|b| b"\r\n".contains(b)).unwrap_or(rest.len()));
        outcome.refused = line.len() > LIMITS.max_bytes + "\u{feff}data: ".len();
        if outcome.refused || end.is_empty() {
            return outcome;
        }
        rest = end.strip_prefix(b"\r\n").unwrap_or(&end[1..]);
        let line = line.strip_prefix("\u{feff}".as_bytes()).filter(|_| is_first).unwrap_or(line);
        is_first = false;

        let mut halves = line.splitn(2, |&byte| byte == b':');
        let (field, value) = (halves.next().unwrap(), halves.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"" if line.is_empty() => {
                outcome.last_id = id.clone().filter(|id: &String| !id.is_empty());
                let name = name.take().filter(|name: &String| name != "message" && !name.is_empty());
                data.pop();
                let data = std::mem::take(&mut data);
                outcome
                    .events
                    .extend((!data.trim_ascii().is_empty()).then(|| Event { name, data: data.into() }));
            }
            b"data" if data.len() + value.len() > LIMITS.max_bytes => {
                return Outcome { refused: true, ..outcome };
            }
            b"data" => data.extend(value.iter().chain(b"\n")),
            b"event" => name = Some(text(value)),
            b"id" if !value.contains(&0) => id = Some(text(value)),
            b"retry" if value.iter().all(u8::is_ascii_digit) => {
                outcome.retry = text(value).parse().ok().map(Duration::from_millis).or(outcome.retry);
            }
            _ => {}
        }
    }
}
