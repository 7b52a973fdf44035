//! What happens after a user opens their link.
//!
//! A link can be passed on, so whoever opens it first shows that they are its user. From there a cookie ties
//! the flow to that browser, and forms are taken from our own pages only. Otherwise one user could have
//! another's account connected to their own name.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use trunkline_config::ServerEntry;
use trunkline_core::{Authenticator, Binding, random_id};
use trunkline_oauth::OAuthClient;
use trunkline_proto::RpcError;
use url::form_urlencoded;

use super::waiting::{LIFE, Link, Trip};
use super::{Accounts, html, launch, user_variables, values};
use crate::{Gate, Result, keys};

const MAX_FORM_BYTES: usize = 256 << 10;

#[derive(Clone)]
struct Pages {
    accounts: Arc<Accounts>,
    gate: Arc<Gate>,
}

/// An error, shown as a page.
struct Failure(RpcError);

type Page = Result<Response, Failure>;

impl Accounts {
    /// The sign-in pages, and the protected-resource metadata. Merge them at the root, with no token check.
    pub fn router(self: &Arc<Self>) -> Router {
        let Some(gate) = &self.gate else { return Router::new() };
        Router::new()
            .route("/connect", get(open_link).post(prove))
            .route("/connect/callback", get(come_back))
            .route("/connect/values", post(enter_values))
            .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
            .with_state(Pages { accounts: self.clone(), gate: gate.clone() })
            .merge(gate.oauth.as_ref().map(|oauth| oauth.server.router()).unwrap_or_default())
    }
}

async fn open_link(State(pages): State<Pages>, RawQuery(query): RawQuery) -> Page {
    let id = field(&query.unwrap_or_default(), "link").unwrap_or_default();
    let link = pages.link(&id).await?;
    Ok(html::proof_form(&pages.url(""), &id, &link, pages.own_provider(&link).is_none()))
}

async fn prove(State(pages): State<Pages>, headers: HeaderMap, form: String) -> Page {
    pages.check_origin(&headers)?;
    let link = pages.link(&field(&form, "link").unwrap_or_default()).await?;
    match (field(&form, "key"), pages.own_provider(&link)) {
        (None, Some(provider)) => pages.depart(provider, link, true).await,
        (key, _) => pages.go_on_as(key.unwrap_or_default().trim(), link).await,
    }
}

async fn come_back(State(pages): State<Pages>, headers: HeaderMap, RawQuery(query): RawQuery) -> Page {
    let query = query.unwrap_or_default();
    let state = field(&query, "state").unwrap_or_default();
    let name = pages.cookie_name(&state);
    let mut cookies =
        headers.get_all(header::COOKIE).iter().flat_map(|line| line.to_str().unwrap_or_default().split(';'));
    let cookie =
        cookies.find_map(|cookie| cookie.trim().strip_prefix(&name)?.strip_prefix('=')).unwrap_or_default();
    let Some(Trip { link, is_proof, pending }) = Trip::take(&pages.accounts.store, &state, cookie).await?
    else {
        return Err(refusal(
            403,
            "This sign-in has ended, or began in another browser. Open your own link again.",
        ));
    };
    if is_proof {
        let token = pages.own_provider(&link).ok_or_else(stale)?.finish(pending, &query).await?;
        return pages.go_on_as(&token, link).await;
    }
    let entry = pages.entry(&link)?;
    pages.check_key(&link).await?;
    pages.accounts.client(&link.user, &entry)?.finish(pending, &query).await?;
    pages.done(&link, &entry).await
}

async fn enter_values(State(pages): State<Pages>, headers: HeaderMap, form: String) -> Page {
    pages.check_origin(&headers)?;
    let proof = field(&form, "proof").unwrap_or_default();
    let link: Link = pages.accounts.store.sealer().open(&proof_binding(), &proof).map_err(|_| stale())?;
    let entry = pages.entry(&link)?;
    pages.check_key(&link).await?;
    let values = values::checked(launch(&entry)?, |name| field(&form, &html::value_field(name)));
    let values = values.map_err(|error| error.with_status(400))?;
    pages.accounts.record(&link.user, &entry).set_values(Some(&values)).await?;
    pages.done(&link, &entry).await
}

impl Pages {
    /// The step after the proof, if `token` is of the link's user.
    async fn go_on_as(&self, token: &str, mut link: Link) -> Page {
        let user = self.gate.authenticate(Some(token)).await?;
        if user.name != link.user {
            return Err(refusal(
                403,
                "This link was made for another user. Use only links from your own client.",
            ));
        }
        link.key = user.credential.clone().filter(|_| token.starts_with(keys::PREFIX));
        let entry = self.entry(&link)?;
        if !link.wants_values {
            return self.depart(&self.accounts.client(&link.user, &entry)?, link, false).await;
        }
        let proof = self.accounts.store.sealer().seal(&proof_binding(), LIFE, &link);
        Ok(html::values_form(&self.url("/values"), &proof, &link, &user_variables(launch(&entry)?)))
    }

    /// Sends the browser to a provider, with a cookie to know it by.
    async fn depart(&self, client: &OAuthClient, link: Link, is_proof: bool) -> Page {
        let challenge = link.challenge.as_deref().filter(|_| !is_proof);
        let pending = client.begin(&self.url("/callback"), challenge).await?;
        let (trip, value) = (Trip { link, is_proof, pending }, random_id());
        trip.save(&self.accounts.store, &value).await?;
        let (name, seconds) = (self.cookie_name(&trip.pending.state), LIFE.as_secs());
        let secure = if self.is_https() { "; Secure" } else { "" };
        let cookie = format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&trip.pending.url)).into_response())
    }

    async fn done(&self, link: &Link, entry: &ServerEntry) -> Page {
        let record = self.accounts.record(&link.user, entry);
        // The key may have been revoked between the last look and the save.
        if let Err(refusal) = self.check_key(link).await {
            record.forget().await?;
            record.announce().await?;
            return Err(refusal);
        }
        record.announce().await?;
        self.accounts.settle(&record).await?;
        let text = format!("{} is now connected for {}. You can close this page.", link.server, link.user);
        Ok(html::message(StatusCode::OK, "Connected", &text))
    }

    async fn check_key(&self, link: &Link) -> Result<(), Failure> {
        match &link.key {
            Some(key) if !self.gate.has_key(&link.user, key).await? => {
                Err(refusal(403, "The key that you entered has ended, so nothing was saved."))
            }
            _ => Ok(()),
        }
    }

    async fn link(&self, id: &str) -> Result<Link, Failure> {
        Link::find(&self.accounts.store, id).await?.ok_or_else(stale)
    }

    /// The link's server, unless a reload has pointed it elsewhere.
    fn entry(&self, link: &Link) -> Result<Arc<ServerEntry>, Failure> {
        let entry = self.accounts.entry(&link.server);
        entry.filter(|entry| self.accounts.record(&link.user, entry).place == link.place).ok_or_else(stale)
    }

    /// Our identity provider, if the link's user came through it.
    fn own_provider(&self, link: &Link) -> Option<&OAuthClient> {
        self.gate.oauth.as_ref().filter(|_| link.user.starts_with("oauth:")).map(|oauth| &oauth.client)
    }

    fn check_origin(&self, headers: &HeaderMap) -> Result<(), Failure> {
        let own = self.gate.public_url.origin().ascii_serialization();
        match headers.get(header::ORIGIN) {
            Some(origin) if *origin == own => Ok(()),
            _ => Err(refusal(403, &format!("This form is taken only from the pages of {own}."))),
        }
    }

    fn url(&self, path: &str) -> String {
        format!("{}connect{path}", self.gate.public_url)
    }

    /// One for each trip, so that several can run at once. No other host can set a `__Host-` cookie.
    fn cookie_name(&self, state: &str) -> String {
        format!("{}trunkline-{state}", if self.is_https() { "__Host-" } else { "" })
    }

    fn is_https(&self) -> bool {
        self.gate.public_url.scheme() == "https"
    }
}

fn field(form: &str, name: &str) -> Option<String> {
    form_urlencoded::parse(form.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn proof_binding() -> Binding {
    Binding::new(&["sign-in proof"])
}

fn refusal(status: u16, text: &str) -> Failure {
    Failure(RpcError::denied(text).with_status(status))
}

fn stale() -> Failure {
    refusal(404, "This link has expired. Make the call again to get a new one.")
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = self.0.status.and_then(|status| StatusCode::from_u16(status).ok());
        html::message(status.unwrap_or(StatusCode::BAD_GATEWAY), "Not connected", &self.0.message)
    }
}
