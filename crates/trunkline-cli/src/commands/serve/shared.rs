//! `serve --shared`: this process only carries bytes between its application and the shared gateway.

use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::io::AsyncWriteExt;
use trunkline_config::Config;
use trunkline_core::CancellationToken;
use trunkline_gateway::Setup;
use trunkline_gateway::local::Meeting;

use crate::exit::usage;

impl super::Args {
    pub(super) async fn share(&self, config: Config, stop: CancellationToken) -> Result<()> {
        let file = config.files.first().and_then(|path| path.canonicalize().ok());
        let identity = format!(
            "{:?} {:?}",
            file.unwrap_or(self.target.target.clone().into()),
            config.base.canonicalize().ok()
        );
        let meeting = Meeting::new(&trunkline_config::home()?, &identity)?;
        if self.in_background {
            let Some(claim) = meeting.claim()? else { return Ok(()) };
            // Out of its application's session, which may end with a signal to all that is in it.
            let _ = rustix::process::setsid();
            let setup = Setup { single_client: false, ..Setup::open(&config).await? };
            return self
                .with_gateway(config, setup, async |gateway| {
                    let _released_before_the_servers_stop = claim;
                    Ok(meeting.host(gateway, &stop).await?)
                })
                .await;
        }
        let start = || {
            let log = std::fs::File::create(meeting.log_file())?;
            let mut gateway = tokio::process::Command::new(std::env::current_exe()?);
            gateway.args(["serve", "--shared", "--in-background", "--", &self.target.target]);
            gateway.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn()
        };
        let (mut from_gateway, mut to_gateway) =
            tokio::io::split(meeting.join(self.profile.as_deref(), start).await.map_err(usage)?);
        let (mut input, mut output) = trunkline_core::stdio::take()?;
        tokio::spawn(async move {
            (tokio::io::copy(&mut input, &mut to_gateway).await, to_gateway.shutdown().await)
        });
        stop.run_until_cancelled(tokio::io::copy(&mut from_gateway, &mut output))
            .await
            .transpose()
            .context("the shared gateway has gone")?;
        Ok(())
    }
}
