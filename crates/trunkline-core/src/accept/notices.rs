//! A legacy client's change notices, as `subscriptions/listen` calls made on its behalf.

use std::sync::Arc;

use trunkline_proto::types::Filter;
use trunkline_proto::{Message, Method, Notification, Object, Reply, RpcError, code};

use super::{Session, wants_log};
use crate::{Context, Sink, listen};

impl Session {
    /// Starts passing on list changes. A session that never opens a stream costs no listener.
    pub fn follow_lists(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.handshake.is_none() || std::mem::replace(&mut state.follows_lists, true) {
            return;
        }
        let mut cx = self.context(&state, self.user.clone(), true);
        cx.cancel = self.link.closed.child_token();
        let (service, sink) = (self.host.service.clone(), self.notice_sink());
        tokio::spawn(async move {
            listen(service, &Filter { unrelated: true, ..Filter::lists() }, cx, sink).await
        });
    }

    pub(super) async fn subscribe(self: &Arc<Self>, uri: &str, call: &Context) -> Reply {
        let mut cx = call.aside();
        cx.cancel = self.link.closed.child_token();
        {
            let (mut state, limit) = (self.state.lock(), self.host.limits.max_calls);
            if state.subscriptions.contains_key(uri) {
                return Ok(Object::new());
            }
            if state.subscriptions.len() >= limit {
                return Err(RpcError::busy(format_args!(
                    "the session has {limit} subscriptions already (maxCalls)"
                )));
            }
            state.subscriptions.insert(uri.to_owned(), cx.cancel.clone());
        }
        let filter = Filter::resources([uri]);
        let listening = listen(self.host.service.clone(), &filter, cx, self.notice_sink());
        let error = match call.cancel.run_until_cancelled(listening).await {
            Some(Ok((agreed, _))) if !agreed.resource_subscriptions.is_empty() => return Ok(Object::new()),
            Some(Ok(_)) => RpcError::new(code::INVALID_PARAMS, format_args!("{uri} cannot be subscribed to")),
            Some(Err(error)) => error,
            None => RpcError::cancelled(),
        };
        self.unsubscribe(uri);
        Err(error)
    }

    pub(super) fn unsubscribe(&self, uri: &str) -> Object {
        if let Some(subscription) = self.state.lock().subscriptions.remove(uri) {
            subscription.cancel();
        }
        Object::new()
    }

    pub(super) fn notice_sink(self: &Arc<Self>) -> impl Sink + use<> {
        let session = Arc::downgrade(self);
        move |notice: Notification| {
            let Some(session) = session.upgrade() else { return };
            if notice.method != Method::Log || wants_log(Some(session.state.lock().log_level), &notice) {
                session.standalone.send(&Message::Notification(notice));
            }
        }
    }
}
