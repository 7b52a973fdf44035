use std::io::Write;
use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::Result;
use trunkline_core::Context;
use trunkline_inspector::bench::{Plan, measure};
use trunkline_proto::Json;

use crate::commands::call::Call;
use crate::exit::{finding, usage};
use crate::target::{Target, on_stop_signal};
use crate::terminal;

const DEFAULT_TIME: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    call: Call,
    /// How many calls are in flight
    #[arg(long, short, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=4096))]
    concurrency: u16,
    /// Stop after this many calls
    #[arg(long, short = 'n', value_name = "COUNT")]
    calls: Option<NonZeroU64>,
    /// Stop after this many seconds. Without --calls, the default is 5
    #[arg(long, value_parser = seconds)]
    seconds: Option<Duration>,
    /// Call a tool that is not marked read-only or idempotent
    #[arg(long)]
    allow_writes: bool,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("give a number above 0")
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let plan = Plan {
            concurrency: self.concurrency.into(),
            calls: self.calls.map_or(u64::MAX, u64::from),
            time: self.seconds.unwrap_or(if self.calls.is_some() { Duration::MAX } else { DEFAULT_TIME }),
        };
        let given = self.call.given()?;
        let run = async |gateway: &trunkline_gateway::Gateway, _| {
            let request = self.call.request(given, gateway).await?;
            let tool = gateway.find_tool(&self.call.tool).await?.unwrap_or(Json::NULL);
            let is_marked = |hint| tool.at(&["annotations", hint]).is_some_and(|hint| hint.is_true());
            if !self.allow_writes && !is_marked("readOnlyHint") && !is_marked("idempotentHint") {
                let tool = &self.call.tool;
                return Err(usage(format_args!(
                    "{tool} may write, and would be called many times. If that is safe, add --allow-writes"
                )));
            }
            let mut cx = Context::default();
            cx.cancel = on_stop_signal();
            Ok(measure(gateway, &request, &cx, plan).await)
        };
        // Without the cache the server starts before the first call, and its start is not measured.
        let measured = self.target.with_client(|setup| setup.use_cache = false, run).await?;
        match self.json {
            true => terminal::json(Json::of(&measured))?,
            false => write!(std::io::stdout(), "{measured}")?,
        }
        if measured.failed > 0 { Err(finding()) } else { Ok(()) }
    }
}
