//! The seam that all of Trunkline is built on, and what the SDK and the gateway both need.
//!
//! Everything is a [`Service`], and a service knows only the modern protocol.

mod context;
mod layer;
mod seal;
mod service;
mod user;

pub use context::{Answerer, ClientLink, Context, Sink};
pub use layer::{Layer, Next, Target, TargetKind};
pub use seal::{Binding, SealError, Sealer, random_id};
pub use service::{BoxFuture, Service};
pub use tokio_util::sync::CancellationToken;
pub use user::{Authenticator, Credentials, User};
