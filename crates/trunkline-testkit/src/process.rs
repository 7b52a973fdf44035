//! Running programs so that none hangs a test or outlives it.

use std::io::{BufRead, BufReader, Read};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Long enough for a busy machine: these only turn a hang into a failure.
pub(crate) const START_LIMIT: Duration = Duration::from_secs(120);
const RUN_LIMIT: Duration = Duration::from_secs(600);
const STOP_LIMIT: Duration = Duration::from_secs(10);

/// A server on loopback. Dropping it stops the process, and shows its output if the test has failed.
#[derive(Debug)]
pub struct Server {
    process: Process,
    url: String,
}

impl Server {
    /// Starts a server and waits for it to print a URL that begins `http://127.0.0.1:`.
    pub fn start(command: &mut Command) -> Self {
        let mut process = Process::spawn(command);
        let url = process.wait_for("its URL", |process| loopback_url(&process.log()));
        Self { process, url }
    }

    /// Starts a server that prints no URL, and waits for `port` to accept a connection.
    /// Its URL is taken to be `http://127.0.0.1:PORT/mcp`.
    pub fn start_on(command: &mut Command, port: u16) -> Self {
        let mut process = Process::spawn(command);
        process.wait_for("its port", |_| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok());
        Self { process, url: format!("http://127.0.0.1:{port}/mcp") }
    }

    /// The server's URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The host and port of the server's URL.
    pub fn address(&self) -> &str {
        self.url.split('/').nth(2).expect("a URL has a host")
    }

    /// The id of the server's process.
    pub fn id(&self) -> u32 {
        self.process.child.id()
    }

    /// What the server has printed so far: its stderr, then its stdout.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Waits for a server that has been told to end, and for the last of its output.
    pub fn wait(&mut self) -> ExitStatus {
        let ended = poll(START_LIMIT, || self.process.exit_status());
        poll(STOP_LIMIT, || self.process.is_drained().then_some(()));
        ended.unwrap_or_else(|| panic!("{} has not ended within {START_LIMIT:?}", self.process.name))
    }

    /// Asks the server to stop, with SIGTERM where there is one, and kills it if it does not.
    pub fn stop(mut self) -> ExitStatus {
        self.process.stop()
    }
}

/// A loopback port that was free a moment ago, for a server that cannot be given port 0.
pub fn free_port() -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    listener.and_then(|listener| listener.local_addr()).expect("a free port").port()
}

/// Runs a program to its end with no input, and fails the test if that never comes.
pub fn output_of(command: &mut Command) -> Output {
    let mut process = Process::spawn(command);
    let ended = poll(RUN_LIMIT, || process.exit_status().filter(|_| process.is_drained()));
    let status = ended.unwrap_or_else(|| panic!("{} did not end within {RUN_LIMIT:?}", process.name));
    Output { status, stdout: process.stdout.bytes(), stderr: process.stderr.bytes() }
}

/// What a program prints on stdout. Fails the test, showing all its output, unless it succeeds.
pub fn stdout_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = output_of(command);
    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    assert!(status.success(), "{:?} ended with {status}\n{stdout}\n{stderr}", command.get_program());
    stdout.into_owned()
}

#[derive(Debug)]
struct Process {
    name: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().to_string_lossy().into_owned();
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let stdout = Capture::new(child.stdout.take().expect("stdout is piped"));
        let stderr = Capture::new(child.stderr.take().expect("stderr is piped"));
        Self { name, child, stdout, stderr }
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&[self.stderr.bytes(), self.stdout.bytes()].concat()).into_owned()
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the status of our own child")
    }

    fn is_drained(&self) -> bool {
        self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }

    fn wait_for<T>(&mut self, what: &str, ready: impl Fn(&Self) -> Option<T>) -> T {
        let found = poll(START_LIMIT, || {
            if let Some(status) = self.exit_status() {
                poll(STOP_LIMIT, || self.is_drained().then_some(()));
                panic!("{} ended with {status} while we waited for {what}", self.name);
            }
            ready(self)
        });
        found.unwrap_or_else(|| panic!("{}: no sign of {what} within {START_LIMIT:?}", self.name))
    }

    fn stop(&mut self) -> ExitStatus {
        // Once a child has been waited for, its id may be another process's.
        if let Some(status) = self.exit_status() {
            return status;
        }
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process};
            kill_process(Pid::from_child(&self.child), Signal::TERM).ok();
            poll(STOP_LIMIT, || self.exit_status());
        }
        self.child.kill().ok();
        self.child.wait().expect("the status of our own child")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
        if thread::panicking() {
            eprintln!("---- output of {} ----\n{}", self.name, self.log());
        }
    }
}

/// The lines of a pipe, read as they come so that the writer never blocks.
#[derive(Debug)]
struct Capture {
    lines: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn new(pipe: impl Read + Send + 'static) -> Self {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&lines);
        let reader = thread::spawn(move || {
            let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
            // Whole lines, so that half a URL is never taken for all of it.
            while pipe.read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
                shared.lock().expect("no holder panics").append(&mut line);
            }
        });
        Self { lines, reader }
    }

    fn bytes(&self) -> Vec<u8> {
        self.lines.lock().expect("no holder panics").clone()
    }
}

pub(crate) fn poll<T>(limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + limit;
    loop {
        let found = attempt();
        if found.is_some() || Instant::now() > deadline {
            return found;
        }
        thread::sleep(Duration::from_millis(10));
    }
}

fn loopback_url(log: &str) -> Option<String> {
    let word = log[log.find("http://127.0.0.1:")?..].split_whitespace().next()?;
    Some(word.trim_end_matches(['.', ',', ';', ')', '"', '\'', '`']).to_owned())
}
