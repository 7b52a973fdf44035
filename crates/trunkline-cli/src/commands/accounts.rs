//! `keys`, `login` and `logout`.

mod keys;
mod login;

use anyhow::Result;
use trunkline_config::Config;
use trunkline_gateway::Setup;
use trunkline_store::Store;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Sign in to a server, or enter your own values for it
    #[command(after_help = "Example: trunkline login mcp.json docs")]
    Login(login::Login),
    /// Forget your tokens and values for a server, and have the tokens revoked
    #[command(after_help = "Example: trunkline logout mcp.json docs")]
    Logout(login::Logout),
    /// Manage the keys with which people call a listening gateway
    #[command(after_help = "Example: trunkline keys add ada --group dev --expires 90d")]
    Keys(keys::Args),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let outcome = match self {
            Self::Login(args) => args.run().await,
            Self::Logout(args) => args.run().await,
            Self::Keys(args) => args.run().await,
        };
        outcome.map_err(crate::exit::usage_if_invalid)
    }
}

/// Which store a command works on.
#[derive(clap::Args)]
pub(super) struct StoreChoice {
    /// Use the store that this config names
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<String>,
}

impl StoreChoice {
    pub fn load(&self) -> Result<Option<Config>> {
        Ok(self.config.as_deref().map(trunkline_config::load).transpose()?)
    }
}

async fn open_store(config: &Config) -> Result<Store> {
    Ok(Setup::open(config).await?.store)
}
