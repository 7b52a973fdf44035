//! A PostgreSQL server of the test's own.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::process::{START_LIMIT, poll};
use crate::{Server, find_program, free_port, output_of, required_program, stdout_of};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// Waits for the end of its input, which comes when the test's process ends in any way.
const CLEAN_UP: &str = r#"read -r _; "$0" stop -Ddata -mimmediate; rm -rf "$1""#;

/// A PostgreSQL server on loopback, which asks for no password and offers TLS. It ends with the test.
///
/// It has the superuser `admin`, and the plain role `trunkline`, who owns the database `trunkline`.
#[derive(Debug)]
pub struct Postgres {
    /// Holds `data`, in which `server.crt` is the server's certificate and `server.log` its log.
    pub folder: TempDir,
    programs: PathBuf,
    port: u16,
    server: Option<Child>,
    cleaner: Option<Child>,
    databases: AtomicUsize,
}

impl Postgres {
    /// Makes and starts a server. Where PostgreSQL is missing it gives `None`, as [`required_program`] does.
    pub fn start() -> Option<Self> {
        let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let debian =
            debian.map(|version| version.path().join("bin/initdb")).filter(|path| path.is_file()).max();
        let initdb =
            debian.or(find_program("initdb")).or_else(|| required_program("initdb", "postgresql"))?;
        let (programs, folder) = (initdb.parent()?.into(), tempfile::tempdir().expect("a temporary folder"));
        std::os::unix::fs::chown(&folder, owner(), None).expect("our own folder");
        let (port, databases) = (free_port(), 0.into());
        let mut this = Self { folder, programs, port, server: None, cleaner: None, databases };

        let mut cleaner = this.command("/bin/sh");
        cleaner.args(["-c", CLEAN_UP]).arg(this.programs.join("pg_ctl")).arg(this.folder.path());
        cleaner.env("PATH", "/usr/bin:/bin").process_group(0);
        cleaner.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        this.cleaner = Some(cleaner.spawn().expect("a shell"));

        let settings = ["-Ddata", "-Uadmin", "-Atrust", "-EUTF8", "--no-locale", "-N"];
        stdout_of(this.command("initdb").args(settings));
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).expect("a certificate");
        this.give("data/server.crt", &certified.cert.pem());
        this.give("data/server.key", &certified.signing_key.serialize_pem());
        this.start_again();
        this.run("CREATE ROLE trunkline LOGIN");
        this.run("CREATE DATABASE trunkline OWNER trunkline");
        Some(this)
    }

    /// One server for all the tests of this program, which each take a [`Postgres::new_database`].
    pub fn shared() -> Option<&'static Self> {
        static SHARED: LazyLock<Option<Postgres>> = LazyLock::new(Postgres::start);
        SHARED.as_ref()
    }

    /// The URL of the database `trunkline`, for its owner.
    pub fn url(&self) -> String {
        self.url_of("trunkline", "trunkline")
    }

    /// The URL of a database, for a role.
    pub fn url_of(&self, user: &str, database: &str) -> String {
        format!("postgres://{user}@127.0.0.1:{}/{database}", self.port)
    }

    /// Makes an empty database, and gives its URL.
    pub fn new_database(&self) -> String {
        let name = format!("test{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.run(&format!("CREATE DATABASE {name} OWNER trunkline"));
        self.url_of("trunkline", &name)
    }

    /// Runs SQL as the superuser in the database `postgres`, and gives its rows as text.
    pub fn run(&self, sql: &str) -> String {
        self.run_in("postgres", sql)
    }

    /// Runs SQL in the database at `url`, and gives its rows as text.
    pub fn run_in(&self, url: &str, sql: &str) -> String {
        stdout_of(self.command("psql").args(["-XAt", "-d", url, "-c", sql]))
    }

    /// Starts a PgBouncer with these settings before a new database, and gives the URL that goes through it.
    pub fn behind_pgbouncer(&self, settings: &str) -> Option<(Server, String)> {
        let program = required_program("pgbouncer", "pgbouncer")?;
        let port = free_port();
        let name = format!("pgbouncer-{port}.ini");
        self.give(&name, &format!(
            "[databases]\n* = host=127.0.0.1 port={} user=trunkline\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\n{settings}\n",
            self.port
        ));
        let url = self.new_database().replace(&format!(":{}/", self.port), &format!(":{port}/"));
        Some((Server::start_on(self.command(program).arg(name), port), url))
    }

    /// Shuts the server down in good order. Its clients are told, and cut off.
    pub fn stop(&mut self) {
        self.end_with(Signal::INT);
    }

    /// Ends all the server's processes at once, as a crash would. The next start recovers from its log.
    pub fn kill(&mut self) {
        self.end_with(Signal::QUIT);
    }

    /// Starts the server after [`Postgres::stop`] or [`Postgres::kill`], on the same port, and waits for it.
    pub fn start_again(&mut self) {
        assert!(self.server.is_none(), "PostgreSQL is running already");
        let path = self.folder.path().join("data/server.log");
        let log = File::options().create(true).append(true).open(&path).expect("the server's log");
        let mut postgres = self.command("postgres");
        postgres.args(["-Ddata", "-h127.0.0.1", "-k", "", "-F", "-l", "-N300"]);
        let mut server = postgres.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn();
        let is_ready = poll(START_LIMIT, || match server.as_mut().map(Child::try_wait) {
            Ok(Ok(None)) => {
                output_of(self.command("pg_isready").arg("-dpostgres")).status.success().then_some(true)
            }
            _ => Some(false),
        });
        self.server = server.ok();
        assert_eq!(is_ready, Some(true), "PostgreSQL did not start: {:?}", fs::read_to_string(path));
    }

    fn end_with(&mut self, signal: Signal) {
        if let Some(mut server) = self.server.take() {
            // Once a child has been waited for, its id may be another process's.
            if server.try_wait().is_ok_and(|status| status.is_none()) {
                kill_process(Pid::from_child(&server), signal).ok();
            }
            server.wait().ok();
        }
    }

    fn give(&self, name: &str, content: &str) {
        let path = self.folder.path().join(name);
        fs::write(&path, content)
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o600)))
            .and_then(|()| std::os::unix::fs::chown(&path, owner(), None))
            .expect("a file in our own folder");
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(&self.folder).env_clear().env("LC_ALL", "C");
        command.envs([("PGHOST", "127.0.0.1"), ("PGPORT", &self.port.to_string()), ("PGUSER", "admin")]);
        if let Some(owner) = owner() {
            command.uid(owner).gid(owner);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
        // Waiting closes its input.
        self.cleaner.as_mut().map(Child::wait);
    }
}

/// Who runs the server, if we cannot.
fn owner() -> Option<u32> {
    geteuid().is_root().then_some(NOBODY)
}
