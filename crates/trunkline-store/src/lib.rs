//! What must outlive a process: a database that several processes share, and the node's secret.
//! The database is SQLite for one machine, and PostgreSQL for several.
//!
//! Each crate owns its tables, as a [`Component`], and writes SQL that SQLite and PostgreSQL both take:
//! the types `BIGINT`, `TEXT` and `BYTEA`, parameters `?1`, `?2`, `ON CONFLICT` and `RETURNING`.
//!
//! ```
//! use trunkline_store::{Component, Store, params};
//!
//! const NOTES: Component = Component { name: "notes", migrations: &["CREATE TABLE notes (body TEXT)"] };
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let store = Store::open(folder.path(), None).await?;
//! store.migrate(NOTES).await?;
//! store.execute("INSERT INTO notes VALUES (?1)", params!["hello"]).await?;
//! let rows = store.query("SELECT body FROM notes", params![]).await?;
//! assert_eq!(rows[0].get::<String>(0)?, "hello");
//! # Ok(()) }
//! ```

mod copy;
mod error;
mod folder;
mod lease;
mod migrate;
mod mirror;
mod notices;
mod postgres;
mod secret;
mod sqlite;
mod store;
mod value;

pub use copy::Copied;
pub use error::{Error, Result};
pub use folder::{keep_text, kept_text};
pub use lease::Lease;
pub use migrate::Component;
pub use mirror::Mirror;
pub use notices::{Heard, Hearer};
pub use store::{POSTGRESQL, Store, Transaction, now_ms};
pub use value::{FromValue, Row, Value};
