//! `serve --listen`.

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use tokio::net::TcpListener;
use tower_service::Service;
use trunkline_config::Config;
use trunkline_core::CancellationToken;
use trunkline_core::accept::Host;
use trunkline_fleet::Fleet;
use trunkline_gateway::{Gateway, Setup};
use trunkline_guard::FOR_ADMINISTRATORS;
use trunkline_http::server::{Body, Endpoint, Guard, Options, Site, Tls, refusal, text};
use trunkline_identity::{Gate, OwnToken};
use trunkline_inspector::web::{self, API_PATH, PAGE_PATH, Recorder};
use trunkline_proto::RpcError;
use trunkline_store::Store;
use url::{Position, Url};

use crate::exit::usage;

#[derive(clap::Args)]
#[command(next_help_heading = "HTTP")]
#[group(skip)]
pub struct Args {
    /// Serve on HTTP at this address, such as 127.0.0.1:8080, and not on stdio
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Want no token. Only on a loopback address
    #[arg(long, requires = "listen", conflicts_with_all = ["public_url", "allow_host"])]
    no_auth: bool,
    /// Serve the inspector's page at /ui/, for administrators
    #[arg(long, requires = "listen")]
    ui: bool,
    /// A PEM file with the certificate chain, read again when it changes
    #[arg(long, value_name = "FILE", requires_all = ["listen", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// A PEM file with the certificate's key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Allow plain HTTP beyond loopback, because TLS ends at a proxy in front
    #[arg(long, requires = "listen")]
    behind_tls_proxy: bool,
    /// The URL that clients reach the gateway by, such as https://mcp.example.com
    #[arg(long, value_name = "URL", requires = "listen")]
    public_url: Option<Url>,
    /// A further name that the gateway goes by
    #[arg(long, value_name = "NAME", requires = "listen")]
    allow_host: Vec<String>,
    /// A web page or browser extension that may call, such as https://app.example.com
    #[arg(long, value_name = "ORIGIN", requires = "listen", value_parser = origin)]
    allow_origin: Vec<String>,
    /// Go on serving this long after SIGTERM, with /readyz failing [default: 1 on PostgreSQL, else 0]
    #[arg(long, value_name = "SECONDS", requires = "listen")]
    drain_notice: Option<u16>,
    /// On PostgreSQL, listen for the other nodes here [default: a free port on the address of --listen]
    #[arg(long, value_name = "IP:PORT", requires = "listen")]
    peer_listen: Option<SocketAddr>,
    /// Where the other nodes reach this one, if that is not where it listens for them
    #[arg(long, value_name = "HOST:PORT", requires = "peer_listen", value_parser = host_and_port)]
    peer_address: Option<String>,
}

/// As a browser writes it. By the URL standard an extension's origin is `null`, which any sandboxed page can send.
fn origin(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(text).ok().filter(|url| url.host_str().is_some_and(|host| !host.is_empty()));
    let url = url.ok_or("it must be like https://app.example.com or chrome-extension://ID")?;
    Ok(format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort]))
}

fn host_and_port(text: &str) -> Result<String, &'static str> {
    let whole = text.rsplit_once(':').and_then(|(host, port)| {
        // Kubernetes gives a pod's IPv6 address without brackets.
        let host = host.parse().map(url::Host::Ipv6).or_else(|_| url::Host::parse(host)).ok()?;
        Some(format!("{host}:{}", port.parse::<NonZeroU16>().ok()?))
    });
    whole.ok_or("it must be like 10.0.0.11:8081")
}

impl Args {
    pub fn is_wanted(&self) -> bool {
        self.listen.is_some()
    }

    /// The address is judged before it is bound, so that a refused one is never open.
    async fn bind(&self) -> Result<TcpListener> {
        let given = self.listen.as_deref().unwrap_or_default();
        let port_only = given.trim_start_matches(':').parse::<u16>().map(|port| format!("127.0.0.1:{port}"));
        let cannot = |error| usage(format_args!("cannot listen on {given}: {error}"));
        let addresses: Vec<_> =
            tokio::net::lookup_host(port_only.as_deref().unwrap_or(given)).await.map_err(cannot)?.collect();
        match addresses.iter().all(|address| address.ip().is_loopback()) {
            false if self.no_auth => Err(usage("--no-auth is accepted on a loopback address only")),
            false if self.tls_cert.is_none() && !self.behind_tls_proxy => Err(usage(
                "tokens would cross the network in the clear: give --tls-cert and --tls-key, or --behind-tls-proxy",
            )),
            _ => TcpListener::bind(addresses.as_slice()).await.map_err(cannot),
        }
    }

    /// Gateways that share PostgreSQL are one fleet.
    async fn join(&self, store: &Store, config: &Config, own: SocketAddr) -> Result<Option<Arc<Fleet>>> {
        if !store.is_shared() {
            let alone =
                || usage("--peer-listen is for nodes that share a store: set `store` to postgres://...");
            return self.peer_listen.map_or(Ok(None), |_| Err(alone()));
        }
        let options = trunkline_fleet::Options {
            listen: self.peer_listen.unwrap_or((own.ip(), 0).into()),
            address: self.peer_address.clone(),
            session_idle: Duration::from_secs(config.settings.limits.session_idle_seconds),
        };
        Ok(Some(Fleet::join(store, options).await.map_err(usage)?))
    }

    fn options(&self, config: &Config, guard: Guard, fleet: Option<Arc<Fleet>>) -> Options {
        let (limits, public) = (&config.settings.limits, self.public_url.as_ref());
        let hosts =
            self.allow_host.iter().cloned().chain(public.and_then(Url::host_str).map(Into::into)).collect();
        let origins = self
            .allow_origin
            .iter()
            .cloned()
            .chain(public.and_then(|url| origin(url.as_str()).ok()))
            .collect();
        Options {
            guard: Guard { hosts, origins, ..guard },
            session_idle: Duration::from_secs(limits.session_idle_seconds),
            max_sessions: limits.max_sessions,
            max_pending_bytes: limits.max_pending_bytes,
            max_anonymous_connections: limits.max_anonymous_connections,
            drain_notice: Duration::from_secs(self.drain_notice.map_or(fleet.is_some().into(), Into::into)),
            directory: fleet.map(|fleet| fleet as _),
            public_path: public.map(|url| without_endpoint(url.path()).into()).unwrap_or_default(),
            ..Options::default()
        }
    }
}

fn without_endpoint(url: &str) -> &str {
    let url = url.trim_end_matches('/');
    url.strip_suffix("/mcp").filter(|rest| !rest.ends_with('/')).unwrap_or(url)
}

impl super::Args {
    pub(super) async fn listen(&self, config: Config, stop: CancellationToken) -> Result<()> {
        let http = &self.http;
        let tls = http
            .tls_cert
            .as_ref()
            .zip(http.tls_key.as_ref())
            .map(|(chain, key)| Tls::from_files(chain, key))
            .transpose()
            .map_err(usage)?;
        let listener = http.bind().await?;
        let address = listener.local_addr()?;
        let own_url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let base_url =
            http.public_url.as_ref().map_or(own_url.as_str(), |url| without_endpoint(url.as_str()));
        raise_file_limit();

        let mut setup = Setup { single_client: false, ..Setup::open(&config).await? };
        if !http.no_auth {
            let gate =
                Gate::open(&setup.store, config.settings.auth.as_ref(), base_url).await.map_err(usage)?;
            let is_exposed = !address.ip().is_loopback() || http.public_url.is_some();
            if let Some(token) = gate.guessable_token().filter(|_| is_exposed) {
                return Err(usage(format_args!(
                    "{} could be guessed from the network: give it 16 characters or more, as `openssl rand -hex 32` does",
                    token.variable()
                )));
            }
            setup.gate = Some(gate);
        }
        let fleet = http.join(&setup.store, &config, address).await?;
        setup.fleet = fleet.clone();
        let authenticator = setup.gate.clone().map(|gate| gate as _);
        let options = http.options(
            &config,
            Guard { authenticator, any_address: !address.ip().is_loopback(), ..Guard::default() },
            fleet.clone(),
        );
        let recorder = http.ui.then(|| Recorder::attach(&self.target.target, &mut setup));
        let token_folder = (!http.no_auth).then(|| setup.home.clone());
        self.with_gateway(config, setup, async |gateway| {
            let site = site(gateway, self.profile.as_deref(), options, recorder)?.with_tls(tls);
            greet(&own_url, base_url, token_folder.as_deref());
            if http.ui {
                tracing::info!("The inspector is at {base_url}{PAGE_PATH}");
            }
            if let Some(fleet) = &fleet {
                fleet.serve(site.clone(), Arc::new(gateway.clone()));
                tracing::info!("The other nodes reach this one at {}", fleet.address());
            }
            site.serve(listener, stop.cancelled()).await;
            if let Some(fleet) = &fleet {
                fleet.close().await;
            }
            Ok(())
        })
        .await
    }
}

/// Everything that a listening gateway serves. With the `recorder` that it reports to, that includes the page.
pub fn site(
    gateway: &Gateway,
    profile: Option<&str>,
    options: Options,
    recorder: Option<Recorder>,
) -> Result<Site> {
    let pages = gateway.accounts().router().merge(metrics(gateway.clone(), options.guard.clone()));
    let (admin, mounted, watched) = (Arc::new(Host::new(gateway.admin())), gateway.clone(), gateway.clone());
    let api = recorder.as_ref().map(|recorder| recorder.api(gateway)).transpose()?;
    let page_guard = recorder.is_some().then(|| options.guard.clone());
    let host = move |profile: Option<&str>| {
        mounted.host(profile).map(|host| recorder.iter().fold(host, |host, recorder| recorder.watch(host)))
    };
    let has_profiles = profile.is_none();
    Ok(Site::new(Endpoint::new(Host::clone(&*host(profile)?), options))
        .with_readiness(move || watched.is_ready())
        .with_mounts(move |path| match path.strip_prefix("/mcp/").or(path.strip_prefix("/sse/")) {
            Some(profile) if has_profiles => host(Some(profile)).ok(),
            _ if path == API_PATH => api.clone(),
            _ => (path == "/admin").then(|| admin.clone()),
        })
        .with_pages(move |request| {
            let (head, body) = request.into_parts();
            if let Some(file) = page_guard.as_ref().and_then(|guard| web::file(&head, guard)) {
                return Box::pin(std::future::ready(file));
            }
            let answering = pages.clone().call(axum::http::Request::from_parts(head, body));
            Box::pin(async {
                let Ok(response) = answering.await;
                response.map(Body::wrap)
            })
        }))
}

/// The metrics name every server and tool, so they are for administrators.
fn metrics(gateway: Gateway, guard: Guard) -> Router {
    let page = move |head: axum::http::request::Parts| async move {
        let admitted =
            async { guard.check_address(&head).map(|()| guard.authenticate(&head.headers))?.await };
        match admitted.await {
            Ok(user) if user.is_admin => text(200, gateway.metrics()),
            Ok(_) => {
                refusal(None, RpcError::denied(format_args!("this is {FOR_ADMINISTRATORS}")).with_status(403))
            }
            Err(error) => refusal(None, error),
        }
    };
    Router::new().route("/metrics", axum::routing::get(page))
}

fn greet(own_url: &str, base_url: &str, token_folder: Option<&Path>) {
    let program = std::env::args().next().unwrap_or_default();
    tracing::info!("Serving MCP at {own_url}/mcp");
    let Some(folder) = token_folder else {
        tracing::info!("No token is needed.");
        return tracing::info!("Try: {program} list {base_url}/mcp");
    };
    let file = |token: OwnToken| {
        std::env::var_os(token.variable()).is_none().then(|| folder.join(token.file_name()))
    };
    let place =
        |token| file(token).map_or(format!("{}.", token.variable()), |file| format!("in {}", file.display()));
    tracing::info!("The bearer token is {}", place(OwnToken::Caller));
    tracing::info!("The administrator's token, which no agent should have, is {}", place(OwnToken::Admin));
    let option = file(OwnToken::Caller)
        .map_or("-H \"Authorization: Bearer $TRUNKLINE_TOKEN\"".into(), |file| {
            format!("--token-file {file:?}")
        });
    tracing::info!("Try: {program} list {base_url}/mcp {option}");
}

/// Each open stream is a descriptor, and the usual soft limit is 1,024.
fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(u64::MAX).min(65_536);
        if limit.current.is_some_and(|current| current < wanted) {
            let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
        }
    }
}
