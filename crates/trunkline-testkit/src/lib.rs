//! What the integration tests share: the installed [`peers`], the programs that Cargo has built, and
//! a [`Server`] and a PostgreSQL that stop when the test ends.
//!
//! These are test fixtures, so they panic, with a message that says what to do.

mod fleet;
pub mod peers;
#[cfg(unix)]
mod postgres;
mod process;
mod programs;
mod relay;
mod stores;

use std::path::Path;

pub use fleet::{FLEET_TOKEN, Site, balancer};
#[cfg(unix)]
pub use postgres::Postgres;
pub use process::{Server, free_port, output_of, stdout_of};
pub use programs::{cargo, example, find_program, list_of_skipped, required_program};
pub use relay::{Flow, Relay};
pub use stores::{Place, SECRET};

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in crates/")
}
