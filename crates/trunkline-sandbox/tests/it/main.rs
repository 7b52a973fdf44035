//! Runs real programs confined, among files and listeners that each test makes.
#![cfg(target_os = "linux")]

mod confinement;
mod servers;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use trunkline_config::settings::SandboxSettings;
use trunkline_sandbox::{Places, Sandbox, SandboxError, confine};

/// A home with a secret, our state, a config, and the folders `notes` and `shelf` beside it.
struct World {
    root: tempfile::TempDir,
    settings: SandboxSettings,
}

impl World {
    fn new() -> Self {
        let settings =
            SandboxSettings { read: vec!["shelf".into()], write: vec!["notes".into()], network: false };
        let world = Self { root: tempfile::tempdir().unwrap(), settings };
        for file in
            ["home/secret", "home/state/key", "project/mcp.json", "project/notes/a", "project/shelf/b"]
        {
            world.write(file, "original");
        }
        world
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    fn command(&self, program: impl AsRef<Path>, args: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(args).current_dir(self.path("project")).env("HOME", self.path("home"));
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("ROOT", self.root.path());
        command
    }

    fn confine(&self, command: &mut Command) -> Result<Sandbox, SandboxError> {
        let (base, state) = (self.path("project"), self.path("home/state"));
        let config_files = &[self.path("project/mcp.json")];
        confine(command, &self.settings, Places { base: &base, state: &state, config_files })
    }

    /// The program's output, or its complaint.
    fn run(&self, program: impl AsRef<Path>, args: &[&str]) -> Result<String, String> {
        let mut command = self.command(program, args);
        let _sandbox = self.confine(&mut command).map_err(|error| error.to_string())?;
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    fn shell(&self, script: &str) -> Result<String, String> {
        self.run("sh", &["-c", script])
    }
}

#[track_caller]
fn assert_fails(outcome: Result<String, String>, why: &str) {
    assert!(outcome.as_ref().is_err_and(|error| error.contains(why)), "wanted `{why}`: {outcome:?}");
}
