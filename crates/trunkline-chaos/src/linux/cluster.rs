//! PostgreSQL, nginx, three nodes and four servers: each era, on stdio and on HTTP.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use trunkline_testkit::{FLEET_TOKEN, Postgres, Server, Site, balancer, free_port, stdout_of};

use super::cutter::Cutter;
use super::usage::Process;

pub const SERVERS: [&str; 4] = ["child", "oldchild", "web", "oldweb"];
pub const SESSION_IDLE: Duration = Duration::from_secs(60);

/// What a client needs.
pub struct Entrance {
    pub address: String,
    /// Names and tokens.
    pub users: Vec<(String, String)>,
}

pub struct Node {
    port: u16,
    peer_port: u16,
    /// Where the other nodes reach it.
    advertised: u16,
    running: Option<Server>,
}

/// The order of the fields is that of stopping.
pub struct Cluster {
    pub entrance: Arc<Entrance>,
    pub nginx: Server,
    pub nodes: Vec<Node>,
    _remotes: [Server; 2],
    pub database: Postgres,
    pub site: Site,
    /// On the ways to the servers on HTTP, to the database, and between nodes.
    pub cutters: [Cutter; 3],
}

impl Node {
    pub fn process(&self) -> Process {
        Process(self.running.as_ref().expect("the node runs").id())
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn is_ready(&self) -> std::io::Result<bool> {
        let (mut stream, mut response) = (TcpStream::connect(self.address())?, String::new());
        stream.write_all(b"GET /readyz HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
        stream.read_to_string(&mut response).map(|_| response.ends_with("\r\nready\n"))
    }
}

impl Cluster {
    pub fn start(program: &Path, will_cut: bool) -> Result<Self> {
        let database = Postgres::start().context("PostgreSQL is needed")?;
        let cutters = [(); 3].map(|()| Cutter::new(will_cut));
        let ledger = database.folder.path().join("ledger");
        let upstream = |flags: &[&'static str]| {
            ["upstream".to_owned(), ledger.display().to_string()]
                .into_iter()
                .chain(flags.iter().map(|&flag| flag.into()))
                .collect::<Vec<_>>()
        };
        let own = std::env::current_exe()?;
        let remotes = [upstream(&["--http"]), upstream(&["--http", "--legacy"])]
            .map(|arguments| Server::start(Command::new(&own).args(arguments)));
        let config = json!({
            "mcpServers": {
                "child": { "command": own, "args": upstream(&[]) },
                "oldchild": { "command": own, "args": upstream(&["--legacy"]) },
                "web": { "url": through(&cutters[0], remotes[0].url())? },
                "oldweb": { "url": through(&cutters[0], remotes[1].url())? },
                "own": { "command": own, "args": upstream(&["--legacy"]) },
            },
            "trunkline": {
                "store": "${DATABASE_URL}",
                "servers": { "own": { "instance": "per-client" } },
                "limits": { "callTimeoutSeconds": 8, "sessionIdleSeconds": SESSION_IDLE.as_secs() },
            },
        });
        let site = Site::new(program, &config.to_string(), through(&cutters[1], &database.url())?);
        let node = |_| {
            let peer_port = free_port();
            Ok(Node {
                port: free_port(),
                peer_port,
                advertised: cutters[2].before(peer_port)?,
                running: None,
            })
        };
        let nodes = (0..3).map(node).collect::<Result<Vec<_>>>()?;
        let addresses = [0, 1, 2].map(|number| nodes[number].address());
        let nginx = balancer(site.folder.path(), addresses.each_ref().map(String::as_str))
            .context("nginx is needed")?;
        let key = |name: &str| {
            let made = stdout_of(site.command("admin").args(["keys", "add", name, "--config=mcp.json"]));
            (name.to_owned(), made.trim().to_owned())
        };
        let users =
            ["ada", "bob", "cy", "dee"].map(key).into_iter().chain([("local".into(), FLEET_TOKEN.into())]);
        let entrance = Entrance { address: nginx.address().into(), users: users.collect() }.into();
        let mut cluster = Self { entrance, nginx, nodes, _remotes: remotes, database, site, cutters };
        (0..3).try_for_each(|number| cluster.start_node(number))?;
        Ok(cluster)
    }

    pub fn ledger(&self) -> PathBuf {
        self.database.folder.path().join("ledger")
    }

    /// Waits until it is ready.
    pub fn start_node(&mut self, number: usize) -> Result<()> {
        let (node, started) = (&mut self.nodes[number], Instant::now());
        let mut command = self.site.node(&format!("node{number}"), node.port, node.peer_port);
        node.running =
            Some(Server::start(command.arg(format!("--peer-address=127.0.0.1:{}", node.advertised))));
        while !node.is_ready().unwrap_or(false) {
            ensure!(started.elapsed() < Duration::from_secs(60), "node {number} does not get ready");
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// Sends `signal` and waits for the node's end. A panic in its log is a failure.
    pub fn end_node(&mut self, number: usize, signal: rustix::process::Signal) -> Result<()> {
        self.nodes[number].process().signal(signal);
        let mut node = self.nodes[number].running.take().expect("the node runs");
        node.wait();
        ensure!(!node.log().contains("panicked"), "node {number} panicked:\n{}", node.log());
        Ok(())
    }

    /// The servers that the nodes have started.
    pub fn children(&self) -> Vec<Process> {
        let all = self.nodes.iter().flat_map(|node| node.process().children());
        all.filter(|child| child.has_argument("upstream")).collect()
    }

    /// Stops the nodes in good order, so that all they know is in the audit log.
    pub fn stop_nodes(&mut self) -> Result<()> {
        self.nodes.iter().for_each(|node| node.process().signal(rustix::process::Signal::TERM));
        (0..3).try_for_each(|number| self.end_node(number, rustix::process::Signal::CONT))
    }
}

/// A loopback URL, led through `cutter`.
fn through(cutter: &Cutter, url: &str) -> Result<String> {
    let (before, rest) = url.split_once("127.0.0.1:").context("a loopback URL")?;
    let (port, path) = rest.split_once('/').context("a path")?;
    Ok(format!("{before}127.0.0.1:{}/{path}", cutter.before(port.parse()?)?))
}
