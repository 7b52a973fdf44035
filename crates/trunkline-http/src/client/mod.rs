//! Reaching a server by its URL.

mod connector;
mod origin;
mod pool;
mod streams;
mod transport;

use std::path::PathBuf;
use std::sync::Arc;

use trunkline_core::Credentials;
use trunkline_core::connect::{Dial, Inbox, Transport};
use trunkline_proto::RpcError;

/// A server on HTTP. Whether it speaks Streamable HTTP or HTTP+SSE is found out when connecting.
#[derive(Clone, Default)]
pub struct Remote {
    /// Its endpoint.
    pub url: String,
    /// Headers for each request.
    pub headers: Vec<(String, String)>,
    /// Where bearer tokens come from, unless `headers` has `Authorization`.
    pub credentials: Option<Arc<dyn Credentials>>,
    /// A PEM file of certificate authorities to trust beside the system's.
    pub ca_file: Option<PathBuf>,
}

trunkline_core::opaque_debug!(Remote);

impl Remote {
    /// The server at `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }
}

impl Dial for Remote {
    fn dial(&self, inbox: Arc<Inbox>) -> Result<Arc<dyn Transport>, RpcError> {
        Ok(Arc::new(transport::Http::new(origin::Origin::new(self)?, inbox)))
    }
}
