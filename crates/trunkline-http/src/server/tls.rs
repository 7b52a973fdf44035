use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::net::TcpStream;
use tokio_rustls::{Accept, TlsAcceptor};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// A certificate and key from PEM files, read again when they change.
#[derive(Clone)]
pub struct Tls(TlsAcceptor);

trunkline_core::opaque_debug!(Tls);

#[derive(Debug)]
struct Files {
    certificate: PathBuf,
    key: PathBuf,
    current: Mutex<(Arc<CertifiedKey>, Instant)>,
}

impl Tls {
    /// Reads the files, and checks that they belong together.
    pub fn from_files(certificate: &Path, key: &Path) -> io::Result<Self> {
        let current = Mutex::new((load(certificate, key)?, Instant::now()));
        let mut config = rustls::ServerConfig::builder_with_provider(trunkline_tls::provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(Files {
                certificate: certificate.into(),
                key: key.into(),
                current,
            }));
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self(Arc::new(config).into()))
    }

    pub(super) fn accept(&self, stream: TcpStream) -> Accept<TcpStream> {
        self.0.accept(stream)
    }
}

impl ResolvesServerCert for Files {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (current, read_at) = &mut *self.current.lock();
        if read_at.elapsed() >= RELOAD_INTERVAL {
            *read_at = Instant::now();
            // Halfway through a renewal the two files do not match, and the old pair still serves.
            match load(&self.certificate, &self.key) {
                Ok(loaded) => *current = loaded,
                Err(error) => tracing::warn!("keeping the previous certificate: {error}"),
            }
        }
        Some(current.clone())
    }
}

fn load(certificate: &Path, key: &Path) -> io::Result<Arc<CertifiedKey>> {
    let about =
        |path: &Path, error: &dyn std::fmt::Display| io::Error::other(format!("{}: {error}", path.display()));
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| about(certificate, &error))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| about(key, &error))?;
    CertifiedKey::from_der(chain, secret, &trunkline_tls::provider())
        .map(Arc::new)
        .map_err(|error| about(certificate, &error))
}
