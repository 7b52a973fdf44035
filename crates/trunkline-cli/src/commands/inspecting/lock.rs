use std::io::Write;

use anyhow::{Context, Result};
use trunkline_gateway::lock::Lock;
use trunkline_inspector::changes::{changes, pin};
use trunkline_proto::{Json, Object};

use crate::exit::{Exit, usage};
use crate::target::Target;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A config file, or @app
    config: String,
    /// Change nothing: say what differs from the lock, and exit with 1 if anything does
    #[arg(long)]
    check: bool,
    /// Accept only this server's changes
    #[arg(long, value_name = "NAME", conflicts_with = "check")]
    server: Vec<String>,
    /// Print the changes as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let target = Target { target: self.config, header: Vec::new(), token_file: None };
        let config = target.load()?;
        let path = Lock::path(&config)
            .ok_or_else(|| usage("a lock is kept beside a config file: give one, or @app"))?;
        if let Some(unknown) =
            self.server.iter().find(|name| config.servers.iter().all(|entry| entry.name != **name))
        {
            return Err(usage(format_args!("{} has no server {unknown:?}", target.target)));
        }
        let old = match Lock::load(&config)? {
            None if self.check => {
                return Err(usage(format_args!("there is no {}: run without --check first", path.display())));
            }
            old => old.unwrap_or_default(),
        };
        let (mut listings, faults) = super::survey(&target).await?;
        listings.retain(|(server, _)| self.server.is_empty() || self.server.contains(server));
        let new = pin(&old, &config, &listings, &faults)
            .map_err(|why| Exit(3, format!("{why}\nThe lock is as it was.")))?;

        let changes = changes(&old, &new);
        if !self.check {
            new.save(&path, &config.files[0]).with_context(|| format!("cannot write {}", path.display()))?;
        }
        match self.json {
            true => terminal::json(Object::new().with("changes", Json::of(&changes)))?,
            false => changes.iter().try_for_each(|change| write!(std::io::stdout(), "{change}"))?,
        }
        match (self.check, changes.is_empty()) {
            (true, false) => {
                return Err(Exit(
                    1,
                    format!(
                        "the servers differ from {}. To accept that, run without --check",
                        path.display()
                    ),
                )
                .into());
            }
            (true, true) => eprintln!("The servers match {}.", path.display()),
            (false, _) => eprintln!("Pinned in {}.", path.display()),
        }
        Ok(())
    }
}
