//! Ready-made servers, written on the public SDK. Each is a feature, and read-only unless told otherwise.
//!
//! ```no_run
//! # #[cfg(feature = "files")]
//! # async fn run() -> trunkline::Result<()> {
//! trunkline_servers::files::server("notes".as_ref(), false)?.serve_stdio().await
//! # }
//! ```

#[cfg(feature = "files")]
pub mod files;
#[cfg(feature = "openapi")]
pub mod openapi;
#[cfg(feature = "sql")]
pub mod sql;

/// The most text in one result. More would crowd out the rest of a model's context.
pub const MAX_RESULT_BYTES: usize = 256 << 10;

/// A server could not start because its database, or the host of its description, could not be reached.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

/// `text` with all but letters, digits and `-._~` escaped, so that it is one piece of a URI.
#[cfg(any(feature = "sql", feature = "openapi"))]
fn percent_encoded(text: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}
