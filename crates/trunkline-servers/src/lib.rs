//! Ready-made servers, written on the public SDK. Each is a feature, and read-only unless told otherwise.

#[cfg(feature = "files")]
pub mod files;
