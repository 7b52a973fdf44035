use std::sync::Arc;

use tokio::sync::{Notify, oneshot};
use trunkline_proto::{Fault, Json, Notification, Object, Reply, Request, RpcError};

use crate::sync::Mutex;
use crate::{Answerer, BoxFuture, CancellationToken, Sink, random_id};

/// Holds a server's questions until a caller comes by with answers.
#[derive(Default)]
pub struct Desk {
    open: Mutex<Vec<(String, Json, oneshot::Sender<Object>)>>,
    asked: Notify,
    /// Nobody will come by any more.
    closed: CancellationToken,
    /// The sink of the round in progress.
    sink: Mutex<Option<Arc<dyn Sink>>>,
}

crate::opaque_debug!(Desk);

impl Desk {
    /// Waits until a question has come since the last such wait.
    pub async fn asked(&self) {
        self.asked.notified().await;
    }

    pub(crate) fn relay_to(&self, sink: Option<Arc<dyn Sink>>) {
        *self.sink.lock() = sink;
    }

    pub(crate) fn close(&self) {
        self.closed.cancel();
    }

    /// The questions that the server still waits on.
    pub fn questions(&self) -> Object {
        let mut open = self.open.lock();
        open.retain(|(_, _, waiter)| !waiter.is_closed());
        open.iter().map(|(key, question, _)| (key.clone(), question.clone())).collect()
    }

    /// Hands the `inputResponses` of `request` to those who asked. Other keys are ignored.
    pub fn take_answers(&self, request: &Request) -> Result<(), RpcError> {
        let answers = request.params.get_object("inputResponses");
        for (key, answer) in answers.iter() {
            let mut open = self.open.lock();
            let Some(index) = open.iter().position(|(asked, ..)| asked == key) else { continue };
            let not_an_answer =
                || RpcError::invalid_params(format_args!("the answer to `{key}` is not an object"));
            let answer = answer.to_object().ok_or_else(not_an_answer)?;
            let _ = open.remove(index).2.send(answer);
        }
        Ok(())
    }
}

impl Answerer for Desk {
    fn answer(&self, mut question: Request) -> BoxFuture<'_, Reply> {
        question.params.remove("elicitationId");
        let (sender, answer) = oneshot::channel();
        self.open.lock().push((random_id(), question.to_json(), sender));
        self.asked.notify_one();
        Box::pin(async {
            let gone = || RpcError::fault(Fault::Lost, "the client did not come back with an answer");
            tokio::select! {
                biased;
                answer = answer => answer.map_err(|_| gone()),
                () = self.closed.cancelled() => Err(gone()),
            }
        })
    }
}

impl Sink for Desk {
    fn notify(&self, notification: Notification) {
        let sink = self.sink.lock().clone();
        sink.into_iter().for_each(|sink| sink.notify(notification.clone()));
    }
}
