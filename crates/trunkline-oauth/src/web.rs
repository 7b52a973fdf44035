//! Requests to the URLs that a server or a provider names.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use url::{Origin, Position, Url};

use crate::reach::{is_loopback, is_secure, may_lead};
use crate::{Result, failure, printable};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 3;
/// How long a host's checked addresses, and the connections to them, are used.
const PIN_LIFE: Duration = Duration::from_secs(60);

/// Fetches what `anchor` names. The anchor is a URL that the user chose.
pub struct Web {
    anchor: Url,
    authorities: Vec<CertificateDer<'static>>,
    anchor_addresses: OnceCell<Vec<IpAddr>>,
    last: Mutex<Option<(Origin, Instant, Client)>>,
}

pub struct Response {
    pub status: StatusCode,
    pub body: Vec<u8>,
    pub challenge: Option<String>,
    location: Option<String>,
}

impl Web {
    pub fn new(anchor: Url, ca_file: Option<&Path>) -> Result<Self> {
        let read = |path: &Path| {
            let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
            certificates.map_err(|error| failure(format!("cannot read {}: {error}", path.display())))
        };
        let authorities = ca_file.map(read).transpose()?.unwrap_or_default();
        Ok(Self { anchor, authorities, anchor_addresses: OnceCell::new(), last: Mutex::default() })
    }

    /// Checks a URL that a browser is to open.
    pub fn check_scheme(&self, url: &Url) -> Result<()> {
        if is_secure(url, &self.anchor) {
            return Ok(());
        }
        Err(failure(format!("{} is refused: signing in needs https, except on loopback", shown(url))))
    }

    /// The JSON document at `place`, or `None` if the host says that there is none.
    pub async fn document<T: DeserializeOwned>(&self, place: &Url) -> Result<Option<T>> {
        let mut url = place.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(Method::GET, &url, |request| request).await?;
            match (response.status.as_u16(), response.location.and_then(|next| url.join(&next).ok())) {
                (300..400, Some(next)) => url = next,
                (408 | 429 | 500.., _) => {
                    return Err(failure(format!("{} answered {}", shown(&url), response.status)));
                }
                // Sites answer for unknown paths with their front page.
                (200, _) if response.body.trim_ascii_start().starts_with(b"{") => {
                    return serde_json::from_slice(&response.body).map(Some).map_err(|error| {
                        failure(format!("{} is malformed: {}", shown(&url), printable(&error.to_string())))
                    });
                }
                _ => return Ok(None),
            }
        }
        // Some sites send unknown paths round in a loop, and the next well-known URL may be the right one.
        tracing::warn!("{} is passed over: it is behind more than {MAX_REDIRECTS} redirects", shown(place));
        Ok(None)
    }

    /// One request. No redirect is followed.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let unreachable = |error: reqwest::Error| {
            let error = error.without_url();
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
            failure(format!("cannot reach {}: {}", shown(url), causes.last().unwrap_or(&error)))
        };
        let request = self.client(url).await?.request(method, url.clone()).header(ACCEPT, "application/json");
        let mut response = fill(request).send().await.map_err(unreachable)?;
        let header = |name| response.headers().get(name).and_then(|it| it.to_str().ok()).map(String::from);
        let (challenge, location) = (header(WWW_AUTHENTICATE), header(LOCATION));
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BODY_BYTES {
                return Err(failure(format!("{} sent more than {MAX_BODY_BYTES} bytes", shown(url))));
            }
        }
        Ok(Response { status: response.status(), body, challenge, location })
    }

    /// A client that connects only to the addresses that were checked, whatever DNS says next.
    async fn client(&self, url: &Url) -> Result<Client> {
        self.check_scheme(url)?;
        if let Some((origin, made, client)) = &*self.last.lock()
            && *origin == url.origin()
            && made.elapsed() < PIN_LIFE
        {
            return Ok(client.clone());
        }
        let target = addresses(url).await;
        // Looked up once, so that a public name cannot later pass as a private one.
        let own = self.anchor_addresses.get_or_try_init(|| async {
            Some(addresses(&self.anchor).await).filter(|found| !found.is_empty()).ok_or(())
        });
        if !may_lead(own.await.map_or(&[], Vec::as_slice), &target) {
            return Err(failure(format!(
                "{} is refused: it is a private address, named by {}. If that is your provider, set `issuer`",
                shown(url),
                shown(&self.anchor)
            )));
        }
        // A name that only a proxy can resolve is pinned to no address, so only a proxy can reach it.
        let pinned: Vec<_> = target.into_iter().map(|address| SocketAddr::new(address, 0)).collect();
        let builder = Client::builder()
            .user_agent(concat!("trunkline/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT)
            .tls_backend_preconfigured(tls(&self.authorities)?)
            .resolve_to_addrs(url.host_str().unwrap_or_default(), &pinned);
        let client = if is_loopback(url) { builder.no_proxy() } else { builder }.build().map_err(failure)?;
        // A failed look-up is not remembered.
        *self.last.lock() = (!pinned.is_empty()).then(|| (url.origin(), Instant::now(), client.clone()));
        Ok(client)
    }
}

/// Trusts the system's authorities and `extra`. A machine that has none can still reach loopback.
fn tls(extra: &[CertificateDer<'static>]) -> Result<rustls::ClientConfig> {
    static SYSTEM: LazyLock<Vec<CertificateDer<'static>>> =
        LazyLock::new(|| rustls_native_certs::load_native_certs().certs);
    trunkline_tls::config(SYSTEM.iter().chain(extra).cloned().collect()).map_err(failure)
}

async fn addresses(url: &Url) -> Vec<IpAddr> {
    let host = format!("{}:0", url.host_str().unwrap_or_default());
    match tokio::time::timeout(TIMEOUT, tokio::net::lookup_host(host)).await {
        Ok(Ok(found)) => found.map(|address| address.ip()).collect(),
        _ => Vec::new(),
    }
}

/// A URL without the parts that may hold a secret.
pub fn shown(url: &Url) -> String {
    printable(&format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath]))
}

pub fn parse_url(text: &str, what: &str) -> Result<Url> {
    Url::parse(text).map_err(|error| failure(format!("{what} is not a URL: {error}")))
}

/// `/.well-known/NAME` put before the URL's path (RFC 8414 and RFC 9728, section 3.1 of each).
pub fn well_known(url: &Url, name: &str) -> Url {
    with_path(url, &format!("/.well-known/{name}{}", url.path().trim_end_matches('/')))
}

/// The URL's origin, with another path.
pub fn with_path(url: &Url, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(path);
    url.set_query(None);
    url.set_fragment(None);
    let _ = url.set_username("").and(url.set_password(None));
    url
}
