use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// How to log, on standard error.
#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
#[group(skip)]
pub struct Args {
    /// Log more, such as what the servers write to standard error
    #[arg(long, short, global = true)]
    verbose: bool,
    /// The form of log lines
    #[arg(long, global = true, env = "TRUNKLINE_LOG_FORMAT", default_value = "text", value_parser = ["text", "json"])]
    log_format: String,
}

impl Args {
    pub fn start(&self) {
        // Other crates' detail can hold headers and URLs, so only ours is ever shown.
        let ours =
            Targets::new().with_target("trunkline", if self.verbose { Level::DEBUG } else { Level::INFO });
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines =
            if self.log_format == "json" { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
        tracing_subscriber::registry().with(lines.with_filter(ours)).init();
    }
}
