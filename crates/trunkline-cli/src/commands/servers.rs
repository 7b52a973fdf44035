//! The built-in servers, on stdio.

use std::path::PathBuf;

use crate::exit::usage;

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
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let server = match self {
            Self::Files { dir, write } => trunkline_servers::files::server(&dir, write),
        };
        server.map_err(usage)?.serve_stdio().await.map_err(|error| anyhow::anyhow!("{error}"))
    }
}
