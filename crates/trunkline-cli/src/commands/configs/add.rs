//! `trunkline add`

use anyhow::Result;
use trunkline_config::{Environment, Launch, NewServer};

use crate::exit::Exit;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The config. It need not exist
    config: String,
    /// The server's name
    name: String,
    /// Its URL, or its command: quoted, or after `--`
    #[arg(required = true)]
    server: Vec<String>,
    /// A variable for the command
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for the URL
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Save it without trying it
    #[arg(long)]
    no_check: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let environment = Environment::current();
    let launch = Launch::from_words(&args.server, &args.env, &args.header, &environment)?;
    let server = NewServer::prepare(&args.config, &args.name, &launch, &environment)?;
    if !args.no_check && !super::try_servers(server.trial()?).await? {
        return Err(Exit(3, "nothing was saved. `--no-check` saves the server all the same".into()).into());
    }
    for secret in server.save()? {
        eprintln!("A credential is kept as the secret `{secret}`, and not in the config.");
    }
    terminal::line(format_args!("added {} to {}", args.name, args.config))?;
    Ok(())
}
