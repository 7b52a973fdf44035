//! Sockets in the state folder, which only its owner can enter: one to run each gateway by, and one
//! by which a person's applications share a gateway.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use trunkline_core::accept::{Host, serve_stream};
use trunkline_core::connect::{Connection, Options, over_stream};
use trunkline_core::{Binding, CancellationToken, User};

use crate::Gateway;

/// How long a shared gateway stays without a client. An application that restarts is back sooner.
const IDLE_TIME: Duration = Duration::from_secs(2);
const START_TIME: Duration = Duration::from_secs(20);
const MAX_GREETING_BYTES: u64 = 4096;
const ADMIN_EXTENSION: &str = "admin";

/// A bound socket, whose file is removed with it.
struct Socket(UnixListener, PathBuf);

impl Socket {
    fn bind(path: PathBuf) -> io::Result<Self> {
        let _ = std::fs::remove_file(&path);
        let about = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        Ok(Self(UnixListener::bind(&Reachable::new(&path)?.0).map_err(about)?, path))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.1);
    }
}

/// A socket's path may have about 100 bytes. On Linux a longer one is reached through its open folder.
struct Reachable(PathBuf, #[expect(dead_code, reason = "it keeps the folder open")] Option<File>);

impl Reachable {
    fn new(path: &Path) -> io::Result<Self> {
        use std::os::fd::AsRawFd;
        match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if cfg!(target_os = "linux") && path.as_os_str().len() > 100 => {
                let folder = File::open(folder)?;
                Ok(Self(
                    Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name),
                    Some(folder),
                ))
            }
            _ => Ok(Self(path.into(), None)),
        }
    }
}

async fn connect(path: &Path) -> io::Result<UnixStream> {
    let reachable = Reachable::new(path)?;
    UnixStream::connect(&reachable.0).await
}

fn folder(home: &Path) -> io::Result<PathBuf> {
    let folder = home.join("run");
    trunkline_config::create_private_dir(&folder).map(|()| folder)
}

impl Gateway {
    /// Lets `status`, `logs` and `restart` reach this gateway until it is shut down.
    pub fn open_admin_socket(&self) -> io::Result<()> {
        let around = &self.inner.around;
        let socket = Socket::bind(
            folder(&around.setup.home)?.join(format!("{}.{ADMIN_EXTENSION}", std::process::id())),
        )?;
        let (host, stop) = (Arc::new(Host::new(self.admin())), around.stopping.clone());
        around.supervisors.spawn(async move {
            while let Some(Ok((stream, _))) = stop.run_until_cancelled(socket.0.accept()).await {
                let (host, stop, (reader, writer)) = (host.clone(), stop.clone(), stream.into_split());
                tokio::spawn(async move { serve_stream(host, User::local(), reader, writer, &stop).await });
            }
        });
        Ok(())
    }
}

/// The admin service of each gateway that runs with this state folder, and `None` for each that hangs.
pub async fn running_gateways(home: &Path) -> io::Result<Vec<Option<Connection>>> {
    let mut paths =
        std::fs::read_dir(folder(home)?)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == ADMIN_EXTENSION));
    paths.sort();
    let mut found = Vec::new();
    for path in paths {
        match connect(&path).await {
            Ok(stream) => {
                match timeout(IDLE_TIME, Connection::open(&over_stream(stream), Options::default())).await {
                    Ok(opened) => found.extend(opened.map(Some)),
                    Err(_) => found.push(None),
                }
            }
            // Its gateway was killed before it could tidy up.
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => _ = std::fs::remove_file(&path),
            Err(_) => {}
        }
    }
    Ok(found)
}

/// Where the applications that use one config meet.
pub struct Meeting(PathBuf);

impl Meeting {
    /// The meeting for whatever `identity` names, such as a config's canonical path.
    pub fn new(home: &Path, identity: &str) -> io::Result<Self> {
        let name = Binding::new(&[env!("CARGO_PKG_VERSION"), identity]).to_text();
        Ok(Self(folder(home)?.join(format!("shared-{}", &name[..12]))))
    }

    /// Where the shared gateway writes its log.
    pub fn log_file(&self) -> PathBuf {
        self.0.with_extension("log")
    }

    /// Connects to the shared gateway, which `start` launches if none is there.
    pub async fn join(
        &self,
        profile: Option<&str>,
        start: impl Fn() -> io::Result<tokio::process::Child>,
    ) -> io::Result<BufReader<UnixStream>> {
        let joining = async {
            let mut started: Option<tokio::process::Child> = None;
            loop {
                if let Some(stream) = self.greet(profile).await? {
                    return Ok(stream);
                }
                // One that exits well has found another gateway, which may have been about to leave.
                match started.as_mut().map(tokio::process::Child::try_wait).transpose()? {
                    Some(Some(status)) if !status.success() => {
                        return Err(io::Error::other(format!(
                            "the shared gateway did not start: see {}",
                            self.log_file().display()
                        )));
                    }
                    Some(None) => {}
                    _ => started = Some(start()?),
                }
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(START_TIME, joining)
            .await
            .map_err(|_| io::Error::other("the shared gateway does not answer"))?
    }

    /// The client sends a line with its profile, and gets an empty line, or else the reason for a refusal.
    async fn greet(&self, profile: Option<&str>) -> io::Result<Option<BufReader<UnixStream>>> {
        let Ok(mut stream) = connect(&self.0.with_extension("sock")).await.map(BufReader::new) else {
            return Ok(None);
        };
        let (greeting, mut answer) = (format!("{}\n", serde_json::json!(profile)), String::new());
        if stream.write_all(greeting.as_bytes()).await.is_ok() {
            let _ = stream.read_line(&mut answer).await;
        }
        match answer.as_str() {
            "" => Ok(None),
            "\n" => Ok(Some(stream)),
            refusal => Err(io::Error::new(io::ErrorKind::InvalidInput, refusal.trim_end())),
        }
    }

    /// The right to be the shared gateway, unless another process has it. It lasts as long as the file is open.
    pub fn claim(&self) -> io::Result<Option<File>> {
        let lock = File::create(self.0.with_extension("lock"))?;
        Ok(lock.try_lock().is_ok().then_some(lock))
    }

    /// Serves applications until none has been connected for a while, or `stop` fires.
    pub async fn host(&self, gateway: &Gateway, stop: &CancellationToken) -> io::Result<()> {
        let (socket, mut clients) = (Socket::bind(self.0.with_extension("sock"))?, JoinSet::new());
        loop {
            tokio::select! {
                accepted = socket.0.accept() => drop(clients.spawn(welcome(accepted?.0, gateway.clone(), stop.clone()))),
                Some(_) = clients.join_next() => {}
                () = sleep(IDLE_TIME), if clients.is_empty() => break,
                () = stop.cancelled() => break,
            }
        }
        drop(socket);
        clients.join_all().await;
        Ok(())
    }
}

async fn welcome(stream: UnixStream, gateway: Gateway, stop: CancellationToken) -> io::Result<()> {
    let (reader, mut writer) = stream.into_split();
    let (mut reader, mut greeting) = (BufReader::new(reader), String::new());
    timeout(START_TIME, (&mut reader).take(MAX_GREETING_BYTES).read_line(&mut greeting)).await??;
    match gateway.host(serde_json::from_str::<Option<String>>(&greeting)?.as_deref()) {
        Ok(host) => {
            writer.write_all(b"\n").await?;
            serve_stream(host, User::local(), reader, writer, &stop).await
        }
        Err(refusal) => writer.write_all(format!("{refusal}\n").as_bytes()).await,
    }
}
