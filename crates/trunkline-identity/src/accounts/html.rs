//! What the sign-in pages look like. They have no script, and load nothing.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use html_escape::encode_quoted_attribute as escape;

use super::waiting::Link;

const STYLE: &str = ":root{color-scheme:light dark}\
    body{font:1rem/1.5 system-ui,sans-serif;max-width:30rem;margin:15vh auto;padding:0 1rem}\
    label,input{display:block;width:100%;box-sizing:border-box}input,button{font:inherit;padding:.5rem}\
    input{margin:.25rem 0 1rem}";

/// A page that only says something.
pub fn message(status: StatusCode, title: &str, text: &str) -> Response {
    page(status, title, &format!("<p>{}</p>", escape(text)))
}

/// The first page, where the visitor shows who they are: with their key, or at our identity provider.
pub fn proof_form(action: &str, id: &str, link: &Link, with_key: bool) -> Response {
    let (server, user) = (escape(&link.server), escape(&link.user));
    let proof = if with_key { secret_field("key", "Your key for this gateway") } else { String::new() };
    let body = format!(
        "<p>This connects your account with <b>{server}</b> to the gateway's user <b>{user}</b>. \
         First, show that you are that user.</p>{}",
        form(action, ("link", id), &proof, "Continue")
    );
    page(StatusCode::OK, &format!("Connect {}", link.server), &body)
}

/// The page that takes a user's own values.
pub fn values_form(action: &str, proof: &str, link: &Link, names: &[String]) -> Response {
    let fields: String = names.iter().map(|name| secret_field(&value_field(name), name)).collect();
    let body = format!(
        "<p>These are stored encrypted, and given to <b>{}</b> with your own calls only.</p>{}",
        escape(&link.server),
        form(action, ("proof", proof), &fields, "Save")
    );
    page(StatusCode::OK, &format!("Connect {}", link.server), &body)
}

pub fn value_field(name: &str) -> String {
    format!("value.{name}")
}

fn secret_field(name: &str, label: &str) -> String {
    let (name, label) = (escape(name), escape(label));
    format!("<label>{label}<input type=\"password\" name=\"{name}\" autocomplete=\"off\" required></label>")
}

fn form(action: &str, (name, value): (&str, &str), fields: &str, button: &str) -> String {
    let (action, value) = (escape(action), escape(value));
    format!(
        "<form method=\"post\" action=\"{action}\"><input type=\"hidden\" name=\"{name}\" value=\"{value}\">\
         {fields}<button>{button}</button></form>"
    )
}

fn page(status: StatusCode, title: &str, body: &str) -> Response {
    let headers = [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
        ),
        (header::CACHE_CONTROL, "no-store"),
        // Under `no-referrer` a browser would hide the form's origin from us too.
        (header::REFERRER_POLICY, "same-origin"),
    ];
    let title = escape(title);
    let html = format!(
        "<!doctype html><html lang=\"en\"><meta name=\"viewport\" content=\"width=device-width\">\
         <title>{title}</title><style>{STYLE}</style><main><h1>{title}</h1>{body}</main></html>"
    );
    (status, headers, Html(html)).into_response()
}
