//! Credentials for the `auth/` scenarios.

use std::sync::Arc;

use axum::http::Uri;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use trunkline::Result;
use trunkline::oauth::{ClientOptions, OAuthClient};

/// The client metadata document that the suite's provider expects. It is never fetched.
const METADATA_URL: &str = "https://conformance-test.local/client-metadata.json";

pub fn credentials(url: &str, scenario: &str, context: &Value) -> Result<Arc<OAuthClient>> {
    let given = |name: &str| context[name].as_str().map(String::from);
    let mut options = ClientOptions::default();
    options.client_id = given("client_id");
    options.client_secret = given("client_secret");
    options.private_key = given("private_key_pem");
    options.machine = scenario.starts_with("auth/client-credentials");
    options.metadata_url = (scenario == "auth/basic-cimd").then(|| METADATA_URL.into());
    Ok(Arc::new(
        OAuthClient::new(url, options)?
            // The suite's providers are on this machine, at ports that it does not give.
            .with_issuer_check(|issuer| {
                issuer.parse::<Uri>().is_ok_and(|uri| uri.host() == Some("localhost"))
            })
            .with_browser(async |url| Some(redirect_of(&url).await.unwrap_or_default())),
    ))
}

/// Stands in for the person: the suite's provider asks nothing, and redirects at once.
async fn redirect_of(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    let (host, path) = (uri.authority()?.as_str(), uri.path_and_query()?);
    let mut stream = TcpStream::connect(host).await.ok()?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes()).await.ok()?;
    let mut lines = BufReader::new(stream).lines();
    loop {
        if let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ")
            && name.eq_ignore_ascii_case("location")
        {
            return Some(value.into());
        }
    }
}
