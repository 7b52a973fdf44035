//! `trunkline secret`

use anyhow::Result;
use trunkline_config::Environment;
use trunkline_config::secrets::{Secrets, read_value};
use trunkline_proto::Json;

use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set a secret. Its value is asked for, or read from standard input
    #[command(after_help = "Example: trunkline secret set github < token.txt")]
    Set {
        /// Its name
        name: String,
    },
    /// Print the names of the secrets
    #[command(after_help = "Example: trunkline secret list --json")]
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Forget a secret
    #[command(after_help = "Example: trunkline secret remove github")]
    Remove {
        /// Its name
        name: String,
    },
}

pub fn run(command: Command) -> Result<()> {
    let secrets = Secrets::of(&Environment::current())?;
    match command {
        Command::Set { name } => secrets.set(&name, &read_value(&name)?)?,
        Command::List { json: true } => terminal::json(Json::of(&secrets.names()?))?,
        Command::List { json: false } => secrets.names()?.iter().try_for_each(terminal::line)?,
        Command::Remove { name } => {
            let backups = secrets.remove(&name)?;
            if !backups.is_empty() {
                eprintln!(
                    "The secret is removed. These backups, which `install --undo` needs, still hold its value:"
                );
            }
            backups.iter().for_each(|backup| eprintln!("  {}", backup.display()));
        }
    }
    Ok(())
}
