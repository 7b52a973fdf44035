//! Change notices: who listens, and for what.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tokio::sync::oneshot;
use trunkline_proto::types::{Filter, Level};
use trunkline_proto::{Json, Method, Notification, Object, Request, RpcError};

use crate::sync::Mutex;
use crate::{Context, Service, Sink};

const MAX_WATCHED: usize = 4096;

/// The open `subscriptions/listen` calls of one service.
#[derive(Default)]
pub struct Hub(Mutex<Listeners>);

crate::opaque_debug!(Hub);

#[derive(Default)]
struct Listeners {
    last_id: u64,
    by_id: FxHashMap<u64, (Filter, Context)>,
}

/// A place in a [`Hub`], given up when dropped.
pub struct Listening<'a>(&'a Hub, u64);

crate::opaque_debug!(Listening<'a>);

impl Hub {
    /// Acknowledges a listener, and from then on sends it the notices that `filter` admits.
    pub fn join(&self, filter: Filter, cx: &Context) -> Listening<'_> {
        let mut listeners = self.0.lock();
        cx.notify(Request::new(Method::Acknowledged, Object::new().with("notifications", Json::of(&filter))));
        listeners.last_id += 1;
        let id = listeners.last_id;
        listeners.by_id.insert(id, (filter, cx.clone()));
        Listening(self, id)
    }

    /// Tells every listener that wants it.
    pub fn publish(&self, notice: &Notification) {
        self.publish_to(notice, |_| true);
    }

    /// Tells every listener that wants it and is `entitled` to it.
    pub fn publish_to(&self, notice: &Notification, entitled: impl Fn(&Context) -> bool) {
        let listeners = self.0.lock();
        let wanting = listeners.by_id.values().filter(|(filter, cx)| filter.admits(notice) && entitled(cx));
        let sinks: Vec<_> = wanting.filter_map(|(_, cx)| cx.sink.clone()).collect();
        drop(listeners);
        sinks.iter().for_each(|sink| sink.notify(notice.clone()));
    }
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.0.lock().by_id.remove(&self.1);
    }
}

/// What a `subscriptions/listen` request asks for.
pub fn wanted_notices(request: &Request, cx: &Context) -> Result<Filter, RpcError> {
    let missing = || RpcError::invalid_params("subscriptions/listen needs the parameter `notifications`");
    let filter: Filter = request.params.get("notifications").ok_or_else(missing)?.decode()?;
    if filter.resource_subscriptions.len() + filter.task_ids.len() > MAX_WATCHED {
        return Err(RpcError::invalid_params(format_args!(
            "one listener may watch {MAX_WATCHED} resources and tasks"
        )));
    }
    if !filter.task_ids.is_empty() && !cx.capabilities.has_tasks() {
        return Err(RpcError::missing_capability(&["extensions", trunkline_proto::keys::TASKS]));
    }
    Ok(filter)
}

/// Listens to `service` in the background until `cx` is cancelled, and waits for it to acknowledge.
///
/// Gives what the service agreed to send, and the task, which ends when the service stops sending.
pub async fn listen(
    service: Arc<dyn Service>,
    filter: &Filter,
    mut cx: Context,
    deliver: impl Sink + 'static,
) -> Result<(Filter, tokio::task::JoinHandle<trunkline_proto::Reply>), RpcError> {
    let (acknowledge, acknowledged) = oneshot::channel();
    let acknowledge = Mutex::new(Some(acknowledge));
    cx.log_level = filter.unrelated.then_some(Level::Debug);
    cx.sink = Some(Arc::new(move |notice: Notification| match notice.method {
        Method::Acknowledged => {
            let agreed = notice.params.get("notifications").and_then(|filter| filter.decode().ok());
            acknowledge.lock().take().map(|sender| sender.send(agreed.unwrap_or_default()));
        }
        _ => deliver.notify(notice),
    }));
    let request = Request::new(Method::Listen, Object::new().with("notifications", Json::of(filter)));
    let task = tokio::spawn(async move { service.call(request, cx).await });
    match acknowledged.await {
        Ok(agreed) => Ok((agreed, task)),
        Err(_) => Err(task.await.ok().and_then(Result::err).unwrap_or_else(|| {
            RpcError::internal("the server ended the subscription without acknowledging it")
        })),
    }
}
