//! Load with faults. Each kind comes once in every round, in a seeded order. A paused child or a bad client
//! stays through the next faults.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use fastrand::Rng;
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::caller::Caller;
use super::cluster::{Cluster, SERVERS};
use super::ledgers;
use super::load::Load;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    KillNode,
    PauseNode,
    DrainNode,
    RestartDatabase,
    CrashDatabase,
    KillChild,
    PauseChild,
    CutServerConnections,
    CutDatabaseConnections,
    CutNodeConnections,
    CutRequest,
    CutResponse,
    SlowReader,
    NeverReader,
}

use Fault::*;

/// How long the fleet has to serve again after a fault.
const RECOVERY_TIME: Duration = Duration::from_secs(120);

pub fn run(
    mut cluster: Cluster,
    callers: usize,
    seed: u64,
    calls: u64,
    faults: usize,
    only: &[Fault],
) -> Result<()> {
    let (load, mut random, started) =
        (Load::mixed(&cluster.entrance, callers, seed), Rng::with_seed(seed), Instant::now());
    let (mut injected, mut to_come) = (BTreeMap::<Fault, usize>::new(), Vec::new());
    // The faults are spread over the calls, so that most of them meet a fleet at full speed.
    let calls_between = (calls / faults.max(1) as u64 / 2).clamp(1, 5000);
    while load.successes() < calls || injected.values().sum::<usize>() < faults {
        let (due, waiting) = (load.successes() + calls_between, Instant::now());
        while load.successes() < due {
            sleep(Duration::from_millis(50));
            ensure!(
                waiting.elapsed() < RECOVERY_TIME,
                "service has not returned: {:?}",
                load.finish().failed
            );
        }
        if to_come.is_empty() {
            to_come = if only.is_empty() { Fault::value_variants() } else { only }.into();
            random.shuffle(&mut to_come);
        }
        let fault = to_come.remove(0);
        eprintln!("{:>7.1?} {:>8} calls  {fault:?}", started.elapsed(), load.successes());
        inject(fault, &mut cluster, &mut random)?;
        *injected.entry(fault).or_default() += 1;
    }
    let tally = load.finish();
    println!("{} faults in {:.0?}: {injected:?}", injected.values().sum::<usize>(), started.elapsed());
    tally.print();
    ledgers::compare(cluster, &tally)
}

fn inject(fault: Fault, cluster: &mut Cluster, random: &mut Rng) -> Result<()> {
    let (node, child) = (random.usize(..cluster.nodes.len()), random.choice(cluster.children()));
    let mut up_to = |seconds: u64| Duration::from_millis(random.u64(..seconds * 1000));
    match fault {
        KillNode | DrainNode => {
            cluster.end_node(node, if fault == KillNode { Signal::KILL } else { Signal::TERM })?;
            sleep(up_to(2));
            cluster.start_node(node)?;
        }
        // Some pauses are long enough for the others to give the node up, and some are not.
        PauseNode => {
            cluster.nodes[node].process().signal(Signal::STOP);
            sleep(up_to(12));
            cluster.nodes[node].process().signal(Signal::CONT);
        }
        RestartDatabase | CrashDatabase => {
            if fault == CrashDatabase {
                cluster.database.kill()
            } else {
                cluster.database.stop()
            }
            sleep(up_to(4));
            cluster.database.start_again();
        }
        KillChild => child.into_iter().for_each(|child| child.signal(Signal::KILL)),
        PauseChild => {
            let pause = up_to(15);
            // By descriptor, since its node may end it meanwhile and its id go to another process.
            let child = child.and_then(|child| child.hold());
            child.iter().for_each(|child| _ = rustix::process::pidfd_send_signal(child, Signal::STOP));
            tokio::spawn(async move {
                tokio::time::sleep(pause).await;
                child.iter().for_each(|child| _ = rustix::process::pidfd_send_signal(child, Signal::CONT));
            });
        }
        CutServerConnections => cluster.cutters[0].cut(),
        CutDatabaseConnections => cluster.cutters[1].cut(),
        CutNodeConnections => cluster.cutters[2].cut(),
        CutRequest | CutResponse | SlowReader | NeverReader => {
            // nginx would hold back half a request, so some go straight to a node.
            for address in [cluster.entrance.address.clone(), cluster.nodes[node].address()] {
                let caller = Caller::new(&cluster.entrance, random.usize(..), random.bool());
                tokio::spawn(misbehave(fault, caller, address, random.fork()));
            }
        }
    }
    Ok(())
}

/// The call is in the servers' ledger like any other, if it runs.
async fn misbehave(fault: Fault, mut caller: Caller, address: String, mut random: Rng) -> Result<()> {
    let (server, tag) = (SERVERS[random.usize(..SERVERS.len())], caller.new_tag("flood"));
    let request = caller.written(&format!("{server}__flood"), &tag).await?;
    let (mut stream, mut scrap) = (TcpStream::connect(address).await?, [0; 1024]);
    let length = if fault == CutRequest { random.usize(1..request.len()) } else { request.len() };
    stream.write_all(&request[..length]).await?;
    match fault {
        CutResponse => _ = stream.read_exact(&mut scrap).await?,
        SlowReader => {
            for _ in 0..200 {
                stream.read_exact(&mut scrap).await?;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        NeverReader => tokio::time::sleep(Duration::from_secs(20)).await,
        _ => {}
    }
    Ok(())
}
