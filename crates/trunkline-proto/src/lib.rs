//! The Model Context Protocol on the wire: messages, revisions, framing and translation.
//!
//! Nothing here does I/O or reads a clock. A message is scanned once into slices of the bytes that
//! carried it, so whatever is not changed on purpose is forwarded as it came.

mod capabilities;
mod depth;
mod error;
mod json;
mod limits;
mod message;
mod method;
mod object;
mod output;
mod parser;
mod revision;
mod scan;

pub mod arguments;
pub mod headers;
pub mod keys;
pub mod lines;
pub mod sse;
pub mod template;
pub mod translate;
pub mod types;

pub use capabilities::Capabilities;
pub use error::{Fault, RpcError, code};
pub use json::{Json, JsonError};
pub use limits::MessageLimits;
pub use message::{Message, Notification, Reply, Request};
pub use method::Method;
pub use object::Object;
pub use output::{Output, Pieces};
pub use revision::Revision;
pub use scan::{Packet, Unreadable, scan};
