use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use trunkline::Revision;
use trunkline::http::client::Remote;
use trunkline::http::server::{Site, Tls, text};
use trunkline::prelude::*;

use crate::server::fixture;
use crate::way::{answering, eventually, said};
use crate::web::Web;

/// Writes a new certificate and its key. Gives a copy of the certificate, for a client to trust.
fn renew(folder: &Path, copy: &str) -> PathBuf {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    for (name, pem) in [
        ("key.pem", made.signing_key.serialize_pem()),
        ("cert.pem", made.cert.pem()),
        (copy, made.cert.pem()),
    ] {
        std::fs::write(folder.join(name), pem).unwrap();
    }
    folder.join(copy)
}

/// The client's end offers no HTTP/2.
pub fn both_ends() -> (Tls, TlsConnector) {
    let folder = tempfile::tempdir().unwrap();
    let certificate = renew(folder.path(), "trusted.pem");
    let trusted = vec![CertificateDer::from_pem_file(&certificate).unwrap()];
    let tls = Tls::from_files(&certificate, &folder.path().join("key.pem")).unwrap();
    (tls, Arc::new(trunkline_tls::config(trusted).unwrap()).into())
}

#[tokio::test]
async fn tls_brings_http2_and_a_renewed_certificate_needs_no_restart() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, first) = (folder.path(), renew(folder.path(), "first.pem"));
    let tls = Tls::from_files(&folder.join("cert.pem"), &folder.join("key.pem")).unwrap();
    let site = Site::new(fixture().into_endpoint(Default::default()).unwrap())
        .with_pages(|request| Box::pin(std::future::ready(text(500, format!("{:?}", request.version())))));
    let web = Web::at(site.with_tls(Some(tls))).await;
    let connect = async |path: &str, trusted: Option<&PathBuf>, revision| {
        let remote =
            Remote { ca_file: trusted.cloned(), ..Remote::new(format!("https://{}{path}", web.address)) };
        answering().revision(revision).dial(&remote).await.map_err(|error| error.message)
    };

    for revision in [Revision::LATEST, Revision::LATEST_LEGACY] {
        let client = connect("/mcp", Some(&first), revision).await.unwrap();
        assert_eq!(said(&client, "sample", json!({ "prompt": "safe" })).await, "SAFE");
    }
    assert!(connect("/version", Some(&first), Revision::LATEST).await.err().unwrap().ends_with("HTTP/2.0"));
    assert!(connect("/mcp", None, Revision::LATEST).await.err().unwrap().contains("certificate"));

    let second = renew(folder, "second.pem");
    eventually(async || connect("/mcp", Some(&second), Revision::LATEST).await.is_ok()).await;
    assert!(
        Tls::from_files(&first, &folder.join("key.pem")).err().unwrap().to_string().contains("first.pem")
    );
}
