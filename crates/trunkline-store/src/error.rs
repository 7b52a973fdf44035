use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use trunkline_proto::RpcError;
use trunkline_tls::postgres::ConnectError;

/// The result of a use of the store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the store could not be opened or used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or a variable is wrong.
    #[error("{0}")]
    Setting(String),
    /// A file or folder could not be read or written.
    #[error("cannot use {path}: {cause}")]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: Arc<io::Error>,
    },
    /// A later version of Trunkline has changed the tables.
    #[error(
        "the store's `{component}` tables are at version {found}, and this trunkline knows {known}: \
         upgrade trunkline, or use another store"
    )]
    Newer {
        /// Whose tables they are.
        component: &'static str,
        /// Their version in the store.
        found: usize,
        /// The latest version that we have.
        known: usize,
    },
    /// The database refused or failed.
    #[error("the store failed: {0}")]
    Database(String),
    /// The database could not be reached, or did not answer in time. A write may still have been made.
    #[error("the store is away: {0}")]
    Away(String),
}

impl Error {
    pub(crate) fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause: cause.into() }
    }
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Refused(_) => Self::Setting(error.to_string()),
            ConnectError::Unreachable(_) => Self::Away(error.to_string()),
        }
    }
}

impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        Self::internal(error).with_status(503)
    }
}
