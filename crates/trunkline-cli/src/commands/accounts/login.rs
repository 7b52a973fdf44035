use std::sync::Arc;

use anyhow::{Context, Result};
use trunkline_config::{Config, ServerEntry};
use trunkline_core::User;
use trunkline_identity::{Accounts, terminal};

use super::{StoreChoice, open_store};
use crate::exit::usage;

#[derive(clap::Args)]
pub struct Login {
    #[command(flatten)]
    server: ServerChoice,
    /// Only print the URL to sign in at
    #[arg(long)]
    no_browser: bool,
}

#[derive(clap::Args)]
pub struct Logout {
    #[command(flatten)]
    server: ServerChoice,
    /// Sign out this user of the gateway, and not yourself
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
}

#[derive(clap::Args)]
struct ServerChoice {
    /// A URL, a config file or @app
    target: String,
    /// Which of a config's servers
    server: Option<String>,
    #[command(flatten)]
    store: StoreChoice,
}

impl Login {
    pub async fn run(self) -> Result<()> {
        let (accounts, entry) = self.server.open().await?;
        let show = move |url| terminal::show_url(url, !self.no_browser);
        accounts
            .login(&User::local().name, &entry, terminal::ask_value, show)
            .await
            .context(entry.name.clone())?;
        eprintln!("Signed in to {}.", entry.name.escape_debug());
        Ok(())
    }
}

impl Logout {
    pub async fn run(self) -> Result<()> {
        let (accounts, entry) = self.server.open().await?;
        let user = self.user.unwrap_or_else(|| User::local().name.clone());
        let had_any = accounts.logout(&user, &entry).await.context(entry.name.clone())?;
        eprintln!(
            "{} {}.",
            if had_any { "Signed out of" } else { "Not signed in to" },
            entry.name.escape_debug()
        );
        Ok(())
    }
}

impl ServerChoice {
    async fn open(&self) -> Result<(Arc<Accounts>, ServerEntry)> {
        let (target, other) = (trunkline_config::load(&self.target)?, self.store.load()?);
        let config = other.as_ref().unwrap_or(&target);
        // A URL that the config has too is signed in to as that server, or its gateway would not find the tokens.
        let chosen = self.pick(&target)?;
        let twin = config.servers.iter().find(|entry| target.passthrough && entry.launch == chosen.launch);
        let (base, mut entry) =
            twin.map_or((&target.base, chosen.clone()), |twin| (&config.base, twin.clone()));
        entry.settings.ca_file = entry.settings.ca_file.map(|path| base.join(path));
        Ok((Accounts::open(&open_store(config).await?, None).await?, entry))
    }

    fn pick<'a>(&self, config: &'a Config) -> Result<&'a ServerEntry> {
        let found = match (&self.server, &config.servers[..]) {
            (None, [only]) => Some(only),
            (name, servers) => servers.iter().find(|entry| Some(&entry.name) == name.as_ref()),
        };
        found.ok_or_else(|| {
            let names: Vec<_> = config.servers.iter().map(|entry| entry.name.as_str()).collect();
            usage(format_args!("name one of the target's servers: {}", names.join(", ")))
        })
    }
}
