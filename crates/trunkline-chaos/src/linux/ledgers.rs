//! Comparing what the clients saw, what the servers ran and what the audit log holds.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use trunkline_testkit::stdout_of;

use super::cluster::Cluster;
use super::load::Tally;

/// Stops the nodes, and fails unless every guarantee has held.
pub fn compare(mut cluster: Cluster, tally: &Tally) -> Result<()> {
    cluster.stop_nodes()?;
    let ledger = std::fs::read_to_string(cluster.ledger())?;
    let mut runs = HashMap::<_, u32>::new();
    ledger.lines().for_each(|tag| *runs.entry(tag).or_default() += 1);
    let recorded = audited(&cluster)?;
    print!("{}", stdout_of(cluster.site.command("admin").args(["audit", "verify", "--config=mcp.json"])));

    let repeated = || runs.iter().filter(|(_, runs)| **runs > 1).map(|(tag, _)| *tag);
    let is_safe = |tag: &&str| tag.contains(" peek ");
    println!(
        "The servers ran {} calls, and {} read-only ones again.",
        runs.len(),
        repeated().filter(is_safe).count()
    );
    let succeeded = tally.succeeded.iter().map(String::as_str);
    let breaches: [(_, Vec<&str>); 5] = [
        ("replies went to the wrong caller", tally.astray.iter().map(String::as_str).collect()),
        ("unsafe calls ran twice", repeated().filter(|tag| !is_safe(tag)).collect()),
        (
            "calls ran without an audit row",
            runs.keys().copied().filter(|tag| !recorded.contains(*tag)).collect(),
        ),
        ("callers hung", tally.hung.iter().map(String::as_str).collect()),
        ("calls succeeded without having run", succeeded.filter(|tag| !runs.contains_key(tag)).collect()),
    ];
    for (what, cases) in &breaches {
        println!("{:>8}  {what}", cases.len());
        cases.iter().take(5).for_each(|case| println!("{:>10}{case}", ""));
    }
    ensure!(breaches.iter().all(|(_, cases)| cases.is_empty()), "a guarantee was broken");
    Ok(())
}

/// The tags that have a row which names the right user, and does not say that the call was refused.
fn audited(cluster: &Cluster) -> Result<HashSet<String>> {
    let mut audit = cluster.site.command("admin");
    let mut audit = audit.args(["audit", "--json", "--config=mcp.json"]).stdout(Stdio::piped()).spawn()?;
    let (mut tags, mut outcomes) = (HashSet::new(), BTreeMap::<String, u64>::new());
    for line in BufReader::new(audit.stdout.take().context("it is piped")?).lines() {
        let row: Value = serde_json::from_str(&line?)?;
        let [tag, user, outcome] = [&row["arguments"]["tag"], &row["user"], &row["outcome"]]
            .map(|text| text.as_str().unwrap_or_default());
        *outcomes.entry(outcome.into()).or_default() += 1;
        if tag.split(' ').next() == Some(user) && !matches!(outcome, "denied" | "limited") {
            tags.insert(tag.into());
        }
    }
    ensure!(audit.wait()?.success(), "the audit log cannot be read");
    println!("The audit log's rows, by outcome: {outcomes:?}");
    Ok(tags)
}
