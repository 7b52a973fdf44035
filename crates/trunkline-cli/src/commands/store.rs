//! `store copy` and `store reseal`.

use anyhow::Result;
use trunkline_fleet::nodes_without_first_secret;
use trunkline_gateway::{Setup, Status};
use trunkline_identity::{Resealed, carry_own_tokens, reseal};
use trunkline_store::{Error, Store};

use super::accounts::StoreChoice;
use super::operate::{HANGS, statuses};
use crate::exit::{Exit, usage};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    store: StoreChoice,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy a SQLite store to an empty PostgreSQL database. Stop its gateways first
    #[command(after_help = "Example: trunkline store copy postgres://trunkline@db.example.com/trunkline")]
    Copy {
        /// The database's postgres:// URL. The password can be in PGPASSWORD
        url: String,
    },
    /// Switch to the first secret in TRUNKLINE_SECRET, and move what is stored to it
    #[command(after_help = "Example: trunkline store reseal --config mcp.json")]
    Reseal,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let store = Setup::open(&self.store.load()?.unwrap_or_default()).await?.store;
        match self.action {
            Action::Copy { url } => copy(&store, &url).await,
            Action::Reseal => {
                let behind = nodes_without_first_secret(&store).await?.join(", ");
                if !behind.is_empty() {
                    let advice = "restart each with this TRUNKLINE_SECRET first, or it would be cut off";
                    return Err(usage(format_args!("the nodes at {behind} lack the new secret: {advice}")));
                }
                let moved = reseal_all(&store).await?;
                eprintln!(
                    "{moved} values were moved to the first secret. Wait 10 minutes before you drop the others."
                );
                Ok(())
            }
        }
    }
}

async fn copy(store: &Store, url: &str) -> Result<()> {
    let place = store.place();
    for status in statuses().await.into_iter().filter(|_| !store.is_shared()) {
        let Status { pid, store: used, .. } =
            status.ok_or_else(|| usage(format_args!("{HANGS}: stop it first")))?;
        if used == place {
            return Err(usage(format_args!("the gateway with process id {pid} uses {place}: stop it first")));
        }
    }
    let copied = store.copy_to(url).await.map_err(|error| match error {
        Error::Setting(_) => usage(error),
        Error::Away(_) => Exit(3, error.to_string()).into(),
        _ => error.into(),
    })?;
    let rows: u64 = copied.tables.iter().map(|(_, rows)| rows).sum();
    let tables = copied.tables.len();
    eprintln!("Copied and compared {rows} rows in {tables} tables of {place}. Set `store` to that URL.");
    // The copy cannot be repeated, so neither step waits on the other's success.
    let carried = carry_own_tokens(&copied.store).await;
    reseal_all(&copied.store).await?;
    Ok(carried?)
}

async fn reseal_all(store: &Store) -> Result<u64> {
    match reseal(store).await? {
        Resealed { moved, unreadable: 0 } => Ok(moved),
        Resealed { unreadable, .. } => {
            let advice =
                "add it to TRUNKLINE_SECRET and run `trunkline store reseal`, or use `trunkline logout`";
            Err(Exit(1, format!("{unreadable} stored values were sealed with another secret: {advice}"))
                .into())
        }
    }
}
