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
pub async fn catch_panic(call: impl Future<Output = Reply>) -> Reply {
    let caught = futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(call)).await;
    caught.unwrap_or_else(|_| Err(trunkline_proto::RpcError::internal("the handler panicked")))
}

/// The time now, as the protocol writes it.
pub fn timestamp() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
