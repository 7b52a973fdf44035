//! Each user's own account with each server.

mod asking;
mod html;
mod pages;
mod record;
mod values;
mod waiting;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use asking::sign_in_tool;
use parking_lot::RwLock;
pub(crate) use record::{Column, TABLES, forget_user};
use tokio::sync::{Notify, watch};
use trunkline_config::{Launch, ServerEntry};
use trunkline_core::{BoxFuture, Credentials, User};
use trunkline_oauth::OAuthClient;
use trunkline_proto::{Fault, RpcError};
use trunkline_secrets::{Secret, secrets_of_value};
use trunkline_store::{Store, params};

use self::record::Record;
use self::values::user_variables;
use self::waiting::Link;
use crate::{Gate, Result, needs_sign_in, options};

/// A longer challenge is not kept, and the sign-in finds its way without it.
const MAX_CHALLENGE_BYTES: usize = 8 << 10;

/// Users' tokens and values for the servers behind a gateway, and the ways in which users supply them.
///
/// As the innermost [`Layer`](trunkline_core::Layer), it asks a caller to sign in when a server wants that.
pub struct Accounts {
    store: Store,
    /// Without one there is no listener, and so no link.
    gate: Option<Arc<Gate>>,
    /// The servers that a user can sign in to.
    servers: RwLock<HashMap<String, Arc<ServerEntry>>>,
    /// The last change that [`Accounts::watch`] has reported, once it runs.
    reported: watch::Sender<Option<i64>>,
    /// Has it look at once.
    hurry: Notify,
}

/// How one user reaches one server.
pub struct Access {
    /// The entry, with the user's values.
    pub launch: Launch,
    /// The user's tokens, if the server may want any.
    pub credentials: Option<Arc<dyn Credentials>>,
    /// The user's values.
    pub secrets: Vec<Secret>,
}

/// How a server knows its caller.
#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    /// By the entry alone, or not at all.
    Fixed,
    /// By what each user has entered.
    Values,
    /// By a token that a person signs in for.
    Person,
    /// By a token that the client gets for itself.
    Machine,
}

impl Scheme {
    fn of(entry: &ServerEntry) -> Self {
        let Ok(launch) = &entry.launch else { return Self::Fixed };
        let oauth = &entry.settings.oauth;
        let authorizes = |(name, _): &(String, String)| name.eq_ignore_ascii_case("authorization");
        let takes_token = matches!(launch, Launch::Url { headers, .. } if !headers.iter().any(authorizes));
        match (takes_token, user_variables(launch).is_empty()) {
            (true, _) if oauth.client_credentials => Self::Machine,
            (true, no_values) if no_values || *oauth != Default::default() => Self::Person,
            (_, false) => Self::Values,
            _ => Self::Fixed,
        }
    }
}

impl Accounts {
    /// Opens the accounts' tables. `gate` is the listener's, if there is one that checks its callers.
    pub async fn open(store: &Store, gate: Option<Arc<Gate>>) -> Result<Arc<Self>> {
        store.migrate(TABLES).await?;
        let (servers, reported, hurry) = Default::default();
        Ok(Arc::new(Self { store: store.clone(), gate, servers, reported, hurry }))
    }

    /// Names the servers that users can be asked to sign in to. Call it again after a reload.
    pub fn configure(&self, servers: &[ServerEntry]) {
        let personal =
            servers.iter().filter(|entry| matches!(Scheme::of(entry), Scheme::Person | Scheme::Values));
        *self.servers.write() = personal.map(|entry| (entry.name.clone(), Arc::new(entry.clone()))).collect();
    }

    /// How to reach a server as `user`.
    ///
    /// If they have yet to enter the values, [`needs_sign_in`] holds for the error.
    pub async fn prepare(&self, user: &User, entry: &ServerEntry) -> Result<Access> {
        let (launch, record) = (launch(entry)?, self.record(&user.name, entry));
        let names = user_variables(launch);
        let values = if names.is_empty() { Default::default() } else { record.values().await? };
        let filled = values::fill(launch, &values).ok_or_else(|| {
            let (names, advice) = (names.join(", "), login_advice(&entry.name));
            RpcError::fault(Fault::Http(401), format!("it needs your own {names}: {advice}"))
        })?;
        let credentials: Option<Arc<dyn Credentials>> = match Scheme::of(entry) {
            Scheme::Fixed | Scheme::Values => None,
            Scheme::Machine => Some(Arc::new(self.client(&user.name, entry)?)),
            Scheme::Person => {
                let client = self.client(&user.name, entry)?;
                Some(Arc::new(Personal { client, record, store: self.store.clone() }))
            }
        };
        let secrets = names.iter().flat_map(|name| secrets_of_value(name, &values[name])).collect();
        Ok(Access { launch: filled, credentials, secrets })
    }

    /// Signs `user` in on this machine: stores what `entered` gives for each `${user:NAME}`, then gets
    /// a token if the server takes one. `show` is as in [`OAuthClient::with_browser`].
    pub async fn login<F: Future<Output = Option<String>> + Send + 'static>(
        &self,
        user: &str,
        entry: &ServerEntry,
        entered: impl Fn(&str) -> Option<String>,
        show: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Result<()> {
        let (values, record) = (values::checked(launch(entry)?, entered)?, self.record(user, entry));
        if !values.is_empty() {
            record.set_values(Some(&values)).await?;
        }
        match Scheme::of(entry) {
            Scheme::Fixed => {
                let problem =
                    "there is nothing to sign in to: it is a command, or has an Authorization header";
                return Err(RpcError::invalid_params(problem));
            }
            Scheme::Values => {}
            Scheme::Person | Scheme::Machine => {
                // A recent refusal names the scopes that the user lacks.
                let challenge = Link::latest(&self.store, &record).await?.and_then(|link| link.challenge);
                self.client(user, entry)?.with_browser(show).sign_in(challenge.as_deref()).await?;
            }
        }
        record.announce().await
    }

    /// Forgets a user's values and tokens for a server, and has the tokens revoked. Says whether there were any.
    pub async fn logout(&self, user: &str, entry: &ServerEntry) -> Result<bool> {
        let record = self.record(user, entry);
        let had_values = !record.values().await.is_ok_and(|values| values.is_empty());
        record.set_values(None).await?;
        let had_tokens = match launch(entry)? {
            Launch::Url { .. } => self.client(user, entry)?.sign_out().await,
            Launch::Command { .. } => Ok(false),
        };
        record.announce().await?;
        Ok(had_tokens? || had_values)
    }

    /// Calls `changed` with a user and a server, within a second of that user signing in or out, or entering
    /// values, through any process. With no server, the user's key has been revoked. It never returns.
    pub async fn watch(&self, changed: impl Fn(&str, Option<&str>)) {
        let (mut seen, mut notices) = (None, self.store.hear(record::TOPIC));
        loop {
            if let Err(error) = self.report_changes(&mut seen, &changed).await {
                tracing::debug!("changes of accounts cannot be read: {error}");
            }
            self.reported.send_replace(seen);
            tokio::select! {
                () = tokio::time::sleep(Duration::from_secs(1)) => {}
                () = self.hurry.notified() => {}
                _ = notices.next() => {}
            }
        }
    }

    /// Waits until the watcher knows of an account's latest change. It replaces the user's connection, which
    /// must happen before their next call and not in the middle of it.
    async fn settle(&self, record: &Record) -> Result<()> {
        let (changed, mut reported) = (record.changed().await?, self.reported.subscribe());
        self.hurry.notify_one();
        let known = reported.wait_for(|seen| seen.is_none_or(|seen| seen >= changed));
        let _ = tokio::time::timeout(Duration::from_secs(5), known).await;
        Ok(())
    }

    async fn report_changes(
        &self,
        seen: &mut Option<i64>,
        changed: impl Fn(&str, Option<&str>),
    ) -> Result<()> {
        let Some(since) = *seen else {
            let latest =
                self.store.query("SELECT COALESCE(MAX(changed), 0) FROM accounts", params![]).await?;
            *seen = Some(latest[0].get(0)?);
            return Ok(());
        };
        let news = "SELECT user_name, server, changed FROM accounts WHERE changed > ?1 ORDER BY changed";
        for row in self.store.query(news, params![since]).await? {
            changed(
                &row.get::<String>(0)?,
                Some(&*row.get::<String>(1)?).filter(|server| !server.is_empty()),
            );
            *seen = Some(row.get(2)?);
        }
        Ok(())
    }

    fn entry(&self, server: &str) -> Option<Arc<ServerEntry>> {
        self.servers.read().get(server).cloned()
    }

    fn record(&self, user: &str, entry: &ServerEntry) -> Record {
        Record::new(&self.store, user, entry)
    }

    fn client(&self, user: &str, entry: &ServerEntry) -> Result<OAuthClient> {
        let Launch::Url { url, .. } = launch(entry)? else {
            return Err(RpcError::invalid_params("a command takes no OAuth token"));
        };
        // A machine's token is the same for all. No user has the empty name.
        let owner = if Scheme::of(entry) == Scheme::Machine { "" } else { user };
        let mut options = options::client(&entry.settings.oauth);
        options.ca_file.clone_from(&entry.settings.ca_file);
        Ok(OAuthClient::new(url, options)?.with_store(self.record(owner, entry)))
    }
}

fn launch(entry: &ServerEntry) -> Result<&Launch> {
    entry.launch.as_ref().map_err(|off| match off {
        trunkline_config::Off::Disabled => RpcError::invalid_params("the config turns it off"),
        trunkline_config::Off::Broken(problem) => RpcError::invalid_params(problem),
    })
}

fn login_advice(server: &str) -> String {
    format!("run `trunkline login` with this config or URL, and the server `{server}`")
}

fn link(record: &Record, challenge: Option<&str>, wants_values: bool) -> Link {
    let challenge = challenge.filter(|challenge| challenge.len() <= MAX_CHALLENGE_BYTES).map(Into::into);
    let Record { user, server, place, .. } = record.clone();
    Link { user, server, place, challenge, wants_values, key: None }
}

/// A person's tokens. No refusal opens a browser: it becomes an error that says what to do.
struct Personal {
    client: OAuthClient,
    record: Record,
    store: Store,
}

impl Credentials for Personal {
    fn bearer(&self) -> BoxFuture<'_, Result<Option<Arc<str>>>> {
        self.client.bearer()
    }

    fn refused<'a>(
        &'a self,
        sent: Option<&'a str>,
        status: u16,
        challenge: Option<&'a str>,
    ) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let wanted = if status == 401 { "you to sign in" } else { "more permissions" };
            let message = format!("it wants {wanted} (HTTP {status}): {}", login_advice(&self.record.server));
            let mut error = RpcError::fault(Fault::Http(status), message);
            error.challenge = challenge.map(Into::into);
            let retry = self.client.refused(sent, status, challenge).await?;
            if retry || !needs_sign_in(&error) {
                return Ok(retry);
            }
            if status == 403 {
                link(&self.record, challenge, false).save(&self.store).await?;
            }
            Err(error)
        })
    }
}
