//! Recognises credentials, and masks them in text and JSON.
//!
//! ```
//! use trunkline_secrets::{Masker, secrets_in};
//!
//! let masker = Masker::new(secrets_in("API_KEY", "k3y/with+signs"));
//! assert_eq!(masker.text("?key=k3y%2Fwith%2Bsigns"), "?key=[trunkline:masked:API_KEY]");
//! ```

mod escapes;
mod json;
mod masker;
mod needles;
mod recognise;
mod secret;

pub use json::Treatment;
pub use masker::Masker;
pub use recognise::{redact_url, secrets_in, secrets_in_args, secrets_of_value};
pub use secret::{MARKER, Secret};
