//! A PostgreSQL server of the test's own.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use trunkline_testkit::{Server, find_program, free_port, output_of, required_program, stdout_of};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Cluster {
    programs: PathBuf,
    port: u16,
    server: Option<Server>,
    pub folder: TempDir,
}

impl Cluster {
    /// It has the superuser `admin`, and the plain role `model`, who owns the database `shop`.
    pub fn start() -> Option<Self> {
        let debian = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let debian =
            debian.map(|version| version.path().join("bin/initdb")).filter(|path| path.is_file()).max();
        let initdb =
            debian.or(find_program("initdb")).or_else(|| required_program("initdb", "postgresql"))?;
        let (programs, folder) = (initdb.parent()?.into(), tempfile::tempdir().unwrap());
        std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o777)).unwrap();
        let mut cluster = Self { programs, port: free_port(), server: None, folder };
        stdout_of(cluster.command("initdb").args([
            "-Ddata",
            "-Uadmin",
            "-Atrust",
            "-EUTF8",
            "--no-locale",
            "-N",
        ]));
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        cluster.give("data/server.crt", &certified.cert.pem());
        cluster.give("data/server.key", &certified.signing_key.serialize_pem());
        let mut postgres = cluster.command("postgres");
        postgres.args(["-Ddata", "-h127.0.0.1", "-k", "", "-F", "-l"]);
        cluster.server = Some(Server::start_on(&mut postgres, cluster.port));
        // The port opens a moment before connections are accepted.
        while output_of(cluster.command("pg_isready").arg("-dpostgres")).status.code() == Some(1) {}
        cluster.run("CREATE ROLE model LOGIN");
        cluster.run("CREATE DATABASE shop OWNER model");
        Some(cluster)
    }

    pub fn url(&self, user: &str) -> String {
        format!("postgres://{user}@127.0.0.1:{}/shop", self.port)
    }

    pub fn run(&self, sql: &str) {
        stdout_of(self.command("psql").args(["-X", "-dpostgres", "-c", sql]));
    }

    fn is_root(&self) -> bool {
        self.folder.path().metadata().unwrap().uid() == 0
    }

    fn give(&self, name: impl AsRef<Path>, content: &str) {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600)).unwrap();
        std::os::unix::fs::chown(path, self.is_root().then_some(NOBODY), None).unwrap();
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(&self.folder).env_clear().env("LC_ALL", "C");
        command.envs([("PGHOST", "127.0.0.1"), ("PGPORT", &self.port.to_string()), ("PGUSER", "admin")]);
        if self.is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Cluster {
    /// After SIGTERM alone, it would wait for the clients to leave.
    fn drop(&mut self) {
        output_of(self.command("pg_ctl").args(["stop", "-Ddata", "-mimmediate", "-W"]));
    }
}
