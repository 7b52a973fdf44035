//! Commands that look at servers before anyone trusts them.

mod bench;
mod inspect;
mod lint;
mod lock;

use std::sync::Arc;

use anyhow::Result;
use trunkline_inspector::lint::{Faults, Listed};

use crate::target::Target;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find what is wrong with a target's names, descriptions, schemas and annotations
    #[command(after_help = "Example: trunkline lint mcp.json --allow name-case --strict")]
    Lint(lint::Args),
    /// Pin what a config's servers offer, so that a change is withheld until it is accepted
    #[command(after_help = "Example: trunkline lock mcp.json --check")]
    Lock(lock::Args),
    /// Try a target's tools, resources and prompts on a web page
    #[command(after_help = "Example: trunkline inspect 'uvx mcp-server-time'")]
    Inspect(inspect::Args),
    /// Measure a tool's rate and latency
    #[command(
        after_help = "Example: trunkline bench 'uvx mcp-server-time' get_current_time timezone=UTC -c 8"
    )]
    Bench(bench::Args),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Lint(args) => args.run().await,
            Self::Lock(args) => args.run().await,
            Self::Inspect(args) => args.run().await,
            Self::Bench(args) => args.run().await,
        }
    }
}

/// What the servers themselves list now, never the cache, and the faults that they showed on the way.
async fn survey(target: &Target) -> Result<(Vec<Listed>, Faults)> {
    let faults = Faults::default();
    let tapping = faults.clone();
    let adjust = |setup: &mut trunkline_gateway::Setup| {
        setup.use_cache = false;
        setup.taps = Some(Arc::new(move |server| tapping.tap(server)));
    };
    Ok((target.with_client(adjust, async |gateway, _| Ok(gateway.listings().await)).await?, faults))
}
