//! The seam that all of Trunkline is built on, and what the SDK and the gateway both need.
//!
//! Everything is a [`Service`], and a service knows only the modern protocol. [`accept`] turns the
//! messages of any client into calls of one; [`connect`] makes one out of any server.
#![warn(missing_debug_implementations)]

pub mod accept;
pub mod connect;
pub mod process;
pub mod stdio;
pub mod sync;

mod context;
mod debug;
mod desk;
mod drive;
mod excerpt;
mod hub;
mod layer;
mod limits;
mod outbox;
mod pages;
mod seal;
mod service;
mod user;

pub use context::{Answerer, ClientLink, Context, Extensions, Sink};
pub use desk::Desk;
pub use drive::{await_task, drive, drive_to_end, needs_tasks, outcome_of};
pub use excerpt::{CUT, excerpt};
pub use hub::{Hub, Listening, listen, wanted_notices};
pub use layer::{Layer, Next, Target, TargetKind};
pub use limits::Limits;
pub use outbox::let_ready_tasks_run;
pub use pages::{list_all, page};
pub use seal::{Binding, SealError, Sealer, random_id};
pub use service::{BoxFuture, Service, catch_panic, fired, timestamp};
pub use tokio_util::sync::CancellationToken;
pub use user::{Authenticator, Credentials, User};
