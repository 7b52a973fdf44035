//! How we reach other machines securely: a TLS client's settings and, with the feature `postgres`, the
//! connection that a `postgres://` URL asks for.

#[cfg(feature = "postgres")]
pub mod postgres;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};

/// The cryptography that the application has installed, or else ring.
#[allow(
    deprecated,
    reason = "ring has no post-quantum exchange, but seals our state too and builds anywhere"
)]
pub fn provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| rustls::crypto::ring::default_provider().into())
}

/// Makes [`provider`] the process's own, for libraries that take no other.
pub fn install_provider() {
    let _installed_already = CryptoProvider::clone(&provider()).install_default();
}

/// Trusts `authorities`, or the system's if there are none.
pub fn config(mut authorities: Vec<CertificateDer<'static>>) -> Result<ClientConfig, rustls::Error> {
    if authorities.is_empty() {
        authorities = rustls_native_certs::load_native_certs().certs;
    }
    let mut trusted = RootCertStore::empty();
    trusted.add_parsable_certificates(authorities);
    let versions = ClientConfig::builder_with_provider(provider());
    Ok(versions.with_safe_default_protocol_versions()?.with_root_certificates(trusted).with_no_client_auth())
}
