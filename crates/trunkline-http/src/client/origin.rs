//! Plain HTTP with one origin: credentials, cookies and redirects, none of which ever leave it.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header};
use hyper::body::Incoming;
use parking_lot::{Mutex, RwLock};
use trunkline_core::Credentials;
use trunkline_proto::{Fault, RpcError};
use url::{Position, Url};

use super::pool::{Failure, Pool};
use super::{Remote, connector};
use crate::wire::Whole;

pub(super) type Request = http::Request<Whole>;
pub(super) type Response = http::Response<Incoming>;

const MAX_REDIRECTS: usize = 5;
const MAX_NEW_TOKENS: usize = 3;
const MAX_COOKIES: usize = 32;

pub(super) struct Origin {
    url: Url,
    /// The path and query of the endpoint, after any redirect.
    endpoint: RwLock<Uri>,
    headers: HeaderMap,
    credentials: Option<Arc<dyn Credentials>>,
    cookies: Mutex<BTreeMap<String, String>>,
    pool: Pool,
}

fn not_sent(message: impl std::fmt::Display) -> RpcError {
    RpcError::fault(Fault::NotSent, message)
}

impl Origin {
    pub fn new(remote: &Remote) -> Result<Self, RpcError> {
        let url = Url::parse(&remote.url)
            .map_err(|error| not_sent(format_args!("the URL is not valid: {error}")))?;
        if !matches!(url.scheme(), "http" | "https") || url.password().is_some() || !url.username().is_empty()
        {
            return Err(not_sent(
                "the URL must be http or https, with credentials in a header and not in the URL",
            ));
        }
        let (origin, endpoint) = (as_uri(&url[..Position::BeforePath])?, path_of(&url)?);
        let mut headers = HeaderMap::new();
        headers.insert(
            header::USER_AGENT,
            HeaderValue::from_static(concat!("trunkline/", env!("CARGO_PKG_VERSION"))),
        );
        for (name, value) in &remote.headers {
            let invalid = || {
                not_sent(format_args!("the header {name:?} has a name or a value that HTTP does not allow"))
            };
            let mut value = HeaderValue::try_from(value.trim()).map_err(|_| invalid())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
        }
        let credentials = remote.credentials.clone().filter(|_| !headers.contains_key(header::AUTHORIZATION));
        let connector = connector::to(&origin, remote.ca_file.as_deref()).map_err(not_sent)?;
        let pool = Pool::new(origin, connector).map_err(not_sent)?;
        Ok(Self {
            url,
            endpoint: RwLock::new(endpoint),
            headers,
            credentials,
            cookies: Mutex::default(),
            pool,
        })
    }

    /// A URL that the server named. It must be its own, or our headers would go to a stranger.
    pub fn resolve(&self, reference: &str) -> Result<Uri, RpcError> {
        match self.url.join(reference.trim()) {
            Ok(url) if url.origin() == self.url.origin() => path_of(&url),
            Ok(url) => Err(not_sent(format_args!(
                "the server points to another origin, {}",
                url.origin().ascii_serialization()
            ))),
            Err(error) => {
                Err(not_sent(format_args!("the server points to a URL that is not valid: {error}")))
            }
        }
    }

    /// Sends a request to `target`, or to the endpoint. `fill` gives it headers and a body, at each attempt.
    pub async fn fetch(
        &self,
        method: Method,
        mut target: Option<Uri>,
        fill: impl Fn(&mut Request),
    ) -> Result<Response, RpcError> {
        let (mut redirects, mut new_tokens) = (0, 0);
        loop {
            let token = match &self.credentials {
                Some(credentials) => credentials.bearer().await?,
                None => None,
            };
            let mut request = Request::default();
            *request.method_mut() = method.clone();
            *request.uri_mut() = target.clone().unwrap_or_else(|| self.endpoint.read().clone());
            self.add_own_headers(request.headers_mut(), token.as_deref())?;
            fill(&mut request);
            let response = self.pool.send(request).await.map_err(|failure| self.explain(&failure))?;
            self.keep_cookies(response.headers());

            let text =
                |name| response.headers().get(name).and_then(|value: &HeaderValue| value.to_str().ok());
            match (response.status().as_u16(), &self.credentials) {
                (307 | 308, _) if redirects == MAX_REDIRECTS => {
                    return Err(not_sent(format_args!(
                        "the server redirects more than {MAX_REDIRECTS} times"
                    )));
                }
                (307 | 308, _) => {
                    redirects += 1;
                    let moved = self.resolve(text(header::LOCATION).unwrap_or_default())?;
                    match &mut target {
                        Some(target) => *target = moved,
                        None => *self.endpoint.write() = moved,
                    }
                }
                (status @ (401 | 403), Some(credentials)) if new_tokens < MAX_NEW_TOKENS => {
                    new_tokens += 1;
                    if !credentials.refused(token.as_deref(), status, text(header::WWW_AUTHENTICATE)).await? {
                        return Ok(response);
                    }
                }
                _ => return Ok(response),
            }
        }
    }

    fn add_own_headers(&self, headers: &mut HeaderMap, token: Option<&str>) -> Result<(), RpcError> {
        headers.reserve(self.headers.len() + 8);
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
        let secret = |text: String| {
            let mut value = HeaderValue::try_from(text)
                .map_err(|_| not_sent("a token or cookie is not a valid header"))?;
            value.set_sensitive(true);
            Ok::<_, RpcError>(value)
        };
        if let Some(token) = token {
            headers.insert(header::AUTHORIZATION, secret(format!("Bearer {token}"))?);
        }
        let cookies = self.cookies.lock();
        if !cookies.is_empty() {
            let configured =
                self.headers.get(header::COOKIE).and_then(|value| value.to_str().ok()).map(str::to_owned);
            let pairs =
                configured.into_iter().chain(cookies.iter().map(|(name, value)| format!("{name}={value}")));
            headers.insert(header::COOKIE, secret(pairs.collect::<Vec<_>>().join("; "))?);
        }
        Ok(())
    }

    /// Balancers pin a session to a machine with a cookie.
    fn keep_cookies(&self, headers: &HeaderMap) {
        let sent = headers
            .get_all(header::SET_COOKIE)
            .iter()
            .filter_map(|value| cookie::Cookie::parse(value.to_str().ok()?).ok());
        for cookie in sent {
            let lapsed = cookie.max_age().is_some_and(|age| !age.is_positive())
                || cookie
                    .expires_datetime()
                    .is_some_and(|end| end <= cookie::time::OffsetDateTime::now_utc());
            let mut cookies = self.cookies.lock();
            cookies.remove(cookie.name());
            if !lapsed && cookies.len() < MAX_COOKIES {
                cookies.insert(cookie.name().into(), cookie.value().into());
            }
        }
    }

    /// Names the origin only, since a path or a query may hold a key.
    fn explain(&self, failure: &Failure) -> RpcError {
        let (Failure::NotSent(error) | Failure::Broken(error)) = failure;
        let error: &dyn Error = &**error;
        let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        let origin = self.url.origin().ascii_serialization();
        match failure {
            Failure::NotSent(_) => not_sent(format_args!("cannot connect to {origin}: {cause}")),
            Failure::Broken(_) => {
                RpcError::fault(Fault::Lost, format_args!("the connection to {origin} broke: {cause}"))
            }
        }
    }
}

fn path_of(url: &Url) -> Result<Uri, RpcError> {
    as_uri(&url[Position::BeforePath..Position::AfterQuery])
}

fn as_uri(text: &str) -> Result<Uri, RpcError> {
    text.parse().map_err(|error| not_sent(format_args!("the URL is not valid: {error}")))
}
