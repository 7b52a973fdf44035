//! The server behind the fleet. It writes each call into its ledger before it answers.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use trunkline::Revision;
use trunkline::prelude::*;

pub const TICKER: &str = "clock://tick";
const TICK: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    ledger: PathBuf,
    #[arg(long)]
    legacy: bool,
    #[arg(long)]
    http: bool,
}

struct Ledger(File);

impl Ledger {
    /// One write to a file in append mode is whole, whoever else writes and whenever this process is killed.
    fn enter(&self, tag: String) -> Result<String> {
        (&self.0).write_all(format!("{tag}\n").as_bytes())?;
        Ok(tag)
    }
}

/// Must never run twice.
#[tool(destructive)]
fn charge(ledger: State<Ledger>, tag: String) -> Result<String> {
    ledger.enter(tag)
}

/// May be sent again.
#[tool(read_only)]
fn peek(ledger: State<Ledger>, tag: String) -> Result<String> {
    ledger.enter(tag)
}

/// Asks first.
#[tool(destructive)]
fn confirm(ledger: State<Ledger>, mut input: Input, tag: String) -> Result<String> {
    if input.confirm("sure", &tag)? { ledger.enter(tag) } else { Err("declined".into()) }
}

/// Takes a while after it has acted, and reports progress.
#[tool(destructive)]
async fn linger(ledger: State<Ledger>, progress: Progress, tag: String) -> Result<String> {
    let tag = ledger.enter(tag)?;
    for step in 1..=3 {
        tokio::time::sleep(Duration::from_millis(10)).await;
        progress.report_with(step.into(), 3.0, &tag).await;
    }
    Ok(tag)
}

/// Says more than a socket holds.
#[tool(destructive)]
async fn flood(ledger: State<Ledger>, progress: Progress, tag: String) -> Result<String> {
    let tag = ledger.enter(tag)?;
    for step in 1..=64 {
        progress.report_with(step.into(), 64.0, "x".repeat(128 << 10)).await;
    }
    Ok(tag)
}

/// Changes every few seconds.
#[resource("clock://tick")]
fn ticker() -> String {
    "tick".into()
}

impl Args {
    pub fn serve(self) -> anyhow::Result<()> {
        let ledger = Ledger(File::options().create(true).append(true).open(self.ledger)?);
        let revision = if self.legacy { Revision::LATEST_LEGACY } else { Revision::LATEST };
        let server = Server::new("ledger").state(ledger).revisions(&[revision]).resource(ticker);
        let server = server.tool(charge).tool(peek).tool(confirm).tool(linger).tool(flood);
        let served = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let ticking = server.clone();
            tokio::spawn(async move {
                loop {
                    tokio::time::sleep(TICK).await;
                    ticking.resource_updated(TICKER);
                }
            });
            if self.http { server.serve_http("127.0.0.1:0").await } else { server.serve_stdio().await }
        });
        served.map_err(|error| anyhow::anyhow!("{error}"))
    }
}
