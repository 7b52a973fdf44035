//! The open connections to one origin.
//!
//! hyper-util's pool serves any number of origins, and finding the right one took a quarter of a small call.

use std::sync::{Arc, Weak};
use std::time::Duration;

use http::{HeaderValue, Uri, header};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::client::legacy::connect::Connection;
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use tokio::time::Instant;
use tower_service::Service;

use super::connector::{BoxError, CONNECT_TIME, Connector};
use crate::wire::{Gathering, Whole};

/// Servers commonly close a connection after 5 idle seconds. Reusing one just then would lose a call.
const IDLE_TIME: Duration = Duration::from_secs(4);

/// Its URI is a path and a query.
type Request = http::Request<Whole>;

/// Why a request has no response.
pub(super) enum Failure {
    NotSent(BoxError),
    Broken(BoxError),
}

pub(super) struct Pool {
    connector: Connector,
    origin: Uri,
    host: HeaderValue,
    idle: Arc<Mutex<Idle>>,
}

#[derive(Default)]
struct Idle {
    /// With the time of their last use, the latest last.
    senders: Vec<(Sender, Instant)>,
    is_swept: bool,
}

/// Dropping it closes the connection, once the responses on it have ended.
enum Sender {
    Http1(http1::SendRequest<Whole>),
    /// It stays in the pool while it is used, since it takes many requests at once.
    Http2(http2::SendRequest<Whole>),
}

impl Pool {
    pub fn new(origin: Uri, connector: Connector) -> Result<Self, BoxError> {
        let host = origin.authority().ok_or("the URL has no host")?.as_str().try_into()?;
        Ok(Self { connector, origin, host, idle: Arc::default() })
    }

    pub async fn send(&self, mut request: Request) -> Result<http::Response<Incoming>, Failure> {
        loop {
            let (sender, is_new) = match self.take() {
                Some(sender) => (sender, false),
                None => (Box::pin(self.connect()).await.map_err(Failure::NotSent)?, true),
            };
            let outcome = match sender {
                Sender::Http1(mut sender) => {
                    request.headers_mut().entry(header::HOST).or_insert_with(|| self.host.clone());
                    sender.try_send_request(request).await.inspect(|_| self.give_back(sender))
                }
                Sender::Http2(mut sender) => {
                    let mut absolute = self.origin.clone().into_parts();
                    absolute.path_and_query = request.uri().path_and_query().cloned();
                    *request.uri_mut() = Uri::from_parts(absolute).map_err(|e| Failure::NotSent(e.into()))?;
                    sender.try_send_request(request).await
                }
            };
            let mut error = match outcome {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            // hyper gives a request back only if it has written none of it.
            request = match error.take_message() {
                Some(unsent) if !is_new => unsent,
                Some(_) => return Err(Failure::NotSent(error.into_error().into())),
                None => return Err(Failure::Broken(error.into_error().into())),
            };
            *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
        }
    }

    fn take(&self) -> Option<Sender> {
        let (senders, now) = (&mut self.idle.lock().senders, Instant::now());
        loop {
            match senders.pop().filter(|(_, used)| now < *used + IDLE_TIME)?.0 {
                Sender::Http1(sender) if sender.is_ready() => return Some(Sender::Http1(sender)),
                Sender::Http2(sender) if sender.is_ready() => {
                    senders.push((Sender::Http2(sender.clone()), now));
                    return Some(Sender::Http2(sender));
                }
                _closed => {}
            }
        }
    }

    /// A connection is free again when its response has been read to the end.
    fn give_back(&self, mut sender: http1::SendRequest<Whole>) {
        if sender.is_ready() {
            return keep(&self.idle, Sender::Http1(sender));
        }
        let idle = Arc::downgrade(&self.idle);
        tokio::spawn(async move {
            if let (Ok(()), Some(idle)) = (sender.ready().await, idle.upgrade()) {
                keep(&idle, Sender::Http1(sender));
            }
        });
    }

    async fn connect(&self) -> Result<Sender, BoxError> {
        let stream = tokio::select! {
            biased;
            () = tokio::time::sleep(CONNECT_TIME) => return Err(format!("no answer within {CONNECT_TIME:?}").into()),
            stream = self.connector.clone().call(self.origin.clone()) => stream?,
        };
        if stream.connected().is_negotiated_h2() {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
            tokio::spawn(connection);
            keep(&self.idle, Sender::Http2(sender.clone()));
            return Ok(Sender::Http2(sender));
        }
        let (sender, connection) = http1::handshake(Gathering(stream)).await?;
        tokio::spawn(connection);
        Ok(Sender::Http1(sender))
    }
}

fn keep(idle: &Arc<Mutex<Idle>>, sender: Sender) {
    let mut locked = idle.lock();
    locked.senders.push((sender, Instant::now()));
    if !std::mem::replace(&mut locked.is_swept, true) {
        tokio::spawn(sweep(Arc::downgrade(idle)));
    }
}

/// Closes the connections that have been idle too long, until none is left.
async fn sweep(idle: Weak<Mutex<Idle>>) {
    let any_left = |idle: Arc<Mutex<Idle>>| {
        let mut idle = idle.lock();
        idle.senders.retain(|(_, used)| used.elapsed() < IDLE_TIME);
        idle.is_swept = !idle.senders.is_empty();
        idle.is_swept
    };
    while idle.upgrade().is_some_and(any_left) {
        tokio::time::sleep(IDLE_TIME).await;
    }
}
