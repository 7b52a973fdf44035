//! Streams that stay open for as long as their client likes, and are silent nearly all that time.
//!
//! hyper keeps 20 KiB of buffers for an HTTP/1.1 connection, more than all the rest that a stream costs. So it
//! only begins such a response. Then it is dropped, and the events go straight to the socket.

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::HeaderValue;
use http::header::CONNECTION;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::oneshot::Sender;

use super::body::BoxError;
use super::{Body, Response};

#[derive(Clone)]
struct Standing;

/// Marks a stream that has no end of its own.
pub(super) fn mark(mut response: Response) -> Response {
    response.extensions_mut().insert(Standing);
    response
}

pub(super) fn is_marked(response: &Response) -> bool {
    response.extensions().get::<Standing>().is_some()
}

/// Leaves hyper the head and the first event. `successor` gets the rest when those have been written.
pub(super) fn begin(mut response: Response, successor: Sender<Body>) -> Response {
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response.map(|mut events| {
        let first = stream::once(async move {
            let event = next_event(&mut events).await?;
            let handover = Some((events, successor));
            Some(event.map(|event| Frame::data(Bytes::from_owner(FirstEvent { event, handover }))))
        });
        let never_more = first.flat_map(|first| match first {
            Some(first) => stream::iter([first]).chain(stream::pending()).left_stream(),
            None => stream::empty().right_stream(),
        });
        Body::wrap(StreamBody::new(never_more))
    })
}

/// hyper queues a body's bytes without copying them, so it drops them when all that it holds has gone out.
struct FirstEvent {
    event: Bytes,
    handover: Option<(Body, Sender<Body>)>,
}

impl AsRef<[u8]> for FirstEvent {
    fn as_ref(&self) -> &[u8] {
        &self.event
    }
}

impl Drop for FirstEvent {
    fn drop(&mut self) {
        if let Some((rest, successor)) = self.handover.take() {
            let _ = successor.send(rest);
        }
    }
}

/// Sends the rest of a chunked response, until it ends or the client hangs up.
pub(super) async fn carry_on(socket: impl AsyncRead + AsyncWrite, events: Body) {
    let (mut from_client, to_client) = tokio::io::split(socket);
    let hang_up = async { while let Ok(1..) = from_client.read(&mut [0; 32]).await {} };
    tokio::select! { _ = send(events, to_client) => {}, () = hang_up => {} }
}

async fn send(mut events: Body, mut socket: impl AsyncWrite + Unpin) -> Result<(), BoxError> {
    // TLS may still hold some of the first event.
    socket.flush().await?;
    while let Some(first) = next_event(&mut events).await {
        // The buffer lasts for one burst of events.
        let (mut burst, mut next) = (BufWriter::new(&mut socket), Some(Some(first)));
        while let Some(Some(event)) = next {
            write_chunk(&mut burst, &event?).await?;
            next = next_event(&mut events).now_or_never();
        }
        burst.flush().await?;
        if next.is_some() {
            break;
        }
    }
    write_chunk(&mut socket, &[]).await?;
    Ok(socket.shutdown().await?)
}

/// RFC 9112, section 7.1. An empty chunk ends the response.
async fn write_chunk(out: &mut (impl AsyncWrite + Unpin), data: &[u8]) -> std::io::Result<()> {
    for part in [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"] {
        out.write_all(part).await?;
    }
    Ok(())
}

async fn next_event(events: &mut Body) -> Option<Result<Bytes, BoxError>> {
    loop {
        match events.frame().await?.map(|frame| frame.into_data().unwrap_or_default()) {
            Ok(data) if data.is_empty() => {}
            outcome => return Some(outcome),
        }
    }
}
