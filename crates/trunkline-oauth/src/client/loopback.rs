//! A sign-in on the person's own machine: the browser comes back to a port that we listen on (RFC 8252).

use std::net::Ipv4Addr;
use std::time::Duration;

use axum::http::{StatusCode, Uri, header};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use trunkline_core::CancellationToken;

use super::challenge::Challenge;
use super::discovery::Plan;
use super::grant::Grant;
use super::{Browser, OAuthClient, authorize};
use crate::reach::is_loopback;
use crate::web::parse_url;
use crate::{Result, failure};

const USUAL_REDIRECT: &str = "http://127.0.0.1:27615/callback";
const PATIENCE: Duration = Duration::from_secs(600);

impl OAuthClient {
    pub(super) async fn send_person(
        &self,
        browser: &Browser,
        plan: Plan,
        challenge: &Challenge,
        held: Option<Grant>,
    ) -> Result<()> {
        let held = authorize::reusable(held, challenge);
        let (listener, redirect_uri) = match &self.shared.options.redirect_uri {
            Some(fixed) => listen(fixed).await?,
            None => {
                let registered = held.as_ref().map(|held| &*held.client.redirect_uri);
                let ours = registered
                    .filter(|uri| uri.starts_with("http://127.0.0.1:") && uri.ends_with("/callback"));
                match listen(ours.unwrap_or(USUAL_REDIRECT)).await {
                    Ok(bound) => bound,
                    // Another port is another redirect URI, for which we register again.
                    Err(_) => listen("http://127.0.0.1:0/callback").await?,
                }
            }
        };
        let pending = self.prepare(plan, &redirect_uri, held).await?;

        let (arrivals, mut arrived) = mpsc::channel::<String>(8);
        let state = format!("state={}", pending.state);
        let page = async move |uri: Uri| {
            let close = [(header::CONNECTION, "close")];
            match uri.query().filter(|query| query.contains(&state)) {
                Some(query) if arrivals.try_send(query.into()).is_ok() => {
                    (StatusCode::OK, close, "You can close this page, and return to the application.")
                }
                _ => (StatusCode::NOT_FOUND, close, "No sign-in waits for this."),
            }
        };
        let stop = CancellationToken::new();
        let serving = axum::serve(listener, axum::Router::new().fallback(page));
        tokio::spawn(serving.with_graceful_shutdown(stop.clone().cancelled_owned()).into_future());
        let _stop = stop.drop_guard();

        let redirect = tokio::select! {
            Some(pasted) = browser(pending.url.clone()) => pasted,
            Some(query) = arrived.recv() => query,
            () = tokio::time::sleep(PATIENCE) => return Err(failure("nobody signed in within 10 minutes")),
        };
        self.finish(pending, &redirect).await.map(drop)
    }
}

/// Listens where `redirect_uri` points. Gives the URI back, with the port filled in if it was 0.
async fn listen(redirect_uri: &str) -> Result<(TcpListener, String)> {
    let url = parse_url(redirect_uri, "`redirectUri`")?;
    if url.scheme() != "http" || !is_loopback(&url) {
        return Err(failure("`redirectUri` must be on loopback, such as http://127.0.0.1:8123/callback"));
    }
    let port = url.port().unwrap_or(80);
    let listener = match url.host() {
        Some(url::Host::Ipv6(address)) => TcpListener::bind((address, port)).await,
        Some(url::Host::Ipv4(address)) => TcpListener::bind((address, port)).await,
        _ => TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await,
    };
    let listener = listener.map_err(|error| failure(format!("cannot listen at {redirect_uri}: {error}")))?;
    let port = listener.local_addr().map_err(failure)?.port();
    Ok((listener, redirect_uri.replacen(":0/", &format!(":{port}/"), 1)))
}
