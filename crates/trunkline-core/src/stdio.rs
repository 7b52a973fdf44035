//! This process's own standard streams, kept for the protocol alone.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinHandle;

use crate::accept::{Host, serve_stream};
use crate::{CancellationToken, User};

/// The protocol's input.
pub type Input = Box<dyn AsyncRead + Send + Unpin>;
/// The protocol's output.
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Serves the process that started this one, until it closes our input or `stop` fires.
pub async fn serve(host: Host, stop: CancellationToken) -> io::Result<()> {
    start(host, take()?, stop).await?
}

/// As a task, so that reading and the handlers share a thread and need not wake each other. It is not
/// `async`, so that the task is compiled here once, and not again in each program.
fn start(
    host: Host,
    (input, output): (Input, Output),
    stop: CancellationToken,
) -> JoinHandle<io::Result<()>> {
    tokio::spawn(async move { serve_stream(Arc::new(host), User::local(), input, output, &stop).await })
}

/// Takes over standard input and output.
///
/// From then on, what the program prints goes to standard error, and what it or its children read
/// from standard input is empty, so neither can corrupt or eat a message.
#[cfg(unix)]
pub fn take() -> io::Result<(Input, Output)> {
    use std::fs::File;
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::fs::{FileTypeExt, MetadataExt};

    use tokio::net::UnixStream;
    use tokio::net::unix::pipe;

    #[cfg(target_os = "linux")]
    fn widening<T: AsFd>(end: T) -> crate::process::pipe::Widening<T> {
        crate::process::pipe::Widening::new(end)
    }
    #[cfg(not(target_os = "linux"))]
    use std::convert::identity as widening;

    fn socket(file: File) -> io::Result<UnixStream> {
        let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
        socket.set_nonblocking(true)?;
        UnixStream::from_std(socket)
    }

    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let errors = File::from(io::stderr().as_fd().try_clone_to_owned()?).metadata()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;

    // Pipes and sockets are polled, which saves a thread's hop. Standard error must stay blocking.
    let (read, written) = (input.metadata()?, output.metadata()?);
    let shares_stderr = (written.dev(), written.ino()) == (errors.dev(), errors.ino());
    let input: Input = match read.file_type() {
        kind if kind.is_fifo() => Box::new(widening(pipe::Receiver::from_file(input)?)),
        kind if kind.is_socket() => Box::new(socket(input)?),
        _ => Box::new(tokio::fs::File::from_std(input)),
    };
    let output: Output = match written.file_type() {
        kind if kind.is_fifo() && !shares_stderr => Box::new(widening(pipe::Sender::from_file(output)?)),
        kind if kind.is_socket() && !shares_stderr => Box::new(socket(output)?),
        _ => Box::new(tokio::fs::File::from_std(output)),
    };
    Ok((input, output))
}

/// Takes standard input and output. On this platform the program itself must not print to the latter.
#[cfg(not(unix))]
pub fn take() -> io::Result<(Input, Output)> {
    Ok((Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout())))
}

/// Waits for Ctrl-C, or for a request to terminate. It listens from the moment it is called.
pub fn stop_signal() -> impl Future<Output = ()> + Send + 'static {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut signals = [SignalKind::interrupt(), SignalKind::terminate()].map(|kind| signal(kind).ok());
        std::future::poll_fn(move |cx| {
            match signals.iter_mut().flatten().any(|s| s.poll_recv(cx).is_ready()) {
                true => std::task::Poll::Ready(()),
                false => std::task::Poll::Pending,
            }
        })
    }
    #[cfg(not(unix))]
    async {
        let _ = tokio::signal::ctrl_c().await;
    }
}
