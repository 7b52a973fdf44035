use anyhow::Result;
use trunkline_config::settings::Action;
use trunkline_core::{Target, TargetKind, User};
use trunkline_gateway::Gateway;
use trunkline_guard::Rules;
use trunkline_proto::{Json, Method, Object, Request};

use super::row;
use crate::commands::list::start_servers;
use crate::exit::{finding, usage};
use crate::target::add_pairs;
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say which rule would decide a call, without making it. Exits with 1 if it would be denied
    #[command(after_help = "Example: trunkline rules test mcp.json notes__write_file path=a.md --user ada")]
    Test(Test),
}

#[derive(clap::Args)]
pub struct Test {
    /// The config whose rules apply
    config: String,
    /// A tool's or prompt's name, or a listed resource's URI
    name: String,
    /// Arguments, each typed as the tool's schema says
    #[arg(value_name = "KEY=VALUE")]
    pairs: Vec<String>,
    /// Arguments as a JSON object
    #[arg(long, value_name = "JSON", value_parser = object)]
    args: Option<Object>,
    /// Who calls
    #[arg(long, default_value = "local")]
    user: String,
    /// A group of that user's
    #[arg(long = "group", value_name = "NAME", value_delimiter = ',')]
    groups: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn object(text: &str) -> Result<Object, trunkline_proto::JsonError> {
    Object::parse(&Json::parse(text)?)
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let Self::Test(test) = self;
        let config =
            crate::target::Target { target: test.config.clone(), header: Vec::new(), token_file: None };
        config.with_client(|_| {}, async |gateway, _| test.run(gateway).await).await
    }
}

impl Test {
    async fn run(self, gateway: &Gateway) -> Result<()> {
        start_servers(gateway).await?;
        let is_named = |target: &Target| target.name == self.name || target.aliases.contains(&self.name);
        let target = gateway.targets().into_iter().find(is_named);
        let target = target
            .ok_or_else(|| usage(format_args!("nothing is called {:?}. See `trunkline list`", self.name)))?;
        let schema =
            target.definition.as_ref().and_then(|tool| tool.at(&["inputSchema"])).unwrap_or(Json::NULL);
        let arguments = add_pairs(self.args.unwrap_or_default(), &self.pairs, &schema)?;
        let method = match target.kind {
            TargetKind::Prompt => Method::GetPrompt,
            TargetKind::Resource => Method::ReadResource,
            _ => Method::CallTool,
        };
        let request = Request::new(method, Object::new().with("arguments", arguments));

        let rules = Rules::new(&gateway.config()).map_err(usage)?;
        let verdict =
            rules.decide(&User { groups: self.groups, ..User::named(self.user) }, &target, &request);
        let (action, rule) = (Json::of(&verdict.action), verdict.rule.map(|rule| &rule.label));
        let word = action.as_str().unwrap_or_default();
        match (rule, &verdict.failure) {
            _ if self.json => {
                let found = Object::new().with("action", action.clone()).with("rule", Json::of(&rule));
                terminal::json(found.with_some("failure", verdict.failure.clone()))?;
            }
            (Some(rule), Some(why)) => row(format_args!("{word}: {rule} could not be evaluated: {why}"))?,
            (Some(rule), None) => row(format_args!("{word}: by {rule}"))?,
            (None, _) => row(format_args!("{word}: no rule matches"))?,
        }
        if verdict.action == Action::Deny { Err(finding()) } else { Ok(()) }
    }
}
