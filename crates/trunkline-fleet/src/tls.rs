//! TLS between nodes. Both ends show a raw public key (RFC 7250) that comes from the fleet's secret, so there
//! is no certificate to issue, and whoever lacks the secret gets no further than the handshake.

use std::sync::Arc;

use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use trunkline_core::Sealer;
use trunkline_tls::provider;

/// What comes before the 32 bytes of an Ed25519 key in PKCS #8 (RFC 8410, section 7).
const PKCS8_HEAD: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub(crate) fn acceptor(sealer: &Sealer) -> Result<TlsAcceptor, Error> {
    let (own, members) = keys(sealer)?;
    let config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(members)
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(own)));
    Ok(Arc::new(config).into())
}

pub(crate) fn connector(sealer: &Sealer) -> Result<TlsConnector, Error> {
    let (own, members) = keys(sealer)?;
    let config = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(members)
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(own)));
    Ok(Arc::new(config).into())
}

/// A node shows the key of the secret that seals now, and accepts that of any secret that it has.
fn keys(sealer: &Sealer) -> Result<(Arc<CertifiedKey>, Arc<Members>), Error> {
    let keys = sealer.derive("nodes").iter().map(key_pair).collect::<Result<Vec<_>, _>>()?;
    let members = Members {
        keys: keys.iter().flat_map(|key| key.cert.clone()).collect(),
        algorithms: provider().signature_verification_algorithms,
    };
    Ok((keys[0].clone(), members.into()))
}

fn key_pair(seed: &[u8; 32]) -> Result<Arc<CertifiedKey>, Error> {
    let private = PrivatePkcs8KeyDer::from([PKCS8_HEAD, seed].concat());
    let private = provider().key_provider.load_private_key(private.into())?;
    let public = private.public_key().map(|key| CertificateDer::from(key.to_vec()));
    Ok(Arc::new(CertifiedKey::new(public.into_iter().collect(), private)))
}

#[derive(Debug)]
struct Members {
    keys: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Members {
    fn admit(&self, key: &CertificateDer<'_>) -> Result<(), Error> {
        let is_member = self.keys.iter().any(|known| known == key);
        is_member.then_some(()).ok_or_else(|| Error::General("it has another TRUNKLINE_SECRET".into()))
    }
}

/// What rustls's two verifiers have in common.
macro_rules! signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(Error::General("nodes speak TLS 1.3".into()))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Members {
    signatures!();

    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.admit(key).map(|()| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Members {
    signatures!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.admit(key).map(|()| ClientCertVerified::assertion())
    }
}

#[tokio::test]
async fn each_end_must_hold_a_secret_that_the_other_knows() {
    let meet = async |server: &[u8], client: &[u8]| {
        let sealer = |ring: &[u8]| {
            let ring: Vec<_> = ring.iter().map(|&byte| [byte; 32]).collect();
            Sealer::new(&ring[0], &ring[1..])
        };
        let (near, far) = tokio::io::duplex(1 << 16);
        let connecting = connector(&sealer(client)).unwrap().connect("node".try_into().unwrap(), near);
        tokio::join!(acceptor(&sealer(server)).unwrap().accept(far), connecting).0.is_ok()
    };
    assert!(meet(&[1], &[1]).await);
    assert!(meet(&[1, 2], &[2, 1]).await);
    assert!(!meet(&[1], &[2]).await);
    assert!(!meet(&[1], &[2, 1]).await, "the client's key is unknown");
    assert!(!meet(&[2, 1], &[1]).await, "the server's key is unknown");
}
