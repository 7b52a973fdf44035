//! Serving one connection, and letting go of it gently.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http::HeaderValue;
use http::header::CONNECTION;
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::lobby::Pass;
use super::{Body, Site, standing};
use crate::wire::Gathering;

/// How long at least a connection may wait for its next request. Balancers commonly keep theirs for 60 s.
const IDLE_TIME: Duration = Duration::from_secs(75);
/// The request line and the headers together.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// Behind a balancer, a connection is closed only after this much quiet, or a request could be on its way.
const LINGER_TIME: Duration = Duration::from_millis(500);
/// How long the errors of the calls that are cancelled at shutdown have to go out.
const FAREWELL_TIME: Duration = Duration::from_secs(1);

/// What is left of a standing stream when hyper has begun it.
struct Handover {
    events: Body,
    /// hyper took bytes of a later request with it, so what follows on the socket is no request's start.
    has_read_ahead: bool,
}

impl Site {
    pub(super) async fn connect(self: Arc<Self>, stream: TcpStream, pass: Pass) {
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
        let handshake = tokio::time::timeout(Duration::from_secs(10), tls.accept(stream));
        let Ok(Ok(stream)) = handshake.await else { return };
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
        // A user's connection stays while it answers pings: some clients drop their open streams at a GOAWAY.
        self.run(
            builder.serve_connection(TokioIo::new(stream), service),
            &pass,
            self.endpoint.shared.draining.run_until_cancelled(stays_a_stranger(&pass)).map(|_| true),
            |connection| connection.graceful_shutdown(),
        )
        .await;
    }

    async fn speak_http1(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin + Send, pass: Pass) {
        // Boxed, so that a standing stream keeps none of it.
        while let Some(Handover { events, has_read_ahead }) =
            Box::pin(self.answer_requests(&mut stream, &pass)).await
        {
            let is_reusable = tokio::select! {
                is_reusable = standing::carry_on(&mut stream, events) => is_reusable,
                () = self.out_of_time() => false,
            };
            if has_read_ahead || !is_reusable {
                return;
            }
        }
    }

    /// Until the connection ends, or a standing stream begins.
    async fn answer_requests(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send,
        pass: &Pass,
    ) -> Option<Handover> {
        let (successor, handed_over) = oneshot::channel();
        let (shared, is_used) = (&self.endpoint.shared, AtomicBool::new(false));
        // Each streamed response holds a clone.
        let streams = (!shared.options.drain_notice.is_zero()).then(|| Arc::new(()));
        let (has_begun, successor) = (AtomicBool::new(false), Mutex::new(Some(successor)));
        let service = service_fn(|mut request| {
            pass.lend_to(&mut request);
            is_used.store(true, Relaxed);
            has_begun.store(true, Relaxed);
            self.route(request).map(|mut response| {
                if shared.is_leaving.load(Relaxed) {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                } else if standing::is_marked(&response)
                    && let Some(successor) = successor.lock().take()
                {
                    response = response.map(|events| standing::begin(events, successor));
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
        let mut connection = hyper::server::conn::http1::Builder::new()
            .max_header_size(MAX_HEAD_BYTES)
            // A standing stream relies on hyper not copying its first event.
            .writev(true)
            .serve_connection(Gathering(TokioIo::new(stream)), service);
        let ending = shared.stopping.run_until_cancelled(ending).map(|is_gentle| is_gentle.unwrap_or(true));
        let running = self.run(&mut connection, pass, ending, |connection| {
            Pin::new(&mut **connection.get_mut()).graceful_shutdown();
        });
        let events =
            tokio::select! { biased; () = running => return None, Ok(events) = handed_over => events };
        Some(Handover { events, has_read_ahead: !connection.into_parts().read_buf.is_empty() })
    }

    /// Once it is `ending`, the connection finishes its response and then closes. `false` closes it at once.
    async fn run<C: Future>(
        &self,
        connection: C,
        pass: &Pass,
        ending: impl Future<Output = bool>,
        wind_down: impl FnOnce(Pin<&mut C>),
    ) {
        let mut connection = pin!(connection);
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
        // Only a user's response may take as long as it likes.
        tokio::select! { _ = connection => {}, () = self.out_of_time() => {}, () = stays_a_stranger(pass) => {} }
    }

    async fn out_of_time(&self) {
        self.endpoint.shared.stopping.cancelled().await;
        sleep(FAREWELL_TIME).await;
    }
}

/// Ends only if the connection has still shown no token after a while.
async fn stays_a_stranger(pass: &Pass) {
    sleep(IDLE_TIME).await;
    if pass.is_stamped() {
        std::future::pending().await
    }
}
