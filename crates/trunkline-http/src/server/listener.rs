//! Accepting connections, and letting go of them gently.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http::HeaderValue;
use http::header::CONNECTION;
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use trunkline_core::CancellationToken;

use super::lobby::{Lobby, Pass};
use super::{Body, Site};
use crate::wire::Gathering;

/// How long at least a connection may wait for its next request. Balancers commonly keep theirs for 60 s.
const IDLE_TIME: Duration = Duration::from_secs(75);
/// The request line and the headers together.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long cancelled calls have to notice it.
const CANCEL_TIME: Duration = Duration::from_secs(3);
/// Behind a balancer, a connection is closed only after this much quiet, or a request could be on its way.
const LINGER_TIME: Duration = Duration::from_millis(500);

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
        let _ = timeout(shared.options.drain_time, join(shared.tasks.wait(), shared.hand_over())).await;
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
        let Ok(listener) = listener.into_std() else { return };
        let waiting: Vec<_> = listener.incoming().map_while(Result::ok).collect();
        drop(listener);
        let adopt =
            |stream: std::net::TcpStream| stream.set_nonblocking(true).and(TcpStream::from_std(stream));
        waiting.into_iter().flat_map(adopt).for_each(|stream| _ = serve(stream, Pass::default()));
    }

    async fn connect(self: Arc<Self>, stream: TcpStream, pass: Pass) {
        let _ = stream.set_nodelay(true);
        // A write that the client never takes would hold the connection for ever.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(IDLE_TIME));
        #[cfg(feature = "server-tls")]
        if let Some(tls) = self.tls.clone() {
            return Box::pin(self.connect_securely(tls, stream, pass)).await;
        }
        self.speak_http1(stream, pass).await;
    }

    #[cfg(feature = "server-tls")]
    async fn connect_securely(self: Arc<Self>, tls: super::Tls, stream: TcpStream, pass: Pass) {
        let Ok(Ok(stream)) = timeout(Duration::from_secs(10), tls.accept(stream)).await else { return };
        if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
            return self.speak_http1(stream, pass).await;
        }
        let service = service_fn(|mut request| {
            pass.lend_to(&mut request);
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
            self.endpoint.shared.draining.cancelled().map(|()| true),
            |connection| connection.graceful_shutdown(),
        )
        .await;
    }

    async fn speak_http1(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, pass: Pass) {
        let (shared, is_used) = (&self.endpoint.shared, AtomicBool::new(false));
        // Each streamed response holds a clone.
        let streams = (!shared.options.drain_notice.is_zero()).then(|| Arc::new(()));
        let has_begun = AtomicBool::new(false);
        let service = service_fn(|mut request| {
            pass.lend_to(&mut request);
            is_used.store(true, Relaxed);
            has_begun.store(true, Relaxed);
            self.route(request).map(|mut response| {
                if shared.is_leaving.load(Relaxed) {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                } else if let Some(open) = streams.as_ref().filter(|_| response.size_hint().exact().is_none())
                {
                    let open = open.clone();
                    response = response.map(|events| Body::wrap(events.inspect_frame(move |_| _ = &open)));
                }
                Ok::<_, Infallible>(response)
            })
        });
        // One slow clock for the connection, where hyper's own would set a timer for each request.
        let idle = async {
            sleep(IDLE_TIME).await;
            while is_used.swap(false, Relaxed) {
                sleep(IDLE_TIME).await;
            }
        };
        let ending = async {
            let is_draining = shared.draining.run_until_cancelled(idle).await.is_none();
            // A balancer reuses a connection the moment that its stream ends.
            while let Some(streams) = streams.as_ref().filter(|_| is_draining) {
                let was_streaming = Arc::strong_count(streams) > 1;
                sleep(LINGER_TIME).await;
                if !was_streaming {
                    break;
                }
            }
            // hyper would wait for ever for the rest of a first head.
            is_draining || has_begun.load(Relaxed)
        };
        let connection = hyper::server::conn::http1::Builder::new()
            .max_header_size(MAX_HEAD_BYTES)
            .serve_connection(Gathering(TokioIo::new(stream)), service);
        let ending = shared
            .stopping
            .run_until_cancelled(ending)
            .map(|is_worth_waiting| is_worth_waiting == Some(true));
        self.run(connection, ending, |connection| {
            connection.graceful_shutdown();
        })
        .await;
    }

    /// Once it is `ending`, the connection finishes its response and then closes. `false` closes it at once.
    async fn run<C: Future>(
        &self,
        connection: C,
        ending: impl Future<Output = bool>,
        wind_down: impl FnOnce(Pin<&mut C>),
    ) {
        let (shared, mut connection) = (&self.endpoint.shared, pin!(connection));
        // Behind a waker of its own, so that a busy connection does not look at it on each wake.
        let mut ending: FuturesUnordered<_> = [ending].into_iter().collect();
        tokio::select! {
            biased;
            _ = &mut connection => return,
            is_gentle = ending.next() => match is_gentle {
                Some(true) => wind_down(connection.as_mut()),
                _ => return,
            },
        }
        shared.stopping.run_until_cancelled(connection).await;
    }
}
