//! `trunkline install`

use anyhow::Result;
use trunkline_config::{App, Environment, Install, InstallOptions};

use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The application, such as @claude-desktop
    app: App,
    /// A config, or a gateway's URL
    #[arg(required_unless_present = "undo")]
    target: Option<String>,
    /// Give the application only this profile's servers
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// The name of the new entry
    #[arg(long, default_value = "trunkline")]
    name: String,
    /// Take out this entry too
    #[arg(long, value_name = "NAME")]
    replace: Vec<String>,
    /// Show the change, and make none
    #[arg(long)]
    dry_run: bool,
    /// Reverse the latest install in this application
    #[arg(long, conflicts_with_all = ["profile", "replace", "dry_run"])]
    undo: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let environment = Environment::current();
    let Some(target) = args.target.filter(|_| !args.undo) else {
        trunkline_config::uninstall(args.app, &environment)?.iter().try_for_each(terminal::line)?;
        return Ok(());
    };
    let executable = std::env::current_exe()?;
    let options =
        InstallOptions { executable, name: args.name, profile: args.profile, replace: args.replace };
    let install = Install::plan(args.app, &target, &options, &environment)?;
    install.changes.iter().try_for_each(terminal::line)?;
    install.notes.iter().try_for_each(|note| terminal::line(format_args!("note: {note}")))?;
    if args.dry_run {
        return Ok(());
    }
    let served = install.served.clone();
    if install.changes.is_empty() {
        terminal::line(format_args!("{} points there already", args.app))?;
    } else {
        install
            .apply()?
            .iter()
            .try_for_each(|backup| terminal::line(format_args!("backup: {}", backup.display())))?;
        eprintln!("Restart the application. To reverse this: trunkline install {} --undo", args.app);
    }
    // Some applications ignore notices of changed lists, so the first list must come whole from the cache.
    if let Some(config) = served {
        super::try_servers(config).await?;
    }
    Ok(())
}
