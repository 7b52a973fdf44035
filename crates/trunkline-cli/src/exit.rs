//! Exit statuses: 1 for a tool's error or a finding, 2 for wrong usage or config, 3 for a server out of reach.

use trunkline_config::ConfigError;
use trunkline_gateway::{SetupError, printable};
use trunkline_proto::{Fault, RpcError, code};

/// A failure that knows its status. An empty message means that all has been said already.
#[derive(Debug)]
pub struct Exit(pub i32, pub String);

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Exit {}

/// Wrong usage or config.
pub fn usage(message: impl std::fmt::Display) -> anyhow::Error {
    Exit(2, message.to_string()).into()
}

/// Makes a refusal of our own parameters wrong usage.
pub fn usage_if_invalid(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<RpcError>() {
        Some(cause) if cause.code == code::INVALID_PARAMS => usage(format_args!("{error:#}")),
        _ => error,
    }
}

/// A tool's error or a finding, which has been printed.
pub fn finding() -> anyhow::Error {
    Exit(1, String::new()).into()
}

/// Prints `error`, and gives the status to exit with.
pub fn report(error: &anyhow::Error) -> i32 {
    // Whoever read our output has had enough of it.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
    {
        return 0;
    }
    let message = format!("{error:#}");
    if !message.is_empty() {
        eprintln!("error: {}", printable(&message));
    }
    match (error.downcast_ref::<Exit>(), error.downcast_ref::<RpcError>().and_then(|error| error.fault)) {
        (Some(Exit(status, _)), _) => *status,
        (_, Some(Fault::Cancelled)) => 130,
        (_, Some(_)) => 3,
        _ if error.is::<ConfigError>() || error.is::<SetupError>() => 2,
        _ => 1,
    }
}
