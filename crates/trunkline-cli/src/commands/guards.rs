//! `audit`, `approve`, `block`, `undo` and `rules`.

mod admin;
mod approve;
mod audit;
mod block;
mod rules;
mod undo;

use jiff::Timestamp;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show, follow, verify or prune the log of calls
    #[command(after_help = "Example: trunkline audit --user ada --outcome denied --since 2h")]
    Audit(Box<audit::Args>),
    /// Show the calls that wait for approval, or answer one
    #[command(after_help = "Example: trunkline approve 3f9c01d2a7b4")]
    Approve(approve::Args),
    /// Stop a server, tool or user until the block is lifted
    #[command(after_help = "Example: trunkline block server github --reason 'leaked token'")]
    Block(block::Args),
    /// Take back what a call changed in an `undo` folder
    #[command(after_help = "Example: trunkline undo 5be1c0a94d7e2f60")]
    Undo(undo::Args),
    /// Try a config's rules
    #[command(
        subcommand,
        after_help = "Example: trunkline rules test mcp.json notes__write_file path=a.md --user ada"
    )]
    Rules(rules::Command),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Audit(args) => args.run().await,
            Self::Approve(args) => args.run().await,
            Self::Block(args) => args.run().await,
            Self::Undo(args) => args.run().await,
            Self::Rules(command) => command.run().await,
        }
    }
}

/// Prints one line. No text within it can pose as another, or hide a part of itself.
fn row(text: impl std::fmt::Display) -> std::io::Result<()> {
    crate::terminal::line(trunkline_guard::printable(&text.to_string()))
}

fn shown_time(milliseconds: i64) -> String {
    format!("{:.0}", Timestamp::from_millisecond(milliseconds).unwrap_or_default())
}
