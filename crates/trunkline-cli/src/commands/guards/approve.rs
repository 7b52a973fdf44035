use anyhow::Result;
use trunkline_guard::{Waiting, method};
use trunkline_proto::{Json, Object};

use super::admin::{Admin, Common};
use super::{row, shown_time};
use crate::commands::operate::ensure_default_store_counts;
use crate::terminal;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The call to approve. Without one, the waiting calls are shown
    id: Option<String>,
    /// Refuse the call instead
    #[arg(long, visible_alias = "decline", requires = "id")]
    deny: bool,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let Self { id, deny, common } = self;
        let (json, is_for_default_store) = (common.json, common.is_for_default_store());
        let show = |call: &Waiting| if json { terminal::json(Json::of(call)) } else { describe(call) };
        let work = async |admin: &Admin| {
            if let Some(id) = id {
                let (method, done) =
                    if deny { (method::DECLINE, "Refused") } else { (method::APPROVE, "Approved") };
                show(&admin.ask(method, Object::new().with("id", id)).await?.decode()?)?;
                eprintln!("{done}.");
                return Ok(());
            }
            let waiting: Vec<Waiting> = admin.get(method::WAITING, Object::new(), "waiting").await?;
            waiting.iter().try_for_each(show)?;
            // Only then: `chat` and `call` may wait on this store, beside a node.
            if waiting.is_empty() && is_for_default_store {
                ensure_default_store_counts().await?;
            }
            match waiting.len() {
                0 => eprintln!("No call is waiting."),
                _ => eprintln!("Answer with `trunkline approve ID`, or `trunkline approve ID --deny`."),
            }
            Ok(())
        };
        common.with_admin(work).await
    }
}

fn describe(call: &Waiting) -> std::io::Result<()> {
    let Waiting { id, user, tool, arguments, rule, .. } = call;
    row(format_args!("{id}  {user} calls {tool}, and waits until {}", shown_time(call.expires)))?;
    let reason = call.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let approvers =
        call.approvers.as_ref().map(|names| format!(" (for {})", names.join(", "))).unwrap_or_default();
    row(format_args!("  rule {rule}{reason}{approvers}"))?;
    row(format_args!("  {arguments}"))
}
