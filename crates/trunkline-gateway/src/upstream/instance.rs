//! One running copy of a server, as its callers see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use trunkline_config::{Launch, settings};
use trunkline_core::{CancellationToken, ClientLink, Context, Hub, User, fired, list_all};
use trunkline_identity::needs_sign_in;
use trunkline_proto::{Capabilities, Fault, Json, Object, Request, RpcError, code};

use super::screen::Screen;
use super::{Kind, Lease, Listing, Running, Upstream};

/// How long a list waits for a running server before it shows what that server said last.
const REFRESH_PATIENCE: Duration = Duration::from_secs(2);
/// A server that announces no changes is asked for its tools and prompts at most this often.
const LEAST_LIST_AGE: Duration = Duration::from_secs(1);
/// A request may cut short the wait before the next try, but not more often than this.
const LEAST_RETRY_GAP: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) enum State {
    Starting,
    Running(Arc<Running>),
    /// It stopped for lack of use, and starts again when needed.
    Idle,
    Failed(Arc<RpcError>, Instant),
    Gone,
}

pub(super) struct Apart {
    pub client_key: u64,
    /// Fires when the client has gone, if it has a session.
    pub closed: Option<CancellationToken>,
}

pub(crate) struct Instance {
    pub(super) upstream: Arc<Upstream>,
    pub user: Arc<User>,
    pub(super) client: Option<Arc<ClientLink>>,
    /// Set if it serves one client only because that client has had to be kept apart.
    pub(super) apart: Option<Apart>,
    /// What a legacy server is told that its client can do.
    pub(super) capabilities: Capabilities,
    pub(super) created: Instant,
    pub(super) state: watch::Sender<State>,
    pub(super) listing: ArcSwapOption<Listing>,
    pub(super) screen: ArcSwapOption<Screen>,
    /// Whether it runs with this user's own token or keys.
    pub is_personal: AtomicBool,
    /// Whether another node has it, or could not be asked.
    pub(super) is_elsewhere: AtomicBool,
    /// The nodes that borrow it.
    pub(super) followers: Hub,
    /// For each list: whether the server has announced a change, and until when the last copy is fresh.
    pub(super) lists: [(AtomicBool, tokio::sync::Mutex<Instant>); 4],
    pub(super) calls: AtomicUsize,
    pub(super) used: AtomicBool,
    pub watchers: AtomicUsize,
    pub(super) wanted: Notify,
    pub(super) restart: Notify,
    pub(super) suspect: Notify,
}

impl Instance {
    pub(super) fn new(upstream: Arc<Upstream>, cx: &Context, client_key: Option<u64>) -> Arc<Self> {
        let sharing = upstream.entry.settings.instance;
        let user = if sharing == settings::Instance::Shared { User::local() } else { cx.user.clone() };
        let client = cx.client.clone().filter(|_| sharing == settings::Instance::PerClient);
        let closed = cx.client.as_ref().map(|client| client.closed.clone());
        let apart = client_key.filter(|_| client.is_none()).map(|client_key| Apart { client_key, closed });
        // Any of a user's clients may call, so a question is checked against the caller when it comes.
        let any_client = r#"{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},
            "extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}"#;
        let any_client = Json::parse(any_client).ok().and_then(|json| json.to_object()).unwrap_or_default();
        let roots = cx.capabilities.has(&["roots"]).then(|| Json::literal(r#"{"listChanged":true}"#));
        let capabilities = match sharing {
            settings::Instance::Shared => Object::new(),
            settings::Instance::PerUser => any_client,
            settings::Instance::PerClient if cx.answerer.is_some() => {
                cx.capabilities.to_object().with_some("roots", roots)
            }
            settings::Instance::PerClient => any_client.with_some("roots", roots),
        };
        let (capabilities, created, state) =
            (capabilities.into(), Instant::now(), watch::Sender::new(State::Starting));
        let lists = Kind::ALL.map(|_| (AtomicBool::new(false), tokio::sync::Mutex::new(created)));
        let (listing, screen, is_personal, calls, used, watchers, wanted, restart, suspect) =
            Default::default();
        Arc::new(Self {
            is_elsewhere: false.into(),
            followers: Hub::default(),
            upstream,
            user,
            client,
            apart,
            capabilities,
            created,
            state,
            listing,
            screen,
            is_personal,
            lists,
            calls,
            used,
            watchers,
            wanted,
            restart,
            suspect,
        })
    }

    pub(super) fn client_id(&self) -> Option<u64> {
        self.client.as_ref().map(|client| client.id).or(self.apart.as_ref().map(|apart| apart.client_key))
    }

    /// Waits until the one client that it serves has gone, and for ever if it serves several.
    pub async fn client_gone(&self) {
        let apart = self.apart.as_ref().and_then(|apart| apart.closed.as_ref());
        fired(self.client.as_ref().map(|client| &client.closed).or(apart)).await;
    }

    pub(super) fn is_shared(&self) -> bool {
        self.upstream.entry.settings.instance == settings::Instance::Shared
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub(super) fn is_stopped(&self) -> bool {
        matches!(*self.state.borrow(), State::Idle | State::Gone)
    }

    pub fn needs_sign_in(&self) -> bool {
        matches!(&*self.state.borrow(), State::Failed(error, _) if needs_sign_in(error))
    }

    /// Whether this is the copy that serves the caller.
    pub(super) fn serves(&self, cx: &Context) -> bool {
        let (user, client) = self.upstream.owner(cx);
        self.is_shared() || (user == self.user.name && client == self.client_id())
    }

    pub fn restart(&self) {
        self.state.send_replace(State::Starting);
        self.restart.notify_one();
    }

    pub(super) fn change_account(&self) {
        // What the last account could see is not for the next.
        self.listing.store(None);
        self.upstream.around.lists_changed();
        match self.state() {
            State::Running(_) | State::Starting => self.restart(),
            _ => _ = self.demand(),
        }
    }

    /// Has the server started if it is idle, or if another try costs little. Gives the time if it did.
    pub(super) fn demand(&self) -> Option<Instant> {
        let is_remote =
            matches!(self.upstream.entry.launch, Ok(Launch::Url { .. })) || self.is_elsewhere.load(Relaxed);
        let roused = self.state.send_if_modified(|state| {
            let worth_trying = match state {
                State::Idle => true,
                State::Failed(error, at) => {
                    needs_sign_in(error) || (is_remote && at.elapsed() > LEAST_RETRY_GAP)
                }
                _ => false,
            };
            if worth_trying {
                *state = State::Starting;
                self.wanted.notify_one();
            }
            worth_trying
        });
        // A server that is down must not hold up every list anew.
        (roused && self.needs_no_backoff()).then(Instant::now)
    }

    fn needs_no_backoff(&self) -> bool {
        self.is_personal.load(Relaxed) || self.upstream.last_error.lock().is_none()
    }

    pub fn lease_now(self: &Arc<Self>) -> Option<Lease> {
        let State::Running(running) = &*self.state.borrow() else { return None };
        (!running.connection.is_closed() && !running.has_moved()).then(|| Lease::new(self, running.clone()))
    }

    /// Whether it lists what a fresh copy lists to anybody.
    pub(super) fn lists_the_baseline(&self) -> bool {
        let lists = self.listing.load_full().zip(self.upstream.baseline.load_full());
        lists.is_some_and(|(own, baseline)| Arc::ptr_eq(&own, &baseline))
    }

    /// Waits for the server to be running.
    pub async fn lease(self: &Arc<Self>, cx: &Context) -> Result<Lease, RpcError> {
        let mut changes = self.state.subscribe();
        self.demand();
        loop {
            if let Some(lease) = self.lease_now() {
                return Ok(lease);
            }
            match self.state() {
                State::Failed(error, _) => return Err(RpcError::clone(&error)),
                State::Gone => {
                    return Err(self.explain(RpcError::fault(Fault::NotSent, "it has been stopped")));
                }
                State::Idle => _ = self.demand(),
                State::Starting | State::Running(_) => {}
            }
            cx.cancel.run_until_cancelled(changes.changed()).await.ok_or_else(RpcError::cancelled)?.ok();
        }
    }

    /// A failure on the way to the server, with the server's name and without its secrets.
    pub fn explain(&self, mut error: RpcError) -> RpcError {
        if let Some(screen) = &*self.screen.load() {
            error.message = screen.redact(&error.message);
        }
        if let Some(Fault::Http(_)) = error.fault {
            // The code and details were about our request to the server, not the caller's to us.
            (error.code, error.data) = (code::INTERNAL, None);
        }
        error.about(self.upstream.name())
    }

    pub async fn refresh_briefly(self: &Arc<Self>, kind: Kind) {
        let Some(lease) = self.lease_now() else { return };
        let (changed, fresh_until) = &self.lists[kind as usize];
        if changed.load(Relaxed) || !fresh_until.try_lock().is_ok_and(|until| *until > Instant::now()) {
            let refreshing = tokio::spawn(async move { lease.instance.refresh(&lease, kind).await });
            let _ = tokio::time::timeout(REFRESH_PATIENCE, refreshing).await;
        }
    }

    /// Fetches a list again unless it is fresh, and tells the callers if it has changed.
    pub(super) async fn refresh(&self, running: &Running, kind: Kind) {
        let (asked, (changed, fresh_until)) = (Instant::now(), &self.lists[kind as usize]);
        let mut fresh_until = fresh_until.lock().await;
        let announced = changed.swap(false, Relaxed);
        if !announced && *fresh_until > asked {
            return;
        }
        let (items, outcome) = self.fetch(running, kind, self.upstream.limits.start_timeout).await;
        *fresh_until = Instant::now() + *outcome.as_ref().unwrap_or(&LEAST_LIST_AGE);
        let differs =
            outcome.is_ok() && self.listing.load().as_ref().is_some_and(|old| *old.items(kind) != items);
        if differs {
            self.listing.rcu(|old| {
                let mut listing = Listing::clone(old.as_ref()?);
                listing.items_mut(kind).clone_from(&items);
                Some(Arc::new(listing))
            });
            self.upstream.around.lists_changed();
        }
        if differs || (announced && kind != Kind::Templates) {
            self.announce(kind);
            self.tell_of_divergence();
        }
    }

    /// A list, and for how long it is fresh. The pages before a bad one are kept.
    pub(super) async fn fetch(
        &self,
        running: &Running,
        kind: Kind,
        patience: Duration,
    ) -> (Vec<Json>, Result<Duration, RpcError>) {
        const UNTIL_TOLD: Duration = Duration::from_secs(365 * 86_400);
        let (offered, mut items) = (running.connection.capabilities(), Vec::new());
        // Some servers forget to declare their tools.
        if kind != Kind::Tools && !offered.has(&[kind.capability()]) {
            return (items, Ok(UNTIL_TOLD));
        }
        let mut cx = Context::new(self.user.clone());
        cx.capabilities = self.capabilities.clone();
        let listed = tokio::time::timeout(patience, list_all(running, kind.method(), &cx, &mut items));
        let late = |_| RpcError::fault(Fault::TimedOut, format!("no answer within {patience:?}"));
        let outcome = match listed.await.map_err(late).flatten() {
            Ok(last_page) => {
                let ttl = Duration::from_millis(last_page.get("ttlMs").and_then(Json::as_u64).unwrap_or(0))
                    .min(UNTIL_TOLD);
                Ok(match kind {
                    // Resources come and go without a word, whatever a server declares.
                    Kind::Resources => ttl,
                    _ if offered.has(&[kind.capability(), "listChanged"]) => UNTIL_TOLD,
                    _ => ttl.max(LEAST_LIST_AGE),
                })
            }
            Err(error) if error.code == code::METHOD_NOT_FOUND => Ok(UNTIL_TOLD),
            Err(error) if running.connection.is_closed() => Err(error),
            Err(error) => {
                self.upstream.warn(format_args!("{} failed: {}", kind.method(), self.explain(error.clone())));
                Err(error)
            }
        };
        (items, outcome)
    }

    pub(super) fn announce(&self, kind: Kind) {
        self.tell_callers(&Request::bare(kind.change_notice()));
    }

    pub(super) fn tell_callers(&self, notice: &Request) {
        self.upstream.around.publish(Some(self.upstream.name()), notice, |cx| self.serves(cx));
        self.followers.publish(notice);
    }
}
