//! How we reach other machines securely: a TLS client's settings and, with the feature `postgres`, the
//! connection that a `postgres://` URL asks for.

#[cfg(feature = "postgres")]
pub mod postgres;

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};

/// Trusts `authorities`, or the system's if there are none.
pub fn config(mut authorities: Vec<CertificateDer<'static>>) -> Result<ClientConfig, rustls::Error> {
    if authorities.is_empty() {
        authorities = rustls_native_certs::load_native_certs().certs;
    }
    let mut trusted = RootCertStore::empty();
    trusted.add_parsable_certificates(authorities);
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which we accept")]
    let versions = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Ok(versions.with_safe_default_protocol_versions()?.with_root_certificates(trusted).with_no_client_auth())
}
