//! Tells a chat channel or a pager that a call is waiting.

use std::time::Duration;

use serde_json::json;

use super::Waiting;
use crate::text::{clip, printable};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Posts in the background. The arguments stay out, since they may hold secrets.
pub fn announce(url: &str, call: &Waiting) {
    let Waiting { id, user, tool, rule, approvers, expires, .. } = call;
    // Chat services read these characters as markup, and the caller chooses a resource's name.
    let plain = |text| printable(clip(text, 200)).replace(['<', '>', '&', '`'], "_");
    let text = format!(
        "`{}` wants to call `{}`. To see it: `trunkline approve`; its id is {id}.",
        plain(user),
        plain(tool)
    );
    let body = json!({
        "text": text, "id": id, "user": user, "tool": tool, "rule": rule, "approvers": approvers, "expires": expires,
    });
    let url = url.to_owned();
    tokio::spawn(async move {
        if let Err(error) = post(url, body.to_string()).await {
            tracing::warn!("`approval.webhook` failed: {}", error.without_url());
        }
    });
}

async fn post(url: String, body: String) -> reqwest::Result<()> {
    trunkline_tls::install_provider();
    let client = reqwest::Client::builder()
        .user_agent(concat!("trunkline/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .timeout(TIMEOUT);
    let request = client.build()?.post(url).header("content-type", "application/json").body(body);
    request.send().await?.error_for_status().map(drop)
}
