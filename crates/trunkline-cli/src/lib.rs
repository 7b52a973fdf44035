//! The `trunkline` program. Each command reads its arguments, calls a library and prints.
//!
//! It is a library only so that tests can parse command lines.

mod commands;
mod exit;
mod logging;
mod questions;
mod target;
mod terminal;

use clap::{CommandFactory, Parser};

/// Put MCP servers behind one endpoint, guard them, inspect them and let a model use them.
///
/// A TARGET is a URL, a config file (.json, .jsonc, .toml), @app for an application's own config,
/// or a quoted command line.
#[derive(Parser)]
#[command(name = "trunkline", version, max_term_width = 110)]
#[command(after_help = "Example: trunkline list @claude-desktop")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    logging: logging::Args,
}

/// The definitions of all commands.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Runs the command that this process was started with, and exits.
pub fn run() -> ! {
    let cli = Cli::parse();
    cli.logging.start();
    // With one core, a scheduler that shares work between threads only adds to each call.
    let mut runtime = match std::thread::available_parallelism().map(usize::from) {
        Ok(1) => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime.enable_all().build().expect("the system can start threads");
    let outcome = runtime.block_on(cli.command.run());
    // Not a return: the runtime would wait for a thread that is still reading the terminal.
    std::process::exit(outcome.map_or_else(|error| exit::report(&error), |()| 0));
}
