use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use trunkline_identity::{Key, Keys};
use trunkline_proto::Json;

use super::{StoreChoice, open_store};
use crate::commands::operate::ensure_default_store_counts;
use crate::terminal;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    store: StoreChoice,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a key and print it. It cannot be shown again
    #[command(after_help = "Example: trunkline keys add ada --group dev --expires 90d")]
    Add {
        /// The user whom it is for, as rules and the audit log name them
        name: String,
        /// A group of that user's
        #[arg(long = "group", visible_alias = "groups", value_name = "NAME", value_delimiter = ',')]
        groups: Vec<String>,
        /// How long it works, such as 12h or 90d
        #[arg(long, value_name = "TIME", value_parser = end_after)]
        expires: Option<i64>,
        /// Let the user approve, block and read the audit log
        #[arg(long)]
        admin: bool,
        /// End the user's present key, and keep their accounts
        #[arg(long)]
        replace: bool,
    },
    /// Show the keys' names, groups and ends
    #[command(after_help = "Example: trunkline keys list --config mcp.json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a key and its open streams, and delete its user's accounts with servers
    #[command(after_help = "Example: trunkline keys revoke ada")]
    Revoke {
        /// The key's user
        name: String,
    },
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let config = self.store.load()?;
        if config.is_none() {
            ensure_default_store_counts().await?;
        }
        let keys = Keys::open(&open_store(&config.unwrap_or_default()).await?).await?;
        match self.action {
            Action::Add { name, groups, expires, admin, replace } => {
                let key = Key { groups, expires_ms: expires, is_admin: admin, ..Key::new(name) };
                terminal::line(keys.add(key, replace).await?)?;
            }
            Action::List { json: true } => terminal::json(Json::of(&keys.list().await?))?,
            Action::List { json: false } => print(&keys.list().await?)?,
            Action::Revoke { name } => keys.revoke(&name).await?,
        }
        Ok(())
    }
}

fn print(keys: &[Key]) -> Result<()> {
    if keys.is_empty() {
        eprintln!("There are no keys. Make one with `trunkline keys add NAME`.");
    }
    let width = keys.iter().map(|key| key.name.len()).max().unwrap_or_default();
    for key in keys {
        let end = match key.expires_ms.map(Timestamp::from_millisecond).transpose()? {
            Some(end) => format!("{} {end:.0}", if key.has_expired() { "expired" } else { "expires" }),
            None => "never expires".into(),
        };
        let role = if key.is_admin { "admin" } else { "user" };
        terminal::line(
            format!("{:width$}  {role:5}  {end:28}  {}", key.name, key.groups.join(", ")).trim_end(),
        )?;
    }
    Ok(())
}

fn end_after(text: &str) -> Result<i64, &'static str> {
    let span = text.parse::<Span>().ok().filter(|span| span.is_positive());
    let end = span.and_then(|span| Timestamp::now().to_zoned(TimeZone::UTC).checked_add(span).ok());
    end.map(|end| end.timestamp().as_millisecond())
        .ok_or("give a length of time, such as 30m, 12h, 90d or 1y")
}
