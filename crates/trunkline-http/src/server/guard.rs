use std::sync::Arc;

use http::request::Parts;
use http::{HeaderMap, HeaderValue, header};
use trunkline_core::{Authenticator, User};
use trunkline_proto::RpcError;

use super::{Response, body};
use crate::wire::{as_address, is_loopback};

/// Who gets in. By default that is anybody who calls this machine by a loopback name, and no foreign page.
#[derive(Clone, Default)]
pub struct Guard {
    /// Checks the bearer token. Without it every caller is the local user.
    pub authenticator: Option<Arc<dyn Authenticator>>,
    /// Further names that the server goes by, without ports.
    pub hosts: Vec<String>,
    /// Whether it may be called by any IP address. Rebinding a name cannot produce one.
    pub any_address: bool,
    /// Foreign web pages that may call, such as `https://app.example.com`.
    pub origins: Vec<String>,
}

trunkline_core::opaque_debug!(Guard);

impl Guard {
    /// Checks `Host`.
    pub fn check_host<'a>(&self, head: &'a Parts) -> Result<&'a str, RpcError> {
        let named = head.headers.get(header::HOST).and_then(|host| host.to_str().ok());
        let authority = named.or_else(|| Some(head.uri.authority()?.as_str())).unwrap_or_default();
        let host = without_port(authority);
        let known = is_loopback(host)
            || self.hosts.iter().any(|known| known.eq_ignore_ascii_case(host))
            || (self.any_address && as_address(host).is_some());
        if known {
            Ok(authority)
        } else {
            Err(forbidden("this server does not go by that Host (--allow-host)"))
        }
    }

    /// Checks `Host` and `Origin`.
    pub fn check_address(&self, head: &Parts) -> Result<(), RpcError> {
        let authority = self.check_host(head)?;
        let Some(origin) = head.headers.get(header::ORIGIN) else { return Ok(()) };
        let page = origin
            .to_str()
            .ok()
            .and_then(|text| text.strip_prefix("http://").or(text.strip_prefix("https://")));
        let is_ours = page.is_some_and(|page| {
            page.eq_ignore_ascii_case(authority)
                || (is_loopback(without_port(page)) && is_loopback(without_port(authority)))
        });
        match is_ours || self.cross_origin(&head.headers).is_some() {
            true => Ok(()),
            false => Err(forbidden("pages of that Origin may not call this server (--allow-origin)")),
        }
    }

    /// The user whose token the request bears.
    pub async fn authenticate(&self, headers: &HeaderMap) -> Result<Arc<User>, RpcError> {
        let Some(authenticator) = &self.authenticator else { return Ok(User::local()) };
        let presented =
            headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let bearer = presented
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        authenticator.authenticate(bearer).await
    }

    pub(super) fn cross_origin(&self, headers: &HeaderMap) -> Option<HeaderValue> {
        self.origins.first()?;
        let listed = |origin: &&HeaderValue| {
            self.origins.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
        };
        headers.get(header::ORIGIN).filter(listed).cloned()
    }
}

fn forbidden(message: &str) -> RpcError {
    RpcError::invalid_request(message).with_status(403)
}

fn without_port(authority: &str) -> &str {
    let split = authority.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    split.map_or(authority, |(host, _)| host)
}

pub(super) fn preflight(asked: &HeaderMap) -> Response {
    let mut response = body::empty(204);
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("POST, GET, DELETE"));
    let wanted = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    headers.extend(wanted.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names)));
    response
}

pub(super) fn allow_cross_origin(origin: HeaderValue, headers: &mut HeaderMap) {
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("mcp-session-id, www-authenticate"),
    );
    headers.insert(header::VARY, HeaderValue::from_static("origin"));
}
