//! `trunkline check`

use anyhow::Result;
use serde_json::json;
use trunkline_config::{Config, Off};
use trunkline_gateway::{Gateway, Setup, printable};
use trunkline_proto::Json;

use crate::exit::{finding, usage};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A config file, or @app
    config: String,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: &Args) -> Result<()> {
    let config = trunkline_config::load_config(&args.config)?;
    // A gateway compiles the rules and starts no server until asked. The config's own store may be remote.
    let setup = Setup::open(&Config::default()).await?;
    let gateway = Gateway::start(config.clone(), setup).await?;
    let idle_rules = gateway.idle_rules();
    gateway.shutdown().await;

    let states = config.servers.iter().map(|server| match &server.launch {
        Ok(_) => (&server.name, "ok", None),
        Err(Off::Disabled) => (&server.name, "disabled", None),
        Err(Off::Broken(reason)) => (&server.name, "broken", Some(reason)),
    });
    let states: Vec<_> = states.collect();
    if args.json {
        let servers =
            states.iter().map(|(name, state, error)| json!({ "name": name, "state": state, "error": error }));
        terminal::json(Json::of(
            &json!({ "servers": servers.collect::<Vec<_>>(), "idleRules": idle_rules, "warnings": config.warnings }),
        ))?;
    } else {
        states.iter().try_for_each(|(name, state, _)| terminal::line(format_args!("{state:<9} {name}")))?;
        states
            .iter()
            .filter_map(|(_, _, error)| *error)
            .chain(&idle_rules)
            .for_each(|error| eprintln!("error: {}", printable(error)));
        config.warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    }
    let is_wrong = states.iter().any(|(_, _, error)| error.is_some());
    match (is_wrong, idle_rules.is_empty()) {
        (true, _) => Err(usage("")),
        (_, false) => Err(finding()),
        _ => Ok(()),
    }
}
