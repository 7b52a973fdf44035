//! Nothing that a client and a server could do directly is lost through `trunkline serve`, whichever
//! revisions they speak. The server and the checks are those of the SDK's own tests.

#[path = "../../../trunkline/tests/fixture/checks.rs"]
mod checks;
#[path = "../../../trunkline/tests/fixture/way.rs"]
mod way;

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use trunkline::{ClientBuilder, Revision};
use trunkline_testkit::{Server, example};

use self::checks::test_each_check;
use self::way::{Way, refused, said, soon};
#[cfg(unix)]
use crate::fleet;

const TRUNKLINE: &str = env!("CARGO_BIN_EXE_trunkline");
const ERAS: [Revision; 2] = [Revision::LATEST, Revision::LATEST_LEGACY];

/// A folder with a config, which is the gateway's home too.
struct Setup(TempDir);

impl Setup {
    fn new(servers: Value, settings: Value) -> Self {
        let setup = Self(tempfile::tempdir().unwrap());
        let config = json!({ "mcpServers": servers, "trunkline": { "servers": settings } });
        std::fs::write(setup.config(), config.to_string()).unwrap();
        setup
    }

    fn config(&self) -> String {
        self.0.path().join("mcp.json").display().to_string()
    }

    fn home(&self) -> String {
        self.0.path().join("home").display().to_string()
    }

    fn on_http(&self) -> Server {
        let arguments = ["serve", &self.config(), "--listen", "127.0.0.1:0", "--no-auth"];
        Server::start(Command::new(TRUNKLINE).args(arguments).env("TRUNKLINE_HOME", self.home()))
    }

    /// Each client starts a gateway of its own.
    fn on_stdio(&self, client: Revision, server: Revision) -> Way {
        let (way, home) =
            (Way::to(format!("'{TRUNKLINE}' serve '{}'", self.config()), client, server), self.home());
        let connect = move |builder: ClientBuilder| (way.connect)(builder.env("TRUNKLINE_HOME", &home));
        Way { oldest: client.min(server), connect: Box::new(connect) }
    }
}

fn child(revision: Revision) -> Value {
    json!({ "command": example("fixture"), "env": { "REVISION": revision.as_str() } })
}

fn remote(revision: Revision) -> Server {
    Server::start(
        Command::new(example("fixture")).args(["--listen", "127.0.0.1:0"]).env("REVISION", revision.as_str()),
    )
}

#[tokio::test]
async fn all_59_cells_pass_on_stdio_and_on_http() {
    let remotes = Revision::ALL.map(remote);
    let named =
        |entries: [Value; 5]| Revision::ALL.map(Revision::as_str).into_iter().zip(entries).collect::<Value>();
    for servers in [Revision::ALL.map(child), remotes.each_ref().map(|server| json!({ "url": server.url() }))]
    {
        let setup = Setup::new(named(servers), json!({}));
        let gateway = setup.on_http();
        let on_http = |client| Way::to(gateway.url().into(), client, Revision::LATEST);
        for ways in
            [Revision::ALL.map(on_http), Revision::ALL.map(|client| setup.on_stdio(client, Revision::LATEST))]
        {
            let mut cells = 0;
            for way in &ways {
                cells += soon(row_of_cells(way)).await;
            }
            assert_eq!(cells, 59);
        }
    }
}

/// One client with the server of each revision. Gives the number of cells that passed.
async fn row_of_cells(way: &Way) -> usize {
    let (client, mut passed) = (way.client().await, 0);
    assert_eq!(client.revision(), way.oldest);
    for server in Revision::ALL {
        println!("{} to {server}", way.oldest);
        let cells = [
            ("echo", json!({ "message": "hi" }), "hi"),
            ("sample", json!({ "prompt": "hi" }), "HI"),
            ("order", json!({}), "Green 2 None true"),
        ];
        for (tool, arguments, meant) in cells {
            let name = format!("{server}__{tool}");
            if tool == "order" && server.min(way.oldest) < Revision::V2025_06_18 {
                assert!(refused(&client, &name, arguments).await.contains("elicitation"));
            } else {
                assert_eq!(said(&client, &name, arguments).await, meant);
                passed += 1;
            }
        }
    }
    passed
}

test_each_check!(in_each_pairing);

/// Each pairing of eras has a child behind HTTP, a remote server behind stdio, and a child on another node.
async fn in_each_pairing(name: &str, check: impl AsyncFn(&Way)) {
    // A legacy server is offered roots only if it has one client.
    let settings = json!({ "fixture": { "prefix": "", "instance": if name == "roots" { "per-client" } else { "per-user" } } });
    for (client, server) in ERAS.into_iter().flat_map(|client| ERAS.map(|server| (client, server))) {
        println!("{client} on HTTP to a child of {server}");
        let setup = Setup::new(json!({ "fixture": child(server) }), settings.clone());
        let gateway = setup.on_http();
        soon(check(&Way::to(gateway.url().into(), client, server))).await;

        println!("{client} on stdio to a remote server of {server}");
        let remote = remote(server);
        let setup = Setup::new(json!({ "fixture": { "url": remote.url() } }), settings.clone());
        soon(check(&setup.on_stdio(client, server))).await;

        #[cfg(unix)]
        if let Some(site) = fleet::site(json!({ "fixture": child(server) }), json!({ "servers": settings })) {
            println!("{client} through one node to a child of {server} on another");
            let home = fleet::open_node(&site, "home");
            let claiming = Way::to(home.url().into(), Revision::LATEST, server).client().await;
            soon(claiming.tools()).await.unwrap();
            let entry = fleet::open_node(&site, "entry");
            soon(check(&Way::to(entry.url().into(), client, server))).await;
        }
    }
}
