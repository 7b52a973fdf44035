use std::io::IsTerminal;

use anyhow::Result;
use trunkline_guard::{Effect, Preview, UndoableCall, method};
use trunkline_proto::{Json, Object};

use super::admin::{Admin, Common};
use super::{row, shown_time};
use crate::exit::{Exit, usage};
use crate::terminal;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The call's id in the audit log. Without one, the latest calls that changed files are shown
    call_id: Option<String>,
    /// Do not ask, after showing the changes
    #[arg(long, short, requires = "call_id")]
    yes: bool,
    /// Only show the changes
    #[arg(long, requires = "call_id", conflicts_with = "yes")]
    dry_run: bool,
    /// Free room by forgetting the calls that are more than this many days old
    #[arg(long, value_name = "DAYS", conflicts_with = "call_id")]
    prune: Option<u32>,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let Self { call_id, yes, dry_run, prune, common } = self;
        let json = common.json;
        let work = async |admin: &Admin| match (call_id, prune) {
            (Some(id), _) => {
                let call = Object::new().with("id", id);
                let preview: Preview = admin.ask(method::PREVIEW, call.clone()).await?.decode()?;
                if json {
                    terminal::json(Json::of(&preview))?
                } else {
                    show(&preview)?
                }
                // With a conflict or with nothing to do there is no question: the request says why.
                let is_moot = preview.steps.is_empty() || !preview.conflicts.is_empty();
                if dry_run {
                    return Ok(());
                } else if !yes && !is_moot {
                    confirm()?;
                }
                match admin.get::<Option<String>>(method::UNDO, call, "id").await? {
                    Some(id) => eprintln!("Undone. To take that back: trunkline undo {id}"),
                    None => eprintln!("It is undone already."),
                }
                Ok(())
            }
            (None, Some(days)) => {
                let calls: u64 =
                    admin.get(method::FORGET, Object::new().with("days", u64::from(days)), "calls").await?;
                eprintln!("{calls} calls can no longer be undone.");
                Ok(())
            }
            (None, None) => list(admin, json).await,
        };
        common.with_admin(work).await
    }
}

async fn list(admin: &Admin, json: bool) -> Result<()> {
    let calls: Vec<UndoableCall> = admin.get(method::UNDOABLE, Object::new(), "calls").await?;
    if calls.is_empty() {
        eprintln!("No call has changed a file in an `undo` folder.");
    }
    for call @ UndoableCall { id, time, user, tool } in calls.iter().rev() {
        if json {
            terminal::json(Json::of(call))?
        } else {
            row(format_args!("{}  {id}  {user}  {tool}", shown_time(*time)))?
        }
    }
    Ok(())
}

fn show(preview: &Preview) -> std::io::Result<()> {
    for step in &preview.steps {
        let verb = match step.effect {
            Effect::Recreate => "recreate",
            Effect::Revert => "revert",
            Effect::Remove => "remove",
        };
        row(format_args!("{verb} {}", step.path))?;
        step.diff.lines().try_for_each(row)?;
    }
    preview.conflicts.iter().try_for_each(|path| row(format_args!("changed since: {path}")))
}

fn confirm() -> Result<()> {
    if !std::io::stdin().is_terminal() {
        return Err(usage("nothing was undone, since there is no terminal to ask on. Add --yes"));
    }
    eprint!("Undo this? [y/N] ");
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Exit(1, "nothing was undone".into()).into()),
    }
}
