use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use trunkline_proto::types::{Content, ResourceResult};
use trunkline_proto::{Method, Object, Request};

use super::call::Output;
use crate::target::Target;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The resource
    uri: String,
    /// Write its text or decoded binary to a file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let request = Request::new(Method::ReadResource, Object::new().with("uri", self.uri));
        let raw =
            self.target.with_client(|_| {}, async |_, client| Ok(client.request(request).await?)).await?;
        let mut blocks: Vec<_> =
            raw.decode::<ResourceResult>()?.contents.into_iter().map(Content::embedded).collect();
        if let Some(path) = self.output {
            blocks = Output::open(path)?.finish(blocks)?;
        }
        match blocks.as_slice() {
            _ if self.json => terminal::json(raw)?,
            [] => {}
            [Content::Resource(only)] if !std::io::stdout().is_terminal() => {
                std::io::stdout().write_all(&only.resource.to_bytes()?)?
            }
            _ => terminal::content(&blocks)?,
        }
        Ok(std::io::stdout().flush()?)
    }
}
