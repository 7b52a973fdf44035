//! Takes binary blocks out of tool results before the gateway pages them, or the model would be handed
//! a screenshot as pages of Base64.

use parking_lot::Mutex;
use trunkline::types::Content;
use trunkline::{BoxFuture, Context, Layer, Next, RawJson, Reply, Request, TargetKind};

use crate::content::{as_image, describe};

/// For the calls of one reply.
const MAX_PICTURES: usize = 16;

#[derive(Default)]
pub(crate) struct Pictures(Mutex<Vec<Content>>);

impl Pictures {
    /// The images since the last time. They follow the results that had them.
    pub fn take(&self) -> Vec<Content> {
        std::mem::take(&mut self.0.lock())
    }

    fn note_for(&self, raw: RawJson) -> RawJson {
        let is_binary = raw.at(&["data"]).or_else(|| raw.at(&["resource", "blob"])).is_some();
        let Some(block) = is_binary.then(|| raw.decode().ok()).flatten().map(as_image) else { return raw };
        let (mut note, mut kept) = (describe(&block).into_owned(), self.0.lock());
        match block {
            Content::Image(_) if kept.len() < MAX_PICTURES => kept.push(block),
            Content::Image(_) => note += &format!(" [not shown: the limit is {MAX_PICTURES} images a reply]"),
            _ => {}
        }
        RawJson::of(&Content::text(note))
    }
}

impl Layer for Pictures {
    fn call<'a>(&'a self, request: Request, cx: Context, next: Next<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(async move {
            let mut result = next.call(request, cx).await?;
            if next.target.kind == TargetKind::Tool && result.has("content") {
                let blocks = RawJson::array(result.get_items("content").map(|block| self.note_for(block)));
                result.set("content", blocks);
            }
            Ok(result)
        })
    }
}
