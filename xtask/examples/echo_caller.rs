//! Calls `echo` through the typed client, for the benchmark's client rows. It is here and not in `bench/`
//! so that it is built with the product's lock file and profile, from the crates already compiled.

use anyhow::Result;
use bench_load::{Caller, Upstream};
use trunkline::Client;
use trunkline::prelude::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone)]
struct Typed(Client);

impl Caller for Typed {
    async fn echo(&mut self, message: &str) -> Result<String> {
        Ok(self.0.call("echo", json!({ "message": message })).await?.text())
    }
}

async fn connect(upstream: Upstream) -> Result<Typed> {
    let target = match upstream {
        Upstream::Url(url) => url,
        Upstream::Command { program, args } => {
            shlex::try_join([&program].into_iter().chain(&args).map(String::as_str))?
        }
    };
    Ok(Typed(Client::connect(&target).await?))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    bench_load::measure_client(connect).await
}
