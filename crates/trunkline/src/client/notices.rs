use std::sync::Arc;

use tokio::sync::mpsc;
use trunkline_core::{CancellationToken, Context, Service, listen};
use trunkline_proto::types::Filter;
use trunkline_proto::{Notification, RpcError};

/// A reader that falls this far behind is cut off.
const MAX_UNREAD: usize = 4096;

/// A server's change notices. Dropping it ends the subscription.
pub struct Notices {
    /// What the server agreed to send.
    pub agreed: Filter,
    received: mpsc::Receiver<Notification>,
    cancel: CancellationToken,
}

impl Notices {
    pub(super) async fn open(
        service: Arc<dyn Service>,
        filter: &Filter,
        caller: &Context,
    ) -> Result<Self, RpcError> {
        let mut cx = if filter.task_ids.is_empty() { caller.aside() } else { caller.aside().with_tasks() };
        cx.cancel = caller.cancel.child_token();
        let ((sender, received), overflow) = (mpsc::channel(MAX_UNREAD), cx.cancel.clone());
        let mut notices = Self { agreed: Filter::default(), received, cancel: cx.cancel.clone() };
        let deliver = move |notice| sender.try_send(notice).unwrap_or_else(|_| overflow.cancel());
        notices.agreed = listen(service, filter, cx, deliver).await?.0;
        Ok(notices)
    }

    /// The next notice, or `None` once the subscription has ended.
    pub async fn next(&mut self) -> Option<Notification> {
        self.received.recv().await
    }
}

impl Drop for Notices {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
