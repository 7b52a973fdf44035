//! OAuth as MCP uses it, in both directions.
//!
//! - [`OAuthClient`] gets and renews the token for one server. It is a [`Credentials`](trunkline_core::Credentials).
//! - [`ResourceServer`] checks the tokens that callers bring. It is an [`Authenticator`](trunkline_core::Authenticator).
//!
//! ```
//! use trunkline_oauth::{ClientOptions, OAuthClient, ResourceOptions, ResourceServer};
//!
//! let client = OAuthClient::new("https://mcp.example.com/mcp", ClientOptions::default())?.with_browser(|url| async move {
//!     eprintln!("Sign in at {url}");
//!     None
//! });
//! let server = ResourceServer::new(ResourceOptions::new("https://id.example.com", "https://mcp.example.com/mcp"))?;
//! # Ok::<(), trunkline_proto::RpcError>(())
//! ```
#![warn(missing_debug_implementations)]

mod client;
mod jose;
mod provider;
mod reach;
mod server;
mod web;

pub use client::{ClientOptions, OAuthClient, Pending, TokenStore, asks_for_sign_in};
pub use server::{ResourceOptions, ResourceServer};

use trunkline_proto::RpcError;

type Result<T, E = RpcError> = std::result::Result<T, E>;

/// Milliseconds since 1970. Tokens expire by the wall clock, which also runs while a laptop sleeps.
fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

/// A step of OAuth failed, so the request that needed it was never acted on.
fn failure(message: impl std::fmt::Display) -> RpcError {
    RpcError::fault(trunkline_proto::Fault::NotSent, message)
}

/// A peer's words, made short and safe to print.
fn printable(text: &str) -> String {
    text.chars().take(300).map(|it| if it == ' ' || it.is_ascii_graphic() { it } else { '?' }).collect()
}
