use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::timeout;
use trunkline_proto::{Message, Output, scan};

use super::{Host, Outlet, Session};
use crate::outbox::{Outbox, read_lines};
use crate::{BoxFuture, CancellationToken, User};

/// How long calls may go on after the input has ended, as when a script pipes requests in.
const FINISH_TIME: Duration = Duration::from_secs(10);
/// How long they then have to notice that they are cancelled.
const CANCEL_TIME: Duration = Duration::from_secs(2);

impl Outbox {
    fn cut_off_unless(&self, was_queued: bool) {
        if !was_queued && !self.closed.is_cancelled() {
            tracing::warn!("the client is not reading, and is cut off (maxQueueBytes)");
            self.closed.cancel();
        }
    }
}

impl Outlet for Outbox {
    fn send(&self, message: &Message) {
        self.cut_off_unless(self.push(message));
    }

    fn send_with(&self, write: &dyn Fn(&mut Vec<u8>)) {
        self.cut_off_unless(self.push_line(|line| write(line.end())));
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        Box::pin(Outbox::ready(self))
    }
}

/// Serves one client, of either era, on a pair of byte streams, until its input ends or `stop` fires.
pub async fn serve_stream(
    host: Arc<Host>,
    user: Arc<User>,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin + Send + 'static,
    stop: &CancellationToken,
) -> io::Result<()> {
    let limits = host.limits;
    let outbox = Arc::new(Outbox::new(limits.max_queue_bytes));
    let session = Session::new(host, user.clone(), outbox.clone());
    let mut writing = tokio::spawn({
        let outbox = outbox.clone();
        async move { outbox.write_to(writer).await }
    });
    // Each call holds a sender, so the channel closes when the last has finished.
    let (running, mut all_done) = mpsc::channel::<()>(1);
    let reading = read_lines(reader, limits.message, |line| {
        if let Some(work) = session.receive_shared(line.and_then(|line| scan(&line, &limits.message)), &user)
        {
            let running = running.clone();
            tokio::spawn(async move {
                work.await;
                drop(running);
            });
        }
    });
    let outcome = tokio::select! {
        biased;
        outcome = reading => outcome,
        () = outbox.closed.cancelled() => Ok(()),
        () = stop.cancelled() => Ok(()),
    };
    drop(running);
    session.wind_down();
    let _ = timeout(FINISH_TIME, outbox.closed.run_until_cancelled(all_done.recv())).await;
    session.close();
    let _ = timeout(CANCEL_TIME, all_done.recv()).await;
    outbox.closed.cancel();
    let _ = timeout(FINISH_TIME, &mut writing).await;
    writing.abort();
    outcome
}
