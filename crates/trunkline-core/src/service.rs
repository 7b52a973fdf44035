use std::sync::Arc;

pub use futures_util::future::BoxFuture;
use trunkline_proto::{Reply, Request};

use crate::Context;

/// Anything that answers requests: a server, a connection to one, or a gateway.
///
/// The future is always run to its end. Cancellation is [`Context::cancel`], so work after the
/// callee's reply, such as writing an audit record, is never lost.
pub trait Service: Send + Sync + 'static {
    /// Answers one request of the modern protocol.
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply>;
}

impl<S: Service + ?Sized> Service for Arc<S> {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        (**self).call(request, cx)
    }
}

/// Turns a panic into an error, so that it fails one call. The panic hook has told the operator why.
pub fn catch_panic(call: impl Future<Output = Reply>) -> impl Future<Output = Reply> {
    use futures_util::FutureExt;
    let panicked = |_| Err(trunkline_proto::RpcError::internal("the handler panicked"));
    std::panic::AssertUnwindSafe(call).catch_unwind().map(move |caught| caught.unwrap_or_else(panicked))
}

/// The time now, as the protocol writes it.
pub fn timestamp() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

/// Waits for `token`, and for ever if there is none.
pub async fn fired(token: Option<&crate::CancellationToken>) {
    match token {
        Some(token) => token.cancelled().await,
        None => std::future::pending().await,
    }
}
