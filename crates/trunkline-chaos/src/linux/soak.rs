//! Many open streams, and clients that come and go, for a long time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::caller::Caller;
use super::cluster::{Cluster, Entrance};
use super::ledgers;
use super::load::{self, Tally};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(10);
const VISIT_INTERVAL: Duration = Duration::from_millis(50);
/// What is measured, and by how much its mean may rise to the last quarter, from the second or the third.
const MEASURES: [(&str, f64); 3] = [("MiB", 1.05), ("descriptors", 1.02), ("processes", 1.25)];

#[derive(Default)]
struct Counts {
    open: AtomicUsize,
    opened: AtomicUsize,
    notices: AtomicUsize,
    /// Streams that failed to open, or that ended before their client left.
    broken: AtomicUsize,
}

pub fn run(cluster: Cluster, seed: u64, length: Duration, streams: usize, life: Duration) -> Result<()> {
    let (counts, tally) = (Arc::<Counts>::default(), Arc::<Mutex<Tally>>::default());
    let (mut clients, mut random) = (JoinSet::new(), Rng::with_seed(seed));
    // A tenth more than are wanted, since some are always being replaced, and on a busy machine many.
    for _ in 0..streams + streams / 10 + 1 {
        clients.spawn(keep_listening(cluster.entrance.clone(), counts.clone(), life, random.fork()));
        std::thread::sleep(Duration::from_millis(3));
    }
    clients.spawn(keep_visiting(cluster.entrance.clone(), tally.clone(), random));
    let (started, mut samples, mut fewest) = (Instant::now(), Vec::new(), usize::MAX);
    println!("seconds  streams  {}", MEASURES.map(|(name, _)| name).join("  "));
    while started.elapsed() < length {
        std::thread::sleep(SAMPLE_INTERVAL);
        let (nodes, open) = (cluster.nodes.iter().map(|node| node.process()), counts.open.load(Relaxed));
        let sample: [f64; 3] = [
            nodes.clone().map(|node| node.resident_mib()).sum(),
            nodes.clone().map(|node| node.descriptors() as f64).sum(),
            nodes.map(|node| node.children().len() as f64 + 1.0).sum(),
        ];
        println!("{:>7} {open:>8} {sample:.0?}", started.elapsed().as_secs());
        samples.push(sample);
        fewest = fewest.min(open);
    }
    let [opened, notices, broken] =
        [&counts.opened, &counts.notices, &counts.broken].map(|count| count.load(Relaxed));
    drop(clients);
    println!(
        "{opened} streams were opened, {broken} broke, and at least {fewest} were open. They got {notices} notices."
    );
    let tally = std::mem::take(&mut *tally.lock());
    tally.print();
    ledgers::compare(cluster, &tally)?;

    let mut is_flat = true;
    for (column, (name, allowed)) in MEASURES.into_iter().enumerate() {
        let mean =
            |part: &[[f64; 3]]| part.iter().map(|sample| sample[column]).sum::<f64>() / part.len() as f64;
        let quarters =
            [0, 1, 2, 3].map(|n| mean(&samples[n * samples.len() / 4..(n + 1) * samples.len() / 4]));
        println!("{name} of the three nodes, by quarter: {quarters:.1?}");
        is_flat &= quarters[3] <= quarters[1].min(quarters[2]) * allowed;
    }
    ensure!(is_flat, "something keeps growing");
    ensure!(fewest >= streams && broken == 0 && tally.failures() == 0, "not all streams and calls held");
    Ok(())
}

async fn keep_listening(entrance: Arc<Entrance>, counts: Arc<Counts>, mean_life: Duration, mut random: Rng) {
    loop {
        let mut caller = Caller::new(&entrance, random.usize(..), random.bool());
        let life = mean_life.mul_f64(2.0 * random.f64());
        let has_held = match caller.listen(random.u8(..10) == 0).await {
            Ok(mut stream) => {
                counts.opened.fetch_add(1, Relaxed);
                counts.open.fetch_add(1, Relaxed);
                let reading = async {
                    while let Ok(Some(_)) = stream.next().await {
                        counts.notices.fetch_add(1, Relaxed);
                    }
                };
                let has_held = timeout(life, reading).await.is_err();
                counts.open.fetch_sub(1, Relaxed);
                has_held
            }
            Err(_) => false,
        };
        if !has_held {
            counts.broken.fetch_add(1, Relaxed);
            sleep(Duration::from_secs(1)).await;
        }
        leave(caller, &mut random).await;
    }
}

/// Each visitor makes a few calls. One in fifty starts a server of its own, which must go with its session.
async fn keep_visiting(entrance: Arc<Entrance>, tally: Arc<Mutex<Tally>>, mut random: Rng) {
    let mut visitors = JoinSet::new();
    for number in 0_usize.. {
        let (mut caller, tally, mut random) =
            (Caller::new(&entrance, number, number % 2 == 0), tally.clone(), random.fork());
        visitors.spawn(async move {
            for _ in 0..5 {
                load::call(&mut caller, load::mixed(&mut random), &tally).await;
            }
            if number % 50 == 0 {
                load::call(&mut caller, ("own", "charge"), &tally).await;
            } else {
                leave(caller, &mut random).await;
            }
        });
        while visitors.try_join_next().is_some() {}
        sleep(VISIT_INTERVAL).await;
    }
}

/// Half of the clients never say goodbye.
async fn leave(mut caller: Caller, random: &mut Rng) {
    if random.bool() {
        let _ = caller.end_session().await;
    }
}
