//! From a response to a tool's result.

use reqwest::header::CONTENT_TYPE;
use reqwest::{Response, StatusCode};
use trunkline::Result;
use trunkline::types::{Content, ResourceContents, ToolResult};

use super::auth::Access;
use crate::MAX_RESULT_BYTES;

const MAX_BINARY_BYTES: usize = 8 << 20;
/// Read beyond the limit, so that a secret that the cut would split is still recognised.
const OVERLAP: usize = 16 << 10;
/// The headers that say what to do next.
const SHOWN_HEADERS: [&str; 3] = ["link", "location", "retry-after"];

pub fn is_text(media_type: &str) -> bool {
    media_type.starts_with("text/")
        || ["json", "xml", "yaml", "javascript"].iter().any(|end| media_type.ends_with(end))
}

pub async fn result(response: Response, access: &Access) -> Result<ToolResult> {
    let header = |name| response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let media_type = header(CONTENT_TYPE.as_str()).unwrap_or_default();
    let media_type = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let mut notes: Vec<_> =
        SHOWN_HEADERS.iter().filter_map(|name| Some(format!("{name}: {}", header(name)?))).collect();
    let (status, mut url) = (response.status(), response.url().clone());
    url.set_query(None);
    let uri = url.origin().ascii_serialization() + url.path();
    let limit = if is_text(&media_type) { MAX_RESULT_BYTES + OVERLAP } else { MAX_BINARY_BYTES + 1 };
    let bytes =
        read_up_to(response, limit).await.map_err(|error| format!("HTTP {status}, but then: {error}"))?;

    let mut content = Vec::new();
    if !status.is_success() || bytes.is_empty() {
        content.push(Content::text(format!("HTTP {status}")));
    }
    if is_text(&media_type) || (!bytes.contains(&0) && str::from_utf8(&bytes).is_ok()) {
        let mut text = access.hide(String::from_utf8_lossy(&bytes).into());
        if bytes.len() > MAX_RESULT_BYTES {
            text.truncate(text.floor_char_boundary(MAX_RESULT_BYTES));
            notes
                .push(format!("[Cut at {MAX_RESULT_BYTES} bytes. Ask for a smaller page, or fewer fields.]"));
        }
        content.extend((!text.is_empty()).then(|| Content::text(text)));
    } else if bytes.len() > MAX_BINARY_BYTES {
        notes.push(format!(
            "[The body is `{media_type}`, and larger than the limit of {MAX_BINARY_BYTES} bytes.]"
        ));
    } else if media_type.starts_with("image/") {
        content.push(Content::image(bytes, media_type));
    } else {
        content.push(Content::embedded(ResourceContents::blob(uri, bytes).with_mime_type(media_type)));
    }
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) && !access.missing.is_empty() {
        notes.push(format!(
            "[No credentials were sent. Start this server with {} set.]",
            access.missing.join(" or ")
        ));
    }
    content.extend((!notes.is_empty()).then(|| Content::text(access.hide(notes.join("\n")))));
    Ok(ToolResult { content, is_error: !status.is_success(), ..ToolResult::default() })
}

/// The body, or its first `limit` bytes.
pub async fn read_up_to(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() < limit
        && let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)?
    {
        bytes.extend_from_slice(&chunk[..chunk.len().min(limit - bytes.len())]);
    }
    Ok(bytes)
}
