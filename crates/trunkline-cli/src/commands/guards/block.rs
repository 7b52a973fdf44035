use anyhow::Result;
use trunkline_config::Config;
use trunkline_gateway::{Gateway, Setup, printable};
use trunkline_guard::{Block, KnownNames, method};
use trunkline_proto::{Json, Object};

use super::admin::{Admin, Common};
use super::{row, shown_time};
use crate::commands::operate::{self, ensure_default_store_counts};
use crate::terminal;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// What to block. Without it, the blocks in force are shown
    #[arg(value_parser = ["server", "tool", "user"], requires = "name")]
    kind: Option<String>,
    /// Its name, in which * matches any text; or group:NAME for users
    name: Option<String>,
    /// Why, for whoever is refused
    #[arg(long, requires = "name", conflicts_with = "lift")]
    reason: Option<String>,
    /// Block it even if nothing of that name is known
    #[arg(long, requires = "name", conflicts_with = "lift")]
    force: bool,
    /// End the block
    #[arg(long, requires = "name")]
    lift: bool,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let Self { kind, name, reason, force, lift, common } = self;
        if common.is_for_default_store() {
            ensure_default_store_counts().await?;
        }
        let json = common.json;
        let work = async |admin: &Admin| {
            if let Some((kind, name)) = kind.zip(name) {
                let block = Object::new().with("kind", kind).with("name", name).with_some("reason", reason);
                match lift {
                    true => _ = admin.ask(method::LIFT, block).await?,
                    false => set(admin, block.with_some("force", force.then_some(true))).await?,
                }
            }
            let blocks: Vec<Block> = admin.get(method::BLOCKS, Object::new(), "blocks").await?;
            if blocks.is_empty() {
                eprintln!("Nothing is blocked.");
            }
            let show =
                |block: &Block| if json { terminal::json(Json::of(block)) } else { row(describe(block)) };
            Ok(blocks.iter().try_for_each(show)?)
        };
        common.with_admin(work).await
    }
}

async fn set(admin: &Admin, block: Object) -> Result<()> {
    let setting = async {
        // A gateway checks the name itself.
        let warning = match admin {
            Admin::Local(guards, config) => guards.check_block(&block, known_names(config).await).await?,
            Admin::Remote(_) => None,
        };
        let result = admin.ask(method::BLOCK, block.clone()).await?;
        anyhow::Ok(warning.or(result.get_str("warning").map(Into::into)))
    };
    let warning = setting.await.map_err(crate::exit::usage_if_invalid)?;
    warning.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    Ok(())
}

/// What the running gateways know, and what the config and its store do.
async fn known_names(config: &Config) -> KnownNames {
    let mut known = operate::known_names().await;
    // A wrong rule must not keep anyone from blocking.
    let mut config = config.clone();
    config.settings.rules.clear();
    let starting = async { Gateway::start(config.clone(), Setup::open(&config).await?).await };
    if let Ok(gateway) = starting.await {
        known.merge(gateway.known_names().await);
        gateway.shutdown().await;
    }
    known
}

fn describe(Block { kind, name, reason, by, time }: &Block) -> String {
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{} {name} is blocked, by {by} since {}{reason}", kind.as_str(), shown_time(*time))
}
