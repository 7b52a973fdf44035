//! A person's home folder with a project in it, which is the working folder.

use std::fs;
use std::path::PathBuf;

use trunkline_config::{Config, ConfigError, Environment, Launch, Off, ServerEntry, load_in};

pub struct Home {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
    pub environment: Environment,
}

impl Home {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = if cfg!(windows) { folder.path().into() } else { folder.path().canonicalize().unwrap() };
        let environment = Environment { vars: Default::default(), cwd: root.join("project") };
        fs::create_dir(&environment.cwd).unwrap();
        let (home, state) = (root.display().to_string(), root.join("state").display().to_string());
        let this = Self { _folder: folder, root, environment };
        this.with("HOME", &home).with("USERPROFILE", &home).with("TRUNKLINE_HOME", &state)
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.environment.vars.insert(name.into(), value.into());
        self
    }

    /// Writes a file below the home folder, and returns its path.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub fn json(&self, path: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    pub fn load(&self, target: &str) -> Config {
        load_in(target, &self.environment).unwrap()
    }

    /// Reads `text` as `configs/mcp.json`.
    pub fn config(&self, text: &str) -> Result<Config, ConfigError> {
        load_in(&self.write("configs/mcp.json", text), &self.environment)
    }

    /// Reads one entry, beside a good one that must stay on.
    pub fn entry(&self, entry: &str) -> ServerEntry {
        let text = format!("{{\"mcpServers\": {{\n\"good\": {{\"command\": \"x\"}},\n\"s\": {entry}}}}}");
        let mut servers = self.config(&text).unwrap().servers;
        assert!(servers[0].launch.is_ok());
        servers.remove(1)
    }
}

/// Where a desktop application keeps `file`, below the home folder.
pub fn desktop(file: &str) -> String {
    let folders =
        [(cfg!(windows), "AppData/Roaming"), (cfg!(target_os = "macos"), "Library/Application Support")];
    format!("{}/{file}", folders.iter().find(|(here, _)| *here).map_or(".config", |(_, folder)| folder))
}

#[track_caller]
pub fn broken(server: &ServerEntry) -> &str {
    match &server.launch {
        Err(Off::Broken(message)) => message,
        other => panic!("not broken: {other:?}"),
    }
}

/// The program and its arguments.
#[track_caller]
pub fn words(server: &ServerEntry) -> Vec<&str> {
    let Ok(Launch::Command { program, args, .. }) = &server.launch else { panic!("no command: {server:?}") };
    std::iter::once(program).chain(args).map(String::as_str).collect()
}

#[track_caller]
pub fn cwd(server: &ServerEntry) -> PathBuf {
    let Ok(Launch::Command { cwd, .. }) = &server.launch else { panic!("no command: {server:?}") };
    cwd.clone()
}

/// The `env` or the headers, as `name=value`.
#[track_caller]
pub fn pairs(server: &ServerEntry) -> Vec<String> {
    let (Ok(Launch::Command { env: pairs, .. }) | Ok(Launch::Url { headers: pairs, .. })) = &server.launch
    else {
        panic!("off: {server:?}")
    };
    pairs.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

pub fn names(config: &Config) -> Vec<&str> {
    config.servers.iter().filter(|server| server.launch.is_ok()).map(|server| server.name.as_str()).collect()
}

#[track_caller]
pub fn assert_says(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not all in: {message}");
}
