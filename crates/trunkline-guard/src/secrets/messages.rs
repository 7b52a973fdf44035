//! Masking what a server sends, and sparing the parts that must reach it again as they are.

use std::borrow::Cow;
use std::sync::Arc;

use trunkline_core::{BoxFuture, Context, Sink};
use trunkline_proto::{Json, Notification, Object, Reply};
use trunkline_secrets::{Masker, Treatment};

/// Members of a result or a notice that are the protocol's, and not the server's words.
const OPAQUE: [&str; 10] = [
    "resultType",
    "requestState",
    "nextCursor",
    "taskId",
    "ttlMs",
    "pollIntervalMs",
    "cacheScope",
    "progress",
    "total",
    "method",
];

/// The same for content blocks, where `data` and `blob` are binary.
fn in_blocks(key: &str) -> Treatment {
    match key {
        "type" | "role" | "mimeType" | "data" | "blob" => Treatment::Keep,
        "_meta" | "structuredContent" | "input" => Treatment::SearchAll,
        _ => Treatment::Search,
    }
}

fn mask_json(masker: &Masker, value: Json, treat: &dyn Fn(&str) -> Treatment) -> Json {
    match masker.json(value.text(), treat) {
        Cow::Owned(masked) => Json::parse(&masked).unwrap_or(Json::NULL),
        Cow::Borrowed(_) => value,
    }
}

/// A quick look. `false` means that masking would change nothing.
pub fn may_hold_secrets(masker: &Masker, object: &Object) -> bool {
    object.iter().any(|(_, value)| masker.suspects(value.as_bytes()))
}

/// Masks a result, or the parameters of a notice or a question.
pub fn mask_members(masker: &Masker, object: &mut Object) {
    if !may_hold_secrets(masker, object) {
        return;
    }
    let nested = |value: Json| match Object::parse_with_repeats(&value) {
        Ok(mut inner) => {
            mask_members(masker, &mut inner);
            inner.to_json()
        }
        Err(_) => mask_json(masker, value, &|_| Treatment::Search),
    };
    let masked = std::mem::take(object).into_iter().map(|(key, value)| {
        let value = match &*key {
            key if OPAQUE.contains(&key) && !value.is_object() && !value.is_array() => value,
            "content" | "contents" | "messages" => mask_json(masker, value, &in_blocks),
            "result" | "params" => nested(value),
            "inputRequests" if let Some(questions) = value.to_object() => questions
                .into_iter()
                .map(|(key, question)| (key, nested(question)))
                .collect::<Object>()
                .to_json(),
            _ => mask_json(masker, value, &|_| Treatment::Search),
        };
        (key, value)
    });
    *object = masked.collect();
}

/// Masks a result or an error.
pub fn mask_reply(masker: &Masker, reply: &mut Reply) {
    match reply {
        Ok(result) => mask_members(masker, result),
        Err(error) => {
            error.message = masker.text(&error.message).into_owned();
            error.data = error.data.take().map(|data| mask_json(masker, data, &|_| Treatment::Search));
        }
    }
}

/// Has each notice of a call masked. `masker` is asked each time, since a stream outlasts a token.
pub fn mask_notices(cx: &mut Context, masker: impl Fn() -> Arc<Masker> + Send + Sync + 'static) {
    cx.sink = cx.sink.take().map(|sink| Arc::new(MaskedSink { sink, masker }) as _);
}

struct MaskedSink<F> {
    sink: Arc<dyn Sink>,
    masker: F,
}

impl<F: Fn() -> Arc<Masker> + Send + Sync> Sink for MaskedSink<F> {
    fn notify(&self, mut notice: Notification) {
        let masker = (self.masker)();
        mask_members(&masker, &mut notice.params);
        mask_members(&masker, &mut notice.meta);
        self.sink.notify(notice);
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.sink.ready()
    }
}
