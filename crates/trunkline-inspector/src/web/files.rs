//! The page's files. They are the same for everybody and name no server, so they need no token.

use http::request::Parts;
use http::{HeaderValue, Method};
use trunkline_http::server::{Guard, Response, refusal, text};

/// Where the page is.
pub const PAGE_PATH: &str = "/ui/";

macro_rules! embed {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    "index.html" "icon.svg" "base.css" "views.css" "approvals.js" "audit.js" "calls.js" "catalogue.js"
    "charts.js" "content.js" "dom.js" "findings.js" "form.js" "history.js" "json.js" "main.js"
    "questions.js" "rpc.js" "schema.js" "servers.js" "split.js" "state.js" "subscriptions.js"
    "template.js" "traffic.js"
];

/// Only our own files run, no string can become markup, and nothing is fetched from elsewhere.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self' data:; media-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// Answers a request for one of the page's files, if it is one.
pub fn file(head: &Parts, guard: &Guard) -> Option<Response> {
    if !matches!(head.method, Method::GET | Method::HEAD) {
        return None;
    }
    let mut response = match head.uri.path() {
        // Relative, so that it holds behind a proxy that adds a prefix.
        "/" | "/ui" => with_header(text(307, ""), "location", &PAGE_PATH[1..]),
        path => {
            let wanted =
                path.strip_prefix(PAGE_PATH).map(|name| if name.is_empty() { "index.html" } else { name })?;
            let (name, content) = FILES.iter().find(|(name, _)| *name == wanted)?;
            with_header(text(200, *content), "content-type", media_type(name))
        }
    };
    if let Err(error) = guard.check_address(head) {
        return Some(refusal(None, error));
    }
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-cache"),
    ] {
        response = with_header(response, name, value);
    }
    Some(response)
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}

fn with_header(mut response: Response, name: &'static str, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}
