//! The wire format: data in, right value out.

mod arguments;
mod framing;
mod headers;
mod messages;
mod support;
mod templates;
mod translation;
