use std::fmt;

use trunkline_proto::RpcError;

use crate::Interrupt;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a handler failed. Any error, and any text, converts to it with `?` or `.into()`.
///
/// From a tool it reaches the model as a tool error. An [`RpcError`] stays a protocol error.
pub struct Error(Cause);

impl Error {
    /// The protocol error to answer with, or else the words for a tool error.
    pub(crate) fn into_protocol(self) -> Result<RpcError, String> {
        match self.0.downcast::<RpcError>() {
            Ok(error) if error.fault.is_none() => Ok(*error),
            Ok(of_another_server) => Err(of_another_server.message),
            Err(other) => Err(Self(other).to_string()),
        }
    }

    pub(crate) fn into_rpc(self) -> RpcError {
        self.into_protocol().unwrap_or_else(RpcError::internal)
    }

    /// The error inside, if it is a `T`.
    pub fn downcast_ref<T: std::error::Error + 'static>(&self) -> Option<&T> {
        self.0.downcast_ref()
    }
}

impl<E: Into<Cause>> From<E> for Error {
    fn from(cause: E) -> Self {
        Self(cause.into())
    }
}

impl From<Interrupt> for Error {
    fn from(_: Interrupt) -> Self {
        "the call waits for an answer".into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        std::iter::successors(self.0.source(), |cause| cause.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// The same as `Display`, since this is what `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
