use anyhow::Result;
use trunkline_proto::types::{PromptResult, Role};
use trunkline_proto::{Json, Method, Object, Request, code};

use crate::exit::usage;
use crate::target::Target;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The prompt's name, as `list` shows it
    name: String,
    /// Its arguments
    #[arg(value_name = "KEY=VALUE")]
    pairs: Vec<String>,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let split =
            |pair: &String| pair.split_once('=').map(|(key, value)| (key.to_owned(), Json::string(value)));
        let arguments: Object = self
            .pairs
            .iter()
            .map(split)
            .collect::<Option<_>>()
            .ok_or_else(|| usage("write each argument as KEY=VALUE"))?;
        let request = Request::new(
            Method::GetPrompt,
            Object::new().with("name", self.name).with("arguments", arguments),
        );
        let raw = self.target.with_client(
            |_| {},
            async |_, client| {
                client.request(request).await.map_err(|error| {
                    if error.code == code::INVALID_PARAMS { usage(error) } else { error.into() }
                })
            },
        );
        let raw = raw.await?;
        if self.json {
            return Ok(terminal::json(raw)?);
        }
        for message in raw.decode::<PromptResult>()?.messages {
            let said =
                message.content.as_text().map_or_else(|| terminal::describe(&message.content), Into::into);
            terminal::line(format_args!(
                "{}: {}",
                if message.role == Role::User { "user" } else { "assistant" },
                said.trim_end()
            ))?;
        }
        Ok(())
    }
}
