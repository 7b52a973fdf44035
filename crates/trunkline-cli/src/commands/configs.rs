//! The commands that read and change configs.

mod add;
mod check;
mod import;
mod install;
mod remove;
mod schema;
mod secret;

use anyhow::Result;
use trunkline_config::Config;
use trunkline_gateway::{Gateway, Setup, printable};
use trunkline_proto::RpcError;

use crate::target::on_stop_signal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Merge applications' configs into one
    #[command(after_help = "Example: trunkline import @cursor @codex ~/mcp.json")]
    Import(import::Args),
    /// Try a server, and add it to a config
    #[command(after_help = "Example: trunkline add mcp.json git -- uvx mcp-server-git")]
    Add(add::Args),
    /// Remove a server from a config
    #[command(after_help = "Example: trunkline remove mcp.json git")]
    Remove(remove::Args),
    /// Validate a config without starting anything
    #[command(after_help = "Example: trunkline check mcp.json")]
    Check(check::Args),
    /// Point an application at a config or a URL, in place of the servers that it replaces
    #[command(after_help = "Example: trunkline install @claude-desktop ~/mcp.json")]
    Install(install::Args),
    /// Keep the values behind ${secret:NAME}
    #[command(subcommand, after_help = "Example: trunkline secret set github < token.txt")]
    Secret(secret::Command),
    /// Print the JSON Schema of a config's `trunkline` section
    #[command(after_help = "Example: trunkline schema > trunkline.schema.json")]
    Schema,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Import(args) => import::run(&args),
            Self::Add(args) => add::run(args).await,
            Self::Remove(args) => remove::run(&args),
            Self::Check(args) => check::run(&args).await,
            Self::Install(args) => install::run(args).await,
            Self::Secret(command) => secret::run(command),
            Self::Schema => schema::run(),
        }
    }
}

/// Starts each server once, which also caches its catalogue, and says how it went. Returns whether all answered.
async fn try_servers(config: Config) -> Result<bool> {
    let setup = Setup::open(&config).await?;
    let gateway = Gateway::start(config, setup).await?;
    let listings = on_stop_signal().run_until_cancelled(gateway.listings()).await;
    gateway.shutdown().await;
    let listings = listings.ok_or_else(RpcError::cancelled)?;
    for (name, listing) in &listings {
        match listing {
            Ok(listing) => eprintln!("{}: {} tools", printable(name), listing.tools.len()),
            Err(error) => eprintln!("warning: {}", printable(&error.message)),
        }
    }
    Ok(listings.iter().all(|(_, listing)| listing.is_ok()))
}
