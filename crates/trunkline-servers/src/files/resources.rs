//! Files as resources.

use trunkline::prelude::*;
use trunkline::types::Resource;
use trunkline::{Call, ResourceDef, RpcError};

use super::folder::{Place, path_of};
use super::roots::scope;
use super::walk::Walk;
use super::{blocking, watch};

/// The rest can still be read through the template.
const MAX_LISTED: usize = 1000;
/// In base64, this fits a message.
const MAX_BYTES: u64 = 16 << 20;

pub fn files() -> ResourceDef {
    file().list(list).watch(watch::subscribe)
}

/// A file in the served folder, by its absolute path.
#[resource("file:///{+path}")]
async fn file(#[from_call] call: Call) -> Result<ResourceContents> {
    let (uri, scope) = (call.request().require_str("uri")?.into_owned(), scope(&call).await?);
    blocking(move || {
        let place = path_of(&uri).and_then(|path| scope.place(path).ok());
        let place = place.filter(|place| place.base.is_file(place.path()));
        let place = place.ok_or_else(|| RpcError::resource_not_found(&uri))?;
        let bytes = place.read_whole(MAX_BYTES)?;
        let (contents, unknown) = match str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')) {
            Some(text) => (ResourceContents::text(uri, text), "text/plain"),
            None => (ResourceContents::blob(uri, bytes), "application/octet-stream"),
        };
        Ok(contents.with_mime_type(mime_type(&place).unwrap_or(unknown)))
    })
    .await
}

async fn list(call: Call) -> Result<Vec<Resource>> {
    let scope = scope(&call).await?;
    blocking(move || {
        let describe = |file: Place| Resource {
            uri: scope.folder.uri(&file.relative),
            name: file.to_string(),
            mime_type: mime_type(&file).map(Into::into),
            ..Resource::default()
        };
        Ok(Walk::new(scope.places("")?, false)?.take(MAX_LISTED).map(describe).collect())
    })
    .await
}

/// The table takes `.ts` for a video, which in a folder for a model it seldom is.
fn mime_type(file: &Place) -> Option<&'static str> {
    mime_guess::from_path(&file.rest).first_raw().filter(|kind| !kind.starts_with("video/vnd."))
}
