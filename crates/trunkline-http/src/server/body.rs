use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use trunkline_proto::{Json, Message, Pieces, RpcError};

use crate::wire::{EVENT_STREAM, JSON, Whole};

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A response of ours.
pub type Response = http::Response<Body>;

/// The body of a response: whole, or a stream.
pub struct Body(Kind);

trunkline_core::opaque_debug!(Body);

enum Kind {
    Whole(Whole),
    Stream(UnsyncBoxBody<Bytes, BoxError>),
}

impl Body {
    /// Wraps another library's body.
    pub fn wrap(body: impl http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> Self {
        Self(Kind::Stream(body.map_err(Into::into).boxed_unsync()))
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match &mut self.get_mut().0 {
            Kind::Whole(whole) => Pin::new(whole).poll_frame(cx),
            Kind::Stream(stream) => Pin::new(stream).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.0, Kind::Whole(whole) if whole.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Whole(whole) => whole.size_hint(),
            Kind::Stream(stream) => stream.size_hint(),
        }
    }
}

fn whole(status: u16, content_type: Option<HeaderValue>, text: Pieces) -> Response {
    let mut response = Response::new(Body(Kind::Whole(Whole(text))));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if let Some(content_type) = content_type {
        response.headers_mut().insert(header::CONTENT_TYPE, content_type);
    }
    response
}

pub(super) fn empty(status: u16) -> Response {
    whole(status, None, Pieces::default())
}

pub(super) fn json(text: Pieces) -> Response {
    whole(200, Some(JSON), text)
}

/// A response of plain text.
pub fn text(status: u16, text: impl Into<Bytes>) -> Response {
    whole(status, Some(HeaderValue::from_static("text/plain; charset=utf-8")), text.into().into())
}

/// An error as a response, with the status and challenge that it carries.
pub fn refusal(id: Option<Json>, error: RpcError) -> Response {
    // A challenge without a status of ours came from a server behind us, and is not for this client.
    let challenge =
        error.status.and(error.challenge.as_deref()).and_then(|text| HeaderValue::from_str(text).ok());
    let status = error.status.unwrap_or(if id.is_some() { 200 } else { 500 });
    let mut response = whole(status, Some(JSON), Message::Reply(id, Err(error)).to_pieces());
    let headers = response.headers_mut();
    headers.extend(challenge.map(|challenge| (header::WWW_AUTHENTICATE, challenge)));
    headers.extend((status == 405).then(|| (header::ALLOW, HeaderValue::from_static("POST"))));
    headers.extend(matches!(status, 429 | 503).then(|| (header::RETRY_AFTER, HeaderValue::from_static("1"))));
    response
}

pub(super) fn events(reader: super::feed::Reader) -> Response {
    let mut response = Response::new(Body::wrap(reader));
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, EVENT_STREAM);
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
