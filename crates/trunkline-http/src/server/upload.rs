//! Reading a request's body, within limits on its time and on all that its user has sent.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use bytes::{Buf, Bytes};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use trunkline_core::User;
use trunkline_proto::RpcError;

use super::{RequestBody, Visit};
use crate::wire::read_body;

/// How long a client may take to send a body.
const UPLOAD_TIME: Duration = Duration::from_secs(120);
/// A body up to this size is not counted, so that a user who is at the limit can still cancel.
const SMALL_BYTES: usize = 64 << 10;

/// The bytes of each user's large requests that are in memory.
#[derive(Clone, Default)]
pub(super) struct Pending(Arc<Mutex<HashMap<String, usize>>>);

/// A body that counts against its user until the last slice of it is dropped.
struct Counted {
    body: Bytes,
    size: usize,
    user: Arc<User>,
    pending: Pending,
}

impl Counted {
    /// A user's only large request always fits.
    fn grow_to(&mut self, size: usize, limit: usize) -> Result<(), RpcError> {
        if size <= self.size.max(SMALL_BYTES) {
            return Ok(());
        }
        let mut by_user = self.pending.0.lock();
        let held = by_user.entry(self.user.name.clone()).or_default();
        let others = *held - self.size;
        if others > 0 && others.saturating_add(size) > limit {
            return Err(RpcError::busy(format_args!(
                "your requests in progress would hold over {limit} bytes (maxPendingBytes): send fewer at once"
            )));
        }
        (*held, self.size) = (others + size, size);
        Ok(())
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        if self.size > 0 {
            let mut by_user = self.pending.0.lock();
            match by_user.get_mut(&self.user.name) {
                Some(held) if *held > self.size => *held -= self.size,
                _ => _ = by_user.remove(&self.user.name),
            }
        }
    }
}

impl Visit<'_> {
    pub(super) async fn upload<B: RequestBody>(&self, body: B) -> Result<Bytes, RpcError> {
        match body.size_hint().upper().is_some_and(|size| size <= SMALL_BYTES as u64) {
            true => unless_slow(pin!(read_body(body, &self.host.limits.message))).await,
            false => unless_slow(pin!(Box::pin(self.read_counting(body)))).await,
        }
    }

    async fn read_counting<B: RequestBody>(&self, body: B) -> Result<Bytes, RpcError> {
        let (limits, most) = (&self.host.limits.message, self.shared.options.max_pending_bytes);
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > limits.max_bytes {
            return Err(limits.too_large());
        }
        let (user, pending) = (self.user.clone(), self.shared.pending.clone());
        let mut counted = Counted { body: Bytes::new(), size: 0, user, pending };
        counted.grow_to(announced, most)?;

        let arrived = AtomicUsize::new(0);
        let body = body.inspect_frame(|frame| {
            _ = arrived.fetch_add(frame.data_ref().map_or(0, Buf::remaining), Relaxed)
        });
        let mut reading = pin!(read_body(body, limits));
        let body = poll_fn(|cx| {
            let progress = reading.as_mut().poll(cx)?;
            counted.grow_to(arrived.load(Relaxed), most)?;
            progress.map(Ok::<_, RpcError>)
        });
        counted.body = body.await?;
        Ok(Bytes::from_owner(counted))
    }
}

/// A small body is there at the second poll, so the clock starts only after that and most requests set no timer.
async fn unless_slow(
    mut upload: Pin<&mut impl Future<Output = Result<Bytes, RpcError>>>,
) -> Result<Bytes, RpcError> {
    let mut is_first_poll = true;
    let prompt = std::future::poll_fn(|cx| match upload.as_mut().poll(cx) {
        Poll::Pending if std::mem::take(&mut is_first_poll) => Poll::Pending,
        outcome => Poll::Ready(outcome),
    });
    if let Poll::Ready(body) = prompt.await {
        return body;
    }
    let slow = |_| {
        RpcError::invalid_request(format_args!("the body took over {UPLOAD_TIME:?} to arrive"))
            .with_status(408)
    };
    Box::pin(tokio::time::timeout(UPLOAD_TIME, upload)).await.map_err(slow)?
}
