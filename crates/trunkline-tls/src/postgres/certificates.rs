//! The TLS settings of libpq that the driver does not know.

use std::path::Path;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Default)]
pub struct Certificates {
    authorities: Vec<CertificateDer<'static>>,
    own_chain: Vec<CertificateDer<'static>>,
    own_key: Option<PrivateKeyDer<'static>>,
    is_verify_ca: bool,
}

impl Certificates {
    /// Reads them from a URL's query, and gives the query that is left for the driver.
    pub fn take_from(query: &str, base: &Path) -> Result<(Self, String), String> {
        let mut found = Self::default();
        let mut left = Vec::new();
        for setting in query.split('&').filter(|setting| !setting.is_empty()) {
            let (name, value) = setting.split_once('=').unwrap_or_default();
            let path = base.join(&*percent_decode_str(value).decode_utf8_lossy());
            let wrong = |content| {
                format!("`{name}` must name a file of {content}, and {} is not one", path.display())
            };
            let chain = || {
                let read = CertificateDer::pem_file_iter(&path).and_then(Iterator::collect);
                read.ok().filter(|read: &Vec<_>| !read.is_empty()).ok_or_else(|| wrong("PEM certificates"))
            };
            match (name, value) {
                ("sslmode", "verify-ca" | "verify-full") => {
                    found.is_verify_ca = value == "verify-ca";
                    left.push("sslmode=require");
                }
                ("sslrootcert", "system") => {}
                ("sslrootcert", _) => found.authorities = chain()?,
                ("sslcert", _) => found.own_chain = chain()?,
                ("sslkey", _) => {
                    found.own_key = Some(
                        PrivateKeyDer::from_pem_file(&path).map_err(|_| wrong("an unencrypted PEM key"))?,
                    );
                }
                _ => left.push(setting),
            }
        }
        Ok((found, left.join("&")))
    }

    pub fn is_empty(&self) -> bool {
        self.authorities.is_empty() && self.own_chain.is_empty()
    }

    pub fn into_config(self) -> Result<ClientConfig, String> {
        let mut config = crate::config(self.authorities.clone()).map_err(|error| error.to_string())?;
        // Anybody can get a certificate from a public authority, so with those the name always counts.
        if self.is_verify_ca && !self.authorities.is_empty() {
            let mut trusted = RootCertStore::empty();
            trusted.add_parsable_certificates(self.authorities);
            let verifier = WebPkiServerVerifier::builder_with_provider(trusted.into(), crate::provider());
            let verifier = verifier.build().map_err(|error| format!("`sslrootcert`: {error}"))?;
            config.dangerous().set_certificate_verifier(Arc::new(AnyName(verifier)));
        }
        match (self.own_chain.is_empty(), self.own_key) {
            (true, None) => {}
            (false, Some(key)) => {
                let own = CertifiedKey::from_der(self.own_chain, key, &crate::provider());
                let own = own.map_err(|error| format!("`sslkey` is no key for `sslcert`: {error}"))?;
                config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(own));
            }
            _ => return Err("`sslcert` and `sslkey` must be given together".into()),
        }
        Ok(config)
    }
}

/// Checks all of a certificate but its name. The inner verifier looks at the name last.
#[derive(Debug)]
struct AnyName(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.0.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) => Ok(ServerCertVerified::assertion()),
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
