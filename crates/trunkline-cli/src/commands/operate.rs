//! Commands that reach the gateways running on this machine.

use std::time::Duration;

use anyhow::Result;
use trunkline::Client;
use trunkline_gateway::{ServerStatus, Status};
use trunkline_guard::KnownNames;
use trunkline_proto::{Json, Method, Object, Request};
use trunkline_store::POSTGRESQL;

use crate::exit::{Exit, usage};
use crate::terminal;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(3);
pub const HANGS: &str = "a gateway runs here, and does not answer";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show how the running gateways and their servers stand
    #[command(after_help = "Example: trunkline status --json")]
    Status {
        /// Print a line of JSON for each gateway
        #[arg(long)]
        json: bool,
    },
    /// Print what a running server has written to standard error
    #[command(after_help = "Example: trunkline logs git -f")]
    Logs {
        /// The server's name in its config
        server: String,
        /// Keep printing new lines
        #[arg(long, short)]
        follow: bool,
    },
    /// Stop a running server and start it again
    #[command(after_help = "Example: trunkline restart git")]
    Restart {
        /// The server's name in its config
        server: String,
    },
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let gateways = running().await?;
        let having = |name: &str| {
            let found: Vec<_> = gateways
                .iter()
                .filter(|(_, status)| status.servers.iter().any(|server| server.name == name))
                .collect();
            if found.is_empty() {
                Err(usage(format_args!("no running gateway has a server {name:?}")))
            } else {
                Ok(found)
            }
        };
        match self {
            Self::Status { json: true } => {
                gateways.iter().try_for_each(|(_, status)| terminal::json(Json::of(status)))?
            }
            Self::Status { .. } => {
                gateways.iter().flat_map(|(_, status)| describe(status)).try_for_each(terminal::line)?
            }
            Self::Logs { server, follow } => {
                futures_util::future::try_join_all(
                    having(&server)?.iter().map(|(gateway, _)| print_log(gateway, &server, follow)),
                )
                .await?;
            }
            Self::Restart { server } => {
                for (gateway, status) in having(&server)? {
                    ask(gateway, "trunkline/restart", Object::new().with("server", server.as_str())).await?;
                    eprintln!("Restarted {server} in gateway {}.", status.pid);
                }
            }
        }
        Ok(())
    }
}

async fn ask(gateway: &Client, method: &str, params: Object) -> Result<Object> {
    Ok(gateway.request(Request::new(Method::from(method), params)).await?)
}

/// Each gateway that runs here, or `None` for one that hangs.
#[cfg(unix)]
async fn reach() -> Result<Vec<Option<(Client, Status)>>> {
    let mut gateways = Vec::new();
    for connection in trunkline_gateway::local::running_gateways(&trunkline_config::home()?).await? {
        gateways.push(match connection.map(Client::new) {
            Some(gateway) => {
                let status = ask(&gateway, "trunkline/status", Object::new()).await?.decode()?;
                Some((gateway, status))
            }
            None => None,
        });
    }
    Ok(gateways)
}

#[cfg(not(unix))]
async fn reach() -> Result<Vec<Option<(Client, Status)>>> {
    Err(Exit(2, "this command reaches gateways by Unix sockets, which this system lacks".into()).into())
}

pub async fn running() -> Result<Vec<(Client, Status)>> {
    let gateways = reach().await?;
    if gateways.is_empty() {
        return Err(Exit(3, "no gateway is running. Start one with `trunkline serve`".into()).into());
    } else if gateways.iter().all(Option::is_none) {
        return Err(Exit(3, HANGS.into()).into());
    } else if gateways.iter().any(Option::is_none) {
        tracing::warn!("{HANGS}");
    }
    Ok(gateways.into_iter().flatten().collect())
}

/// How each running gateway stands, or `None` for one that hangs.
pub async fn statuses() -> Vec<Option<Status>> {
    let gateways = tokio::time::timeout(PATIENCE, reach()).await.unwrap_or_else(|_| Ok(vec![None]));
    gateways.into_iter().flatten().map(|gateway| gateway.map(|(_, status)| status)).collect()
}

/// The names that the running gateways know. One that hangs must not keep anybody from blocking it.
pub async fn known_names() -> KnownNames {
    let mut known = KnownNames::default();
    let asking = async {
        for (gateway, _) in reach().await.into_iter().flatten().flatten() {
            let names = ask(&gateway, "trunkline/names", Object::new()).await;
            names.into_iter().flat_map(|names| names.decode()).for_each(|names| known.merge(names));
        }
    };
    let _ = tokio::time::timeout(PATIENCE, asking).await;
    known
}

/// For a command without `--config`, which would use a SQLite store that no gateway here reads.
pub async fn ensure_default_store_counts() -> Result<()> {
    // A gateway that hangs must not keep anybody from blocking it.
    let statuses: Vec<_> = statuses().await.into_iter().flatten().collect();
    match statuses.first().filter(|_| statuses.iter().all(|status| status.store == POSTGRESQL)) {
        Some(Status { config, .. }) => Err(usage(format_args!(
            "the gateway that runs here keeps its state in PostgreSQL, not in the state folder: add `--config {}`",
            config.as_deref().unwrap_or("FILE")
        ))),
        None => Ok(()),
    }
}

async fn print_log(gateway: &Client, server: &str, follow: bool) -> Result<()> {
    let mut after = None;
    loop {
        let mut log =
            ask(gateway, "trunkline/logs", Object::new().with("server", server).with_some("after", after))
                .await?;
        log.get_items("lines").try_for_each(|line| terminal::line(line.as_str().unwrap_or_default()))?;
        if !follow {
            return Ok(());
        }
        after = log.remove("last");
        tokio::time::sleep(FOLLOW_INTERVAL).await;
    }
}

fn describe(status: &Status) -> Vec<String> {
    let mut lines = vec![format!(
        "Gateway {}: {}",
        status.pid,
        status.config.as_deref().unwrap_or("one server, passed through")
    )];
    lines.extend(status.rejected_reload.iter().map(|why| format!("  The last edit was rejected: {why}")));
    lines.extend(
        (!status.withheld.is_empty())
            .then(|| format!("  Withheld until locked: {}", status.withheld.join(", "))),
    );
    lines.extend(status.idle_rules.iter().map(|fault| format!("  Without effect: {fault}")));
    for ServerStatus { name, state, running, command, folder, path, revision, tools, tokens, last_error } in
        &status.servers
    {
        let copies = if *running > 1 { format!(" ({running} copies)") } else { String::new() };
        lines.push(format!("  {name}: {state}{copies}, {tools} tools, about {tokens} tokens"));
        let details = [
            ("command", command),
            ("folder", folder),
            ("PATH", path),
            ("revision", revision),
            ("last error", last_error),
        ];
        lines.extend(details.iter().filter_map(|(label, value)| {
            Some(format!("    {label}: {}", value.as_ref()?.replace('\n', "\n    ")))
        }));
    }
    lines
}
