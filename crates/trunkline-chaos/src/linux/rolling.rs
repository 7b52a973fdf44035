//! A rolling restart under load.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::Signal;

use super::cluster::Cluster;
use super::ledgers;
use super::load::Load;

/// nginx passes a node over for up to 2 s after it has failed to reach it.
const SETTLING_TIME: Duration = Duration::from_millis(2500);

pub fn run(mut cluster: Cluster, callers: usize, seed: u64, rounds: usize) -> Result<()> {
    let (load, mut slowest) = (Load::mixed(&cluster.entrance, callers, seed), Duration::ZERO);
    for node in (0..cluster.nodes.len()).cycle().take(rounds * cluster.nodes.len()) {
        sleep(SETTLING_TIME);
        let told = Instant::now();
        cluster.end_node(node, Signal::TERM)?;
        slowest = slowest.max(told.elapsed());
        cluster.start_node(node)?;
    }
    sleep(SETTLING_TIME);
    let tally = load.finish();
    println!("Each node was restarted {rounds} times. The slowest drain took {slowest:.1?}.");
    tally.print();
    // A refused connection costs no call, since nginx tries the next node.
    let log = std::fs::read_to_string(cluster.site.folder.path().join("nginx.log"))?;
    log.lines()
        .filter(|line| !line.contains("Connection refused"))
        .for_each(|line| println!("nginx: {line}"));
    ledgers::compare(cluster, &tally)?;
    ensure!(
        !tally.succeeded.is_empty() && tally.failures() + tally.sessions_lost == 0,
        "the restart was felt"
    );
    Ok(())
}
