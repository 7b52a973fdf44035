//! MCP over HTTP: Streamable HTTP in both eras and the older HTTP+SSE, as a server and as a client.
#![warn(missing_debug_implementations)]

#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "server")]
pub mod server;

#[cfg(any(feature = "client", feature = "server"))]
mod wire;
