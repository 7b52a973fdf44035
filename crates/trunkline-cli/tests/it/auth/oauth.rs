use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use trunkline_testkit::{Server, output_of, stdout_of};

use super::{Site, browse, connect, script, url_in};

const MACHINE_SECRET: &str = "machine-secret-0123";
/// The life of access tokens, where a test waits for their end.
const SHORT_LIFE: u64 = 8;

/// The provider, and the server behind the gateway.
struct World(Server);

impl World {
    fn start(format: &str, token_seconds: u64) -> Self {
        Self(Server::start(&mut script("world", &[format, &token_seconds.to_string()])))
    }

    fn fact<T: serde::de::DeserializeOwned>(&self, name: &str) -> T {
        let print = format!("console.log(await (await fetch('{}/facts')).text())", self.0.url());
        let facts =
            stdout_of(trunkline_testkit::peers::command("node").args(["--input-type=module", "-e", &print]));
        serde_json::from_value(serde_json::from_str::<Value>(&facts).unwrap()[name].take()).unwrap()
    }

    /// How often the server's tokens were granted in this way.
    fn count(&self, grant: &str) -> usize {
        self.fact::<Vec<String>>("grants").iter().filter(|seen| *seen == grant).count()
    }

    fn site(&self, settings: Value) -> Site {
        Site::new(
            json!({ "mcpServers": { "docs": { "url": self.fact::<String>("upstream") } }, "trunkline": settings }),
        )
    }
}

/// What the official client prints for calls of `tools`.
fn official(site: &Site, gateway: &Server, user: &str, era: &str, tools: &[&str]) -> Vec<String> {
    let tokens = site.path(&format!("{user}.json"));
    let mut command = script("client", &[gateway.url(), user, tokens.to_str().unwrap(), era]);
    stdout_of(command.args(tools)).lines().map(Into::into).collect()
}

fn outlive_tokens() {
    std::thread::sleep(Duration::from_secs(SHORT_LIFE));
}

#[test]
fn two_users_reach_a_server_as_themselves_across_an_expiry_and_a_restart() {
    let world = World::start("jwt", SHORT_LIFE);
    let site = world.site(json!({ "auth": { "issuer": world.0.url(), "scopes": ["mcp"] } }));
    let users = [("ada", "auto"), ("bob", "legacy")];

    let gateway = site.serve("127.0.0.1:0");
    for (user, era) in users {
        // One visit for the gateway, and one for the server.
        assert_eq!(
            official(&site, &gateway, user, era, &["docs__sign_in", "docs__whoami"])[1..],
            [user, "visits: 2"]
        );
    }
    let (address, first_log) = (gateway.address().to_owned(), gateway.log());
    gateway.stop();
    outlive_tokens();

    let gateway = site.serve(&address);
    for (user, era) in users {
        assert_eq!(official(&site, &gateway, user, era, &["docs__whoami"]), [user, "visits: 0"]);
    }
    assert!(world.count("refresh_token") >= 2);
    assert_eq!(["authorization_code", "revoked", "foreign token"].map(|grant| world.count(grant)), [2, 0, 0]);
    site.assert_keeps(&world.fact::<Vec<String>>("secrets"), &(first_log + &gateway.log()));
}

#[tokio::test]
async fn a_link_connects_only_its_own_user_in_the_browser_that_began() {
    let world = World::start("opaque", 600);
    let client = json!({ "clientId": "machine", "clientSecret": MACHINE_SECRET });
    let site = world.site(json!({ "auth": { "issuer": world.0.url(), "scopes": ["mcp"], "introspect": true, "client": client } }));
    let gateway = site.serve("127.0.0.1:0");
    let [ada_key, bob_key] = ["ada", "bob"].map(|name| site.run(&["keys", "add", name]));
    let (ada, bob) = (connect(&gateway, &ada_key).await.unwrap(), connect(&gateway, &bob_key).await.unwrap());
    let refusal = ada.call("docs__sign_in", ()).await.unwrap().text();
    let link = url_in(&refusal);

    assert_eq!(browse(link, json!({ "key": bob_key, "login": "bob" }), "").0, 403);
    // Ada shows who she is, and hands Bob the provider's page.
    let (_, providers_page) = browse(link, json!({ "key": ada_key }), "/auth");
    assert_eq!(browse(&providers_page, json!({ "login": "bob" }), "").0, 403);
    assert_eq!(world.count("authorization_code"), 0);

    assert_eq!(browse(link, json!({ "key": ada_key, "login": "ada" }), "").0, 200);
    assert_eq!(ada.call("docs__whoami", ()).await.unwrap().text(), "ada");
    let names = async |client: &trunkline::Client| -> Vec<String> {
        client.tools().await.unwrap().into_iter().map(|tool| tool.name).collect()
    };
    assert_eq!(names(&ada).await, ["docs__whoami", "docs__only_ada"]);
    assert_eq!(names(&bob).await, ["docs__sign_in"]);

    // The provider's opaque tokens are let in too, and its `ada` is not the key's.
    official(&site, &gateway, "ada", "auto", &[]);
    let kept: Value = serde_json::from_slice(&std::fs::read(site.path("ada.json")).unwrap()).unwrap();
    let token = kept["tokens"]["access_token"].as_str().unwrap();
    assert_eq!(names(&connect(&gateway, token).await.unwrap()).await, ["docs__sign_in"]);
    assert!(connect(&gateway, &token[1..]).await.is_err());
    site.assert_keeps(&[world.fact("secrets"), vec![ada_key, bob_key]].concat(), &gateway.log());
}

#[test]
fn a_pasted_login_serves_five_processes_with_one_refresh_until_logout() {
    let world = World::start("jwt", SHORT_LIFE);
    let site = world.site(json!({}));
    let call = || site.trunkline(&["call", "mcp.json", "docs__whoami"]);
    let advice = |output: std::process::Output| {
        assert!(!output.status.success());
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(advice(output_of(&mut call())).contains("trunkline login"));

    let mut login =
        site.trunkline(&["login", "mcp.json"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut printed = BufReader::new(login.stderr.take().unwrap()).lines().map(Result::unwrap);
    let url = printed.find(|line| line.contains("http://")).unwrap();
    let (_, redirect) = browse(url.trim(), json!({ "login": "ada" }), "/callback");
    writeln!(login.stdin.take().unwrap(), "{redirect}").unwrap();
    assert_eq!(printed.last().unwrap(), "Signed in to docs.");
    assert!(login.wait().unwrap().success());

    outlive_tokens();
    std::thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| assert_eq!(stdout_of(&mut call()), "ada"));
        }
    });
    // A refresh token that is used twice has the provider revoke the grant.
    assert!(world.count("refresh_token") >= 1 && world.count("revoked") == 0);

    site.run(&["logout", "mcp.json", "docs"]);
    assert_eq!(world.count("revoked"), 1);
    let errors = advice(output_of(&mut call()));
    assert!(errors.contains("trunkline login"));
    site.assert_keeps(&world.fact::<Vec<String>>("secrets"), &errors);
}

#[cfg(unix)]
#[tokio::test]
async fn a_sign_in_ends_on_another_node_and_the_nodes_share_each_refresh() {
    use trunkline_testkit::{Place, SECRET, free_port};
    let Some(place) = Place::postgres() else { return };
    let world = World::start("jwt", SHORT_LIFE);
    let sites = [(); 2].map(|()| world.site(json!({ "store": place.location().unwrap().0 })));
    let on = |node: usize, line: &str| {
        let mut command = sites[node].trunkline(&line.split(' ').collect::<Vec<_>>());
        command.env("TRUNKLINE_SECRET", SECRET);
        command
    };
    // Browsers reach only the front node.
    let (front, port) = (Server::start(&mut on(0, "serve mcp.json --listen 127.0.0.1:0")), free_port());
    let serve = format!("serve mcp.json --listen 127.0.0.1:{port} --public-url {}", front.url());
    let other = Server::start_on(&mut on(1, &serve), port);
    let key = stdout_of(&mut on(1, "keys add ada --config mcp.json")).trim().to_owned();
    let clients = [connect(&front, &key).await.unwrap(), connect(&other, &key).await.unwrap()];

    let refusal = clients[1].call("docs__sign_in", ()).await.unwrap().text();
    assert!(url_in(&refusal).contains(front.address()));
    assert_eq!(browse(url_in(&refusal), json!({ "key": key, "login": "ada" }), "").0, 200);
    let whoami = async |node: usize| clients[node].call("docs__whoami", ()).await.unwrap().text();
    assert_eq!(tokio::join!(whoami(0), whoami(1)), ("ada".into(), "ada".into()));

    outlive_tokens();
    assert_eq!(tokio::join!(whoami(0), whoami(1)), ("ada".into(), "ada".into()));
    // A refresh token that is used twice has the provider revoke the grant.
    assert!(world.count("refresh_token") >= 1);
    assert_eq!([world.count("authorization_code"), world.count("revoked")], [1, 0]);
}

#[test]
fn a_browser_returns_to_login_by_itself() {
    let world = World::start("jwt", 600);
    let (site, url) = (world.site(json!({})), world.fact::<String>("upstream"));
    let login = Server::start(&mut site.trunkline(&["login", &url]));
    assert_eq!(browse(url_in(&login.log()), json!({ "login": "bob" }), "").0, 200);
    while !login.log().contains("Signed in") {
        assert!(!login.log().contains("error:"));
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(site.run(&["call", &url, "whoami"]), "bob");
}

#[test]
fn a_machine_signs_in_by_itself() {
    let world = World::start("jwt", 600);
    let oauth = json!({ "clientCredentials": true, "clientId": "machine", "clientSecret": MACHINE_SECRET, "issuer": world.0.url() });
    let site = world.site(json!({ "servers": { "docs": { "oauth": oauth } } }));
    for _ in 0..2 {
        assert_eq!(site.run(&["call", "mcp.json", "docs__whoami"]), "machine");
    }
    assert_eq!(site.run(&["call", "mcp.json", "docs__quote"]), "Bearer [trunkline:masked:access-token]");
    assert_eq!(world.count("client_credentials"), 1);
    site.assert_keeps(&world.fact::<Vec<String>>("secrets"), "");
}
