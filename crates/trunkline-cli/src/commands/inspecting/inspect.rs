use std::io::{IsTerminal, Write};
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::Result;
use tokio::net::TcpListener;
use trunkline_config::Config;
use trunkline_gateway::{Gateway, Setup};
use trunkline_http::server::{Guard, Options};
use trunkline_identity::{Gate, OwnToken};
use trunkline_inspector::web::{PAGE_PATH, Recorder};

use crate::commands::{operate, serve};
use crate::exit::usage;
use crate::target::{Target, on_stop_signal};

#[derive(clap::Args)]
#[command(mut_arg("target", |target| target.required(false).default_value("").hide_default_value(true)))]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The port on 127.0.0.1. By default a free one is taken
    #[arg(long)]
    port: Option<u16>,
    /// Print the page's address, and open no browser
    #[arg(long)]
    no_open: bool,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let (mut target, stop) = (self.target, on_stop_signal());
        if target.target.is_empty() {
            let running = operate::running().await.unwrap_or_default();
            target.target = running.into_iter().find_map(|(_, status)| status.config).unwrap_or_default();
        }
        let config = if target.target.is_empty() { Config::default() } else { target.load()? };
        let port = self.port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener =
            listener.map_err(|error| usage(format_args!("cannot listen on port {port}: {error}")))?;
        let origin = format!("http://{}", listener.local_addr()?);

        let mut setup = Setup {
            eager: true,
            use_cache: false,
            audit: true,
            single_client: false,
            ..Setup::open(&config).await?
        };
        let gate = Gate::open(&setup.store, None, &origin).await.map_err(usage)?;
        let (home, recorder) = (setup.home.clone(), Recorder::attach(&target.target, &mut setup));
        let token: String =
            url::form_urlencoded::byte_serialize(OwnToken::Admin.read(&home).map_err(usage)?.as_bytes())
                .collect();
        setup.gate = Some(gate.clone());
        let gateway = Gateway::start(config, setup).await?;
        let options =
            Options { guard: Guard { authenticator: Some(gate), ..Guard::default() }, ..Options::default() };
        let site = serve::listen::site(&gateway, None, options, Some(recorder))?;
        gateway.follow_edits(move || target.load());

        let (address, launcher) = (format!("{origin}{PAGE_PATH}#token={token}"), home.join("inspect.html"));
        // A reader that has gone is no reason to stop serving.
        let _ = writeln!(std::io::stdout(), "{address}");
        eprintln!("That address holds the administrator's token. Press Ctrl-C to stop.");
        if !self.no_open
            && std::io::stdout().is_terminal()
            && let Err(error) = open_browser(&address, &launcher)
        {
            tracing::warn!("no browser opened: {error}");
        }
        site.serve(listener, stop.cancelled()).await;
        let _ = std::fs::remove_file(launcher);
        gateway.shutdown().await;
        Ok(())
    }
}

/// Goes by way of a private file, since other users can read a command line.
fn open_browser(address: &str, launcher: &Path) -> std::io::Result<()> {
    let page = format!(r#"<!doctype html><meta http-equiv="refresh" content="0;url={address}">"#);
    trunkline_config::write_private(launcher, page.as_bytes())?;
    open::that_detached(launcher)
}
