//! What servers return, as a model reads it.

use std::borrow::Cow;

use trunkline::types::{Content, Media, ResourceContents};

/// The gateway pages tool results well below this. It bounds the rest: resources and error messages.
const MAX_TEXT_BYTES: usize = 512 << 10;

/// A block's text, or a note of what it is.
pub(crate) fn describe(block: &Content) -> Cow<'_, str> {
    match block {
        _ if let Some(text) = block.as_text() => text.into(),
        Content::Image(media) | Content::Audio(media) => format!("[{} data]", media.mime_type).into(),
        Content::ResourceLink(link) => format!("[resource {}: {}]", link.name, link.uri).into(),
        Content::Resource(embedded) => format!("[binary resource {}]", embedded.resource.uri).into(),
        _ => "[content of an unknown kind]".into(),
    }
}

/// Something that a server wrote, split into what can be fenced and what cannot.
#[derive(Default)]
pub(crate) struct Untrusted {
    pub text: String,
    images: Vec<Content>,
}

impl Untrusted {
    pub fn new(blocks: impl IntoIterator<Item = Content>) -> Self {
        let (mut lines, mut images) = (Vec::new(), Vec::new());
        for block in blocks {
            match as_image(block) {
                image @ Content::Image(_) => images.push(image),
                other => lines.push(describe(&other).into_owned()),
            }
        }
        Self { text: clipped(lines.join("\n"), MAX_TEXT_BYTES), images }
    }

    /// The text between markers that it cannot forge, then the images.
    pub fn fenced(self) -> Vec<Content> {
        std::iter::once(Content::text(trunkline_guard::fence(&self.text))).chain(self.images).collect()
    }
}

/// An embedded picture as an image block. Anything else is left as it is.
pub(crate) fn as_image(block: Content) -> Content {
    let Content::Resource(embedded) = block else { return block };
    match embedded.resource {
        ResourceContents { blob: Some(data), mime_type: Some(mime_type), .. }
            if mime_type.starts_with("image/") =>
        {
            Content::Image(Media { data, mime_type, ..Media::default() })
        }
        other => Content::embedded(other),
    }
}

/// At most `limit` bytes of `text`, and a note if there was more.
pub(crate) fn clipped(mut text: String, limit: usize) -> String {
    let length = text.len();
    if length > limit {
        text.truncate(text.floor_char_boundary(limit));
        text.push_str(&format!("\n[cut after {limit} of {length} bytes]"));
    }
    text
}
