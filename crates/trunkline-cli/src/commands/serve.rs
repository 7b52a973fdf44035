pub mod listen;
#[cfg(unix)]
mod shared;

use anyhow::Result;
use trunkline_config::Config;
use trunkline_core::accept::Host;
use trunkline_gateway::{Gateway, Setup};

use crate::target::{Target, on_stop_signal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Offer only the servers of this profile
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Use one gateway for all your applications, started on demand and gone when idle
    #[arg(long, conflicts_with_all = ["listen", "header", "token_file"])]
    shared: bool,
    /// Be the gateway that --shared starts
    #[arg(long, hide = true, requires = "shared")]
    in_background: bool,
    #[command(flatten)]
    http: listen::Args,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let (config, stop) = (self.target.load()?, on_stop_signal());
        if self.http.is_wanted() {
            return self.listen(config, stop).await;
        }
        #[cfg(unix)]
        if self.shared {
            return self.share(config, stop).await;
        }
        #[cfg(not(unix))]
        if self.shared {
            return Err(crate::exit::usage(
                "--shared needs Unix sockets: use --listen, and give clients its URL",
            ));
        }
        let setup = Setup::open(&config).await?;
        self.with_gateway(config, setup, async |gateway| {
            Ok(trunkline_core::stdio::serve(Host::clone(&*gateway.host(self.profile.as_deref())?), stop)
                .await?)
        })
        .await
    }

    /// Runs `serve` with a gateway that follows its config and can be reached by `status`.
    async fn with_gateway(
        &self,
        config: Config,
        setup: Setup,
        serve: impl AsyncFnOnce(&Gateway) -> Result<()>,
    ) -> Result<()> {
        // On stdio with a profile, the other servers are of no use to the one client.
        let narrow = self.profile.clone().filter(|_| setup.single_client);
        let gateway = Gateway::start(config, Setup { eager: narrow.is_none(), audit: true, ..setup }).await?;
        let target = self.target.clone();
        gateway.follow_edits(move || target.load());
        #[cfg(unix)]
        if let Err(error) = gateway.open_admin_socket() {
            tracing::warn!("`status` will not find this gateway: {error}");
        }
        let outcome = serve(&gateway).await;
        gateway.shutdown().await;
        outcome
    }
}
