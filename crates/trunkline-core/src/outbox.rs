//! The two halves of a newline-delimited byte stream.

use std::io;
use std::task::Poll;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use trunkline_proto::lines::Lines;
use trunkline_proto::{Message, MessageLimits, Output, Pieces, Unreadable};

use crate::CancellationToken;
use crate::sync::Mutex;

/// Above this, senders that can wait do.
const COMFORTABLE_BYTES: usize = 1 << 20;
/// A larger buffer is given back once written.
const KEPT_BYTES: usize = 64 << 10;

/// Lines waiting to be written. All that are ready go out in one system call.
pub(crate) struct Outbox {
    queued: Mutex<Pieces>,
    limit: usize,
    filled: Notify,
    emptied: Notify,
    /// Nothing more is taken. What is queued is still written.
    pub closed: CancellationToken,
}

impl Outbox {
    pub fn new(limit: usize) -> Self {
        let (filled, emptied) = (Notify::new(), Notify::new());
        Self { queued: Mutex::default(), limit, filled, emptied, closed: CancellationToken::new() }
    }

    /// Queues a message, unless the outbox is closed or full.
    pub fn push(&self, message: &Message) -> bool {
        self.push_line(|line| message.write(line))
    }

    pub fn push_line(&self, write: impl FnOnce(&mut Pieces)) -> bool {
        let mut queued = self.queued.lock();
        if queued.len() > self.limit || self.closed.is_cancelled() {
            return false;
        }
        if queued.is_empty() {
            self.filled.notify_one();
        }
        write(&mut queued);
        queued.end().push(b'\n');
        true
    }

    /// Waits until the writer has caught up.
    pub async fn ready(&self) {
        let crowded = || self.queued.lock().len() > COMFORTABLE_BYTES.min(self.limit);
        while crowded() {
            let emptied = self.emptied.notified();
            if crowded() && self.closed.run_until_cancelled(emptied).await.is_none() {
                return;
            }
        }
    }

    /// Writes until the outbox is closed and empty, or the writer fails.
    pub async fn write_to(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        let _close_on_exit = self.closed.clone().drop_guard();
        let mut closed = std::pin::pin!(self.closed.cancelled());
        let mut batch = Pieces::default();
        loop {
            let open =
                tokio::select! { biased; () = self.filled.notified() => true, () = &mut closed => false };
            let_ready_tasks_run().await;
            std::mem::swap(&mut batch, &mut self.queued.lock());
            self.emptied.notify_waiters();
            while let Some(piece) = batch.next_before_end() {
                writer.write_all(&piece).await?;
            }
            let end = batch.end();
            writer.write_all(end).await?;
            writer.flush().await?;
            if !open {
                return writer.shutdown().await;
            }
            end.clear();
            if end.capacity() > KEPT_BYTES {
                *end = Vec::new();
            }
        }
    }
}

/// Goes to the back of the run queue. Tokio's own `yield_now` also polls the system, which costs a call.
pub async fn let_ready_tasks_run() {
    let mut yielded = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Gives each line to `take`, which must not wait, until the stream ends.
pub(crate) async fn read_lines(
    mut reader: impl AsyncRead + Unpin,
    limits: MessageLimits,
    mut take: impl FnMut(Result<bytes::Bytes, Unreadable>),
) -> io::Result<()> {
    let mut lines = Lines::new(limits);
    loop {
        let ended = reader.read_buf(lines.buffer()).await? == 0;
        if ended {
            lines.finish();
        }
        let mut taken = 0usize;
        while let Some(line) = lines.next_line() {
            take(line);
            taken += 1;
            // A burst from a file or a fast peer must not outrun the handlers and hit the limit on calls.
            if taken.is_multiple_of(128) {
                tokio::task::yield_now().await;
            }
        }
        if ended {
            return Ok(());
        }
        if taken > 32 {
            let_ready_tasks_run().await;
        }
    }
}
