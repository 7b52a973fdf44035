use anyhow::Result;
use trunkline_guard::{Block, method};
use trunkline_proto::{Json, Object};

use super::admin::{Admin, Common};
use super::{row, shown_time};
use crate::commands::operate::ensure_default_store_counts;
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
    /// End the block
    #[arg(long, requires = "name")]
    lift: bool,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let Self { kind, name, reason, lift, common } = self;
        if common.is_for_default_store() {
            ensure_default_store_counts().await?;
        }
        let json = common.json;
        let work = async |admin: &Admin| {
            if let Some((kind, name)) = kind.zip(name) {
                let block = Object::new().with("kind", kind).with("name", name).with_some("reason", reason);
                admin.ask(if lift { method::LIFT } else { method::BLOCK }, block).await?;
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

fn describe(Block { kind, name, reason, by, time }: &Block) -> String {
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{} {name} is blocked, by {by} since {}{reason}", kind.as_str(), shown_time(*time))
}
