//! Write Model Context Protocol servers and clients. One handler serves all five revisions.
//!
//! ```
//! use trunkline::prelude::*;
//!
//! /// Says the message back.
//! #[tool(read_only)]
//! async fn echo(message: String) -> String {
//!     message
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<()> {
//! // A real server ends with `.serve_stdio().await`. A test talks to it in memory.
//! let client = Client::new(Server::new("echo").tool(echo));
//! assert_eq!(client.call("echo", json!({ "message": "hi" })).await?.text(), "hi");
//! # Ok(())
//! # }
//! ```
//!
//! A handler's parameters are the call's arguments, except for these types, which come from the call
//! itself: [`State`], [`Input`], [`Progress`], [`Cancel`], [`User`], [`Log`], [`Context`] and [`Server`].
//! `#[argument]` or `#[from_call]` on a parameter overrides that.
#![warn(missing_debug_implementations)]

extern crate self as trunkline;

mod client;
mod error;
mod server;

pub use client::{Client, ClientBuilder, Notices};
pub use error::{Error, Result};
pub use server::*;
pub use trunkline_core::{
    Answerer, Authenticator, Binding, BoxFuture, CancellationToken, ClientLink, Context, Credentials,
    Extensions, Layer, Limits, Next, SealError, Sealer, Service, Sink, Target, TargetKind, User,
};
#[cfg(feature = "http")]
pub use trunkline_http as http;
pub use trunkline_macros::{prompt, resource, tool};
#[cfg(feature = "oauth")]
pub use trunkline_oauth as oauth;
pub use trunkline_proto::{
    Capabilities, Fault, Json as RawJson, JsonError, MessageLimits, Method, Notification, Object, Reply,
    Request, Revision, RpcError, code, types,
};
pub use {schemars, serde, serde_json};

/// What a transport of your own needs. Give [`ClientBuilder::dial`] a [`Dial`](transport::Dial).
pub mod transport {
    pub use bytes::Bytes;
    pub use trunkline_core::connect::{Dial, Headers, Inbox, Transport, over_stream};
    pub use trunkline_proto::Message;
}

/// What most servers and clients need.
pub mod prelude {
    pub use serde_json::json;

    pub use crate::types::{Content, PromptMessage, ResourceContents, Sampling};
    pub use crate::{
        Cancel, Client, Error, Input, Json, Log, Progress, Result, Server, State, User, prompt, resource,
        tool,
    };
}

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Manual;
