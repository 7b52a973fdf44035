//! Running the gateway: its status, its servers' logs, restarts. These are methods, and never tools.

use serde::{Deserialize, Serialize};
use trunkline_config::{Launch, Off};
use trunkline_core::{BoxFuture, Context, Service};
use trunkline_guard::{FOR_ADMINISTRATORS, method};
use trunkline_proto::{Json, Method, Object, Reply, Request, RpcError};
use trunkline_secrets::redact_url;

use crate::catalogue::Catalogue;
use crate::upstream::{State, Upstream};
use crate::{Gateway, estimate_tokens};

/// How a gateway stands: the result of `trunkline/status`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Its process.
    pub pid: u32,
    /// Its config file, unless it serves a URL or a command.
    pub config: Option<String>,
    /// Its store: the path of a SQLite file, or `PostgreSQL`.
    #[serde(default)]
    pub store: String,
    /// Why the last edit of the config is not in force.
    pub rejected_reload: Option<String>,
    /// What differs from the lock: tools, prompts, resource templates and instructions.
    pub withheld: Vec<String>,
    /// The restrictions that name something which does not exist.
    #[serde(default)]
    pub idle_rules: Vec<String>,
    /// Its servers.
    pub servers: Vec<ServerStatus>,
}

/// How one server stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerStatus {
    /// Its key in the config.
    pub name: String,
    /// `running`, `starting`, `idle`, `failed`, `needs sign-in`, `off` or `disabled`.
    pub state: String,
    /// How many copies run.
    pub running: usize,
    /// Its command line or URL, without secrets.
    pub command: Option<String>,
    /// The folder that it starts in.
    pub folder: Option<String>,
    /// The PATH that it starts with.
    pub path: Option<String>,
    /// The revision that it speaks.
    pub revision: Option<String>,
    /// How many of its tools are offered.
    pub tools: usize,
    /// About how many tokens their definitions cost a model.
    pub tokens: usize,
    /// What last went wrong, with the end of its standard error.
    pub last_error: Option<String>,
}

impl Gateway {
    /// The service for administrators: `trunkline/status`, `/logs`, `/restart`, `/names` and `/metrics`, and the guards' methods.
    pub fn admin(&self) -> impl Service + use<> {
        Admin(self.clone())
    }

    /// How the gateway stands.
    pub fn status(&self) -> Status {
        let plan = self.plan();
        let catalogue = plan.catalogue(&self.inner.around, None, &Context::default());
        Status {
            pid: std::process::id(),
            config: plan.config.files.first().map(|path| path.display().to_string()),
            store: self.inner.around.setup.store.place(),
            rejected_reload: self.inner.rejected_reload.lock().clone(),
            withheld: catalogue.withheld.clone(),
            idle_rules: self.inner.faults.lock().clone(),
            servers: plan.upstreams.iter().map(|upstream| self.server_status(upstream, &catalogue)).collect(),
        }
    }

    /// The metrics in Prometheus's text format.
    pub fn metrics(&self) -> String {
        self.inner.metrics.to_text(&self.status()).unwrap_or_default()
    }

    fn server_status(&self, upstream: &Upstream, catalogue: &Catalogue) -> ServerStatus {
        let instances = upstream.instances();
        let count =
            |test: fn(&State) -> bool| instances.iter().filter(|instance| test(&instance.state())).count();
        let running = count(|state| matches!(state, State::Running(_)));
        let state = match &upstream.entry.launch {
            Err(Off::Disabled) => "disabled",
            Err(Off::Broken(_)) => "off",
            _ if running > 0 => "running",
            _ if count(|state| matches!(state, State::Starting)) > 0 => "starting",
            _ if instances.iter().any(|instance| instance.needs_sign_in()) => "needs sign-in",
            _ if count(|state| matches!(state, State::Failed(..))) > 0 => "failed",
            _ => "idle",
        };
        let is_its = |route: &&std::sync::Arc<crate::catalogue::Route>| {
            route.slot.replicas.iter().any(|replica| replica.name() == upstream.name())
        };
        let tools: Vec<_> =
            catalogue.tools.listed.values().filter(is_its).filter_map(|route| route.definition()).collect();
        let mut status = ServerStatus {
            name: upstream.name().into(),
            state: state.into(),
            running,
            revision: upstream.listing(&Context::default()).map(|listing| listing.revision.clone()),
            tools: tools.len(),
            tokens: tools.iter().map(|tool| estimate_tokens(tool.text())).sum(),
            last_error: upstream.last_error.lock().clone(),
            ..ServerStatus::default()
        };
        match &upstream.entry.launch {
            Ok(Launch::Command { program, args, env, cwd }) => {
                status.command = Some([std::slice::from_ref(program), args].concat().join(" "));
                status.folder = Some(cwd.display().to_string());
                status.path = env
                    .iter()
                    .rfind(|(name, _)| name == "PATH")
                    .map(|(_, path)| path.clone())
                    .or_else(|| std::env::var("PATH").ok());
            }
            Ok(Launch::Url { url, .. }) => status.command = Some(redact_url(url)),
            Err(Off::Broken(why)) => status.last_error = Some(why.clone()),
            Err(Off::Disabled) => {}
        }
        let masker = self.inner.around.setup.secrets.masker("");
        status.command = status.command.map(|command| masker.log(&command, false).into());
        status
    }
}

struct Admin(Gateway);

impl Service for Admin {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            let (gateway, plan) = (&self.0, self.0.plan());
            let server = || {
                let name = request.require_str("server")?;
                plan.upstream(&name)
                    .ok_or_else(|| RpcError::invalid_params(format_args!("there is no server {name:?}")))
            };
            let result = match request.method.as_str() {
                _ if request.method == Method::Discover => {
                    Object::new().with("capabilities", Json::EMPTY_OBJECT).uncached()
                }
                "trunkline/status" | "trunkline/metrics" | "trunkline/logs" | "trunkline/restart"
                | "trunkline/names"
                    if !cx.user.is_admin =>
                {
                    return Err(
                        RpcError::denied(format_args!("this is {FOR_ADMINISTRATORS}")).with_status(403)
                    );
                }
                "trunkline/status" => Object::of(&gateway.status()),
                "trunkline/names" => Object::of(&gateway.known_names().await),
                method::BLOCK if cx.user.is_admin => {
                    let warning = gateway
                        .inner
                        .around
                        .guards
                        .check_block(&request.params, gateway.known_names().await)
                        .await?;
                    gateway.inner.around.guards.admin().call(request, cx).await?.with_some("warning", warning)
                }
                "trunkline/metrics" => Object::of(&gateway.inner.metrics.to_json()),
                "trunkline/logs" => {
                    let (lines, last) =
                        server()?.log.after(request.params.get("after").and_then(Json::as_u64).unwrap_or(0));
                    Object::new().with("lines", Json::of(&lines)).with("last", last)
                }
                "trunkline/restart" => {
                    let upstream = server()?;
                    upstream.restart();
                    if let Some(fleet) = &gateway.inner.around.setup.fleet {
                        fleet.tell(&trunkline_fleet::News::Restart(upstream.name().into())).await?;
                    }
                    Object::new()
                        .with("tools", upstream.live_listing(&Context::default()).await?.tools.len() as u64)
                }
                // The guards check for themselves: a rule may name approvers who are no administrators.
                _ => return gateway.inner.around.guards.admin().call(request, cx).await,
            };
            Ok(result.with("resultType", "complete"))
        })
    }
}
