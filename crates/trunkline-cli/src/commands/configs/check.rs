//! `trunkline check`

use anyhow::Result;
use serde_json::json;
use trunkline_config::{Config, Off};
use trunkline_gateway::{Gateway, Setup, printable};
use trunkline_guard::Review;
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
    let review = review(&config).await?;
    let (idle_rules, warnings) =
        (review.faults, [config.warnings.clone(), config.exposures(), review.warnings].concat());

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
            &json!({ "servers": servers.collect::<Vec<_>>(), "idleRules": idle_rules, "warnings": warnings }),
        ))?;
    } else {
        states.iter().try_for_each(|(name, state, _)| terminal::line(format_args!("{state:<9} {name}")))?;
        states
            .iter()
            .filter_map(|(_, _, error)| *error)
            .chain(&idle_rules)
            .for_each(|error| eprintln!("error: {}", printable(error)));
        warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    }
    let is_wrong = states.iter().any(|(_, _, error)| error.is_some());
    match (is_wrong, idle_rules.is_empty()) {
        (true, _) => Err(usage("")),
        (_, false) => Err(finding()),
        _ => Ok(()),
    }
}

/// A gateway compiles the rules, and starts no server until it is asked to.
async fn review(config: &Config) -> Result<Review> {
    let mut config = config.clone();
    // To open a shared store would fix its secret, so its users are left for `serve` to check.
    let shared = config.settings.store.take_if(|store| !store.starts_with("sqlite:"));
    let gateway = Gateway::start(config.clone(), Setup::open(&config).await?).await?;
    let review = gateway.review(shared.is_none()).await;
    gateway.shutdown().await;
    Ok(review)
}
