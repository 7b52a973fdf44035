//! Short, seeded runs of the checks.
#![cfg(target_os = "linux")]

use std::process::Command;

use trunkline_testkit::{Postgres, required_program, stdout_of};

fn passes(arguments: &[&str]) {
    if required_program("nginx", "nginx").is_some() && Postgres::shared().is_some() {
        let report = stdout_of(Command::new(env!("CARGO_BIN_EXE_chaos")).args(arguments).arg("--callers=10"));
        assert!(report.ends_with("passed\n"), "{report}");
    }
}

#[test]
fn each_kind_of_fault_breaks_no_guarantee() {
    passes(&["faults", "--calls=2000", "--faults=14", "--seed=1"]);
}

#[test]
fn a_rolling_restart_fails_no_call() {
    passes(&["rolling", "--rounds=1"]);
}
