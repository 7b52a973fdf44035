//! Accepting connections, and letting go of them gently.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::Site;

/// How long at least a connection may wait for its next request. Balancers commonly keep theirs for 60 s.
const IDLE_TIME: Duration = Duration::from_secs(75);
/// How long cancelled calls have to notice it.
const CANCEL_TIME: Duration = Duration::from_secs(3);

impl Site {
    /// Serves until `stop`. Then it takes no new connection, ends the idle streams and lets calls finish.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let shared = self.endpoint.shared.clone();
        // As a task, so that connections start on a worker thread.
        let accepting = tokio::spawn(Arc::new(self).accept(listener));
        stop.await;
        accepting.abort();
        shared.draining.cancel();
        shared.tasks.close();
        let _ = timeout(shared.options.drain_time, shared.tasks.wait()).await;
        shared.stopping.cancel();
        shared.sessions.all().iter().for_each(|entry| shared.sessions.remove(entry));
        let _ = timeout(CANCEL_TIME, shared.tasks.wait()).await;
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => _ = self.endpoint.shared.tasks.spawn(self.clone().connect(stream)),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn connect(self: Arc<Self>, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        #[cfg(feature = "server-tls")]
        if let Some(tls) = self.tls.clone() {
            return Box::pin(self.connect_securely(tls, stream)).await;
        }
        self.speak_http1(stream).await;
    }

    #[cfg(feature = "server-tls")]
    async fn connect_securely(self: Arc<Self>, tls: super::Tls, stream: TcpStream) {
        let Ok(Ok(stream)) = timeout(Duration::from_secs(10), tls.accept(stream)).await else { return };
        if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
            return self.speak_http1(stream).await;
        }
        let service = service_fn(|request| {
            let site = self.clone();
            async move { Ok::<_, Infallible>(site.route(request).await) }
        });
        let mut builder = hyper::server::conn::http2::Builder::new(hyper_util::rt::TokioExecutor::new());
        builder
            .timer(hyper_util::rt::TokioTimer::new())
            .keep_alive_interval(IDLE_TIME)
            .max_concurrent_streams(1024);
        self.run(
            builder.serve_connection(TokioIo::new(stream), service),
            std::future::pending::<()>(),
            |connection| connection.graceful_shutdown(),
        )
        .await;
    }

    async fn speak_http1(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let is_used = AtomicBool::new(false);
        let service = service_fn(|request| {
            is_used.store(true, Relaxed);
            self.route(request).map(Ok::<_, Infallible>)
        });
        // One slow clock for the connection, where hyper's own would set a timer for each request.
        let idle = async {
            loop {
                tokio::time::sleep(IDLE_TIME).await;
                if !is_used.swap(false, Relaxed) {
                    break;
                }
            }
        };
        let connection =
            hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        self.run(connection, idle, |connection| connection.graceful_shutdown()).await;
    }

    /// When the connection is `idle`, or the server drains, it finishes its response and then closes.
    async fn run<C: Future>(&self, connection: C, idle: impl Future, wind_down: impl FnOnce(Pin<&mut C>)) {
        let (shared, mut connection) = (&self.endpoint.shared, pin!(connection));
        // Behind a waker of its own, so that a busy connection does not look at either on each wake.
        let mut ending: FuturesUnordered<_> =
            [shared.draining.run_until_cancelled(idle)].into_iter().collect();
        tokio::select! {
            biased;
            _ = &mut connection => return,
            _ = ending.next() => wind_down(connection.as_mut()),
        }
        shared.stopping.run_until_cancelled(connection).await;
    }
}
