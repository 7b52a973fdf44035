//! Results over `maxResultBytes`: the caller gets their beginning, and the whole is kept for paging.

use trunkline_config::settings::Settings;
use trunkline_core::User;
use trunkline_proto::types::{Content, ResourceContents, ResultType};
use trunkline_proto::{Json, Object, Reply, RpcError};

use crate::kept::{Excerpt, Kept};

pub(crate) const PAGING_TOOL: &str = "read_result";
const URI_PREFIX: &str = "trunkline-result://";
/// Of the limit, this much is left for the note and the link, where the limit is large enough.
const NOTE_BYTES: usize = 640;

pub(crate) fn is_too_long(result: &Object, settings: &Settings) -> bool {
    settings.max_result_bytes.is_some_and(|limit| result.size_hint() > limit)
        && ResultType::of(result) == ResultType::Complete
}

impl Kept {
    /// The beginning of a result that [`is_too_long`].
    pub async fn cut(&self, mut result: Object, user: &User, settings: &Settings) -> Object {
        let (limit, whole) = (settings.max_result_bytes.unwrap_or(usize::MAX), result.clone());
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
        let id = match self.keep(&text, user, &settings.limits).await {
            Ok(id) => id,
            // The call has run, and a long result is better than none.
            Err(_) => return whole,
        };
        let mut content = part(Excerpt { text: &text, start: 0, total: text.len() }, id.as_deref(), 0, room);
        content.extend(id.map(|id| Content::link(format!("{URI_PREFIX}{id}"), "The whole result")));
        result.with("content", Json::of(&content)).with_some("structuredContent", data)
    }

    pub async fn page(&self, id: &str, offset: usize, user: &User, settings: &Settings) -> Reply {
        let (id, limit) =
            (id.trim_start_matches(URI_PREFIX), settings.max_result_bytes.unwrap_or(usize::MAX));
        Ok(match self.read(id, user, offset, limit).await? {
            Some(excerpt) => {
                Object::complete().with("content", Json::of(&part(excerpt, Some(id), offset, limit)))
            }
            None => Object::tool_error("No such result: it has expired, or never was. Call its tool again."),
        })
    }

    /// The whole as a resource, if `uri` is one of ours.
    pub async fn resource(&self, uri: &str, user: &User) -> Option<Reply> {
        let found = self.read(uri.strip_prefix(URI_PREFIX)?, user, 0, usize::MAX).await;
        Some(found.and_then(|whole| {
            let text = whole.ok_or_else(|| RpcError::resource_not_found(uri))?.text;
            let contents = ResourceContents::text(uri, text).with_mime_type("text/plain");
            Ok(Object::complete().with("contents", Json::of(&[contents])).uncached())
        }))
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
fn part(excerpt: Excerpt<impl AsRef<str>>, id: Option<&str>, offset: usize, limit: usize) -> Vec<Content> {
    let (text, total) = (excerpt.text.as_ref(), excerpt.total);
    let start = text.floor_char_boundary(offset.saturating_sub(excerpt.start));
    let room = limit.saturating_sub(NOTE_BYTES).max(limit / 2);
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
    let next = excerpt.start + end;
    let advice = match id {
        Some(id) => format!("For more, call {PAGING_TOOL} with {{\"id\":\"{id}\",\"offset\":{next}}}."),
        None => "The rest is too long to keep (keptResultBytes).".into(),
    };
    let note = format!("[The call ran, and its result was cut at byte {next} of {total}. {advice}]");
    [Content::text(&text[start..end])]
        .into_iter()
        .chain((next < total).then(|| Content::text(note)))
        .collect()
}
