//! Opening a target for one command. It goes through a gateway of its own, so a config's rules apply.

use std::path::PathBuf;

use anyhow::Result;
use trunkline::{Client, ClientBuilder};
use trunkline_config::{Config, Launch};
use trunkline_core::CancellationToken;
use trunkline_gateway::{Gateway, Setup};
use trunkline_proto::{Json, Object, arguments};
use trunkline_secrets::secrets_in;

use crate::exit::usage;

/// The server or servers to talk to.
#[derive(Clone, clap::Args)]
pub struct Target {
    /// A URL, a config file, @app, or a quoted command line
    pub target: String,
    /// A header for a URL, as 'Name: value'
    #[arg(long, short = 'H', value_name = "HEADER")]
    pub header: Vec<String>,
    /// A file that holds the bearer token for a URL
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
}

impl Target {
    /// Reads the target.
    pub fn load(&self) -> Result<Config> {
        let mut config = trunkline_config::load(&self.target)?;
        let split = |header: &String| {
            header.split_once(':').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
        };
        let mut added: Vec<_> = self
            .header
            .iter()
            .map(split)
            .collect::<Option<_>>()
            .ok_or_else(|| usage("write a header as 'Name: value'"))?;
        if let Some(path) = &self.token_file {
            let token = std::fs::read_to_string(path)
                .map_err(|error| usage(format_args!("{}: {error}", path.display())))?;
            added.push(("Authorization".into(), format!("Bearer {}", token.trim())));
        }
        for (name, value) in &added {
            config.secrets.extend(secrets_in(name, value));
        }
        match config.servers.first_mut().map(|entry| &mut entry.launch) {
            _ if added.is_empty() => {}
            Some(Ok(Launch::Url { headers, .. })) if config.passthrough => headers.extend(added),
            _ => return Err(usage("--header and --token-file are for a URL. In a config, use `headers`")),
        }
        Ok(config)
    }

    /// Runs `work` with a client for the target, and stops the servers afterwards, on Ctrl-C too.
    pub async fn with_client<T>(
        &self,
        adjust: impl FnOnce(&mut Setup),
        work: impl AsyncFnOnce(&Gateway, Client) -> Result<T>,
    ) -> Result<T> {
        let config = self.load()?;
        let mut setup = Setup::open(&config).await?;
        // A URL may be a gateway, which keeps its own record.
        setup.audit = !config.passthrough;
        adjust(&mut setup);
        let (gateway, interrupted) = (Gateway::start(config, setup).await?, on_stop_signal());
        let builder: ClientBuilder =
            Client::builder().limits(gateway.host(None)?.limits).on_elicit(crate::questions::elicit);
        let client = builder.attach(gateway.clone()).cancelled_by(interrupted.clone());
        let overdue = async {
            interrupted.cancelled().await;
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        };
        let outcome = tokio::select! {
            outcome = work(&gateway, client) => outcome,
            () = overdue => Err(trunkline_proto::RpcError::cancelled().into()),
        };
        gateway.warn_of_faults().await;
        gateway.shutdown().await;
        outcome
    }
}

/// A token that fires on Ctrl-C or SIGTERM.
pub fn on_stop_signal() -> CancellationToken {
    let (stop, signal) = (CancellationToken::new(), trunkline_core::stdio::stop_signal());
    let fires = stop.clone();
    tokio::spawn(async move {
        signal.await;
        fires.cancel();
    });
    stop
}

/// Adds `KEY=VALUE` words to `given`, each value typed as `schema` wants it.
pub fn add_pairs(mut given: Object, pairs: &[String], schema: &Json) -> Result<Object> {
    let schema = schema.to_value();
    for pair in pairs {
        let (key, text) =
            pair.split_once('=').ok_or_else(|| usage(format_args!("{pair:?} is not KEY=VALUE")))?;
        given.set(key.to_owned(), arguments::from_text(&schema, key, text).map_err(usage)?);
    }
    Ok(given)
}
