//! Servers that run as child processes.

mod environment;
mod group;
#[cfg(target_os = "linux")]
pub(crate) mod pipe;

use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

pub use environment::clean_command;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr};
use tokio::time::timeout;
use trunkline_proto::{Fault, Message, RpcError};

use self::group::Group;
use crate::connect::{Dial, Headers, Inbox, StreamTransport, Transport};
use crate::sync::Mutex;
use crate::{BoxFuture, CancellationToken, excerpt};

/// How long a child has to exit by itself once its input is closed. That is what stops `docker run -i`.
const EXIT_TIME: Duration = Duration::from_secs(2);
/// How long a dead child's last output may take to arrive.
const LAST_WORDS_TIME: Duration = Duration::from_millis(250);
const STDERR_LINES_KEPT: usize = 12;
const STDERR_LINE_BYTES: usize = 4096;

/// A command that is ready to start, and whatever must live as long as the child does.
pub type Prepared = (Command, Box<dyn Any + Send>);

/// Starts a child for each connection.
pub struct Spawn {
    prepare: Box<dyn Fn() -> Result<Prepared, RpcError> + Send + Sync>,
    on_stderr: Arc<dyn Fn(&str) + Send + Sync>,
}

crate::opaque_debug!(Spawn);

impl Spawn {
    /// Children made by `prepare`. Each line of their standard error goes to `on_stderr`.
    pub fn new(
        prepare: impl Fn() -> Result<Prepared, RpcError> + Send + Sync + 'static,
        on_stderr: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        Self { prepare: Box::new(prepare), on_stderr: Arc::new(on_stderr) }
    }
}

struct ChildTransport {
    stream: StreamTransport,
    gone: CancellationToken,
}

impl Transport for ChildTransport {
    fn send<'a>(&'a self, message: &'a Message, headers: Headers) -> BoxFuture<'a, Result<(), RpcError>> {
        self.stream.send(message, headers)
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.stream.close().await;
            self.gone.cancelled().await;
        })
    }
}

impl Dial for Spawn {
    fn dial(&self, inbox: Arc<Inbox>) -> Result<Arc<dyn Transport>, RpcError> {
        let (mut command, kept) = (self.prepare)()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Group::isolate(&mut command);
        let mut command = tokio::process::Command::from(command);
        let mut child = command.spawn().map_err(|error| cannot_start(command.as_std(), &error))?;
        let group = Group::of(&child);
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(RpcError::internal("the child has no pipes"));
        };
        #[cfg(target_os = "linux")]
        let (stdin, stdout) = (pipe::Widening::new(stdin), pipe::Widening::new(stdout));
        let (stream, reading) = StreamTransport::start(inbox.clone(), stdout, stdin);
        let (input_closed, gone) = (stream.input_closed(), CancellationToken::new());
        let (on_stderr, when_gone) = (self.on_stderr.clone(), gone.clone().drop_guard());
        tokio::spawn(async move {
            let last_lines = Arc::new(Mutex::new(VecDeque::new()));
            let mut logging = tokio::spawn(follow_stderr(stderr, on_stderr, last_lines.clone()));
            let mut reading = tokio::spawn(reading);
            tokio::select! {
                _ = child.wait() => {}
                _ = &mut reading => {}
                () = input_closed => {}
            }
            let ending = ending(&mut child).await;
            if !inbox.closed.is_cancelled() {
                let output_read = async { reading.is_finished() || (&mut reading).await.is_ok() };
                let _ = timeout(LAST_WORDS_TIME, futures_util::future::join(output_read, &mut logging)).await;
                inbox.end(farewell(&ending, &last_lines.lock()));
            }
            group.stop(&mut child).await;
            reading.abort();
            logging.abort();
            drop((kept, when_gone));
        });
        Ok(Arc::new(ChildTransport { stream, gone }))
    }
}

async fn ending(child: &mut Child) -> String {
    match timeout(EXIT_TIME, child.wait()).await {
        Ok(Ok(status)) => format!("the server exited ({status})"),
        _ => "the server closed its standard input or output".into(),
    }
}

fn farewell(ending: &str, last_lines: &VecDeque<String>) -> RpcError {
    let said: String = last_lines.iter().map(|line| format!("\n  {line}")).collect();
    let lead = if said.is_empty() { "" } else { ". Its standard error ended with:" };
    RpcError::fault(Fault::Lost, format_args!("{ending}{lead}{said}"))
}

async fn follow_stderr(
    stderr: ChildStderr,
    on_line: Arc<dyn Fn(&str) + Send + Sync>,
    last: Arc<Mutex<VecDeque<String>>>,
) {
    let (mut stderr, mut line, mut is_rest) = (BufReader::new(stderr), Vec::new(), false);
    // With room for a line end, so that only a line that is too long is cut.
    let most = STDERR_LINE_BYTES as u64 + 2;
    while (&mut stderr).take(most).read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
        let is_cut = !line.ends_with(b"\n") && line.len() > STDERR_LINE_BYTES;
        let text = match std::mem::replace(&mut is_rest, is_cut) {
            true => String::new(),
            false => excerpt(if is_cut { &line } else { line.trim_ascii_end() }, STDERR_LINE_BYTES),
        };
        line.clear();
        if !text.is_empty() {
            on_line(&text);
            let mut last = last.lock();
            if last.len() == STDERR_LINES_KEPT {
                last.pop_front();
            }
            last.push_back(text);
        }
    }
}

fn cannot_start(command: &Command, error: &io::Error) -> RpcError {
    let program = std::path::Path::new(command.get_program());
    let cause = match command.get_current_dir() {
        Some(folder) if !folder.is_dir() => format!("its folder {} does not exist", folder.display()),
        _ if error.kind() == io::ErrorKind::NotFound && program.components().count() == 1 => {
            format!(
                "not found in PATH ({}). Install it, or give its full path",
                environment::path_of(command).display()
            )
        }
        _ => error.to_string(),
    };
    RpcError::fault(Fault::NotSent, format_args!("cannot start `{}`: {cause}", program.display()))
}
