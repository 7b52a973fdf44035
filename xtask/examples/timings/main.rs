//! Times jobs as users meet them: through the typed client, the gateway and the commands.
//!
//! The benchmark runs it as `timings PROGRAM MILLISECONDS [FILTER...]`, and reads a [`Timing`] from each
//! line. It is here and not in `bench/` for the reason that `echo_caller` is.

#![cfg_attr(not(unix), allow(dead_code, reason = "the benchmark runs on Linux only"))]

mod commands;
mod jobs;
mod server;
mod stage;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bench_load::{Timing, is_chosen};
use stage::Stage;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (stage, filters) = match args.as_slice() {
        [serve, tools, era] if serve == "serve" => return server::serve(tools.parse()?, era).await,
        [program, milliseconds, filters @ ..] => {
            let patience = Duration::from_millis(milliseconds.parse()?);
            (move || Stage::new(program.into(), patience), filters)
        }
        _ => bail!("run this through `cargo xtask bench`"),
    };
    for job in jobs::JOBS {
        let mut timing = Timing::new(job.part, job.name, job.output_growth);
        if !is_chosen(&timing.id(), filters) {
            continue;
        }
        eprintln!("{}", timing.id());
        for size in job.sizes {
            let mut stage = stage()?;
            let figure = (job.run)(&mut stage, size).await;
            // The gateway stops only when our connections, which this thread drives, have closed.
            tokio::task::spawn_blocking(|| drop(stage)).await?;
            timing.add(size, job.unit, figure.with_context(|| format!("{} at {size}", job.name))?);
        }
        timing.print();
    }
    if is_chosen(commands::PART, filters) {
        commands::time_each(&stage()?).await?;
    }
    Ok(())
}
