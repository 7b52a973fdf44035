//! Joins the tool calls of an OpenAI chat stream.
//!
//! `genai` can do this, but it sizes a vector by the index that the server sends, so one frame could take
//! all memory. It also repeats a call for each index that is skipped, and drops calls that have none.

use serde_json::Value;

use super::reply::{MAX_CALLS, WrittenCall};

#[derive(Default)]
pub(super) struct Fragments {
    /// Each call, with the index that the server gave it.
    pub calls: Vec<(Option<u64>, WrittenCall)>,
    pub finish_reason: Option<String>,
}

impl Fragments {
    pub fn add(&mut self, frame: &Value) {
        let choice = &frame["choices"][0];
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason.into());
        }
        choice["delta"]["tool_calls"]
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|piece| self.add_piece(piece));
    }

    fn add_piece(&mut self, piece: &Value) {
        let (index, function) = (piece["index"].as_u64(), &piece["function"]);
        let id = piece["id"].as_str().unwrap_or_default();
        let name = function["name"].as_str().unwrap_or_default();
        // Some servers number every call 0, so a new id with a name begins a new call.
        let goes_on =
            |call: &WrittenCall| id.is_empty() || name.is_empty() || call.id.is_empty() || call.id == id;
        let latest = self.calls.iter().rposition(|(known, _)| *known == index);
        let place = match latest.filter(|&place| goes_on(&self.calls[place].1)) {
            Some(place) => place,
            // One more than the limit is kept, for the reader to see.
            None if self.calls.len() > MAX_CALLS => return,
            None => {
                self.calls.push((index, WrittenCall::default()));
                self.calls.len() - 1
            }
        };
        let call = &mut self.calls[place].1;
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
        match &function["arguments"] {
            Value::Null => {}
            Value::String(more) => call.arguments.push_str(more),
            whole => call.arguments = whole.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn joined(pieces: &[(Option<u64>, &str, &str, &str)]) -> Vec<String> {
        let mut fragments = Fragments::default();
        for (index, id, name, arguments) in pieces {
            let piece = json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
            fragments.add(&json!({"choices": [{"delta": {"tool_calls": [piece]}}]}));
        }
        fragments
            .calls
            .iter()
            .map(|(_, call)| format!("{} {} {}", call.id, call.name, call.arguments))
            .collect()
    }

    #[test]
    fn calls_are_told_apart_however_they_are_numbered() {
        let interleaved = [(Some(1), "a", "f", "{"), (Some(9), "b", "g", "["), (Some(1), "", "", "}")];
        assert_eq!(joined(&interleaved), ["a f {}", "b g ["]);
        for index in [Some(0), Some(u64::MAX), None] {
            let alike = [(index, "a", "f", "{}"), (index, "b", "g", "{"), (index, "", "", "}")];
            assert_eq!(joined(&alike), ["a f {}", "b g {}"]);
        }
    }
}
