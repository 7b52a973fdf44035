//! From a config's entry to an open connection.

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use trunkline_config::Launch;
use trunkline_core::Credentials;
use trunkline_core::connect::{Connection, Dial, Options};
use trunkline_core::process::{Prepared, Spawn, clean_command};
use trunkline_http::client::Remote;
use trunkline_identity::Access;
use trunkline_proto::{Fault, Revision, RpcError};
use trunkline_sandbox::{Places, confine};

use super::screen::Screen;
use super::{Instance, Running, Upstream};
use crate::lock::Lock;

/// Counts gateways inside gateways. A script between them hides the loop from the config's own check.
const DEPTH: &str = "TRUNKLINE_DEPTH";
const MAX_DEPTH: u32 = 4;

impl Instance {
    pub(super) async fn connect(&self) -> Result<(Running, Option<Arc<dyn Credentials>>), RpcError> {
        let (upstream, around) = (&self.upstream, &self.upstream.around);
        let Access { launch, credentials, secrets } =
            around.accounts.prepare(&self.user, &upstream.entry).await?;
        self.is_personal.store(!secrets.is_empty(), Relaxed);
        let screen = Screen::new(upstream, &self.user.name, &secrets);
        self.screen.store(Some(screen.clone()));
        let credentials = credentials.map(|credentials| screen.watch(credentials));

        let known = self.listing.load_full().or_else(|| upstream.baseline.load_full());
        let was_legacy = known
            .and_then(|listing| Revision::parse(&listing.revision))
            .is_some_and(|revision| !revision.is_modern());
        let expect_legacy = was_legacy || matches!(launch, Launch::Url { sse: true, .. });
        // A modern server on HTTP keeps nothing for a connection, so each node can have its own.
        let keeps_state = expect_legacy
            || matches!(launch, Launch::Command { .. })
            || !upstream.entry.settings.undo.is_empty();
        let dialling = self.dial(launch, credentials.clone(), screen.clone(), expect_legacy);
        let running = if keeps_state {
            self.run_at_home(&screen, dialling).await?
        } else {
            match dialling.await? {
                modern if modern.revision().is_modern() => Running::direct(modern, &screen, None),
                legacy => self.run_at_home(&screen, std::future::ready(Ok(legacy))).await?,
            }
        };
        Ok((running, credentials))
    }

    async fn dial(
        &self,
        launch: Launch,
        credentials: Option<Arc<dyn Credentials>>,
        screen: Arc<Screen>,
        expect_legacy: bool,
    ) -> Result<Connection, RpcError> {
        let (upstream, around) = (&self.upstream, &self.upstream.around);
        let options = Options {
            capabilities: self.capabilities.clone(),
            expect_legacy,
            shared: self.is_shared(),
            roots: self.client.as_ref().map(|client| client.answerer.clone()),
            limits: upstream.limits,
            sealer: around.sealer().clone(),
            tap: Some(screen.clone()),
            ..Options::default()
        };
        let dial: Box<dyn Dial> = match launch {
            Launch::Url { url, headers, .. } => Box::new(Remote {
                url,
                headers,
                credentials,
                ca_file: upstream.entry.settings.ca_file.clone(),
            }),
            Launch::Command { .. } => {
                // A sandbox may have to fetch a package first, which blocks.
                let (upstream, prepare) = (upstream.clone(), Arc::new(launch));
                let prepare = move || upstream.command(&prepare);
                let first = Mutex::new(Some(
                    tokio::task::spawn_blocking(prepare.clone()).await.map_err(RpcError::internal)?,
                ));
                Box::new(Spawn::new(
                    move || first.lock().take().unwrap_or_else(&prepare),
                    move |line| screen.stderr(line),
                ))
            }
        };
        let at_place = |mut error: RpcError| {
            if error.message.starts_with("cannot start") && !around.config.load().passthrough {
                error.message = format!("{} ({})", error.message, upstream.entry.place);
            }
            error
        };
        Connection::open(&*dial, options).await.map_err(at_place)
    }
}

impl Upstream {
    fn command(&self, launch: &Launch) -> Result<Prepared, RpcError> {
        let refuse = |why: &dyn std::fmt::Display| RpcError::fault(Fault::NotSent, why);
        let Launch::Command { program, args, env, cwd } = launch else {
            return Err(refuse(&"it is not a command"));
        };
        let depth: u32 = std::env::var(DEPTH).ok().and_then(|depth| depth.parse().ok()).unwrap_or(0);
        if depth >= MAX_DEPTH {
            return Err(refuse(&format_args!(
                "gateways are {MAX_DEPTH} deep inside each other: does the config start itself?"
            )));
        }
        let is_ourselves = program == "trunkline";
        let program: OsString = if is_ourselves {
            std::env::current_exe().map_err(|error| refuse(&error))?.into()
        } else {
            program.into()
        };
        let mut command = clean_command(program, [(DEPTH, (depth + 1).to_string())]);
        if is_ourselves {
            command.env("TRUNKLINE_HOME", &self.around.setup.home);
        }
        command.envs(env.iter().cloned()).args(args).current_dir(cwd);
        let config = self.around.config.load();
        let files: Vec<_> = config.files.iter().cloned().chain(Lock::path(&config)).collect();
        let places = Places { base: &config.base, state: &self.around.setup.home, config_files: &files };
        let sandbox =
            self.entry.settings.sandbox.as_ref().map(|settings| confine(&mut command, settings, places));
        Ok((command, Box::new(sandbox.transpose().map_err(|error| refuse(&error))?)))
    }
}
