use std::io::Write;

use anyhow::Result;
use trunkline_gateway::lock::Lock;
use trunkline_inspector::changes::pin;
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
        // A lock that cannot be used is reported before any server starts.
        let present = Lock::load(&config)?;
        if self.check && present.is_none() {
            return Err(usage(format_args!("there is no {}: run without --check first", path.display())));
        }
        let (mut listings, faults) = super::survey(&target).await?;
        listings.retain(|(server, _)| self.server.is_empty() || self.server.contains(server));
        let mut changes = Vec::new();
        let mut renew = |old: Lock| {
            let new = pin(&old, &config, &listings, &faults)
                .map_err(|why| Exit(3, format!("{why}\nThe lock is as it was.")))?;
            changes = trunkline_inspector::changes::changes(&old, &new);
            anyhow::Ok(new)
        };
        match present.filter(|_| self.check) {
            Some(present) => _ = renew(present)?,
            None => Lock::update(&config, &path, renew)?,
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
