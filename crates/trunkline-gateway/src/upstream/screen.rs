//! What stands between a connection and the rest of the gateway. All that the server says passes here, so nothing
//! further in ever holds a secret of its.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use trunkline_core::connect::{Connection, Tap};
use trunkline_core::{Answerer, BoxFuture, CUT, Context, Credentials, Service};
use trunkline_guard::{mask_members, mask_notices, mask_reply, may_hold_secrets};
use trunkline_proto::{Json, Message, Method, Object, Reply, Request, RpcError};
use trunkline_secrets::{Masker, Secret};

use super::Upstream;

const MAX_MASKED_URIS: usize = 10_000;

pub(super) struct Screen {
    upstream: Arc<Upstream>,
    user: String,
    /// For when a reload has taken this server's secrets out of the config.
    last_masker: ArcSwap<Masker>,
    tap: Option<Arc<dyn Tap>>,
    /// The server's own URIs, by what masking has made of them.
    masked_uris: Mutex<HashMap<String, String>>,
}

impl Screen {
    /// `secrets` are the user's own values for this server.
    pub fn new(upstream: &Arc<Upstream>, user: &str, secrets: &[Secret]) -> Arc<Self> {
        let (around, name) = (&upstream.around, upstream.name());
        around.setup.secrets.learn(user, name, secrets);
        Arc::new(Self {
            upstream: upstream.clone(),
            user: user.into(),
            last_masker: around.setup.secrets.masker(user).into(),
            tap: around.setup.taps.as_ref().map(|taps| taps(name)),
            masked_uris: Mutex::default(),
        })
    }

    fn masker(&self) -> Arc<Masker> {
        if self.upstream.is_retired() {
            return self.last_masker.load_full();
        }
        let masker = self.upstream.around.setup.secrets.masker(&self.user);
        if !Arc::ptr_eq(&masker, &self.last_masker.load()) && !self.upstream.is_retired() {
            self.last_masker.store(masker.clone());
        }
        masker
    }

    /// `credentials`, with each token that they give made known as a secret.
    pub fn watch(self: &Arc<Self>, credentials: Arc<dyn Credentials>) -> Arc<dyn Credentials> {
        Arc::new(WatchedCredentials { screen: self.clone(), credentials, last: Mutex::default() })
    }

    /// For a log or an error of ours. It may hold excerpts, each of which ends with a mark.
    pub fn redact(&self, text: &str) -> String {
        let masker = self.masker();
        let redact = |piece: &str| match piece.strip_suffix(CUT) {
            Some(cut) => masker.log(cut, true).into_owned() + CUT,
            None => masker.log(piece, false).into(),
        };
        text.split_inclusive(CUT).map(redact).collect()
    }

    pub fn stderr(&self, line: &str) {
        let line = self.redact(line);
        tracing::debug!(server = self.upstream.name(), "{line}");
        self.upstream.log.add(line);
    }

    pub fn discovery(&self, connection: &Connection) -> Object {
        let mut discovery = connection.discovery().clone();
        mask_members(&self.masker(), &mut discovery);
        discovery
    }

    pub async fn call(
        self: &Arc<Self>,
        connection: &Connection,
        mut request: Request,
        mut cx: Context,
    ) -> Reply {
        let config = self.upstream.around.config.load();
        let settings = self.upstream.entry.settings.untrusted.as_ref().unwrap_or(&config.settings.untrusted);
        // A list is kept on the disk, so no setting leaves a secret in it.
        let masks =
            settings.masks() || request.method.list_key().is_some() || request.method == Method::Discover;
        drop(config);
        if matches!(request.method, Method::ReadResource | Method::Listen) {
            self.restore_uris(&mut request.params);
        }
        if masks {
            let screen = self.clone();
            mask_notices(&mut cx, move || screen.masker());
        }
        cx.answerer =
            cx.answerer.map(|caller| Arc::new(Questions { screen: self.clone(), caller, masks }) as _);
        let mut reply = connection.call(request, cx).await;
        if masks {
            let masker = self.masker();
            match &mut reply {
                Ok(result) if !may_hold_secrets(&masker, result) => {}
                reply => {
                    reply.iter().for_each(|result| self.remember_uris(&masker, result));
                    mask_reply(&masker, reply);
                }
            }
        }
        reply.iter_mut().for_each(|result| self.upstream.sign_questions(result));
        reply
    }

    /// A URI that holds a secret must still lead to its resource.
    fn remember_uris(&self, masker: &Masker, result: &Object) {
        let lists = result.iter().filter(|(key, _)| matches!(*key, "resources" | "content"));
        for item in lists.filter(|(_, list)| list.mentions("\"uri\"")).flat_map(|(_, list)| list.items()) {
            let Some(uri) = item.at(&["uri"]).and_then(|uri| Some(uri.as_str()?.into_owned())) else {
                continue;
            };
            let (masked, mut known) = (masker.text(&uri).into_owned(), self.masked_uris.lock());
            if masked != uri && known.len() < MAX_MASKED_URIS {
                known.insert(masked, uri);
            }
        }
    }

    fn restore_uris(&self, params: &mut Object) {
        let known = self.masked_uris.lock();
        if known.is_empty() {
            return;
        }
        let restore = |uri: Json| {
            uri.as_str().and_then(|it| known.get(&*it)).map_or(uri.clone(), |it| Json::string(it))
        };
        if let Some(uri) = params.get("uri").cloned() {
            params.set("uri", restore(uri));
        }
        if let Some(uris) = params.get("notifications").and_then(|it| it.at(&["resourceSubscriptions"])) {
            params.edit("notifications", |it| {
                it.set("resourceSubscriptions", Json::array(uris.items().map(restore)))
            });
        }
    }
}

impl Upstream {
    /// Has each question in a result or a task name this server.
    pub fn sign_questions(&self, result: &mut Object) {
        let Some(questions) = result.get("inputRequests").and_then(Json::to_object) else { return };
        let signed = questions.into_iter().map(|(key, question)| match question.to_object() {
            Some(mut question)
                if question.get_str("method").is_some_and(|it| it == Method::Elicit.as_str()) =>
            {
                question.edit("params", |params| self.sign(params));
                (key, question.to_json())
            }
            _ => (key, question),
        });
        result.set("inputRequests", signed.collect::<Object>());
    }

    /// A client knows the gateway as one server, and cannot say which of ours is asking.
    fn sign(&self, elicitation: &mut Object) {
        if !self.around.config.load().passthrough {
            let name = self.entry.settings.group.as_deref().unwrap_or(self.name());
            elicitation
                .set("message", format!("{name}: {}", elicitation.get_str("message").unwrap_or_default()));
        }
    }
}

impl Tap for Screen {
    fn message(&self, sent: bool, message: &Message) {
        self.tap.iter().for_each(|tap| tap.message(sent, message));
    }

    fn noise(&self, text: &str, cause: &RpcError) {
        let text = self.redact(text);
        self.tap.iter().for_each(|tap| tap.noise(&text, cause));
        self.upstream
            .warn(format_args!("skipped output that is not MCP: {text:?} ({})", self.redact(&cause.message)));
    }

    fn clients_collided(&self, first: u64) {
        self.upstream.keep_clients_apart(&self.user, first);
    }
}

/// A legacy server's questions, on their way to a caller that answers in mid-call.
struct Questions {
    screen: Arc<Screen>,
    caller: Arc<dyn Answerer>,
    masks: bool,
}

impl Answerer for Questions {
    fn answer(&self, mut question: Request) -> BoxFuture<'_, Reply> {
        if self.masks {
            let masker = self.screen.masker();
            mask_members(&masker, &mut question.params);
            mask_members(&masker, &mut question.meta);
        }
        if question.method == Method::Elicit {
            self.screen.upstream.sign(&mut question.params);
        }
        self.caller.answer(question)
    }
}

struct WatchedCredentials {
    screen: Arc<Screen>,
    credentials: Arc<dyn Credentials>,
    last: Mutex<Option<Arc<str>>>,
}

impl Credentials for WatchedCredentials {
    fn bearer(&self) -> BoxFuture<'_, Result<Option<Arc<str>>, RpcError>> {
        Box::pin(async {
            let token = self.credentials.bearer().await?;
            let (Screen { upstream, user, .. }, mut last) = (&*self.screen, self.last.lock());
            if let Some(new) = token.as_ref().filter(|_| *last != token) {
                upstream.around.setup.secrets.learn(
                    user,
                    upstream.name(),
                    &[Secret::new("access-token", &**new)],
                );
                last.clone_from(&token);
                // So that it is among what this screen keeps.
                self.screen.masker();
            }
            Ok(token)
        })
    }

    fn refused<'a>(
        &'a self,
        sent: Option<&'a str>,
        status: u16,
        challenge: Option<&'a str>,
    ) -> BoxFuture<'a, Result<bool, RpcError>> {
        self.credentials.refused(sent, status, challenge)
    }
}
