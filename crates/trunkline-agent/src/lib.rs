//! The host: a language model that calls the tools of any target, through the gateway's rules, audit and
//! undo. A [`Chat`] is the conversation, and a [`Frontend`] is the person's side of it.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use trunkline::types::{ElicitResult, Elicitation};
//! use trunkline::{BoxFuture, CancellationToken};
//! use trunkline_agent::{Chat, Decision, Event, Frontend, Model, ModelOptions, Options, Wish};
//!
//! struct ReadOnly;
//!
//! impl Frontend for ReadOnly {
//!     fn show(&self, event: Event<'_>) {
//!         eprintln!("{event:?}");
//!     }
//!     fn confirm<'a>(&'a self, _: Wish<'a>) -> BoxFuture<'a, Decision> {
//!         Box::pin(async { Decision::Unattended })
//!     }
//!     fn elicit(&self, _: Elicitation) -> BoxFuture<'_, ElicitResult> {
//!         Box::pin(async { ElicitResult::decline() })
//!     }
//! }
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let local = ModelOptions { base_url: Some("http://localhost:8080".into()), ..ModelOptions::default() };
//! let model = Model::open(&local, &trunkline_config::Environment::current()).await?;
//! let config = trunkline_config::load("uvx mcp-server-time")?;
//! let mut chat = Chat::start(config, model, Options::default(), Arc::new(ReadOnly)).await?;
//! println!("{}", chat.send("What time is it in Lima?", &CancellationToken::new()).await?.text);
//! chat.close().await;
//! # Ok(())
//! # }
//! ```

mod calls;
mod chat;
mod compose;
mod consent;
mod content;
mod error;
mod frontend;
mod metered;
mod model;
mod options;
mod pictures;
mod sampling;
mod session;
mod start;

pub use chat::{Chat, Outcome, Stop};
pub use compose::usage as prompt_usage;
pub use error::Error;
pub use frontend::{Decision, Event, Frontend, Usage, Wish};
pub use model::{Model, ModelOptions};
pub use options::Options;
pub use session::Session;
