use std::time::Duration;

use anyhow::Result;
use trunkline_gateway::{Gateway, printable};
use trunkline_proto::{Json, Method, Object, code};

use crate::exit::Exit;
use crate::target::Target;
use crate::terminal;

/// Once one server is up, the others have this long in all.
const PATIENCE: Duration = Duration::from_secs(9);
const LISTS: [(Method, &str, &str); 4] = [
    (Method::ListTools, "Tools", "name"),
    (Method::ListResources, "Resources", "uri"),
    (Method::ListTemplates, "Resource templates", "uriTemplate"),
    (Method::ListPrompts, "Prompts", "name"),
];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Print the full definitions as one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let lists = self.target.with_client(
            |setup| setup.use_cache = false,
            async |gateway, client| {
                start_servers(gateway).await?;
                let mut lists = Vec::new();
                for (method, ..) in LISTS {
                    lists.push(match client.list::<Json>(method).await {
                        Err(error) if error.code == code::METHOD_NOT_FOUND => Vec::new(),
                        listed => listed?,
                    });
                }
                Ok(lists)
            },
        );
        let lists = LISTS.iter().zip(lists.await?);
        if self.json {
            let all =
                lists.filter_map(|((method, ..), items)| Some((method.list_key()?, Json::array(items))));
            return Ok(terminal::json(all.collect::<Object>())?);
        }
        for ((_, heading, key), items) in lists.filter(|(_, items)| !items.is_empty()) {
            terminal::line(format_args!("{heading}:"))?;
            items
                .iter()
                .filter_map(Json::to_object)
                .try_for_each(|item| terminal::line(summary(&item, key)))?;
        }
        Ok(())
    }
}

/// Starts the servers, and names those that do not come up. It fails if none does.
pub async fn start_servers(gateway: &Gateway) -> Result<()> {
    let mut starting = std::pin::pin!(gateway.listings());
    let is_any_up = || gateway.status().servers.iter().any(|server| server.running > 0);
    let failures: Vec<_> = match tokio::time::timeout(PATIENCE, &mut starting).await {
        Err(_) if is_any_up() => {
            let down = gateway
                .status()
                .servers
                .into_iter()
                .filter(|server| server.running == 0 && server.state != "disabled");
            down.map(|server| server.last_error.unwrap_or(format!("{}: it is still starting", server.name)))
                .collect()
        }
        in_time => {
            let listings = if let Ok(listings) = in_time { listings } else { starting.await };
            listings.into_iter().filter_map(|(_, listing)| Some(listing.err()?.message)).collect()
        }
    };
    if !failures.is_empty() && !is_any_up() {
        let is_config_at_fault = gateway.config().servers.iter().all(|entry| entry.launch.is_err());
        return Err(Exit(if is_config_at_fault { 2 } else { 3 }, failures.join("\n")).into());
    }
    failures.iter().for_each(|failure| eprintln!("warning: {}", printable(failure)));
    Ok(())
}

fn summary(item: &Object, key: &str) -> String {
    let schema = item.get("inputSchema").map(Json::to_value).unwrap_or_default();
    let mark = |name: &str, is_required: bool| format!("{name}{}", if is_required { "" } else { "?" });
    let requires = |name: &String| {
        schema["required"].as_array().is_some_and(|all| all.iter().any(|required| required == name))
    };
    let of_tool =
        schema["properties"].as_object().into_iter().flatten().map(|(name, _)| mark(name, requires(name)));
    let of_prompt = item.get_items("arguments").filter_map(|argument| {
        let argument = argument.to_object()?;
        Some(mark(&argument.get_str("name")?, argument.is_true("required")))
    });
    let arguments: Vec<_> = of_tool.chain(of_prompt).collect();
    let arguments = if arguments.is_empty() { String::new() } else { format!(" ({})", arguments.join(", ")) };
    let description = item.get_str("description").unwrap_or_default();
    let first_line =
        description.trim().lines().next().map(|line| format!("\n      {line}")).unwrap_or_default();
    format!("  {}{arguments}{first_line}", item.get_str(key).unwrap_or_default().replace('\n', " "))
}
