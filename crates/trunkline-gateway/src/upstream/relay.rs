//! What nodes add to a call, so that nothing of it is lost on the stream between them.
//!
//! On a stream, only progress names its call. So each notification of a call travels inside one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trunkline_core::{ClientLink, Context, Target};
use trunkline_proto::types::ToolAnnotations;
use trunkline_proto::{Json, Method, Notification, Object, Request, RpcError};

const CALLER: &str = "dev.trunkline/caller";
const ERRAND: &str = "dev.trunkline/errand";
const NOTICE: &str = "notice";

/// Makes a call ready to go to its server's home.
pub(super) fn depart(request: &mut Request, cx: &mut Context) {
    request.meta.set(CALLER, Json::of(&(cx.wants_progress, cx.client.as_ref().map(|client| client.id))));
    cx.wants_progress = true;
    cx.sink = cx.sink.take().map(|caller| {
        Arc::new(move |progress: Notification| {
            progress
                .params
                .get(NOTICE)
                .and_then(Request::from_json)
                .into_iter()
                .for_each(|it| caller.notify(it));
        }) as _
    });
}

/// Makes a call what it was before [`depart`].
pub(super) fn arrive(request: &mut Request, cx: &mut Context) {
    let caller = request.meta.remove(CALLER).and_then(|caller| caller.decode::<(bool, Option<u64>)>().ok());
    let (wants_progress, client) = caller.unwrap_or_default();
    cx.wants_progress = wants_progress;
    // One stream carries the calls of many clients, and a log that names no call goes to each client once.
    cx.client = cx.client.take().zip(client).map(|(stream, client)| {
        let (closed, answerer) = (stream.closed.clone(), stream.answerer.clone());
        let id = !(stream.id.rotate_left(32) ^ client);
        Arc::new(ClientLink { id, closed, answerer, roots_changed: tokio::sync::Notify::new() })
    });
    cx.sink = cx.sink.take().map(|borrower| {
        Arc::new(move |notice: Notification| {
            borrower.notify(Request::new(Method::Progress, Object::new().with(NOTICE, notice.to_json())));
        }) as _
    });
}

/// What the layers beside the server need to know of a call that came through another node.
#[derive(Serialize, Deserialize)]
pub(crate) struct Errand {
    pub call_id: Option<String>,
    pub user: String,
    name: String,
    only_reads: bool,
}

impl Errand {
    pub fn put(request: &mut Request, target: &Target, cx: &Context) {
        let errand = Self {
            call_id: trunkline_undo::call_id(),
            user: cx.user.name.clone(),
            name: target.name.clone(),
            only_reads: target.only_reads(),
        };
        request.meta.set(ERRAND, Json::of(&errand));
    }

    pub(super) fn take(request: &mut Request) -> Result<Self, RpcError> {
        Ok(request.meta.remove(ERRAND).unwrap_or(Json::NULL).decode()?)
    }

    pub(super) fn target(&self, server: &str) -> Target {
        let annotations = ToolAnnotations { read_only_hint: Some(self.only_reads), ..Default::default() };
        Target { server: server.into(), name: self.name.clone(), annotations, ..Target::default() }
    }
}
