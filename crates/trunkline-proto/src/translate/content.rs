use crate::{Json, Object, Revision};

/// Whether `blocks` may hold a kind that `revision` lacks. It saves decoding those that cannot.
pub(super) fn may_be_too_new(blocks: &Json, revision: Revision) -> bool {
    (revision < Revision::V2025_06_18 && blocks.mentions("\"resource_link\""))
        || (revision < Revision::V2025_03_26 && blocks.mentions("\"audio\""))
}

/// Rewrites a block that `revision` lacks as one that it has, keeping what the block says.
pub(super) fn block_down(block: &mut Object, revision: Revision) {
    let replacement = match block.get_str("type").as_deref() {
        Some("resource_link") if revision < Revision::V2025_06_18 => {
            let field = |key| block.get_str(key).unwrap_or_default();
            let link = format!("Resource \"{}\": {}\n{}", field("name"), field("uri"), field("description"));
            text_block(link.trim_end())
        }
        Some("audio") if revision < Revision::V2025_03_26 => {
            let resource = Object::new()
                .with("uri", "audio:inline")
                .with_some("mimeType", block.remove("mimeType"))
                .with_some("blob", block.remove("data"));
            Object::new().with("type", "resource").with("resource", resource)
        }
        _ => return,
    };
    *block = replacement
        .with_some("annotations", block.remove("annotations"))
        .with_some("_meta", block.remove("_meta"));
}

pub(super) fn text_block(text: &str) -> Object {
    Object::new().with("type", "text").with("text", text)
}
