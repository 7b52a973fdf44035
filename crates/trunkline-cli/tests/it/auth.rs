//! Keys, OAuth and users' own accounts, against a real provider and the official client.

mod apart;
mod keys;
mod oauth;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use trunkline_testkit::{Server, stdout_of};

/// A state folder, and a config beside it.
struct Site(tempfile::TempDir);

impl Site {
    fn new(config: Value) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        std::fs::write(site.path("mcp.json"), config.to_string()).unwrap();
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn trunkline(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
        command.current_dir(self.0.path()).args(arguments).env("TRUNKLINE_HOME", self.path("home"));
        command.env_remove("TRUNKLINE_TOKEN").env_remove("TRUNKLINE_SECRET").env_remove("BROWSER");
        command
    }

    fn run(&self, arguments: &[&str]) -> String {
        stdout_of(&mut self.trunkline(arguments)).trim_end().into()
    }

    fn serve(&self, address: &str) -> Server {
        Server::start(&mut self.trunkline(&["serve", "mcp.json", "--listen", address, "--verbose"]))
    }

    /// Fails if one of `secrets` is in `output`, or anywhere in the state folder.
    fn assert_keeps(&self, secrets: &[String], output: &str) {
        let (mut texts, mut paths) =
            (vec![("the output".to_owned(), output.to_owned())], vec![self.path("home")]);
        while let Some(path) = paths.pop() {
            match (path.read_dir(), std::fs::read(&path)) {
                (Ok(entries), _) => paths.extend(entries.map(|entry| entry.unwrap().path())),
                (_, Ok(bytes)) => {
                    texts.push((path.display().to_string(), String::from_utf8_lossy(&bytes).into()))
                }
                _ => {}
            }
        }
        assert!(texts.iter().any(|(place, _)| place.ends_with("store.db")));
        for (place, text) in texts {
            assert_eq!(secrets.iter().find(|secret| text.contains(*secret)), None, "in {place}");
        }
    }
}

/// Runs one of the scripts beside this module.
fn script(name: &str, arguments: &[&str]) -> Command {
    let mut command = trunkline_testkit::peers::command("node");
    command.arg(format!("{}/tests/it/auth/{name}.mjs", env!("CARGO_MANIFEST_DIR"))).args(arguments);
    command
}

/// Opens `url` as a person who types `fields` into forms. Gives the last status and URL.
fn browse(url: &str, fields: Value, stop_at: &str) -> (u16, String) {
    let end = stdout_of(&mut script("browser", &[url, &fields.to_string(), stop_at]));
    let (status, url) = end.trim().split_once(' ').unwrap();
    (status.parse().unwrap(), url.into())
}

/// The first URL in `text`.
fn url_in(text: &str) -> &str {
    text[text.find("http://").unwrap_or_else(|| panic!("no URL in {text:?}"))..]
        .split_whitespace()
        .next()
        .unwrap()
}

/// A client with this bearer token, which fills in no forms.
async fn connect(gateway: &Server, token: &str) -> Result<trunkline::Client, trunkline::RpcError> {
    trunkline::Client::builder()
        .header("Authorization", format!("Bearer {token}"))
        .connect(gateway.url())
        .await
}

/// The next notice, or the stream's end. It fails rather than hang.
async fn next(notices: &mut trunkline::Notices) -> Option<trunkline::Request> {
    tokio::time::timeout(std::time::Duration::from_secs(60), notices.next())
        .await
        .expect("a notice or the end")
}
