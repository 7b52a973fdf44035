//! Starts one subject on a core of its own, and takes one sample of it.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bench_load::{Plan, Sample, Upstream, measure};
use futures_util::future::try_join_all;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use serde_json::json;
use tempfile::TempDir;
use trunkline_testkit::{Server, free_port};

use crate::callers::{HttpLink, Mcp, StdioLink};
use crate::guarded;
use crate::programs::Programs;
use crate::rows::{Role, Row, Subject, Transport};

/// The gateway's bearer token. It guards a loopback port with one `echo` tool, for seconds.
const TOKEN: &str = "benchmark-0123456789abcdef0123456789abcdef";

/// The subject has one core. The load and any upstream server share another.
pub struct Cores {
    subject: usize,
    load: usize,
}

impl Cores {
    /// Chooses the cores, and moves this thread to the load's.
    pub fn claim() -> Result<Self> {
        let this_thread = Pid::from_raw(0);
        let allowed = sched_getaffinity(this_thread)?;
        let usable: Vec<_> = (0..CpuSet::count()).filter(|core| allowed.is_set(*core) == Ok(true)).collect();
        let [load, .., subject] = usable[..] else { bail!("the benchmark needs two cores") };
        let mut only = CpuSet::new();
        only.set(load)?;
        sched_setaffinity(this_thread, &only)?;
        Ok(Self { subject, load })
    }
}

/// What every sample needs.
pub struct Bench {
    pub programs: Programs,
    pub cores: Cores,
    /// Whether to print each subject's process id.
    pub announce: bool,
}

impl Bench {
    /// Starts `subject` anew and measures it under the load of `row`.
    pub fn sample(&self, row: &Row, subject: Subject, duration: Duration) -> Result<Sample> {
        let plan = Plan { callers: row.load.callers, bytes: row.load.bytes, duration };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        match (row.role, row.transport) {
            (Role::Server, Transport::Stdio) => {
                runtime.block_on(self.load_stdio(row, plan, self.pinned(subject, row.role)?))
            }
            (Role::Client, transport) => {
                let (upstream, _running) = self.floor(transport)?;
                let order = serde_json::to_string(&(plan, upstream))?;
                let client = self.pinned(subject, row.role)?.arg(order).stdout(Stdio::piped()).spawn()?;
                self.announce(client.id());
                let output = client.wait_with_output()?;
                ensure!(output.status.success(), "the client ended with {}", output.status);
                Ok(serde_json::from_slice(&output.stdout)?)
            }
            (role, transport) => {
                runtime.block_on(self.load_http(row, plan, &self.listen(role, transport, subject)?))
            }
        }
    }

    /// `taskset` becomes the program, so the child's id is the subject's.
    fn pinned(&self, subject: Subject, role: Role) -> Result<Command> {
        let mut command = Command::new("taskset");
        command.args(["-c", &self.cores.subject.to_string()]).arg(self.programs.path(subject, role)?);
        Ok(command)
    }

    /// Starts a server on HTTP, or a gateway that reaches the floor by `transport`.
    pub fn listen(&self, role: Role, transport: Transport, subject: Subject) -> Result<Endpoint> {
        let mut command = self.pinned(subject, role)?;
        if role == Role::Server {
            return Ok(Endpoint::new(
                Server::start(command.args(["--listen", "127.0.0.1:0"])),
                "/mcp",
                "echo",
            ));
        }
        let ((upstream, running), folder) = (self.floor(transport)?, tempfile::tempdir()?);
        let gateway = match subject {
            Subject::Nginx => start_nginx(command, &upstream, folder.path())?,
            Subject::McpProxy => start_mcp_proxy(command, &upstream, folder.path())?,
            _ => start_trunkline(command, subject, &upstream, folder.path())?,
        };
        Ok(Endpoint { _behind: Some((running, folder)), ..gateway })
    }

    /// The floor as an upstream, on the load's core: running, or as a command for the subject to start.
    fn floor(&self, transport: Transport) -> Result<(Upstream, Option<Server>)> {
        let floor = self.programs.path(Subject::Floor, Role::Server)?;
        Ok(match transport {
            Transport::Http => {
                let server = Server::start(Command::new(floor).args(["--listen", "127.0.0.1:0"]));
                (Upstream::Url(server.url().to_owned()), Some(server))
            }
            Transport::Stdio => {
                let args = vec!["-c".to_owned(), self.cores.load.to_string(), floor.display().to_string()];
                (Upstream::Command { program: "taskset".to_owned(), args }, None)
            }
        })
    }

    async fn load_http(&self, row: &Row, plan: Plan, endpoint: &Endpoint) -> Result<Sample> {
        let open = async |_| Mcp::open(endpoint.connect().await?, row.era, endpoint.tool).await;
        let mut callers = try_join_all((0..plan.callers).map(open)).await?;
        self.announce(endpoint.server.id());
        let sample = measure(plan, endpoint.server.id(), &mut callers).await;
        sample.inspect_err(|_| eprintln!("{}", endpoint.server.log()))
    }

    async fn load_stdio(&self, row: &Row, plan: Plan, command: Command) -> Result<Sample> {
        let (link, mut child) = StdioLink::spawn(command)?;
        let process = child.id().expect("the child has not been waited for");
        let mut callers = vec![Mcp::open(link, row.era, "echo").await?; plan.callers];
        self.announce(process);
        let sample = measure(plan, process, &mut callers).await;
        child.kill().await?;
        sample
    }

    fn announce(&self, process: u32) {
        if self.announce {
            eprintln!("under load: process {process}");
        }
    }
}

/// A running subject that is called over HTTP.
pub struct Endpoint {
    pub server: Server,
    path: &'static str,
    /// The name under which it offers `echo`.
    pub tool: &'static str,
    token: Option<&'static str>,
    /// A gateway's upstream and folder, which outlast it.
    _behind: Option<(Option<Server>, TempDir)>,
}

impl Endpoint {
    fn new(server: Server, path: &'static str, tool: &'static str) -> Self {
        Self { server, path, tool, token: None, _behind: None }
    }

    pub async fn connect(&self) -> Result<HttpLink> {
        HttpLink::connect(self.server.address(), self.path, self.token).await
    }
}

/// Trunkline as it comes: the token is checked and every call is audited.
fn start_trunkline(
    mut command: Command,
    subject: Subject,
    upstream: &Upstream,
    folder: &Path,
) -> Result<Endpoint> {
    let mut entry = match upstream {
        Upstream::Url(url) => json!({ "url": url }),
        Upstream::Command { program, args } => json!({ "command": program, "args": args }),
    };
    if subject == Subject::WithSecrets {
        entry["env"] = guarded::secrets();
    }
    let config = folder.join("mcp.json");
    let (settings, token) = match subject {
        Subject::WithRules => (guarded::rules(), TOKEN),
        Subject::WithJwt => (guarded::PROVIDER.0.clone(), guarded::PROVIDER.1.as_str()),
        _ => (json!({}), TOKEN),
    };
    fs::write(&config, json!({ "mcpServers": { "floor": entry }, "trunkline": settings }).to_string())?;
    command.arg("serve").arg(config).args(["--listen", "127.0.0.1:0"]);
    command.env("TRUNKLINE_TOKEN", TOKEN).env("TRUNKLINE_HOME", folder.join("home"));
    Ok(Endpoint { token: Some(token), ..Endpoint::new(Server::start(&mut command), "/mcp", "floor__echo") })
}

/// mcp-proxy with no authentication, audit, metrics or logging of calls.
fn start_mcp_proxy(mut command: Command, upstream: &Upstream, folder: &Path) -> Result<Endpoint> {
    // JSON's strings and arrays are TOML's too.
    let backend = match upstream {
        Upstream::Url(url) => format!("transport = 'http'\nurl = {}", json!(url)),
        Upstream::Command { program, args } => {
            format!("transport = 'stdio'\ncommand = {}\nargs = {}", json!(program), json!(args))
        }
    };
    let (config, port) = (folder.join("proxy.toml"), free_port());
    let text = format!(
        "[proxy]
         name = 'bench'
         separator = '__'
         listen = {{ host = '127.0.0.1', port = {port} }}
         [observability]
         audit = false
         log_level = 'error'
         [[backends]]
         name = 'floor'
         {backend}"
    );
    fs::write(&config, text)?;
    let server = Server::start_on(command.arg("--config").arg(config), port);
    Ok(Endpoint::new(server, "/", "floor__echo"))
}

/// nginx as one process that keeps its upstream connections, logs nothing and buffers only in memory.
fn start_nginx(mut command: Command, upstream: &Upstream, folder: &Path) -> Result<Endpoint> {
    let Upstream::Url(url) = upstream else { bail!("nginx cannot start a server on stdio") };
    let address = url.trim_start_matches("http://").trim_end_matches("/mcp");
    let (config, port) = (folder.join("nginx.conf"), free_port());
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let text = format!(
        "daemon off; master_process off; pid nginx.pid;
         events {{}}
         http {{
           access_log off; keepalive_requests 1000000000; {temporary}
           client_max_body_size 4m; client_body_buffer_size 4m;
           upstream floor {{ server {address}; keepalive 64; keepalive_requests 1000000000; }}
           server {{
             listen 127.0.0.1:{port};
             location / {{
               proxy_pass http://floor; proxy_http_version 1.1; proxy_set_header Connection '';
               proxy_buffer_size 64k; proxy_buffers 32 64k; proxy_max_temp_file_size 0;
             }}
           }}
         }}",
        temporary = temporary.join(" "),
    );
    fs::write(&config, text)?;
    command.args(["-e", "stderr", "-p"]).arg(folder).arg("-c").arg(config);
    Ok(Endpoint::new(Server::start_on(&mut command, port), "/mcp", "echo"))
}
