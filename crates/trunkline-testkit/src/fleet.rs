//! Nodes and their balancer, started from the files in `deploy/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{SECRET, Server, free_port, repository, required_program};

/// What every node takes as its own bearer token.
pub const FLEET_TOKEN: &str = "the-token-of-the-fleet";

fn deployed(name: &str) -> String {
    fs::read_to_string(repository().join("deploy").join(name)).expect("a file in deploy/")
}

/// The folder of a fleet: one config, and a state folder for each node.
#[derive(Debug)]
pub struct Site {
    /// Holds `mcp.json`, whose `store` should be `${DATABASE_URL}`.
    pub folder: TempDir,
    program: PathBuf,
    database: String,
}

impl Site {
    /// For nodes that are `program`, with this config and database.
    pub fn new(program: impl Into<PathBuf>, config: &str, database: String) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        fs::write(folder.path().join("mcp.json"), config).expect("a file in our own folder");
        Self { folder, program: program.into(), database }
    }

    /// The program, as on the node called `node`.
    pub fn command(&self, node: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(&self.folder).env("TRUNKLINE_HOME", self.folder.path().join(node)).envs([
            ("TRUNKLINE_SECRET", SECRET),
            ("TRUNKLINE_TOKEN", FLEET_TOKEN),
            ("DATABASE_URL", &self.database),
        ]);
        command
    }

    /// A node, with the systemd unit's command line.
    pub fn node(&self, name: &str, port: u16, peer_port: u16) -> Command {
        let unit = deployed("trunkline.service");
        let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).expect("ExecStart");
        let mut command = self.command(name);
        command.args(start.split(' ').skip(1).map(|word| match word {
            "/etc/trunkline/mcp.json" => "mcp.json".into(),
            "${LISTEN}" => format!("127.0.0.1:{port}"),
            "${PEER_LISTEN}" => format!("127.0.0.1:{peer_port}"),
            "${PUBLIC_URL}" => "https://mcp.example.com".into(),
            word => word.to_owned(),
        }));
        command
    }
}

/// nginx on loopback in front of three nodes, without TLS. Where it is missing this gives `None`, as
/// [`required_program`] does.
pub fn balancer(folder: &Path, nodes: [&str; 3]) -> Option<Server> {
    let (nginx, port) = (required_program("nginx", "nginx")?, free_port());
    let mut site =
        deployed("nginx.conf").replace("443 ssl", &format!("127.0.0.1:{port} reuseport backlog=4096"));
    for (number, node) in (11..).zip(nodes) {
        site = site.replace(&format!("10.0.0.{number}:8080"), node);
    }
    let site: Vec<_> = site.lines().filter(|line| !line.trim().starts_with("ssl_")).collect();
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    // `user` is for root alone, whose workers could not otherwise enter the folder.
    let whole = format!(
        "daemon off; user root; pid nginx.pid; worker_processes 2; worker_rlimit_nofile 16384;
        events {{ worker_connections 16384; }} http {{ access_log off; {}\n{}\n}}",
        temporary.join(" "),
        site.join("\n"),
    );
    fs::write(folder.join("nginx.conf"), whole).expect("a file in our own folder");
    Some(Server::start_on(
        Command::new(nginx).args(["-c", "nginx.conf", "-e", "nginx.log", "-p"]).arg(folder),
        port,
    ))
}
