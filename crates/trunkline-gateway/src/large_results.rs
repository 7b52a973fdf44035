//! Results over `maxResultBytes`: the caller gets their beginning, and the whole is kept for paging.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use trunkline_config::settings::Settings;
use trunkline_core::{User, random_id};
use trunkline_proto::types::{Content, ResourceContents, ResultType};
use trunkline_proto::{Json, Object, Reply, RpcError};

pub(crate) const PAGING_TOOL: &str = "read_result";
const URI_PREFIX: &str = "trunkline-result://";
/// Of the limit, this much is left for the note and the link, where the limit is large enough.
const NOTE_BYTES: usize = 640;

/// Each user's kept results, oldest first.
#[derive(Default)]
pub(crate) struct Kept(Mutex<HashMap<String, VecDeque<Whole>>>);

struct Whole {
    id: String,
    text: Arc<str>,
    expiry: Instant,
}

impl Kept {
    pub fn cut(&self, mut result: Object, user: &User, settings: &Settings) -> Object {
        let Some(limit) = settings.max_result_bytes.filter(|&limit| result.size_hint() > limit) else {
            return result;
        };
        if ResultType::of(&result) != ResultType::Complete {
            return result;
        }
        // Text is kept as text. Any other block is kept as its JSON, so nothing is lost.
        let as_text = |block: Json| {
            block
                .at(&["text"])
                .and_then(|text| Some(text.as_str()?.into_owned()))
                .unwrap_or_else(|| block.to_string())
        };
        let mut parts: Vec<_> = result.get_items("content").map(as_text).collect();
        let data = result.remove("structuredContent");
        let fits = data.as_ref().is_none_or(|data| data.as_bytes().len() <= limit / 2);
        if let Some(data) = data.as_ref().filter(|_| !fits) {
            parts.extend((!parts.iter().any(|part| repeats(data, part))).then(|| data.to_string()));
        }
        let (text, data) = (parts.join("\n"), data.filter(|_| fits));
        let room = limit - data.as_ref().map_or(0, |data| data.as_bytes().len());
        let Some(id) = self.keep(&text, user, settings) else {
            return Object::tool_error(
                "The call ran, but its result is too long to keep (keptResultBytes). Ask for less.",
            );
        };
        let mut content = part(&text, &id, 0, room);
        content.push(Content::link(format!("{URI_PREFIX}{id}"), "The whole result"));
        // A client checks structured content against the tool's schema, except in an error. Half of it would fail.
        result
            .with("content", Json::of(&content))
            .with_some("structuredContent", data)
            .with_some("isError", (!fits).then_some(true))
    }

    fn keep(&self, text: &str, user: &User, settings: &Settings) -> Option<String> {
        let (limits, now, mut all) = (&settings.limits, Instant::now(), self.0.lock());
        all.retain(|_, kept| {
            kept.retain(|whole| whole.expiry > now);
            !kept.is_empty()
        });
        let room = limits.kept_result_bytes.checked_sub(text.len())?;
        let kept = all.entry(user.name.clone()).or_default();
        let mut held: usize = kept.iter().map(|whole| whole.text.len()).sum();
        while held > room {
            held -= kept.pop_front().map_or(held, |oldest| oldest.text.len());
        }
        let (id, lifetime) =
            (random_id(), Duration::from_secs(limits.kept_result_seconds.min(u32::MAX.into())));
        kept.push_back(Whole { id: id.clone(), text: text.into(), expiry: now + lifetime });
        Some(id)
    }

    fn find(&self, id: &str, user: &User) -> Option<Arc<str>> {
        let id = id.strip_prefix(URI_PREFIX).unwrap_or(id);
        let all = self.0.lock();
        Some(
            all.get(&user.name)?
                .iter()
                .find(|whole| whole.id == id && whole.expiry > Instant::now())?
                .text
                .clone(),
        )
    }

    pub fn page(&self, id: &str, offset: usize, user: &User, settings: &Settings) -> Object {
        match self.find(id, user) {
            Some(text) => Object::complete().with(
                "content",
                Json::of(&part(&text, id, offset, settings.max_result_bytes.unwrap_or(usize::MAX))),
            ),
            None => Object::tool_error("No such result: it has expired, or never was. Call its tool again."),
        }
    }

    /// The whole as a resource, if `uri` is one of ours.
    pub fn read(&self, uri: &str, user: &User) -> Option<Reply> {
        let text =
            self.find(uri.strip_prefix(URI_PREFIX)?, user).ok_or_else(|| RpcError::resource_not_found(uri));
        let contents = text.map(|text| ResourceContents::text(uri, &*text).with_mime_type("text/plain"));
        Some(contents.map(|contents| Object::complete().with("contents", Json::of(&[contents])).uncached()))
    }
}

/// Servers usually give the same thing twice: as text, and as data or the one string in it.
fn repeats(data: &Json, text: &str) -> bool {
    let value = data.to_value();
    let is_wrapper = value
        .as_object()
        .is_some_and(|members| members.len() == 1 && members.values().all(|only| only == text));
    is_wrapper || Json::parse(text).is_ok_and(|parsed| parsed.to_value() == value)
}

/// The text from `offset`, as much as fits `limit` once it is escaped, and a note if there is more.
fn part(text: &str, id: &str, offset: usize, limit: usize) -> Vec<Content> {
    let (start, room) = (text.floor_char_boundary(offset), limit.saturating_sub(NOTE_BYTES).max(limit / 2));
    let escaped_length = |c: char| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        '\0'..='\x1f' => 6,
        _ => c.len_utf8(),
    };
    let mut used = 0;
    let past_room = text[start..].char_indices().find(|&(at, c)| {
        used += escaped_length(c);
        used > room && at > 0
    });
    let end = past_room.map_or(text.len(), |(at, _)| start + at);
    let note = format!(
        "[The call ran, and its result was cut at byte {end} of {}. For more, call {PAGING_TOOL} with {{\"id\":\"{id}\",\"offset\":{end}}}.]",
        text.len()
    );
    [Content::text(&text[start..end])]
        .into_iter()
        .chain((end < text.len()).then(|| Content::text(note)))
        .collect()
}
