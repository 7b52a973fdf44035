//! What both sides say and read in the same way.

use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use bytes::{Buf, BufMut, Bytes};
use http::{HeaderMap, HeaderName, HeaderValue, header};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::rt::{Read, ReadBufCursor, Write};
use trunkline_proto::{Fault, MessageLimits, Pieces, RpcError};

pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
pub const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
pub const JSON: HeaderValue = HeaderValue::from_static("application/json");
pub const EVENT_STREAM: HeaderValue = HeaderValue::from_static("text/event-stream");

/// A peer's word on the length is believed this far before the bytes have come.
const RESERVED_BYTES: usize = 4 << 20;

pub fn has_media_type(headers: &HeaderMap, wanted: &HeaderValue) -> bool {
    let media_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.as_bytes().split(|&byte| byte == b';').next());
    media_type.is_some_and(|found| found.trim_ascii().eq_ignore_ascii_case(wanted.as_bytes()))
}

pub fn is_loopback(host: &str) -> bool {
    host == "127.0.0.1"
        || host.eq_ignore_ascii_case("localhost")
        || as_address(host).is_some_and(|ip| ip.is_loopback())
}

pub fn as_address(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

/// A body to send, all of which is at hand.
#[derive(Default)]
pub struct Whole(pub Pieces);

impl Body for Whole {
    type Data = Bytes;
    type Error = Box<dyn std::error::Error + Send + Sync>;

    #[inline]
    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Poll::Ready(self.0.next().map(|piece| Ok(Frame::data(piece))))
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.len() as u64)
    }
}

/// A connection that joins the head and body of a short message. Linux sends one buffer faster than a list of
/// two, but hyper's own switch for that would copy long bodies too.
pub struct Gathering<T>(pub T);

const GATHERED_BYTES: usize = 1024;

impl<T: Read + Unpin> Read for Gathering<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        to: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, to)
    }
}

impl<T: Write + Unpin> Write for Gathering<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = parts.iter().map(|part| part.len()).sum();
        if length > GATHERED_BYTES {
            return Pin::new(&mut self.0).poll_write_vectored(cx, parts);
        }
        let mut joined = [0; GATHERED_BYTES];
        let mut rest = &mut joined[..];
        parts.iter().for_each(|part| rest.put_slice(part));
        self.poll_write(cx, &joined[..length])
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

/// A whole body, in an allocation of its own so that it does not pin the connection's buffer.
pub async fn read_body<B: Body<Error: std::fmt::Display>>(
    body: B,
    limits: &MessageLimits,
) -> Result<Bytes, RpcError> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced > limits.max_bytes {
        return Err(limits.too_large());
    }
    let (mut body, mut all) = (pin!(body), Vec::with_capacity(announced.min(RESERVED_BYTES)));
    while !body.is_end_stream() {
        let Some(frame) = body.frame().await else { break };
        let broken = |error| {
            RpcError::fault(Fault::Lost, format_args!("the body was cut off: {error}")).with_status(400)
        };
        let Ok(data) = frame.map_err(broken)?.into_data() else { continue };
        if all.len() + data.remaining() > limits.max_bytes {
            return Err(limits.too_large());
        }
        all.put(data);
    }
    Ok(all.into())
}
