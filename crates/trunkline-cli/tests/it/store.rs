//! What releases have stored: opening it, copying it to PostgreSQL, and changing its secret.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use trunkline_store::{Component, Store};
use trunkline_testkit::{Place, Postgres, SECRET, Server, output_of, stdout_of};

use crate::chat::provider::{Provider, Step};
use crate::fleet::signal;

/// What the dumped store was sealed with, and what `keys add` and `audit verify` printed for it.
const OLD_SECRET: &str = "01d001d001d001d001d001d001d001d001d001d001d001d001d001d001d001d0";
const ADAS_KEY: &str = "tlk_2d098fe310fd3c8f502c879677ff6f7267bd112f7831c002dc48b1e49a68e514";
const HEAD: &str = "9:f84516205a02a84f9193f6dec5b63e5d667501542869c0fd247f9f4796b40261";
/// The call that changed `notes/a` from `old` to `new`.
const WRITE: &str = "ac44bfae11144f3e";

/// A config with its folder `notes`, and a state folder.
struct Machine {
    root: tempfile::TempDir,
    secrets: Option<String>,
}

impl Machine {
    fn new() -> Self {
        let machine = Self { root: tempfile::tempdir().unwrap(), secrets: None };
        for folder in ["notes", "state"] {
            fs::create_dir(machine.root.path().join(folder)).unwrap();
        }
        fs::write(machine.root.path().join("notes/a"), "new").unwrap();
        let mode = fs::Permissions::from_mode(0o644);
        fs::set_permissions(machine.root.path().join("notes/a"), mode).unwrap();
        machine.use_store("sqlite:state/store.db");
        machine
    }

    async fn released() -> Self {
        let machine = Self::new();
        let root = machine.root.path().canonicalize().unwrap();
        fs::write(root.join("state/secret"), OLD_SECRET).unwrap();
        let note = root.join("notes/a").metadata().unwrap();
        let owner = format!(r#""user":{},"group":{}"#, note.uid(), note.gid());
        for (file, dump) in [
            ("sqlite:state/store.db", include_str!("store/released_store.sql")),
            ("sqlite:state/undo.db", include_str!("store/released_undo.sql")),
        ] {
            let dump = dump.replace("{notes}", root.join("notes").to_str().unwrap());
            let dump = dump.replace(r#""user":0,"group":0"#, &owner);
            let script: &str = format!("DROP TABLE versions; DROP TABLE leases;\n{dump}").leak();
            let store = Store::open_with(&root, Some((file, &root)), Some(OLD_SECRET)).await.unwrap();
            store.migrate(Component { name: "dump", migrations: vec![script].leak() }).await.unwrap();
        }
        machine
    }

    fn use_store(&self, store: &str) {
        let servers = json!({
            "notes": { "command": "trunkline", "args": ["files", "notes", "--write"] },
            "own": { "command": "trunkline", "args": ["files", "notes"], "env": { "KEY": "${user:KEY}" } },
        });
        let settings = json!({ "store": store, "servers": { "notes": { "undo": ["notes"] } } });
        let config = json!({ "mcpServers": servers, "trunkline": settings });
        fs::write(self.root.path().join("mcp.json"), config.to_string()).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
        command
            .current_dir(&self.root)
            .args(line.split(' '))
            .env("TRUNKLINE_HOME", self.root.path().join("state"));
        command.env_remove("TRUNKLINE_TOKEN").env_remove("TRUNKLINE_SECRET");
        command.envs(self.secrets.as_ref().map(|secrets| ("TRUNKLINE_SECRET", secrets)));
        command
    }

    fn run(&self, line: &str) -> String {
        stdout_of(&mut self.command(line))
    }

    fn refusal(&self, line: &str) -> String {
        let output = output_of(&mut self.command(line));
        assert!(!output.status.success(), "{line}");
        String::from_utf8(output.stderr).unwrap()
    }

    fn note(&self) -> String {
        fs::read_to_string(self.root.path().join("notes/a")).unwrap()
    }

    async fn assert_has_all_that_was_released(&self) {
        assert!(self.run(&format!("audit verify --config mcp.json --head {HEAD}")).contains("4 calls"));
        let call: Value =
            serde_json::from_str(&self.run("audit --config mcp.json --json --server notes")).unwrap();
        assert_eq!([&call["id"], &call["outcome"], &call["arguments"]["content"]], [WRITE, "ok", "new"]);
        assert!(self.run("block --config mcp.json").contains("notes__delete*"));
        self.run(&format!("undo {WRITE} --yes --config mcp.json"));
        // This server starts only with the value that was entered for it.
        assert_eq!(self.run("call mcp.json own__read_file path=a"), "old");

        let gateway = Server::start(&mut self.command("serve mcp.json --listen 127.0.0.1:0"));
        let ada = trunkline::Client::builder().header("Authorization", format!("Bearer {ADAS_KEY}"));
        let ada = ada.connect(gateway.url()).await.unwrap();
        assert_eq!(ada.call("notes__read_file", json!({ "path": "a" })).await.unwrap().text(), "old");
        assert!(self.run(&format!("audit verify --config mcp.json --head {HEAD}")).contains("7 calls"));
    }
}

#[tokio::test]
async fn a_released_store_opens_whole_and_moves_to_a_new_secret() {
    let mut machine = Machine::released().await;
    machine.assert_has_all_that_was_released().await;

    machine.secrets = Some(SECRET.into());
    assert!(machine.refusal("store reseal").contains("1 stored values were sealed with another secret"));
    machine.secrets = Some(format!("{SECRET},{OLD_SECRET}"));
    machine.run("store reseal");
    machine.secrets = Some(SECRET.into());
    assert_eq!(machine.run("call mcp.json own__read_file path=a"), "old");
}

#[tokio::test]
async fn a_released_store_moves_to_postgresql_whole() {
    let (mut machine, Some(place)) = (Machine::released().await, Place::postgres()) else { return };
    let url = place.location().unwrap().0;
    let copy = format!("store copy {}", url.replace("trunkline@", "trunkline:hunter2@"));
    assert!(machine.refusal(&copy).contains("needs TRUNKLINE_SECRET"));
    machine.secrets = Some(SECRET.into());
    machine.run(&copy);
    let again = machine.refusal(&copy);
    assert!(again.contains("not empty") && !again.contains("hunter2"), "{again}");

    machine.use_store(url);
    for file in ["store.db", "secret"] {
        fs::remove_file(machine.root.path().join("state").join(file)).unwrap();
    }
    machine.assert_has_all_that_was_released().await;
    machine.run("audit prune --before 0s --config mcp.json");
    assert!(machine.run("audit verify --config mcp.json").contains("1 calls"));
}

#[tokio::test]
async fn a_postgresql_store_of_0_2_0_opens_whole() {
    let Some(postgres) = Postgres::shared() else { return };
    let (url, machine) =
        (postgres.new_database(), Machine { secrets: Some(OLD_SECRET.into()), ..Machine::new() });
    postgres.run_in(&url, include_str!("store/0.2.0/postgres.sql"));
    machine.use_store(&url);
    let verify = "audit verify --config mcp.json --head 7:6d3d2cad312ae5d3c8c372f058abe0c41d7a7b4d325bed04b137ae9434bf52ce";
    assert!(machine.run(verify).contains("4 calls"));
    assert!(machine.refusal("call mcp.json notes__delete_path path=a").contains("risky"));
    assert_eq!(machine.run("call mcp.json own__read_file path=a"), "new");

    let gateway = Server::start(&mut machine.command("serve mcp.json --listen 127.0.0.1:0"));
    let adas_key = "tlk_c4c1ed218a760039997ccc03d59f6c7af3c8f665537685c6c46f5c709d2888bb";
    let callers_token = "tlo_9ac6c5f5adc277ca1497b420eaf361803793579a217359ae2c5c027e478f924d";
    for token in [adas_key, callers_token] {
        let client = trunkline::Client::builder().header("Authorization", format!("Bearer {token}"));
        let client = client.connect(gateway.url()).await.unwrap();
        assert_eq!(client.call("notes__read_file", json!({ "path": "a" })).await.unwrap().text(), "new");
    }
    assert!(machine.run(verify).contains("8 calls"));
}

#[test]
fn the_secrets_installs_and_chats_of_0_2_0_open_whole() {
    let machine = Machine::new();
    let (root, installed) = (machine.root.path().canonicalize().unwrap(), "user/.cursor/mcp.json");
    let released = |name: &str| {
        let path = format!("{}/tests/it/store/0.2.0/{name}", env!("CARGO_MANIFEST_DIR"));
        fs::read_to_string(path).unwrap().replace("{root}", root.to_str().unwrap())
    };
    let install = ["0-before-mcp.json", "0-after-mcp.json", "record.json"]
        .map(|it| format!("state/installs/cursor/1/{it}"));
    for name in
        install.iter().map(String::as_str).chain(["state/secrets.json", "state/chats/s.json", installed])
    {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), released(name)).unwrap();
    }

    stdout_of(machine.command("install @cursor --undo").env("HOME", root.join("user")));
    assert_eq!(fs::read_to_string(root.join(installed)).unwrap(), released(&install[0]));

    let provider = Provider::start([Step::Say("Yes.")]);
    machine.run(&format!("chat mcp.json --base-url {} --model m --session s -p More?", provider.url));
    let sent = provider.requests()[0]["messages"].to_string();
    assert!(
        ["read a", "notes__read_file", "I have seen 4 messages.", "More?"].iter().all(|it| sent.contains(it)),
        "{sent}"
    );

    let writes_it = json!({ "command": "sh", "args": ["-c", "echo $KEY > got"], "env": { "KEY": "${secret:docs.API_KEY}" } });
    fs::write(root.join("mcp.json"), json!({ "mcpServers": { "s": writes_it } }).to_string()).unwrap();
    output_of(&mut machine.command("list mcp.json"));
    assert_eq!(fs::read_to_string(root.join("got")).unwrap(), "k3y-0f-the-docs-server\n");
}

#[test]
fn only_a_used_and_stopped_store_is_copied_and_its_token_goes_with_it() {
    let Some(place) = Place::postgres() else { return };
    let [first, second] = [(); 2].map(|()| Machine { secrets: Some(SECRET.into()), ..Machine::new() });
    let (url, serve) = (place.location().unwrap().0, "serve mcp.json --listen 127.0.0.1:0");
    let copy = format!("store copy {url}");
    assert!(second.refusal(&copy).contains("nothing has used the store"));
    let gateway = Server::start(&mut first.command(serve));
    assert!(first.refusal(&copy).contains("stop it first"));
    signal(&gateway, Signal::STOP);
    for line in [&copy, "status"] {
        assert!(first.refusal(line).contains("does not answer"));
    }
    signal(&gateway, Signal::CONT);
    gateway.stop();
    first.run(&copy);

    second.use_store(url);
    Server::start(&mut second.command(serve)).stop();
    let [carried, taken] =
        [first, second].map(|it| fs::read_to_string(it.root.path().join("state/token")).unwrap());
    assert_eq!(carried, taken);
}

#[test]
fn undo_of_another_machines_call_says_where_to_go() {
    let Some(place) = Place::postgres() else { return };
    let [there, here] = [(); 2].map(|()| Machine { secrets: Some(SECRET.into()), ..Machine::new() });
    [&there, &here].iter().for_each(|machine| machine.use_store(place.location().unwrap().0));
    there.run("call mcp.json notes__write_file path=a content=newer");
    fs::write(here.root.path().join("notes/a"), "newer").unwrap();
    let call: Value = serde_json::from_str(&here.run("audit --json --config mcp.json")).unwrap();
    let undo = format!("undo {} --yes --config mcp.json", call["id"].as_str().unwrap());

    let state = there.root.path().join("state");
    assert!(here.refusal(&undo).contains(&format!("with the state folder {state:?}")));
    there.run(&undo);
    assert_eq!([there.note(), here.note()], ["new", "newer"]);
}
