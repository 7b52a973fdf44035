//! Limits on what a command reads: configs, secrets, and the files and rows of the built-in servers.

use std::fs::{self, File};
use std::process::Stdio;

use serde_json::{Map, json};
use tempfile::TempDir;

use super::rig::*;

/// Runs a command over an input of a given size.
type Probe = fn(&TempDir, usize) -> std::process::Output;

fn run(folder: &TempDir, args: &[&str]) -> std::process::Output {
    trunkline_testkit::output_of(&mut trunkline(folder, args))
}

fn list(folder: &TempDir, config: String) -> std::process::Output {
    fs::write(folder.path().join("mcp.json"), config).unwrap();
    run(folder, &["list", "mcp.json"])
}

/// A file of zeros, which takes no room on the disk.
fn hollow_file(folder: &TempDir, name: &str, size: usize) {
    File::create(folder.path().join(name)).unwrap().set_len(size as u64).unwrap();
}

/// The largest size that passes, one far over, the refusal's words and the probe.
const LIMITS: [(usize, usize, &str, Probe); 6] = [
    (4096, 10_000, "at most 4096 servers", |folder, count| {
        let entry = |name: usize| (name.to_string(), json!({ "command": "x", "disabled": true }));
        list(folder, json!({ "mcpServers": (0..count).map(entry).collect::<Map<_, _>>() }).to_string())
    }),
    (8, 100_000, "nest more than 8 deep", |folder, depth| {
        let store = format!("{}sqlite:store.db{}", "${UNSET:-".repeat(depth), "}".repeat(depth));
        list(folder, json!({ "trunkline": { "store": store } }).to_string())
    }),
    (512, 1_000_000, "nesting depth", |folder, depth| {
        list(
            folder,
            format!(r#"{{"mcpServers": {{}}, "a": {}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1)),
        )
    }),
    (64 << 10, FAR, "65536 bytes", |folder, size| {
        let mut command = trunkline(folder, &["secret", "set", "NAME"]);
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        offer(&mut child.stdin.take().unwrap(), "x".repeat(size).as_bytes());
        child.wait_with_output().unwrap()
    }),
    (16 << 20, 1 << 40, "the limit here is 16777216", |folder, size| {
        hollow_file(folder, "zeros", size);
        let uri = format!("file://{}/zeros", folder.path().canonicalize().unwrap().display());
        run(folder, &["read", "trunkline files .", &uri, "--json"])
    }),
    (100, 5000, "at most 100 statements", |folder, count| {
        let arguments = json!({ "sql": "SELECT 1", "then": vec![json!({ "sql": "SELECT 1" }); count - 1] });
        run(
            folder,
            &["call", "trunkline sql sqlite:a.db --write", "execute", "--args", &arguments.to_string()],
        )
    }),
];

#[test]
fn each_passes_at_its_limit_and_is_refused_past_it() {
    let folder = TempDir::new().unwrap();
    for (most, far, words, probe) in LIMITS {
        for size in [most, most + 1, far] {
            let output = probe(&folder, size);
            let said = String::from_utf8_lossy(&output.stderr) + String::from_utf8_lossy(&output.stdout);
            assert_eq!(output.status.success(), size == most, "{words}, at {size}: {said:.2000}");
            assert!(size == most || said.contains(words), "{words}, at {size}: {said:.2000}");
        }
    }
}

#[test]
fn a_config_is_not_read_past_its_limit() {
    let folder = TempDir::new().unwrap();
    hollow_file(&folder, "mcp.json", 1 << 40);
    assert_says(&String::from_utf8_lossy(&run(&folder, &["check", "mcp.json"]).stderr), "over 128 MiB");
}
