//! `trunkline remove`

use anyhow::Result;
use trunkline_config::Environment;

use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The config
    config: String,
    /// The server's name
    name: String,
}

pub fn run(args: &Args) -> Result<()> {
    trunkline_config::remove(&args.config, &args.name, &Environment::current())?;
    terminal::line(format_args!("removed {} from {}", args.name, args.config))?;
    Ok(())
}
