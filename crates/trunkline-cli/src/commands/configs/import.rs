//! `trunkline import`

use anyhow::Result;
use trunkline_config::{Environment, Outcome};
use trunkline_proto::Json;

use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Applications, such as @cursor, or files
    #[arg(required = true, value_name = "@APP")]
    sources: Vec<String>,
    /// The config to merge them into. It need not exist
    config: String,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let report = trunkline_config::import(&args.sources, &args.config, &Environment::current())?;
    if args.json {
        return Ok(terminal::json(Json::of(&report))?);
    }
    for entry in &report {
        let outcome = match entry.outcome {
            Outcome::Added => "added",
            Outcome::Duplicate => "duplicate",
            Outcome::Conflict => "conflict",
            Outcome::Skipped => "skipped",
        };
        terminal::line(format_args!("{outcome:<10} {} from {}", entry.name, entry.from))?;
        entry.notes.iter().try_for_each(|note| terminal::line(format_args!("           {note}")))?;
    }
    eprintln!("Next, for each application: trunkline install @APP {}", args.config);
    Ok(())
}
