use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::Request;
use hyper::body::Incoming;
use trunkline_core::BoxFuture;
use trunkline_core::accept::Host;

use super::{Endpoint, Response, refusal, text};

type Mounts = dyn Fn(&str) -> Option<Arc<Host>> + Send + Sync;
type Pages = dyn Fn(Request<Incoming>) -> BoxFuture<'static, Response> + Send + Sync;

/// A whole server: an endpoint at `/mcp` and `/sse`, with `/healthz` and `/readyz`.
#[derive(Clone)]
pub struct Site {
    pub(super) endpoint: Endpoint,
    mounts: Arc<Mounts>,
    pages: Option<Arc<Pages>>,
    is_ready: Arc<dyn Fn() -> bool + Send + Sync>,
    #[cfg(feature = "server-tls")]
    pub(super) tls: Option<super::Tls>,
}

trunkline_core::opaque_debug!(Site);

impl Site {
    /// A site for `endpoint`.
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            mounts: Arc::new(|_| None),
            pages: None,
            is_ready: Arc::new(|| true),
            #[cfg(feature = "server-tls")]
            tls: None,
        }
    }

    /// Serves further hosts, by path, under the same guard. A path's host must be the same `Arc` each time.
    #[must_use]
    pub fn with_mounts(self, mounts: impl Fn(&str) -> Option<Arc<Host>> + Send + Sync + 'static) -> Self {
        Self { mounts: Arc::new(mounts), ..self }
    }

    /// Answers all other paths. Their `Host` has been checked; Origin and token are theirs to check.
    #[must_use]
    pub fn with_pages(
        self,
        pages: impl Fn(Request<Incoming>) -> BoxFuture<'static, Response> + Send + Sync + 'static,
    ) -> Self {
        Self { pages: Some(Arc::new(pages)), ..self }
    }

    /// Says whether `/readyz` should pass.
    #[must_use]
    pub fn with_readiness(self, is_ready: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { is_ready: Arc::new(is_ready), ..self }
    }

    /// Speaks TLS, and with it HTTP/2.
    #[cfg(feature = "server-tls")]
    #[must_use]
    pub fn with_tls(self, tls: Option<super::Tls>) -> Self {
        Self { tls, ..self }
    }

    /// Answers one request, wherever it came from.
    pub async fn route(&self, request: Request<Incoming>) -> Response {
        let path = request.uri().path().trim_end_matches('/');
        let (old_sse, mounted) = (
            path.starts_with("/sse"),
            if matches!(path, "/mcp" | "/sse") { None } else { Some((self.mounts)(path)) },
        );
        match &mounted {
            Some(None) => Box::pin(self.other(request)).await,
            mounted => {
                self.endpoint
                    .admit(
                        request,
                        mounted.as_ref().and_then(Option::as_ref).unwrap_or(&self.endpoint.host),
                        old_sse,
                    )
                    .await
            }
        }
    }

    async fn other(&self, request: Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let shared = &self.endpoint.shared;
        let checked = match head.uri.path() {
            "/healthz" | "/readyz" => shared.options.guard.check_address(&head),
            _ => shared.options.guard.check_host(&head).map(drop),
        };
        match (checked, head.uri.path(), &self.pages) {
            (Err(error), ..) => refusal(None, error),
            (_, "/healthz", _) => text(200, "ok\n"),
            (_, "/readyz", _) if (self.is_ready)() && !shared.is_leaving.load(Relaxed) => {
                text(200, "ready\n")
            }
            (_, "/readyz", _) => text(503, "not ready\n"),
            (.., Some(pages)) => pages(Request::from_parts(head, body)).await,
            (.., None) => text(404, "not found: the MCP endpoint is /mcp\n"),
        }
    }
}
