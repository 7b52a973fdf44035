//! The goals that are no row: what sessions and streams hold, and the cost of one `trunkline call`.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use bench_load::{Caller, median, memory_kib};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::Serialize;
use trunkline_testkit::{Server, peers};

use crate::callers::{HttpLink, Mcp};
use crate::rows::{Era, Role, Subject, Transport};
use crate::subjects::{Bench, Endpoint};

pub const CAPACITY: &str = "capacity";
pub const COMMAND: &str = "command-line";

const CLIENTS: usize = 10_000;

/// A figure, and whether it is good enough.
#[derive(Serialize)]
pub struct Goal {
    pub what: String,
    pub figure: String,
    pub goal: String,
    pub is_met: bool,
}

fn under(what: String, kib: f64, limit: f64) -> Goal {
    Goal { what, figure: format!("{kib:.1} KiB"), goal: format!("under {limit} KiB"), is_met: kib < limit }
}

impl Bench {
    /// The memory that each of many clients adds, to the server and to the gateway.
    pub fn capacity(&self) -> Result<Vec<Goal>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut goals = Vec::new();
        for (role, name) in [(Role::Server, "Server"), (Role::Gateway, "Gateway")] {
            for era in [Era::Legacy, Era::Modern] {
                let endpoint = self.listen(role, Transport::Stdio, Subject::Trunkline)?;
                goals.extend(runtime.block_on(hold_clients(&endpoint, name, era))?);
            }
        }
        Ok(goals)
    }

    /// The processor time of one call from the command line, ours and the official Inspector's.
    pub fn command_line(&self, repeats: usize) -> Result<Goal> {
        let (floor, home) = (self.programs.path(Subject::Floor, Role::Server)?, tempfile::tempdir()?);
        let floor = Server::start(Command::new(floor).args(["--listen", "127.0.0.1:0"]));
        let mut ours = Command::new(self.programs.path(Subject::Trunkline, Role::Gateway)?);
        ours.args(["call", floor.url(), "echo", "message=hello"]);
        let mut theirs = peers::command("node");
        theirs.arg(&self.programs.inspector).args(["--cli", floor.url(), "--method", "tools/call"]);
        theirs.args(["--tool-name", "echo", "--tool-arg", "message=hello"]);
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..repeats {
            for (command, samples) in [&mut ours, &mut theirs].into_iter().zip(&mut samples) {
                samples.push(cost_of(command.env("HOME", home.path()).env("TRUNKLINE_HOME", home.path()))?);
            }
        }
        let [ours, theirs] = samples.map(|samples| median(samples).unwrap_or(f64::NAN));
        Ok(Goal {
            what: "Processor time of `trunkline call`, against the Inspector's `--cli`".into(),
            figure: format!("{ours:.1} ms against {theirs:.0}"),
            goal: "under a tenth".into(),
            is_met: ours * 10.0 < theirs,
        })
    }
}

/// The milliseconds of processor time that a command and its children take to print "hello".
fn cost_of(command: &mut Command) -> Result<f64> {
    let used = || getrusage(UsageWho::RUSAGE_CHILDREN).map(|usage| usage.user_time() + usage.system_time());
    let before = used()?;
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
    let has_echoed = output.status.success() && String::from_utf8_lossy(&output.stdout).contains("hello");
    ensure!(has_echoed, "{} did not give the message back", command.get_program().display());
    Ok((used()? - before).num_microseconds() as f64 / 1e3)
}

/// Opens sessions if the era has them, and then a stream of notices for each client.
async fn hold_clients(endpoint: &Endpoint, name: &str, era: Era) -> Result<Vec<Goal>> {
    let mut caller = Mcp::open(endpoint.connect().await?, era, endpoint.tool).await?;
    caller.echo("first").await?;
    let resident = || memory_kib(endpoint.server.id(), "VmRSS").map(|kib| kib as f64 / CLIENTS as f64);
    let (mut goals, mut sessions, at_first) = (Vec::new(), vec![None; CLIENTS], resident()?);
    if era == Era::Legacy {
        let mut link = endpoint.connect().await?;
        for session in &mut sessions {
            link = Mcp::open(link, era, endpoint.tool).await?.link;
            *session = link.leave_session();
        }
        goals.push(under(format!("{name}: an idle legacy session"), resident()? - at_first, 4.0));
    }
    let (before_streams, mut streams) = (resident()?, Vec::new());
    for session in sessions {
        streams.push(HttpLink::listen(endpoint.connect().await?, session).await?);
    }
    tokio::time::sleep(Duration::from_millis(500)).await;
    let kind = format!("{era:?}").to_lowercase();
    goals.push(under(format!("{name}: an open {kind} stream"), resident()? - before_streams, 32.0));

    // On a new connection, since the first may have been idle for too long.
    caller = Mcp::open(endpoint.connect().await?, era, endpoint.tool).await?;
    ensure!(caller.echo("last").await? == "last", "the call got another text back");
    let held = streams.iter_mut().map(is_open).filter(|is_open| *is_open).count();
    let what = format!("{name}: {kind} streams held while a call is answered");
    goals.push(Goal { what, figure: held.to_string(), goal: CLIENTS.to_string(), is_met: held == CLIENTS });
    Ok(goals)
}

/// Reads what has come, and says whether the stream goes on.
fn is_open(stream: &mut Incoming) -> bool {
    std::iter::from_fn(|| stream.frame().now_or_never()).all(|frame| matches!(frame, Some(Ok(_))))
}
