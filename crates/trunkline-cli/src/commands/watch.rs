use anyhow::Result;
use trunkline_proto::types::Filter;

use crate::exit::Exit;
use crate::target::Target;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Resources to watch, beside the lists
    #[arg(value_name = "URI")]
    uris: Vec<String>,
    /// Print each notice as a line of JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        self.target
            .with_client(
                |_| {},
                async |gateway, client| {
                    super::list::start_servers(gateway).await?;
                    let mut notices = client
                        .listen(Filter { resource_subscriptions: self.uris.clone(), ..Filter::lists() })
                        .await?;
                    if let Some(refused) =
                        self.uris.iter().find(|uri| !notices.agreed.resource_subscriptions.contains(uri))
                    {
                        return Err(Exit(1, format!("{refused} cannot be subscribed to")).into());
                    }
                    eprintln!("Watching. Ctrl-C stops.");
                    while let Some(notice) = notices.next().await {
                        match self.json {
                            true => terminal::json(notice.to_json())?,
                            false => terminal::line(
                                format!(
                                    "{} {}",
                                    notice.method,
                                    notice.params.get_str("uri").unwrap_or_default()
                                )
                                .trim_end(),
                            )?,
                        }
                    }
                    match notices.is_overrun() {
                        true => Err(Exit(1, "notices came faster than they could be printed".into()).into()),
                        false => Ok(()),
                    }
                },
            )
            .await
    }
}
