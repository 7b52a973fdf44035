//! TCP, the proxy that the environment names, and TLS.

use std::path::Path;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::TcpStream;
use tower_service::Service;
use trunkline_core::BoxFuture;

use crate::wire::is_loopback;

pub(super) type Connector = HttpsConnector<Route>;
pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// For TCP, a proxy and TLS together.
pub(super) const CONNECT_TIME: Duration = Duration::from_secs(10);

pub(super) fn to(uri: &Uri, ca_file: Option<&Path>) -> Result<Connector, BoxError> {
    static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots
    });
    let mut roots =
        if uri.scheme_str() == Some("https") { SYSTEM_ROOTS.clone() } else { RootCertStore::empty() };
    if let Some(path) = ca_file {
        let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        if roots.add_parsable_certificates(read.map_err(|error| format!("{}: {error}", path.display()))?).0
            == 0
        {
            return Err(format!("{} holds no certificate", path.display()).into());
        }
    }
    let tls = rustls::ClientConfig::builder_with_provider(trunkline_tls::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_all_versions();
    Ok(connector.wrap_connector(Route::to(uri)))
}

#[derive(Clone)]
pub(super) enum Route {
    Direct(HttpConnector),
    Proxied(Box<Tunnel<HttpConnector>>),
}

impl Route {
    fn to(uri: &Uri) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // This is shared out among a host's addresses, so that a silent one leaves time for the next.
        tcp.set_connect_timeout(Some(CONNECT_TIME));
        tcp.set_keepalive(Some(Duration::from_secs(60)));
        let proxy = Matcher::from_env().intercept(uri).filter(|_| !uri.host().is_some_and(is_loopback));
        let Some(proxy) = proxy else { return Self::Direct(tcp) };
        let tunnel = Tunnel::new(proxy.uri().clone(), tcp);
        Self::Proxied(Box::new(match proxy.basic_auth() {
            Some(credentials) => tunnel.with_auth(credentials.clone()),
            None => tunnel,
        }))
    }
}

impl Service<Uri> for Route {
    type Response = TokioIo<TcpStream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let route = self.clone();
        Box::pin(async move {
            match route {
                Self::Direct(mut tcp) => Ok(tcp.call(uri).await?),
                Self::Proxied(mut tunnel) => {
                    // The tunnel takes a missing port for 443.
                    let port =
                        uri.port_u16().unwrap_or(if uri.scheme_str() == Some("http") { 80 } else { 443 });
                    Ok(tunnel
                        .call(format!("https://{}:{port}", uri.host().unwrap_or_default()).parse()?)
                        .await?)
                }
            }
        })
    }
}
