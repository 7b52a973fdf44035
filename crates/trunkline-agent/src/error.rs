use trunkline::RpcError;

/// Why a conversation could not start or go on. Each message says what to do.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A model, key, config, session or command is missing or wrong.
    #[error("{0}")]
    Usage(String),
    /// The model's API could not be reached, or refused.
    #[error("{0}")]
    Model(String),
    /// The servers could not be reached, or refused.
    #[error(transparent)]
    Server(#[from] RpcError),
}

impl From<trunkline_gateway::SetupError> for Error {
    fn from(error: trunkline_gateway::SetupError) -> Self {
        Self::Usage(error.to_string())
    }
}
