//! Requests to other nodes, on one HTTP/2 connection to each.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::Shared;
use http::{Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};
use trunkline_core::{BoxFuture, Sealer};
use trunkline_http::server::holder_is_gone;
use trunkline_proto::{Fault, RpcError};

use crate::roll::{Node, Roll};
use crate::{Fleet, Result, tls};

const CONNECT_TIME: Duration = Duration::from_secs(2);
/// How long a request looks for the node that can serve it. That is enough for a dead one to be struck off.
const PATIENCE: Duration = Duration::from_secs(10);

/// The same HTTP/2 settings, for hyper's two builders.
macro_rules! tuned {
    ($builder:expr) => {
        $builder
            .timer(TokioTimer::new())
            // A node that is paused or cut off closes nothing, and shows only by its silence.
            .keep_alive_interval(Duration::from_secs(1))
            .keep_alive_timeout(Duration::from_secs(5))
            // A client that does not read stalls its own stream, and must not use up the connection's window.
            .initial_stream_window_size(256 << 10)
            .initial_connection_window_size(i32::MAX as u32)
            .max_header_list_size(512 << 10)
            // Thousands of clients may hang up at once, which from a stranger would be an attack.
            .max_pending_accept_reset_streams(1 << 20)
            .max_local_error_reset_streams(None)
    };
}
pub(crate) use tuned;

type Sender = SendRequest<Full<Bytes>>;
type Opening = Shared<BoxFuture<'static, Result<Sender, String>>>;

pub(crate) struct Peers {
    sealer: Sealer,
    /// Each entry is removed by its own task, when the connection fails or ends.
    by_id: Arc<Mutex<HashMap<Arc<str>, Opening>>>,
}

/// The search for the node that can serve one request.
pub(crate) struct Search {
    deadline: Instant,
    pause: Duration,
}

impl Search {
    pub fn new() -> Self {
        Self { deadline: Instant::now() + PATIENCE, pause: Duration::from_millis(5) }
    }

    /// Waits a little before the next look. When time is up it gives `why` as the error.
    pub async fn wait(&mut self, why: impl FnOnce() -> String) -> Result<()> {
        if Instant::now() > self.deadline {
            return Err(RpcError::fault(Fault::NotSent, why()).with_status(503));
        }
        sleep(self.pause).await;
        self.pause = Duration::from_millis(400).min(self.pause * 2);
        Ok(())
    }
}

impl Fleet {
    /// Gives `None` if the node did not act, and the database should be asked again who can.
    pub(crate) async fn ask(
        &self,
        node: &Node,
        request: Request<Full<Bytes>>,
        search: &mut Search,
    ) -> Result<Option<Response<Incoming>>> {
        let (address, may_act) = (&node.address, request.method() == Method::POST);
        let why = match self.peers.send(&self.roll, node, request).await {
            Ok(response) if response.status() != StatusCode::MISDIRECTED_REQUEST => {
                return Ok(Some(response));
            }
            Ok(_) => format!("the node at {address} keeps turning this away"),
            Err(error) if may_act && error.fault == Some(Fault::Lost) => return Err(holder_is_gone()),
            Err(_) if self.roll.strike_off_if_silent(node).await? => return Ok(None),
            Err(error) => {
                format!("the node at {address} is alive, and cannot be reached (--peer-address): {error}")
            }
        };
        search.wait(|| why).await.map(|()| None)
    }
}

impl Peers {
    pub fn new(sealer: Sealer) -> Self {
        Self { sealer, by_id: Arc::default() }
    }

    pub async fn send(
        &self,
        roll: &Roll,
        node: &Node,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>> {
        let opening = self
            .by_id
            .lock()
            .entry(node.id.clone())
            .or_insert_with(|| self.open(roll.own_id(), node))
            .clone();
        let mut sender = opening.await.map_err(|why| RpcError::fault(Fault::NotSent, why))?;
        sender.try_send_request(request).await.map_err(|mut failure| {
            // RFC 9113, section 8.7: a stream beyond a GOAWAY, or a refused one, has not been processed.
            let cause = failure.error().source().and_then(|cause| cause.downcast_ref::<h2::Error>());
            let is_refused = cause.is_some_and(|cause| match cause.reason() {
                Some(h2::Reason::NO_ERROR) => cause.is_remote() && cause.is_go_away(),
                reason => reason == Some(h2::Reason::REFUSED_STREAM),
            });
            let was_sent = !is_refused && failure.take_message().is_none();
            RpcError::fault(if was_sent { Fault::Lost } else { Fault::NotSent }, failure.into_error())
        })
    }

    fn open(&self, own_id: Arc<str>, node: &Node) -> Opening {
        let (sealer, by_id, node) = (self.sealer.clone(), self.by_id.clone(), node.clone());
        let (opened, opening) = tokio::sync::oneshot::channel();
        tokio::spawn(async move {
            let late = |_| format!("no answer within {CONNECT_TIME:?}").into();
            match timeout(CONNECT_TIME, connect(sealer, &own_id, &node)).await.map_err(late).flatten() {
                Ok((sender, connection)) => {
                    let _ = opened.send(Ok(sender));
                    let _ = connection.await;
                }
                Err(error) => _ = opened.send(Err(error.to_string())),
            }
            by_id.lock().remove(&node.id);
        });
        opening.map(|opened| opened.map_err(|error| error.to_string()).flatten()).boxed().shared()
    }
}

async fn connect(
    sealer: Sealer,
    own_id: &str,
    node: &Node,
) -> Result<(Sender, impl Future + use<>), Box<dyn Error + Send + Sync>> {
    let stream = TcpStream::connect(&*node.address).await?;
    stream.set_nodelay(true)?;
    let mut stream = tls::connector(&sealer)?.connect("node".try_into()?, stream).await?;
    stream.write_all(own_id.as_bytes()).await?;
    stream.flush().await?;
    let mut id = vec![0; node.id.len()];
    stream.read_exact(&mut id).await?;
    if id != node.id.as_bytes() {
        return Err("another node has that address".into());
    }
    let mut builder = Builder::new(TokioExecutor::new());
    Ok(tuned!(builder).keep_alive_while_idle(true).handshake(TokioIo::new(stream)).await?)
}
