//! The command line.

mod caller;
mod cluster;
mod cutter;
mod faults;
mod ledgers;
mod load;
mod rolling;
mod sizing;
mod soak;
mod upstream;
mod usage;
mod wire;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;

use self::cluster::Cluster;

/// Runs PostgreSQL, nginx and three nodes on loopback under load from both eras. With no command, it injects faults.
#[derive(Parser)]
#[command(name = "cargo xtask chaos")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// The `trunkline` to run. The default is the one beside this program
    #[arg(long, global = true)]
    program: Option<PathBuf>,
    /// How many clients call at once
    #[arg(long, global = true, default_value_t = 60)]
    callers: usize,
    /// Decides the order of faults and calls
    #[arg(long, global = true, default_value_t = 1)]
    seed: u64,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Inject faults, and then compare the ledgers of the clients, the servers and the audit
    Faults {
        /// Go on until so many calls have succeeded
        #[arg(long, default_value_t = CALLS)]
        calls: u64,
        /// And until so many faults have been injected
        #[arg(long, default_value_t = FAULTS)]
        faults: usize,
        /// Inject only these kinds, to look into a finding
        #[arg(long, value_delimiter = ',')]
        only: Vec<faults::Fault>,
    },
    /// Restart each node in turn, and expect no call to fail
    Rolling {
        /// How often each is restarted
        #[arg(long, default_value_t = 5)]
        rounds: usize,
    },
    /// Hold streams open while clients come and go, and expect flat memory, descriptors and process count
    Soak {
        /// For how long
        #[arg(long, default_value_t = 20)]
        minutes: u64,
        /// How many streams
        #[arg(long, default_value_t = 10_000)]
        streams: usize,
        /// How long a stream lasts on average, before a new client takes its place
        #[arg(long, default_value_t = 45)]
        stream_seconds: u64,
    },
    /// Measure what a call costs the nodes and the database
    Sizing,
    /// Be a server behind the fleet
    #[command(hide = true)]
    Upstream(upstream::Args),
}

const CALLS: u64 = 1_000_000;
const FAULTS: usize = 100;

pub fn main() -> Result<()> {
    let Cli { command, program, callers, seed } = Cli::parse();
    let command = command.unwrap_or(Command::Faults { calls: CALLS, faults: FAULTS, only: Vec::new() });
    if let Command::Upstream(args) = command {
        return args.serve();
    }
    usage::raise_file_limit()?;
    let program =
        std::path::absolute(program.unwrap_or(std::env::current_exe()?.with_file_name("trunkline")))?;
    // Tasks make the load. This thread starts, stops and waits for processes.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let _entered = runtime.enter();
    let cluster = Cluster::start(&program, matches!(command, Command::Faults { .. }))?;
    match command {
        Command::Faults { calls, faults, only } => faults::run(cluster, callers, seed, calls, faults, &only),
        Command::Rolling { rounds } => rolling::run(cluster, callers, seed, rounds),
        Command::Soak { minutes, streams, stream_seconds } => soak::run(
            cluster,
            seed,
            Duration::from_secs(minutes * 60),
            streams,
            Duration::from_secs(stream_seconds),
        ),
        _ => sizing::run(&cluster, callers),
    }?;
    println!("passed");
    Ok(())
}
