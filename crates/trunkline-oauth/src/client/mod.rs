//! The client's side: when to send which token, and when to get another.

mod authorize;
mod challenge;
mod discovery;
mod grant;
mod loopback;
mod options;
mod storage;

use std::sync::Arc;
use std::time::Instant;

pub use authorize::Pending;
pub use challenge::asks_for_sign_in;
pub use options::ClientOptions;
use parking_lot::Mutex;
pub use storage::TokenStore;
use tokio::sync::Mutex as AsyncMutex;
use trunkline_core::{BoxFuture, Credentials};
use url::Url;

use self::challenge::Challenge;
use self::discovery::Plan;
use self::grant::{Grant, Registration};
use crate::web::{Web, parse_url};
use crate::{Result, failure, now_ms};

/// How long what the store said is believed, and so how soon another process's sign-out counts.
const CURRENT_MS: u64 = 2000;
/// A token that is refused this soon after its renewal is not renewed again.
const FRESH_MS: u64 = 10_000;

type Browser = dyn Fn(String) -> BoxFuture<'static, Option<String>> + Send + Sync;
type ConfirmIssuer = dyn Fn(&str) -> bool + Send + Sync;
type Bearer = Result<Option<Arc<str>>>;

/// One user's OAuth credentials for one server. Clones share their tokens.
#[derive(Clone)]
pub struct OAuthClient {
    shared: Arc<Shared>,
    store: Arc<dyn TokenStore>,
    browser: Option<Arc<Browser>>,
    confirm_issuer: Option<Arc<ConfirmIssuer>>,
}

trunkline_core::opaque_debug!(OAuthClient);

struct Shared {
    url: Url,
    options: ClientOptions,
    server_web: Web,
    provider_web: Web,
    /// The last answer of `bearer`, and until when it holds.
    current: Mutex<Option<(u64, Bearer)>>,
    looking: AsyncMutex<()>,
    /// The last sign-in that a refusal began. Locked while a refusal is handled.
    tried: AsyncMutex<Option<Attempt>>,
    /// The latest dynamic registration, with its issuer.
    registered: AsyncMutex<Option<(Instant, (String, Registration))>>,
}

/// A sign-in that is not worth making twice.
#[derive(Clone, PartialEq)]
struct Attempt {
    issuer: String,
    scopes: Vec<String>,
    /// When the token was obtained whose end made it necessary.
    lapsed: Option<u64>,
}

impl OAuthClient {
    /// Credentials for the MCP server at `url`, with tokens in memory and nobody to ask.
    pub fn new(url: &str, options: ClientOptions) -> Result<Self> {
        let url = parse_url(url, "the server's address")?;
        let issuer = options.issuer.as_deref().map(|issuer| parse_url(issuer, "`issuer`")).transpose()?;
        let has_proof = options.client_secret.is_some() || options.private_key.is_some();
        if options.machine && !(options.client_id.is_some() && has_proof) {
            return Err(failure("a machine needs `clientId`, and `clientSecret` or a private key"));
        }
        let shared = Shared {
            server_web: Web::new(url.clone(), options.ca_file.as_deref())?,
            provider_web: Web::new(issuer.unwrap_or_else(|| url.clone()), options.ca_file.as_deref())?,
            url,
            options,
            current: Mutex::default(),
            looking: AsyncMutex::default(),
            tried: AsyncMutex::default(),
            registered: AsyncMutex::default(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            store: Arc::new(storage::Memory::default()),
            browser: None,
            confirm_issuer: None,
        })
    }

    /// Keeps the tokens in `store`.
    #[must_use]
    pub fn with_store(self, store: impl TokenStore) -> Self {
        Self { store: Arc::new(store), ..self }
    }

    /// Lets a person sign in. `show` gets the URL to send them to, while we listen on loopback for their
    /// browser. It gives `None`, or the URL that the browser ended at, if it learns that another way.
    ///
    /// A server that goes on refusing does not have the person asked again, until its token has run out.
    #[must_use]
    pub fn with_browser<F>(self, show: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<String>> + Send + 'static,
    {
        Self { browser: Some(Arc::new(move |url| Box::pin(show(url)))), ..self }
    }

    /// Without [`ClientOptions::issuer`], the client's secret goes only to a provider that `confirm` says yes to.
    #[must_use]
    pub fn with_issuer_check(self, confirm: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { confirm_issuer: Some(Arc::new(confirm)), ..self }
    }

    /// Signs in now, whatever tokens there are. `challenge` is the `WWW-Authenticate` value of a refusal.
    /// Without one, the server is asked for it.
    pub async fn sign_in(&self, challenge: Option<&str>) -> Result<()> {
        let challenge = match challenge {
            Some(challenge) => Challenge::parse(Some(challenge)),
            None => self.knock().await,
        };
        let held = self.load().await?;
        self.carry_out(self.plan(&challenge, held.as_ref()).await?, &challenge, held).await
    }

    async fn carry_out(&self, plan: Plan, challenge: &Challenge, held: Option<Grant>) -> Result<()> {
        match &self.browser {
            _ if self.shared.options.machine => {
                self.keep(self.request_as_machine(&plan).await?).await.map(drop)
            }
            Some(browser) => self.send_person(&**browser, plan, challenge, held).await,
            None => Err(failure("signing in needs a person: use `with_browser`")),
        }
    }

    fn current(&self) -> Option<Bearer> {
        let current = self.shared.current.lock();
        current.as_ref().filter(|(until, _)| now_ms() < *until).map(|(_, bearer)| bearer.clone())
    }

    fn forget_current(&self) {
        *self.shared.current.lock() = None;
    }

    /// Callers that come together share one look, and one failure.
    async fn look(&self) -> Bearer {
        let _turn = self.shared.looking.lock().await;
        if let Some(bearer) = self.current() {
            return bearer;
        }
        let grant = match self.load().await? {
            Some(held) if held.due_ms() <= now_ms() && self.can_renew(&held) => {
                let renewed = self.renew(held.access.clone()).await;
                renewed.or_else(|error| if held.has_expired() { Err(error) } else { Ok(Some(held)) })
            }
            held => Ok(held),
        };
        let now = now_ms();
        let due = grant.iter().flatten().map(Grant::due_ms).find(|due| *due > now).unwrap_or(u64::MAX);
        let bearer = grant.map(|grant| grant.map(|grant| grant.access));
        *self.shared.current.lock() = Some((due.min(now + CURRENT_MS), bearer.clone()));
        bearer
    }

    fn can_renew(&self, held: &Grant) -> bool {
        held.refresh.is_some() || self.shared.options.machine
    }

    async fn recover(&self, sent: Option<&str>, status: u16, challenge: Challenge) -> Result<bool> {
        if status != 401 && !challenge.wants_more_scope {
            return Ok(false);
        }
        let mut tried = self.shared.tried.lock().await;
        let mut held = self.load().await?;
        if let Some(grant) = held.as_ref().filter(|grant| status == 401 && Some(&*grant.access) == sent) {
            let is_fresh = grant.renewed && !grant.has_expired() && now_ms() < grant.obtained_ms + FRESH_MS;
            if self.can_renew(grant) && !is_fresh {
                held = self.renew(grant.access.clone()).await?;
            }
        }
        if held.as_ref().is_some_and(|held| Some(&*held.access) != sent) {
            return Ok(true);
        }
        let machine = self.shared.options.machine;
        if self.browser.is_none() && !machine {
            return Ok(false);
        }
        let plan = self.plan(&challenge, held.as_ref()).await?;
        let lapsed = held.as_ref().filter(|held| held.refresh.is_none() && held.has_expired());
        let attempt = Attempt {
            issuer: plan.provider.issuer.clone(),
            scopes: plan.scopes.clone(),
            lapsed: lapsed.map(|held| held.obtained_ms),
        };
        if tried.as_ref() == Some(&attempt) && (held.is_some() || !machine) {
            return Ok(false);
        }
        // A machine's failure is tried again. A person who did not sign in is left in peace.
        if !machine {
            *tried = Some(attempt.clone());
        }
        self.carry_out(plan, &challenge, held).await?;
        *tried = Some(Attempt { lapsed: None, ..attempt });
        Ok(true)
    }
}

impl Credentials for OAuthClient {
    fn bearer(&self) -> BoxFuture<'_, Bearer> {
        match self.current() {
            Some(bearer) => Box::pin(std::future::ready(bearer)),
            None => Box::pin(self.look()),
        }
    }

    fn refused<'a>(
        &'a self,
        sent: Option<&'a str>,
        status: u16,
        challenge: Option<&'a str>,
    ) -> BoxFuture<'a, Result<bool>> {
        let (this, sent, challenge) = (self.clone(), sent.map(String::from), Challenge::parse(challenge));
        // A person outlasts the timeout of the request that sent them off. The next request waits for them.
        let recovery = async move {
            let outcome = this.recover(sent.as_deref(), status, challenge).await;
            // A look that began before the new token was saved must not put the old one back.
            let _turn = this.shared.looking.lock().await;
            this.forget_current();
            outcome
        };
        Box::pin(async { tokio::spawn(recovery).await.map_err(failure)? })
    }
}
