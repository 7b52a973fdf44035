//! The official conformance suite, against the SDK's fixtures: directly, and through the gateway.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use trunkline_testkit::{Server, example, output_of, peers, stdout_of};

const LEGACY: &str = "2025-11-25";
const MODERN: &str = "2026-07-28";
/// Only to turn a hang into a failure: the suite's own limit is too short for a busy machine.
const PATIENCE: &str = "--timeout=120000";

/// The entries of a list in the suite's own file of what a revision requires.
fn requirements(revision: &str, list: &str) -> Vec<String> {
    let folder = peers::npm_folder().join("node_modules/@modelcontextprotocol/conformance/requirements");
    let file = fs::read_to_string(folder.join(format!("{revision}.yaml"))).expect("run `cargo xtask peers`");
    let lines = file.lines().skip_while(|line| line.strip_suffix(':') != Some(list)).skip(1);
    let entries = lines.take_while(|line| !line.ends_with(':')).filter_map(|line| line.strip_prefix("  - "));
    entries.map(|entry| entry.trim_start_matches("scenario: ").to_owned()).collect()
}

/// What went wrong in a server scenario, by the checks that the suite saved in `results`.
fn faults(results: &Path, scenario: &str) -> Vec<String> {
    // A folder is named `server-SCENARIO-TIME`, and one scenario's name may begin with another's.
    let is_its_folder = |name: &str| {
        let time = name.strip_prefix(&format!("server-{scenario}-"));
        time.is_some_and(|time| time.starts_with(|first: char| first.is_ascii_digit()))
    };
    let mut folders = results.read_dir().unwrap().map(Result::unwrap);
    let folder = folders.find(|folder| is_its_folder(&folder.file_name().to_string_lossy()));
    let Some(saved) = folder.and_then(|folder| fs::read(folder.path().join("checks.json")).ok()) else {
        return vec![format!("{scenario}: did not finish")];
    };
    let checks: Vec<Value> = serde_json::from_slice(&saved).unwrap();
    let failed = checks.iter().filter(|check| check["status"] == "FAILURE" || check["status"] == "WARNING");
    failed
        .map(|check| format!("{scenario}: {} {}: {}", check["status"], check["id"], check["errorMessage"]))
        .collect()
}

/// Runs every scored server scenario of both revisions, and those of the tasks extension.
fn passes_server_scenarios(command: &mut Command) {
    passes_server_scenarios_at(&Server::start(command.args(["--listen", "127.0.0.1:0"])));
}

fn passes_server_scenarios_at(server: &Server) {
    let mut found = Vec::new();
    for (revision, scored, for_tasks) in [(LEGACY, 30, 0), (MODERN, 37, 10)] {
        let mut scenarios = requirements(revision, "server");
        scenarios.extend(
            requirements(revision, "not_scored").into_iter().filter(|name| name.starts_with("tasks-")),
        );
        assert_eq!(scenarios.len(), scored + for_tasks);

        let results = tempfile::tempdir().unwrap();
        let mut suite = peers::command("conformance");
        suite.args(["server", PATIENCE, "--url", server.url(), "--requirements", revision, "--output-dir"]);
        let output = output_of(suite.arg(results.path()));
        let faults = scenarios.iter().flat_map(|scenario| faults(results.path(), scenario));
        found.extend(faults.map(|fault| format!("{revision} {fault}")));
        if !output.status.success() {
            found.push(format!("{revision}: {} {}", output.status, String::from_utf8_lossy(&output.stderr)));
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

fn gateway(target: &str, home: &Path) -> Command {
    let mut serve = Command::new(env!("CARGO_BIN_EXE_trunkline"));
    // The suite sends no token.
    serve.args(["serve", target, "--no-auth"]).env("TRUNKLINE_HOME", home);
    serve
}

/// The path of an example as a command line.
fn quoted(name: &str) -> String {
    format!("\"{}\"", example(name).display())
}

#[test]
fn server_scenarios_pass_directly() {
    passes_server_scenarios(&mut Command::new(example("conformance_server")));
}

#[test]
fn server_scenarios_pass_through_a_gateway_on_a_command() {
    let home = tempfile::tempdir().unwrap();
    passes_server_scenarios(&mut gateway(&quoted("conformance_server"), home.path()));
}

#[test]
fn server_scenarios_pass_through_a_gateway_on_a_config() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("mcp.json");
    let text = json!({
        "mcpServers": { "fixture": { "command": example("conformance_server") } },
        "trunkline": { "servers": { "fixture": { "prefix": "" } } },
    });
    fs::write(&config, text.to_string()).unwrap();
    passes_server_scenarios(&mut gateway(config.to_str().unwrap(), &folder.path().join("home")));
}

#[cfg(unix)]
#[test]
fn server_scenarios_pass_through_nginx_and_three_nodes() {
    let servers = json!({ "fixture": { "command": example("conformance_server") } });
    let settings = json!({ "servers": { "fixture": { "prefix": "" } } });
    let Some(site) = crate::fleet::site(servers, settings) else { return };
    let nodes = ["a", "b", "c"].map(|name| crate::fleet::open_node(&site, name));
    let nginx = trunkline_testkit::balancer(site.folder.path(), nodes.each_ref().map(Server::address));
    nginx.iter().for_each(passes_server_scenarios_at);
}

fn passes_as_client(selection: &[&str]) {
    println!("{selection:?}");
    let mut suite = peers::command("conformance");
    stdout_of(suite.args(["client", PATIENCE, "--command", &quoted("conformance_client")]).args(selection));
}

/// Each by itself, since only then does the suite fail on a warning or on the client's exit status.
#[test]
fn client_scenarios_without_oauth_pass() {
    for (revision, count) in [(LEGACY, 4), (MODERN, 7)] {
        let mut scenarios = requirements(revision, "client");
        scenarios.retain(|name| !name.starts_with("auth/"));
        assert_eq!(scenarios.len(), count);
        for scenario in &scenarios {
            passes_as_client(&["--scenario", scenario, "--spec-version", revision, "--force"]);
        }
    }
}

#[test]
fn client_scenarios_with_oauth_pass() {
    for revision in [LEGACY, MODERN] {
        passes_as_client(&["--requirements", revision]);
    }
    // An extension, which no revision requires.
    for scenario in ["auth/client-credentials-basic", "auth/client-credentials-jwt"] {
        passes_as_client(&["--scenario", scenario]);
    }
}
