//! Clients that call without pause, and their ledger.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use trunkline::CancellationToken;

use super::caller::{Astray, Caller};
use super::cluster::{Entrance, SERVERS};

/// A call that takes longer hangs. No fault lasts a quarter as long.
const HANG_TIME: Duration = Duration::from_secs(60);

/// What the clients saw.
#[derive(Default)]
pub struct Tally {
    /// The tags of the calls that succeeded.
    pub succeeded: Vec<String>,
    /// How many failed, by era and words.
    pub failed: BTreeMap<String, u64>,
    pub astray: Vec<String>,
    pub hung: Vec<String>,
    pub sessions_lost: u64,
    pub slowest: Duration,
}

pub struct Load {
    pub tally: Arc<Mutex<Tally>>,
    stop: CancellationToken,
    callers: JoinSet<()>,
}

/// Any server, and mostly the quick tools.
pub fn mixed(random: &mut Rng) -> (&'static str, &'static str) {
    let tool = match random.u8(..100) {
        0..4 => "confirm",
        4..6 => "linger",
        6..30 => "peek",
        _ => "charge",
    };
    match (SERVERS[random.usize(..SERVERS.len())], tool) {
        // A legacy child that several clients share may not ask, since nobody can tell whom.
        ("oldchild", "confirm") => ("own", tool),
        call => call,
    }
}

/// Makes one call, and enters how it went. Says whether it succeeded.
pub async fn call(caller: &mut Caller, (server, tool): (&str, &str), tally: &Mutex<Tally>) -> bool {
    let (tag, started) = (caller.new_tag(tool), Instant::now());
    let outcome = tokio::time::timeout(HANG_TIME, caller.call(&format!("{server}__{tool}"), &tag)).await;
    let (mut tally, has_succeeded) = (tally.lock(), matches!(outcome, Ok(Ok(()))));
    tally.slowest = tally.slowest.max(started.elapsed());
    tally.sessions_lost += std::mem::take(&mut caller.sessions_lost);
    let era = if caller.is_legacy { "legacy" } else { "modern" };
    match outcome {
        Ok(Ok(())) => tally.succeeded.push(tag),
        Ok(Err(error)) if error.is::<Astray>() => tally.astray.push(error.to_string()),
        Ok(Err(error)) => *tally.failed.entry(format!("{era}: {error}")).or_default() += 1,
        Err(_) => tally.hung.push(format!("{tag}, {era}, to {server}")),
    }
    has_succeeded
}

impl Load {
    pub fn new() -> Self {
        Self { tally: Arc::default(), stop: CancellationToken::new(), callers: JoinSet::new() }
    }

    /// Half of the callers are legacy.
    pub fn mixed(entrance: &Arc<Entrance>, callers: usize, seed: u64) -> Self {
        let (mut load, mut random) = (Self::new(), Rng::with_seed(seed));
        for number in 0..callers {
            let mut random = random.fork();
            load.add(Caller::new(entrance, number, number % 2 == 1), move || mixed(&mut random));
        }
        load
    }

    pub fn add(
        &mut self,
        mut caller: Caller,
        mut next: impl FnMut() -> (&'static str, &'static str) + Send + 'static,
    ) {
        let (tally, stop) = (self.tally.clone(), self.stop.clone());
        self.callers.spawn(async move {
            while !stop.is_cancelled() {
                if !call(&mut caller, next(), &tally).await {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        });
    }

    pub fn successes(&self) -> u64 {
        self.tally.lock().succeeded.len() as u64
    }

    /// Lets the calls in progress end.
    pub fn finish(self) -> Tally {
        self.stop.cancel();
        tokio::runtime::Handle::current().block_on(self.callers.join_all());
        std::mem::take(&mut self.tally.lock())
    }
}

impl Tally {
    pub fn failures(&self) -> u64 {
        self.failed.values().sum()
    }

    pub fn print(&self) {
        let (succeeded, failed) = (self.succeeded.len(), self.failures());
        println!(
            "{succeeded} calls succeeded, and {failed} got an error. The slowest took {:.1?}.",
            self.slowest
        );
        let mut commonest: Vec<_> = self.failed.iter().collect();
        commonest.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        commonest.iter().take(30).for_each(|(why, count)| println!("{count:>8}  {why}"));
        println!("{} legacy sessions were lost.", self.sessions_lost);
    }
}
