//! The built-in servers, on stdio.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use trunkline_gateway::printable;
use trunkline_servers::{Unreachable, files, openapi, sql};

use crate::exit::{Exit, usage};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve the files in a folder, and nothing outside it
    #[command(after_help = "Example: trunkline files ~/notes --write")]
    Files {
        /// The folder
        dir: PathBuf,
        /// Offer tools that change files too
        #[arg(long)]
        write: bool,
    },
    /// Serve a SQLite or PostgreSQL database
    #[command(after_help = "Example: trunkline sql sqlite:shop.db")]
    Sql(Sql),
    /// Serve an HTTP API, from its OpenAPI description
    #[command(
        after_help = "Credentials come from OPENAPI_TOKEN, or from OPENAPI_ and a security scheme's name.\n\n\
        Example: trunkline openapi http://127.0.0.1:8000/openapi.json --tag orders"
    )]
    Openapi(Openapi),
}

#[derive(clap::Args)]
pub struct Sql {
    /// sqlite:PATH, or postgres://USER@HOST/DATABASE with the password in PGPASSWORD
    url: String,
    /// Offer a tool that changes the database too
    #[arg(long)]
    write: bool,
    /// The most rows in one result [default: 1000]
    #[arg(long, value_name = "COUNT")]
    max_rows: Option<NonZeroUsize>,
    /// The most bytes in one result [default: 262144]
    #[arg(long, value_name = "COUNT")]
    max_bytes: Option<NonZeroUsize>,
    /// How long one call may run [default: 30]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZeroU32>,
}

#[derive(clap::Args)]
pub struct Openapi {
    /// The path or URL of an OpenAPI 3.0 or 3.1 description, in JSON or YAML
    spec: String,
    /// Offer POST, PUT, PATCH and DELETE operations too
    #[arg(long)]
    write: bool,
    /// Where the API is, in place of what the description says
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Offer only operations with this tag. It can be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// How long one request may take [default: 60]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZeroU32>,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let server = match self {
            Self::Files { dir, write } => files::server(&dir, write),
            Self::Sql(args) => args.server().await,
            Self::Openapi(args) => args.server().await,
        };
        let server = server.map_err(|error| match error.downcast_ref::<Unreachable>() {
            Some(_) => Exit(3, error.to_string()).into(),
            None => usage(error),
        })?;
        server.serve_stdio().await.map_err(|error| anyhow::anyhow!("{error}"))
    }
}

impl Sql {
    async fn server(self) -> trunkline::Result<trunkline::Server> {
        let usual = sql::Options::default();
        let options = sql::Options {
            write: self.write,
            max_rows: self.max_rows.map_or(usual.max_rows, usize::from),
            max_bytes: self.max_bytes.map_or(usual.max_bytes, usize::from),
            timeout: self.timeout.map_or(usual.timeout, seconds),
        };
        sql::server(&self.url, options).await
    }
}

impl Openapi {
    async fn server(self) -> trunkline::Result<trunkline::Server> {
        let Self { spec, write, base_url, tags, timeout } = self;
        let timeout = timeout.map_or(openapi::Options::default().timeout, seconds);
        let env = trunkline_config::Environment::current().vars.into_iter().collect();
        let api = openapi::load(&spec, openapi::Options { write, base_url, tags, env, timeout }).await?;
        for skipped in &api.skipped {
            eprintln!("{}", printable(&format!("skipped {}: {}", skipped.name, skipped.reason)));
        }
        Ok(api.server)
    }
}

fn seconds(count: NonZeroU32) -> Duration {
    Duration::from_secs(count.get().into())
}
