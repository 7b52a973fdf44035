//! Keeping one copy of a server running: start, watch, restart with backoff, stop.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use trunkline_core::connect::Connection;
use trunkline_core::{Context, listen};
use trunkline_identity::needs_sign_in;
use trunkline_proto::types::Filter;
use trunkline_proto::{Fault, Notification, RpcError, code};

use super::instance::Apart;
use super::{Instance, Kind, Listing, Place, Running, State};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// After a crash, calls wait for a restart that is this near, and fail at once for a later one.
const WORTH_WAITING: Duration = Duration::from_secs(2);
/// A server that has run this long starts its backoff afresh.
const STABLE_TIME: Duration = Duration::from_secs(10);
const PROBE_PATIENCE: Duration = Duration::from_secs(5);
/// How long anything but its tools may hold up a server's start. It is asked for again later.
const SIDE_PATIENCE: Duration = Duration::from_secs(3);
const TICK: Duration = Duration::from_millis(100);

/// A copy, and the task that follows its lists.
type Started = (Arc<Running>, AbortOnDropHandle<()>);

enum Ending {
    NeverStarted(RpcError),
    Crashed(RpcError),
    Idle,
    Restart,
    /// Its home is another node now, or its home has started it anew.
    Moved,
}

impl Instance {
    pub(super) async fn supervise(self: Arc<Self>) {
        let mut backoff = FIRST_BACKOFF;
        while let Some(started) = self.unless_dismissed(self.start_afresh()).await {
            let since = Instant::now();
            let ending = match started {
                Ok((running, _following_lists)) => {
                    let ending = self.unless_dismissed(self.watch(&running)).await;
                    self.stop(running, ending.as_ref()).await;
                    let Some(ending) = ending else { break };
                    ending
                }
                Err(ending) => ending,
            };
            backoff = if since.elapsed() > STABLE_TIME { FIRST_BACKOFF } else { backoff };
            let pause = match ending {
                Ending::Restart | Ending::Moved => continue,
                Ending::Idle if self.apart.is_some() && self.is_stopped() => break,
                Ending::Idle => None,
                Ending::NeverStarted(error) => self.fail(error, true).then_some(backoff),
                Ending::Crashed(error) => self.fail(error, backoff > WORTH_WAITING).then_some(backoff),
            };
            backoff = if pause.is_some() { LONGEST_BACKOFF.min(backoff * 2) } else { FIRST_BACKOFF };
            let next_try = async {
                tokio::select! {
                    () = sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                    () = self.wanted.notified() => {}
                    () = self.restart.notified() => {}
                }
            };
            if self.unless_dismissed(next_try).await.is_none() {
                break;
            }
        }
        self.upstream.forget(&self);
        self.state.send_replace(State::Gone);
    }

    /// Runs `work` until the gateway stops, or the client or the config's entry has gone and no call is left.
    async fn unless_dismissed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let unneeded = async {
            self.upstream.retired.run_until_cancelled(self.client_gone()).await;
            // The first pause is for calls that chose this copy just before.
            sleep(TICK).await;
            while self.calls.load(Relaxed) > 0 {
                sleep(TICK).await;
            }
        };
        tokio::select! {
            biased;
            () = self.upstream.around.stopping.cancelled() => None,
            () = unneeded => None,
            outcome = work => Some(outcome),
        }
    }

    /// A start that a restart overtakes is given up, since it may have read an account that has changed.
    async fn start_afresh(self: &Arc<Self>) -> Result<Started, Ending> {
        loop {
            tokio::select! {
                biased;
                () = self.restart.notified() => {}
                started = self.start() => return started,
            }
        }
    }

    async fn start(self: &Arc<Self>) -> Result<Started, Ending> {
        let (running, credentials) = self.connect().await.map_err(Ending::NeverStarted)?;
        let running = Arc::new(running);
        // Listening comes first, and a change that it hears waits for these locks, so none is missed.
        let mut fresh_until = join_all(self.lists.iter().map(|(_, until)| until.lock())).await;
        let (opening, opened) = oneshot::channel();
        let following =
            AbortOnDropHandle::new(tokio::spawn(self.clone().follow_lists(running.clone(), opening)));
        let _ = timeout(SIDE_PATIENCE, opened).await;
        let fetched = join_all(Kind::ALL.map(async |kind| {
            let patience =
                if kind == Kind::Tools { self.upstream.limits.start_timeout } else { SIDE_PATIENCE };
            self.fetch(&running, kind, patience).await
        }))
        .await;
        let (revision, discovery) = (running.revision.to_string(), running.discovery.clone());
        let mut listing = Listing { revision, discovery, ..Listing::default() };
        for (kind, (items, outcome)) in Kind::ALL.into_iter().zip(fetched) {
            match outcome {
                Err(error) if needs_sign_in(&error) || (kind == Kind::Tools && error.fault.is_some()) => {
                    // A borrowed copy was running, so its home has just lost or restarted it.
                    let has_ended =
                        running.is_borrowed() && matches!(error.fault, Some(Fault::Lost | Fault::NotSent));
                    return Err(if has_ended { Ending::Crashed(error) } else { Ending::NeverStarted(error) });
                }
                outcome => *fresh_until[kind as usize] = Instant::now() + outcome.unwrap_or_default(),
            }
            *listing.items_mut(kind) = items;
        }
        if let Some(credentials) = credentials {
            self.is_personal.fetch_or(!matches!(credentials.bearer().await, Ok(None)), Relaxed);
        }
        self.adopt(listing, !matches!(running.place, Place::Borrowed { is_fresh: false, .. }));
        self.state.send_replace(State::Running(running.clone()));
        if self.upstream.baseline.load().is_some() && !self.lists_the_baseline() {
            self.tell_of_divergence();
        }
        Ok((running, following))
    }

    /// Takes a copy's first lists. Those of a fresh one stand for everybody's, unless they are one user's own.
    fn adopt(&self, listing: Listing, is_fresh: bool) {
        let (upstream, baseline) = (&self.upstream, self.upstream.baseline.load_full());
        let shown = self.listing.load_full().or(baseline.clone()).unwrap_or_default();
        let listing = baseline.clone().filter(|same| **same == listing).unwrap_or_else(|| Arc::new(listing));
        let is_for_anybody =
            is_fresh && !self.is_personal.load(Relaxed) && !self.capabilities.has(&["roots"]);
        let is_new_baseline = is_for_anybody && baseline.as_ref() != Some(&listing);
        self.listing.store(Some(listing.clone()));
        if is_new_baseline {
            upstream.baseline.store(Some(listing.clone()));
            if let Some(Err(error)) = upstream.cache.as_ref().map(|path| listing.write_cache(path)) {
                upstream.warn(format_args!("its catalogue cannot be cached: {error}"));
            }
        }
        upstream.around.lists_changed();
        let mut notices: Vec<_> = Kind::ALL
            .into_iter()
            .filter(|kind| shown.items(*kind) != listing.items(*kind))
            .map(Kind::change_notice)
            .collect();
        notices.dedup();
        let sees_it = |cx: &Context| self.serves(cx) || (is_new_baseline && upstream.existing(cx).is_none());
        notices.into_iter().for_each(|notice| {
            upstream.around.publish(Some(upstream.name()), &Notification::bare(notice), sees_it)
        });
    }

    async fn watch(self: &Arc<Self>, running: &Running) -> Ending {
        let connection = &running.connection;
        tokio::select! {
            biased;
            cause = connection.closed() => match running.is_borrowed() {
                true => Ending::Crashed(RpcError::fault(Fault::Lost, "the node that ran it is gone")),
                false => Ending::Crashed(cause),
            },
            () = running.superseded.cancelled() => Ending::Moved,
            () = self.restart.notified() => Ending::Restart,
            () = self.fall_idle() => Ending::Idle,
            () = self.fall_silent(connection) => Ending::Crashed(RpcError::fault(Fault::Lost, "it has stopped answering")),
            never = self.follow_roots(connection) => never,
        }
    }

    async fn stop(&self, running: Arc<Running>, ending: Option<&Ending>) {
        if matches!(ending, Some(Ending::Crashed(_) | Ending::Moved)) {
            self.state.send_replace(State::Starting);
        }
        running.superseded.cancel();
        match ending {
            // What is left of its process group may take seconds to stop, and the restart need not wait.
            Some(Ending::Crashed(_)) => {
                self.upstream.around.supervisors.spawn(async move { running.connection.close().await });
            }
            // The calls that hold the old connection close it as they finish.
            Some(Ending::Moved) => {}
            // So too when its user has signed in anew.
            Some(Ending::Restart) if self.is_personal.load(Relaxed) => {}
            _ => running.connection.close().await,
        }
    }

    /// Says whether to try again by ourselves. A missing sign-in waits for its user.
    fn fail(&self, error: RpcError, refuse_calls: bool) -> bool {
        let is_users_matter = needs_sign_in(&error);
        let mut error = self.explain(error);
        if is_users_matter {
            self.is_personal.store(true, Relaxed);
        } else {
            error.fault = Some(Fault::NotSent);
            let earlier = self.upstream.last_error.lock().replace(error.message.clone());
            self.upstream.log.add(format!("[trunkline] {error}"));
            if self.upstream.around.setup.eager && earlier.as_ref() != Some(&error.message) {
                tracing::warn!("{error}");
            }
        }
        if refuse_calls || is_users_matter {
            let was_asked_to_sign_in = self.needs_sign_in();
            self.state.send_replace(State::Failed(Arc::new(error), Instant::now()));
            if is_users_matter && !was_asked_to_sign_in {
                self.upstream.around.lists_changed();
            }
        }
        !is_users_matter
    }

    async fn fall_idle(&self) {
        // Nothing tells us when a client without a session has gone, or one on another node.
        let may_be_deserted =
            |apart: &Apart| apart.closed.is_none() || self.upstream.around.setup.fleet.is_some();
        let session_idle = self.upstream.around.config.load().settings.limits.session_idle_seconds;
        let deserted_after = self.apart.as_ref().filter(|apart| may_be_deserted(apart)).map(|_| session_idle);
        let Some(patience) =
            self.upstream.entry.settings.idle_seconds.or(deserted_after).map(Duration::from_secs)
        else {
            return pending().await;
        };
        let mut last_used = Instant::now();
        loop {
            sleep((patience / 10).max(TICK)).await;
            // Decided under the state's lock, which a lease is taken under too.
            let stopped = self.state.send_if_modified(|state| {
                if self.used.swap(false, Relaxed)
                    || self.calls.load(Relaxed) + self.watchers.load(Relaxed) > 0
                {
                    last_used = Instant::now();
                }
                let is_idle = last_used.elapsed() >= patience.max(TICK);
                if is_idle {
                    *state = State::Idle;
                }
                is_idle
            });
            if stopped {
                return;
            }
        }
    }

    /// A timeout may be one slow tool, or a server that hangs. A probe tells them apart.
    async fn fall_silent(&self, connection: &Connection) {
        loop {
            self.suspect.notified().await;
            if !connection
                .is_responsive(PROBE_PATIENCE.min(self.upstream.limits.call_timeout.max(TICK * 10)))
                .await
            {
                return;
            }
        }
    }

    /// Drops `opening` once the first subscription is open, or has failed.
    async fn follow_lists(self: Arc<Self>, running: Arc<Running>, opening: oneshot::Sender<()>) {
        let (is_legacy, offered) = (!running.revision.is_modern(), running.connection.capabilities());
        let announces = Kind::ALL.iter().any(|kind| offered.has(&[kind.capability(), "listChanged"]));
        if !is_legacy && !announces && !running.is_borrowed() {
            return;
        }
        let (mut opening, mut pause) = (Some(opening), FIRST_BACKOFF);
        let mut has_warned = false;
        loop {
            let cx = Context::new(self.user.clone());
            let (_stop_listening, instance, refreshed) =
                (cx.cancel.clone().drop_guard(), self.clone(), running.clone());
            let filter = Filter { unrelated: is_legacy, ..Filter::lists() };
            let deliver = move |notice| instance.notified(&notice, &refreshed);
            let listened = listen(running.clone(), &filter, cx, deliver).await;
            let is_again = opening.take().is_none();
            match listened {
                Ok((_, listening)) => {
                    // Changes may have passed unheard while the last stream was down.
                    if is_again {
                        Kind::ALL.into_iter().for_each(|kind| self.mark_changed(kind, &running));
                    }
                    (pause, has_warned) = (FIRST_BACKOFF, false);
                    if matches!(listening.await, Ok(Ok(_))) && running.is_borrowed() {
                        return running.superseded.cancel();
                    }
                }
                Err(error) if error.code == code::METHOD_NOT_FOUND => return,
                Err(_) if has_warned || running.connection.is_closed() => {}
                Err(error) => {
                    has_warned = true;
                    self.upstream
                        .warn(format_args!("its change notices are interrupted: {}", self.explain(error)));
                }
            }
            pause = LONGEST_BACKOFF.min(pause * 4);
            sleep(pause).await;
        }
    }

    fn notified(self: &Arc<Self>, notice: &Notification, running: &Arc<Running>) {
        let changed: Vec<_> =
            Kind::ALL.into_iter().filter(|kind| kind.change_notice() == notice.method).collect();
        if changed.is_empty() {
            self.tell_callers(notice);
        }
        changed.into_iter().for_each(|kind| self.mark_changed(kind, running));
    }

    /// A flood of notices costs one fetch at a time, and one more after it.
    fn mark_changed(self: &Arc<Self>, kind: Kind, running: &Arc<Running>) {
        if !self.lists[kind as usize].0.swap(true, Relaxed) {
            let (instance, running) = (self.clone(), running.clone());
            tokio::spawn(async move { instance.refresh(&running, kind).await });
        }
    }

    async fn follow_roots(&self, connection: &Connection) -> Ending {
        let Some(client) = &self.client else { return pending().await };
        loop {
            client.roots_changed.notified().await;
            connection.roots_changed().await;
        }
    }
}
