//! Accepting connections until it is time to stop, and draining then.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use trunkline_core::CancellationToken;

use super::Site;
use super::lobby::{Lobby, Pass};

/// How long cancelled calls have to notice it.
const CANCEL_TIME: Duration = Duration::from_secs(3);
/// How long a balancer's connection may take from its first packet until it can be accepted.
const HANDSHAKE_TIME: Duration = Duration::from_millis(100);

impl Site {
    /// Serves until `stop`. Then, after [`Options::drain_notice`](super::Options::drain_notice), it takes no
    /// new connection, ends the idle streams and lets calls finish.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let (shared, closing) = (self.endpoint.shared.clone(), CancellationToken::new());
        let accepting = self.start(listener, closing.clone());
        stop.await;
        shared.is_leaving.store(true, Relaxed);
        sleep(shared.options.drain_notice).await;
        closing.cancel();
        let _ = accepting.await;
        shared.draining.cancel();
        shared.tasks.close();
        let _ = timeout(shared.options.drain_time, shared.finish()).await;
        shared.stopping.cancel();
        shared.sessions.remove_all();
        let _ = timeout(CANCEL_TIME, shared.tasks.wait()).await;
    }

    /// As a task, so that connections start on a worker thread. This function is neither generic nor `async`,
    /// so the server is compiled here once, and not again in each program.
    fn start(self, listener: TcpListener, closing: CancellationToken) -> tokio::task::JoinHandle<()> {
        tokio::spawn(Arc::new(self).accept(listener, closing))
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, closing: CancellationToken) {
        let shared = &self.endpoint.shared;
        let serve = |stream, pass| shared.tasks.spawn(self.clone().connect(stream, pass)).abort_handle();
        let mut lobby = Lobby::new(shared.options.max_anonymous_connections);
        while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, _)) => {
                    let pass = Pass::default();
                    lobby.add(pass.clone(), serve(stream, pass));
                    lobby.make_room().await;
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        // Closing resets the connections that still wait, and their requests have been sent.
        if !shared.options.drain_notice.is_zero() && refuse_newcomers(&listener) {
            sleep(HANDSHAKE_TIME).await;
        }
        let Ok(listener) = listener.into_std() else { return };
        let waiting: Vec<_> = listener.incoming().map_while(Result::ok).collect();
        drop(listener);
        let adopt =
            |stream: std::net::TcpStream| stream.set_nonblocking(true).and(TcpStream::from_std(stream));
        waiting.into_iter().flat_map(adopt).for_each(|stream| _ = serve(stream, Pass::default()));
    }
}

/// Has new connections refused, which a balancer takes to the next node, and keeps those that have begun. For that
/// the listener is bound to an interface that does not exist; a packet filter would need privileges.
#[cfg(target_os = "linux")]
fn refuse_newcomers(listener: &TcpListener) -> bool {
    let nowhere = std::num::NonZeroU32::new(i32::MAX as u32);
    socket2::SockRef::from(listener).bind_device_by_index_v4(nowhere).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn refuse_newcomers(_: &TcpListener) -> bool {
    false
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn newcomers_are_refused_and_those_who_wait_are_kept() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let waiting = TcpStream::connect(address).await.unwrap();
        assert!(refuse_newcomers(&listener));
        let refusal = TcpStream::connect(address).await.unwrap_err();
        assert_eq!(refusal.kind(), std::io::ErrorKind::ConnectionRefused);
        assert_eq!(listener.accept().await.unwrap().1, waiting.local_addr().unwrap());
    }
}
