//! Streams that stay open for as long as their client likes, and are silent nearly all that time.
//!
//! hyper keeps 20 KiB of buffers for an HTTP/1.1 connection, more than all the rest that a stream costs. So it
//! only begins such a response. Then it is dropped, and the events go straight to the socket.

use std::future::pending;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{Method, Version};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::oneshot::Sender;

use super::body::BoxError;
use super::{Body, Response, Visit};

#[derive(Clone)]
struct Standing;

impl Visit<'_> {
    /// Marks a stream that may last long, unless its request leaves hyper something to do after it.
    pub(super) fn standing(&self, mut response: Response) -> Response {
        let headers = &self.head.headers;
        let has_unread_body = self.head.method == Method::GET
            && (headers.contains_key(CONTENT_LENGTH) || headers.contains_key(TRANSFER_ENCODING));
        let stays_open = headers
            .get_all(CONNECTION)
            .iter()
            .all(|value| value.as_bytes().eq_ignore_ascii_case(b"keep-alive"));
        if self.head.version == Version::HTTP_11 && stays_open && !has_unread_body {
            response.extensions_mut().insert(Standing);
        }
        response
    }
}

pub(super) fn is_marked(response: &Response) -> bool {
    response.extensions().get::<Standing>().is_some()
}

/// Leaves hyper the first event. `successor` gets the rest when that has been written.
pub(super) fn begin(mut events: Body, successor: Sender<Body>) -> Body {
    let first = stream::once(async move {
        let event = next_event(&mut events).await?;
        let handover = Some((events, successor));
        Some(event.map(|event| Frame::data(Bytes::from_owner(FirstEvent { event, handover }))))
    });
    Body::wrap(StreamBody::new(first.flat_map(|first| match first {
        Some(first) => stream::iter([first]).chain(stream::pending()).left_stream(),
        // There is no event to hand over with, so hyper ends the response.
        None => stream::empty().right_stream(),
    })))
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

/// Sends the rest of a chunked response, until it ends or the client hangs up. Says whether the connection can
/// take another request.
pub(super) async fn carry_on(socket: impl AsyncRead + AsyncWrite, events: Body) -> bool {
    let ((mut from_client, to_client), mut has_spoken_early) = (tokio::io::split(socket), false);
    let hang_up = async {
        if let Ok(1..) = from_client.read(&mut [0; 32]).await {
            has_spoken_early = true;
            pending().await
        }
    };
    let has_ended =
        tokio::select! { biased; sent = send(events, to_client) => sent.is_ok(), () = hang_up => false };
    has_ended && !has_spoken_early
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
    socket.write_all(b"0\r\n\r\n").await?;
    Ok(socket.flush().await?)
}

/// RFC 9112, section 7.1.
async fn write_chunk(out: &mut (impl AsyncWrite + Unpin), data: &[u8]) -> std::io::Result<()> {
    for part in [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"] {
        out.write_all(part).await?;
    }
    Ok(())
}

/// Never an empty one, whose chunk would end the response.
async fn next_event(events: &mut Body) -> Option<Result<Bytes, BoxError>> {
    loop {
        match events.frame().await?.map(|frame| frame.into_data().unwrap_or_default()) {
            Ok(data) if data.is_empty() => {}
            outcome => return Some(outcome),
        }
    }
}
