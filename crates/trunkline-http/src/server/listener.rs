//! Accepting connections, and letting go of them gently.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::Site;

/// How long a connection may wait for its next request. Balancers commonly keep theirs for 60 s.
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
        builder.timer(TokioTimer::new()).keep_alive_interval(IDLE_TIME).max_concurrent_streams(1024);
        self.run(builder.serve_connection(TokioIo::new(stream), service), |connection| {
            connection.graceful_shutdown()
        })
        .await;
    }

    async fn speak_http1(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.route(request).await) });
        let mut builder = hyper::server::conn::http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME);
        self.run(builder.serve_connection(TokioIo::new(stream), service), |connection| {
            connection.graceful_shutdown()
        })
        .await;
    }

    async fn run<C: Future>(&self, connection: C, wind_down: impl FnOnce(Pin<&mut C>)) {
        let (shared, mut connection) = (&self.endpoint.shared, pin!(connection));
        // Its own token, so that busy connections do not contend for the shared one at each wake.
        let draining = shared.draining.child_token();
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = draining.cancelled() => wind_down(connection.as_mut()),
        }
        shared.stopping.run_until_cancelled(connection).await;
    }
}
