//! What a call costs, by the way that it takes.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::caller::Caller;
use super::cluster::Cluster;
use super::load::Load;
use super::usage::Process;

const WARM_UP: Duration = Duration::from_secs(2);
const LENGTH: Duration = Duration::from_secs(8);

pub fn run(cluster: &Cluster, callers: usize) -> Result<()> {
    let pid_file = std::fs::read_to_string(cluster.database.folder.path().join("data/postmaster.pid"))?;
    let database = Process(pid_file.lines().next().context("a process id")?.parse()?);
    let number = |sql: &str| cluster.database.run(sql).trim().parse::<f64>();
    let connections = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'trunkline'";
    let used = |load: &Load| {
        let micros = |processes: Vec<Process>| {
            processes.into_iter().map(Process::processor_time).sum::<Duration>().as_micros() as f64
        };
        anyhow::Ok([
            load.successes() as f64,
            micros(cluster.nodes.iter().map(|node| node.process()).collect()),
            micros(database.children()),
            micros(Process(cluster.nginx.id()).children()),
            number("SELECT pg_current_wal_lsn() - '0/0'")?,
            number("SELECT pg_database_size('trunkline')")?,
        ])
    };
    println!(
        "| Caller | Server | Calls/s | Nodes, µs | PostgreSQL, µs | nginx, µs | Log, bytes | Tables, bytes |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    for (is_legacy, server, kind) in [
        (false, "web", "Modern, HTTP"),
        (false, "child", "stdio"),
        (true, "web", "Modern, HTTP"),
        (true, "child", "stdio"),
    ] {
        let mut load = Load::new();
        (0..callers).for_each(|user| {
            load.add(Caller::new(&cluster.entrance, user, is_legacy), move || (server, "charge"))
        });
        sleep(WARM_UP);
        let before = used(&load)?;
        sleep(LENGTH);
        let after = used(&load)?;
        ensure!(load.finish().failures() == 0, "calls failed");
        let calls = after[0] - before[0];
        let each: Vec<_> =
            (1..after.len()).map(|at| format!("{:.0}", (after[at] - before[at]) / calls)).collect();
        let era = if is_legacy { "Legacy" } else { "Modern" };
        println!("| {era} | {kind} | {:.0} | {} |", calls / LENGTH.as_secs_f64(), each.join(" | "));
    }
    println!("The three nodes hold {} connections to PostgreSQL.", number(connections)?);
    let resident: f64 = cluster.nodes.iter().map(|node| node.process().resident_mib()).sum();
    println!("Each has {:.0} MiB of memory.", resident / 3.0);
    Ok(())
}
