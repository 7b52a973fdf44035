//! One client that stays: a stdio connection, or a legacy session on HTTP.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use futures_util::future::join_all;
use rustc_hash::FxHashMap;
use trunkline_proto::types::Level;
use trunkline_proto::{
    Capabilities, Json, Message, Method, Notification, Object, Packet, Reply, Request, Revision, RpcError,
    Unreadable, translate,
};

use super::questions::{OpenQuestions, Standalone};
use super::saved::changes_session;
use super::{Caller, Host, Incoming, ModernCall, Outlet, claims_modern, take_progress_token, tasks};
use crate::sync::Mutex;
use crate::{BoxFuture, CancellationToken, ClientLink, Context, User, catch_panic, drive_to_end};

/// What is left to do for a received message. It gives the reply, unless the client has cancelled.
pub type Work<T = Message> = BoxFuture<'static, Option<T>>;

/// The legacy adapter on the serving side. On stdio it also tracks modern calls, to cancel them.
pub struct Session {
    pub(super) host: Arc<Host>,
    /// Who opened the session.
    pub user: Arc<User>,
    pub(super) link: Arc<ClientLink>,
    /// Where messages that belong to no call go.
    pub(super) standalone: Arc<dyn Outlet>,
    pub(super) state: Mutex<State>,
    /// Replies that wait for room in `standalone`.
    unsent: AtomicUsize,
}

crate::opaque_debug!(Session);

#[derive(Default)]
pub(super) struct State {
    pub handshake: Option<Handshake>,
    pub log_level: Level,
    calls: FxHashMap<Json, Running>,
    pub questions: OpenQuestions,
    pub subscriptions: HashMap<String, CancellationToken>,
    pub follows_lists: bool,
    pub tasks: tasks::Known,
    /// Whether something that [`Session::save`] gives has changed since it last did.
    pub is_unsaved: bool,
}

#[derive(Clone)]
pub(super) struct Handshake {
    pub revision: Revision,
    pub capabilities: Capabilities,
    pub client_info: Option<Json>,
}

struct Running {
    cancel: CancellationToken,
    never_ends: bool,
    withdrawn: bool,
}

impl Session {
    /// A session that has not yet seen `initialize`.
    pub fn new(host: Arc<Host>, user: Arc<User>, standalone: Arc<dyn Outlet>) -> Arc<Self> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new_cyclic(|session| {
            let link = Arc::new(ClientLink {
                id: LAST_ID.fetch_add(1, Ordering::Relaxed),
                closed: CancellationToken::new(),
                roots_changed: tokio::sync::Notify::new(),
                answerer: Arc::new(Standalone(session.clone())),
            });
            Self { host, user, link, standalone, state: Mutex::default(), unsent: AtomicUsize::new(0) }
        })
    }

    /// The revision agreed in `initialize`.
    pub fn revision(&self) -> Option<Revision> {
        self.state.lock().handshake.as_ref().map(|handshake| handshake.revision)
    }

    /// Whether the session was opened with this very host.
    pub fn is_of(&self, host: &Arc<Host>) -> bool {
        Arc::ptr_eq(&self.host, host)
    }

    /// Whether any call is in progress.
    pub fn is_busy(&self) -> bool {
        !self.state.lock().calls.is_empty()
    }

    /// Takes one message without waiting. Messages about a call go to `outlet`.
    pub fn receive(
        self: &Arc<Self>,
        message: Result<Message, Unreadable>,
        user: &Arc<User>,
        outlet: &Arc<dyn Outlet>,
    ) -> Option<Work> {
        match message {
            Ok(Message::Request(id, request)) => {
                return Some(self.begin(Incoming {
                    id,
                    request,
                    user: user.clone(),
                    outlet: outlet.clone(),
                }));
            }
            Ok(Message::Notification(notification)) => self.notified(&notification),
            Ok(Message::Reply(id, reply)) => self.state.lock().questions.settle(id.as_ref(), reply),
            Err(bad) if bad.is_reply => self.state.lock().questions.settle(bad.id.as_ref(), Err(*bad.error)),
            Err(bad) => return Some(refuse(bad.id, *bad.error)),
        }
        None
    }

    /// Takes a batch. The work gives the replies as one array.
    pub fn receive_batch(
        self: &Arc<Self>,
        batch: Vec<Result<Message, Unreadable>>,
        user: &Arc<User>,
        outlet: &Arc<dyn Outlet>,
    ) -> Result<Option<Work<Json>>, RpcError> {
        if !self.revision().is_some_and(Revision::has_batches) {
            return Err(RpcError::invalid_request("batches are part of revision 2025-03-26 only"));
        }
        let works: Vec<_> =
            batch.into_iter().filter_map(|message| self.receive(message, user, outlet)).collect();
        Ok((!works.is_empty()).then(|| -> Work<Json> {
            Box::pin(async {
                let replies: Vec<_> = join_all(works).await.iter().flatten().map(Message::to_json).collect();
                (!replies.is_empty()).then(|| Json::array(replies))
            })
        }))
    }

    /// Takes whatever arrived on a transport that has one channel for everything, and replies on it.
    pub fn receive_shared(
        self: &Arc<Self>,
        packet: Result<Packet, Unreadable>,
        user: &Arc<User>,
    ) -> Option<Work<()>> {
        let outlet = self.standalone.clone();
        let work = match packet {
            Ok(Packet::One(message)) => self.receive(Ok(message), user, &outlet)?,
            Err(unreadable) => self.receive(Err(unreadable), user, &outlet)?,
            Ok(Packet::Batch(batch)) => match self.receive_batch(batch, user, &outlet) {
                Err(error) => refuse(None, error),
                Ok(work) => {
                    let work = work?;
                    return Some(Box::pin(async move {
                        work.await.map(|all| outlet.send_with(&|out| out.extend_from_slice(all.as_bytes())))
                    }));
                }
            },
        };
        let session = self.clone();
        Some(Box::pin(async move {
            let reply = work.await?;
            // A client that goes on sending and never reads must come to the outlet's own limit.
            if session.unsent.fetch_add(1, Ordering::Relaxed) < session.host.limits.max_calls {
                outlet.ready().await;
            }
            session.unsent.fetch_sub(1, Ordering::Relaxed);
            outlet.send(&reply);
            Some(())
        }))
    }

    /// Ends what would never end by itself, and lets the other calls finish.
    pub fn wind_down(&self) {
        let mut state = self.state.lock();
        state.questions.refuse_all();
        state.calls.values().filter(|call| call.never_ends).for_each(|call| call.cancel.cancel());
    }

    /// Cancels everything.
    pub fn close(&self) {
        self.wind_down();
        self.state.lock().calls.values().for_each(|call| call.cancel.cancel());
        self.link.closed.cancel();
    }

    fn notified(self: &Arc<Self>, notification: &Notification) {
        match notification.method {
            Method::Cancelled => {
                let mut state = self.state.lock();
                if let Some(call) =
                    notification.params.get("requestId").and_then(|id| state.calls.get_mut(id))
                {
                    call.withdrawn = true;
                    call.cancel.cancel();
                }
            }
            Method::Initialized if self.standalone.is_open() => self.follow_lists(),
            Method::RootsChanged => self.link.roots_changed.notify_waiters(),
            _ => {}
        }
    }

    /// Registers the call before any later message is read, so that it can be cancelled at once.
    fn begin(self: &Arc<Self>, incoming: Incoming) -> Work {
        let (session, id) = (self.clone(), incoming.id.clone());
        match self.admit(&incoming) {
            Ok((cx, true)) => session.serve_legacy(incoming, cx),
            Ok((cx, false)) => match ModernCall::new(&self.host, incoming, cx) {
                Ok(mut call) => Box::pin(async move {
                    let reply = call.serve(&session.host).await;
                    session.conclude(id, reply)
                }),
                Err(error) => Box::pin(std::future::ready(session.conclude(id, Err(error)))),
            },
            Err(error) => refuse(Some(id), error),
        }
    }

    fn conclude(&self, id: Json, reply: Reply) -> Option<Message> {
        let withdrawn = self.state.lock().calls.remove(&id).is_some_and(|call| call.withdrawn);
        (!withdrawn).then_some(Message::Reply(Some(id), reply))
    }

    fn admit(&self, Incoming { id, request, user, .. }: &Incoming) -> Result<(Context, bool), RpcError> {
        let mut state = self.state.lock();
        let modern = claims_modern(request);
        if request.method == Method::Initialize && !modern {
            state.handshake = Some(self.negotiate(request)?);
        }
        let limit = self.host.limits.max_calls;
        if state.calls.len() >= limit {
            return Err(RpcError::busy(format_args!("{limit} calls are in progress already (maxCalls)")));
        }
        let cx = self.context(&state, user.clone(), !modern);
        let running = Running {
            cancel: cx.cancel.clone(),
            never_ends: request.method == Method::Listen,
            withdrawn: false,
        };
        match state.calls.entry(id.clone()) {
            Entry::Vacant(place) => place.insert(running),
            Entry::Occupied(_) => {
                return Err(RpcError::invalid_request("a call with this id is still in progress"));
            }
        };
        Ok((cx, !modern && (state.handshake.is_some() || request.method == Method::Ping)))
    }

    pub(super) fn context(&self, state: &State, user: Arc<User>, legacy: bool) -> Context {
        let mut cx = Context::new(user);
        cx.client = Some(self.link.clone());
        if let Some(handshake) = state.handshake.clone().filter(|_| legacy) {
            cx.revision = handshake.revision;
            cx.capabilities = handshake.capabilities;
            cx.client_info = handshake.client_info;
            cx.log_level = Some(state.log_level);
        }
        cx
    }

    fn negotiate(&self, request: &Request) -> Result<Handshake, RpcError> {
        let asked = request.require_str("protocolVersion")?;
        let mut legacy = self.host.revisions.iter().copied().filter(|revision| !revision.is_modern());
        let revision = legacy.clone().find(|revision| revision.as_str() == asked).or_else(|| legacy.next());
        let revision = revision.ok_or_else(|| RpcError::unsupported_version(&asked, &self.host.revisions))?;
        let kept = |key| request.params.get(key).filter(|value| value.as_bytes().len() <= MAX_KEPT_BYTES);
        let declared = kept("capabilities").cloned().and_then(Capabilities::new).unwrap_or_default();
        let capabilities = translate::client_capabilities_up(&declared, revision);
        Ok(Handshake { revision, capabilities, client_info: kept("clientInfo").map(Json::detached) })
    }

    fn serve_legacy(self: Arc<Self>, incoming: Incoming, mut cx: Context) -> Work {
        let Incoming { id, mut request, outlet, .. } = incoming;
        let progress_token = take_progress_token(&mut request);
        cx.wants_progress = progress_token.is_some();
        let session = Some(self.clone());
        let caller =
            Arc::new(Caller { outlet, progress_token, subscription: None, log_level: cx.log_level, session });
        cx.sink = Some(caller.clone());
        cx.answerer = Some(caller);
        let is_call = request.method == Method::CallTool;
        let as_task = is_call
            && request.params.remove("task").is_some_and(|task| task.is_object())
            && cx.revision >= Revision::V2025_11_25;

        Box::pin(async move {
            let reply = match is_call && !as_task {
                true => {
                    catch_panic(pin!(drive_to_end(&*self.host.service, &request, &cx, &self.host.limits)))
                        .await
                }
                false => {
                    let reply = catch_panic(Box::pin(self.serve_other(request.clone(), cx.clone()))).await;
                    self.state.lock().is_unsaved |= reply.is_ok() && changes_session(&request.method);
                    reply
                }
            };
            let reply = reply
                .map(|result| translate::result_down(&request.method, result, cx.revision))
                .map_err(|error| translate::error_down(&request.method, error));
            self.conclude(id, reply)
        })
    }

    async fn serve_other(self: &Arc<Self>, mut request: Request, cx: Context) -> Reply {
        match request.method {
            Method::Ping => Ok(Object::new()),
            Method::CallTool => self.start_task(&request, cx).await,
            Method::Initialize => {
                let revision = cx.revision;
                request = Request { method: Method::Discover, params: Object::new(), ..request };
                Ok(translate::discovery_down(self.host.service.call(request, cx).await?, revision))
            }
            Method::SetLevel => {
                let level = request.params.remove("level").unwrap_or(Json::NULL);
                self.state.lock().log_level =
                    level.decode().map_err(|error| RpcError::from(error).about("level"))?;
                Ok(Object::new())
            }
            Method::Subscribe => self.subscribe(&request.require_str("uri")?, &cx).await,
            Method::Unsubscribe => Ok(self.unsubscribe(&request.require_str("uri")?)),
            Method::GetTask | Method::CancelTask | Method::TaskResult | Method::ListTasks => {
                self.serve_task(request, cx).await
            }
            Method::Discover | Method::Listen | Method::UpdateTask => {
                Err(RpcError::method_not_found(&request.method))
            }
            _ => crate::drive(&*self.host.service, &request, &cx, &self.host.limits).await,
        }
    }
}

/// A session keeps what its client said of itself, so that must be small.
const MAX_KEPT_BYTES: usize = 64 << 10;

fn refuse(id: Option<Json>, error: RpcError) -> Work {
    Box::pin(std::future::ready(Some(Message::Reply(id, Err(error)))))
}
