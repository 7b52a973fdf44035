use std::io::Write;

use anyhow::Result;
use trunkline_inspector::lint::{Allowance, lint};
use trunkline_proto::Json;

use crate::exit::{Exit, finding, usage};
use crate::target::Target;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Silence a rule, everywhere or for the servers and tools that NAME matches
    #[arg(long, value_name = "RULE[:NAME]", value_delimiter = ',')]
    allow: Vec<Allowance>,
    /// Exit with 1 on any finding, and not only on errors
    #[arg(long)]
    strict: bool,
    /// Print the findings and each tool's tokens as JSON
    #[arg(long)]
    json: bool,
    /// Print the findings as SARIF, for code scanning
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let config = self.target.load()?;
        let allowed = [Allowance::of(&config).map_err(usage)?, self.allow].concat();
        let (listings, faults) = super::survey(&self.target).await?;
        let report = lint(&listings, &config, &faults, &allowed);
        match (self.json, self.sarif) {
            (true, _) => terminal::json(Json::of(&report))?,
            (_, true) => terminal::json(report.to_sarif(&config, &std::env::current_dir()?))?,
            _ => write!(std::io::stdout(), "{report}")?,
        }
        match report.fails(self.strict) {
            true if report.is_incomplete() => Err(Exit(3, String::new()).into()),
            true => Err(finding()),
            false => Ok(()),
        }
    }
}
