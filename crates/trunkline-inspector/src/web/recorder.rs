//! Watching the traffic on both sides of a gateway.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use trunkline_core::accept::Host;
use trunkline_core::connect::Tap;
use trunkline_core::{Answerer, BoxFuture, Context, Service, Sink};
use trunkline_gateway::Setup;
use trunkline_guard::KnownSecrets;
use trunkline_proto::types::ResultType;
use trunkline_proto::{Fault, Json, Message, Method, Notification, Object, Reply, Request, RpcError};

use super::activity::Activity;
use super::journal::{Body, Journal, Opening, Side, Status};
use crate::lint::Faults;

/// How much of a message is kept.
const MAX_BODY_BYTES: usize = 64 << 10;
const MAX_LABEL_BYTES: usize = 300;
/// How many unanswered requests of one connection wait to be paired.
const MAX_UNPAIRED: usize = 4096;

/// Keeps a gateway's latest traffic for the page. Clones share one record.
#[derive(Clone)]
pub struct Recorder {
    pub(super) record: Arc<Record>,
    hosts: Arc<Mutex<Vec<WatchedHost>>>,
}

/// A host, and the same with its calls recorded.
type WatchedHost = (Arc<Host>, Arc<Host>);

#[derive(Default)]
pub(super) struct Record {
    pub target: String,
    pub journal: Mutex<Journal>,
    pub activity: Mutex<Activity>,
    pub faults: Faults,
    pub secrets: Arc<KnownSecrets>,
}

impl Recorder {
    /// A recorder for a gateway that serves `target`, which the page names in "Copy as command".
    /// A gateway that starts with `setup` reports here.
    pub fn attach(target: &str, setup: &mut Setup) -> Self {
        let record =
            Arc::new(Record { target: target.into(), secrets: setup.secrets.clone(), ..Record::default() });
        let recorder = Self { record: record.clone(), hosts: Arc::default() };
        setup.taps = Some(Arc::new(move |server| {
            let line = Line { record: record.clone(), side: Side::Server, peer: server.into() };
            Arc::new(ServerTap { line, faults: record.faults.tap(server), unpaired: Mutex::default() })
        }));
        recorder
    }

    /// `host`, with its clients' calls recorded. The same host always gives the same answer, as sessions need.
    pub fn watch(&self, host: Arc<Host>) -> Arc<Host> {
        let mut hosts = self.hosts.lock();
        if let Some((_, watched)) = hosts.iter().find(|(known, _)| Arc::ptr_eq(known, &host)) {
            return watched.clone();
        }
        let service = Arc::new(Watched { record: self.record.clone(), service: host.service.clone() });
        let watched = Arc::new(Host { service, ..Host::clone(&host) });
        hosts.push((host, watched.clone()));
        watched
    }
}

/// The record, as one peer's messages enter it.
#[derive(Clone)]
struct Line {
    record: Arc<Record>,
    side: Side,
    peer: String,
}

impl Line {
    fn add(&self, sent: bool, method: &str, subject: Option<&str>, text: &str, status: Status) -> u64 {
        let masker = self.record.secrets.masker_for_everybody();
        let label = |text| {
            let masked = masker.text(text);
            masked[..masked.floor_char_boundary(MAX_LABEL_BYTES)].to_owned()
        };
        let (peer, method, subject) = (label(&self.peer), label(method), subject.map(label));
        let message = Body::new(text, MAX_BODY_BYTES, &masker);
        self.record
            .journal
            .lock()
            .open(Opening { side: self.side, peer, sent, method, subject, message }, status)
    }

    fn open(&self, sent: bool, request: &Request, text: &Json, status: Status) -> u64 {
        self.add(sent, request.method.as_str(), request.subject().as_deref(), text.text(), status)
    }

    fn close(&self, entry: u64, reply: &Reply, text: &Json) {
        let body = Body::new(text.text(), MAX_BODY_BYTES, &self.record.secrets.masker_for_everybody());
        self.record.journal.lock().close(entry, status_of(reply), Some(body));
    }

    /// Records a request that has no id, since it is seen behind the transport, and then its reply.
    async fn exchange<F: Future<Output = Reply>>(
        &self,
        sent: bool,
        request: Request,
        send: impl FnOnce(Request) -> F,
    ) -> Reply {
        let entry = self.open(sent, &request, &request.to_json(), Status::Waiting);
        let reply = send(request).await;
        let shown = match &reply {
            Ok(result) => Object::new().with("result", result.to_json()),
            Err(error) => Object::new().with("error", error.to_object()),
        };
        self.close(entry, &reply, &shown.to_json());
        reply
    }
}

fn status_of(reply: &Reply) -> Status {
    match reply {
        Ok(result) if !result.is_true("isError") => Status::Ok,
        Err(error) if error.fault == Some(Fault::Cancelled) => Status::Cancelled,
        _ => Status::Error,
    }
}

struct ServerTap {
    line: Line,
    faults: Arc<dyn Tap>,
    /// Entries by whether we sent the request, and its id.
    unpaired: Mutex<HashMap<(bool, Json), u64>>,
}

impl Tap for ServerTap {
    fn message(&self, sent: bool, message: &Message) {
        self.faults.message(sent, message);
        let (line, text) = (&self.line, message.to_json());
        let take = |sent, id: Option<&Json>| self.unpaired.lock().remove(&(sent, id?.clone()));
        match message {
            Message::Request(id, request) => {
                let entry = line.open(sent, request, &text, Status::Waiting);
                let mut unpaired = self.unpaired.lock();
                if unpaired.len() >= MAX_UNPAIRED {
                    unpaired.clear();
                }
                unpaired
                    .extend((id.as_bytes().len() <= MAX_LABEL_BYTES).then(|| ((sent, id.detached()), entry)));
            }
            Message::Notification(notice) => {
                line.open(sent, notice, &text, Status::Notice);
                let cancelled = notice.params.get("requestId").filter(|_| notice.method == Method::Cancelled);
                if let Some(entry) = take(sent, cancelled) {
                    line.record.journal.lock().close(entry, Status::Cancelled, None);
                }
            }
            Message::Reply(id, reply) => match take(!sent, id.as_ref()) {
                Some(entry) => line.close(entry, reply, &text),
                None => _ = line.add(sent, "reply to no request", None, text.text(), Status::Noise),
            },
        }
    }

    fn noise(&self, text: &str, cause: &RpcError) {
        self.faults.noise(text, cause);
        self.line.add(false, "not a message", None, text, Status::Noise);
    }
}

impl Drop for ServerTap {
    /// The connection has gone, so nothing more will be answered.
    fn drop(&mut self) {
        let mut journal = self.line.record.journal.lock();
        self.unpaired.get_mut().values().for_each(|entry| journal.close(*entry, Status::Error, None));
    }
}

struct Watched {
    record: Arc<Record>,
    service: Arc<dyn Service>,
}

impl Service for Watched {
    fn call(&self, request: Request, mut cx: Context) -> BoxFuture<'_, Reply> {
        let client =
            cx.client_info.as_ref().and_then(|info| Some(info.at(&["name"])?.as_str()?.into_owned()));
        let peer = format!("{} ({})", client.as_deref().unwrap_or("client"), cx.user.name);
        let line = Line { record: self.record.clone(), side: Side::Client, peer };
        cx.sink = cx.sink.map(|to| Arc::new(Back { line: line.clone(), to }) as _);
        cx.answerer = cx.answerer.map(|to| Arc::new(Back { line: line.clone(), to }) as _);
        Box::pin(async move {
            let (is_call, began) = (request.method.may_ask(), Instant::now());
            let reply = line.exchange(false, request, |request| self.service.call(request, cx)).await;
            // A call with questions is counted once, in its last round.
            if is_call
                && !reply.as_ref().is_ok_and(|result| ResultType::of(result) == ResultType::InputRequired)
            {
                let failed = status_of(&reply) == Status::Error;
                self.record.activity.lock().add(jiff::Timestamp::now(), began.elapsed(), failed);
            }
            reply
        })
    }
}

/// A way back to a client.
struct Back<T: ?Sized> {
    line: Line,
    to: Arc<T>,
}

impl Sink for Back<dyn Sink> {
    fn notify(&self, notice: Notification) {
        self.line.open(true, &notice, &notice.to_json(), Status::Notice);
        self.to.notify(notice);
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.to.ready()
    }
}

impl Answerer for Back<dyn Answerer> {
    fn answer(&self, question: Request) -> BoxFuture<'_, Reply> {
        Box::pin(self.line.exchange(true, question, |question| self.to.answer(question)))
    }
}
