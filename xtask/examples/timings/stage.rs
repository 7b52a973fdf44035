//! What one job runs in: a folder with a config and a state folder, a gateway, and the clocks.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use trunkline::http::client::Remote;
use trunkline::prelude::json;
use trunkline::serde_json::{Map, Value};
use trunkline::types::Sampled;
use trunkline::{Client, ClientBuilder};
use trunkline_testkit::{Server, free_port};

/// It guards a loopback port, for seconds.
pub const TOKEN: &str = "benchmark-0123456789abcdef0123456789abcdef";

pub struct Stage {
    // Before the folder, so that it stops first.
    pub gateway: Option<Server>,
    pub folder: tempfile::TempDir,
    program: PathBuf,
    /// How long to go on repeating.
    patience: Duration,
}

/// A config entry for the sample server, with `tools` more tools than its own.
pub fn sample(tools: usize, era: &str) -> Value {
    json!({ "command": std::env::current_exe().ok(), "args": ["serve", tools.to_string(), era] })
}

/// A config entry for a built-in server.
pub fn built_in(words: &str) -> Value {
    json!({ "command": "trunkline", "args": words.split(' ').collect::<Vec<_>>() })
}

/// A client that answers "yes" to any request for sampling.
pub fn answering() -> ClientBuilder {
    Client::builder().on_sample(|_| async { Ok(Sampled::new("none", "yes")) })
}

impl Stage {
    pub fn new(program: PathBuf, patience: Duration) -> Result<Self> {
        Ok(Self { gateway: None, folder: tempfile::tempdir()?, program, patience })
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().context("a file is in a folder")?)?;
        Ok(std::fs::write(path, content)?)
    }

    /// Writes `mcp.json`. The servers are named `s0`, `s1` and so on.
    pub fn configure(&self, servers: impl IntoIterator<Item = Value>, settings: Value) -> Result<()> {
        let servers: Map<_, _> = (0..).map(|number| format!("s{number}")).zip(servers).collect();
        self.write("mcp.json", json!({ "mcpServers": servers, "trunkline": settings }).to_string())
    }

    /// `trunkline` with these words.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(words.split(' ')).current_dir(&self.folder).env("HOME", self.folder.path());
        command.env("TRUNKLINE_HOME", self.folder.path().join("home")).env("TRUNKLINE_TOKEN", TOKEN);
        command.env("TRUNKLINE_SECRET", "5a".repeat(32));
        command
    }

    /// Runs a command, which must succeed, and gives what it prints.
    pub fn run(&self, words: &str) -> Result<String> {
        let output = self.command(words).stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), "`{words}` failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Starts a gateway for these servers, with further `flags`, and gives the way to it.
    pub fn serve(&mut self, servers: Vec<Value>, settings: Value, flags: &[&str]) -> Result<Remote> {
        self.configure(servers, settings)?;
        let (port, is_secure) = (free_port(), flags.contains(&"--tls-cert"));
        let mut command = self.command(&format!("serve mcp.json --listen 127.0.0.1:{port}"));
        self.gateway = Some(Server::start_on(command.args(flags), port));
        Ok(Remote {
            headers: vec![("authorization".into(), format!("Bearer {TOKEN}"))],
            ca_file: is_secure.then(|| self.folder.path().join("cert.pem")),
            ..Remote::new(format!("http{}://127.0.0.1:{port}/mcp", if is_secure { "s" } else { "" }))
        })
    }

    /// Starts a gateway, and connects to it.
    pub async fn client(&mut self, servers: Vec<Value>, settings: Value) -> Result<Client> {
        let client = answering().dial(&self.serve(servers, settings, &[])?).await?;
        client.tools().await?;
        Ok(client)
    }

    /// The median time that `act` takes, in milliseconds. Its first run is not counted.
    pub async fn time(&self, mut act: impl AsyncFnMut() -> Result<()>) -> Result<f64> {
        act().await?;
        let (mut times, end) = (Vec::new(), Instant::now() + self.patience);
        while times.len() < 3 || Instant::now() < end {
            let started = Instant::now();
            act().await?;
            times.push(started.elapsed().as_secs_f64() * 1e3);
        }
        Ok(bench_load::median(times).expect("there are three"))
    }

    /// The gateway's processor time for one run of `act`, in milliseconds.
    pub async fn cost(&self, mut act: impl AsyncFnMut() -> Result<()>) -> Result<f64> {
        let gateway = self.gateway.as_ref().context("no gateway runs")?.id();
        // Long enough for the gateway to have cached its catalogue.
        self.time(&mut act).await?;
        let (before, mut runs) = (bench_load::processor_time(gateway)?, 0);
        self.time(async || {
            runs += 1;
            act().await
        })
        .await?;
        Ok((bench_load::processor_time(gateway)? - before).as_secs_f64() * 1e3 / f64::from(runs))
    }
}
