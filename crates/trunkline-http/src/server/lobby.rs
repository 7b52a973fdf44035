//! The connections that have shown no token yet. Anybody can open them, so there are only so many.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};

/// How long a connection keeps its place, however many others come. A burst of honest clients only waits.
const GRACE_TIME: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_millis(5);

/// Whether a connection has shown a good token. Its requests carry this as an extension until it has.
#[derive(Clone, Default)]
pub(super) struct Pass(Arc<AtomicBool>);

impl Pass {
    pub fn lend_to<B>(&self, request: &mut http::Request<B>) {
        if !self.is_stamped() {
            request.extensions_mut().insert(self.clone());
        }
    }

    pub fn is_stamped(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn stamp(&self) {
        self.0.store(true, Relaxed);
    }
}

pub(super) struct Lobby {
    places: usize,
    by_arrival: VecDeque<(Instant, Pass, AbortHandle)>,
}

impl Lobby {
    pub fn new(places: usize) -> Self {
        Self { places: places.max(1), by_arrival: VecDeque::new() }
    }

    pub fn add(&mut self, pass: Pass, connection: AbortHandle) {
        self.by_arrival.push_back((Instant::now(), pass, connection));
    }

    /// Closes the oldest if there are too many. Turning the newest away would let strangers lock everybody out.
    pub async fn make_room(&mut self) {
        while self.by_arrival.len() > self.places {
            self.by_arrival.retain(|(_, pass, connection)| !pass.is_stamped() && !connection.is_finished());
            if self.by_arrival.len() <= self.places {
                return;
            }
            match self.by_arrival.pop_front_if(|(arrival, ..)| arrival.elapsed() >= GRACE_TIME) {
                Some((.., oldest)) => oldest.abort(),
                None => sleep(LOOK_AGAIN).await,
            }
        }
    }
}
