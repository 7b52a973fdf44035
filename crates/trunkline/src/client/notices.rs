use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{self, Poll};

use futures_util::Stream;
use tokio::sync::mpsc;
use trunkline_core::{CancellationToken, Context, Service, listen};
use trunkline_proto::types::Filter;
use trunkline_proto::{Notification, RpcError};

/// A reader that falls this far behind is cut off.
const MAX_UNREAD: usize = 4096;

/// A server's change notices, as a [`Stream`]. Dropping it ends the subscription.
pub struct Notices {
    /// What the server agreed to send.
    pub agreed: Filter,
    received: mpsc::Receiver<Notification>,
    cancel: CancellationToken,
    overrun: Arc<AtomicBool>,
}

trunkline_core::opaque_debug!(Notices);

impl Notices {
    pub(super) async fn open(
        service: Arc<dyn Service>,
        filter: &Filter,
        caller: &Context,
    ) -> Result<Self, RpcError> {
        let mut cx = if filter.task_ids.is_empty() { caller.aside() } else { caller.aside().with_tasks() };
        cx.cancel = caller.cancel.child_token();
        let ((sender, received), cancel, overrun) =
            (mpsc::channel(MAX_UNREAD), cx.cancel.clone(), Arc::default());
        let mut notices = Self {
            agreed: Filter::default(),
            received,
            cancel: cancel.clone(),
            overrun: Arc::clone(&overrun),
        };
        let deliver = move |notice| {
            if sender.try_send(notice).is_err() {
                overrun.store(true, Relaxed);
                cancel.cancel();
            }
        };
        notices.agreed = listen(service, filter, cx, deliver).await?.0;
        Ok(notices)
    }

    /// The next notice, or `None` once the subscription has ended.
    pub async fn next(&mut self) -> Option<Notification> {
        self.received.recv().await
    }

    /// Whether the subscription was ended because 4,096 notices were unread, so that later ones are lost.
    pub fn is_overrun(&self) -> bool {
        self.overrun.load(Relaxed)
    }
}

impl Stream for Notices {
    type Item = Notification;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Notification>> {
        self.received.poll_recv(cx)
    }
}

impl Drop for Notices {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
