mod accounts;
mod call;
mod chat;
mod configs;
mod guards;
mod inspecting;
mod list;
mod operate;
mod prompt;
mod read;
mod reference;
mod serve;
mod servers;
mod store;
mod watch;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve a target's tools, resources and prompts to clients of any revision
    #[command(after_help = "Example: trunkline serve mcp.json --listen 127.0.0.1:8080")]
    Serve(Box<serve::Args>),
    /// Show a target's tools, resources and prompts
    #[command(after_help = "Example: trunkline list @cursor")]
    List(list::Args),
    /// Call a tool
    #[command(after_help = "Example: trunkline call 'uvx mcp-server-time' get_current_time timezone=UTC")]
    Call(call::Args),
    /// Read a resource
    #[command(after_help = "Example: trunkline read mcp.json weather://Lima/current")]
    Read(read::Args),
    /// Get a prompt
    #[command(after_help = "Example: trunkline prompt mcp.json weather__what_to_wear city=Lima")]
    Prompt(prompt::Args),
    /// Print change notices as they come
    #[command(after_help = "Example: trunkline watch mcp.json weather://Lima/current")]
    Watch(watch::Args),
    #[command(flatten)]
    Configs(configs::Command),
    #[command(flatten)]
    Operate(operate::Command),
    #[command(flatten)]
    Inspecting(inspecting::Command),
    #[command(flatten)]
    Accounts(accounts::Command),
    #[command(flatten)]
    Guards(guards::Command),
    /// Move the store to PostgreSQL, or to a new secret
    #[command(after_help = "Example: trunkline store reseal --config mcp.json")]
    Store(store::Args),
    #[command(flatten)]
    Chat(chat::Command),
    #[command(flatten)]
    Servers(servers::Command),
    #[command(flatten)]
    Reference(reference::Command),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve(args) => args.run().await,
            Self::List(args) => args.run().await,
            Self::Call(args) => args.run().await,
            Self::Read(args) => args.run().await,
            Self::Prompt(args) => args.run().await,
            Self::Watch(args) => args.run().await,
            Self::Configs(command) => command.run().await,
            Self::Operate(command) => command.run().await,
            Self::Inspecting(command) => command.run().await,
            Self::Accounts(command) => command.run().await,
            Self::Guards(command) => command.run().await,
            Self::Store(args) => args.run().await,
            Self::Chat(command) => command.run().await,
            Self::Servers(command) => command.run().await,
            Self::Reference(command) => command.run(),
        }
    }
}
