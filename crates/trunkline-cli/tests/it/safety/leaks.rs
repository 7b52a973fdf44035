use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use trunkline::types::{ElicitResult, Level};
use trunkline::{Client, Revision};
use trunkline_proto::{Json, Method, Object, Request};
use trunkline_testkit::Server;

use super::{bearer, mock, web, with_env};
use crate::gateway::{Place, eventually, text};

const KEY: &str = "sk-4f9Xq2Lm8Rt5Zw7Kb3Vc";
const MARKER: &str = "[trunkline:masked:";

/// Each has a word that no escaping touches, and signs that any does.
fn planted(origin: &str) -> String {
    format!("{origin}7Qx9Lm2Zr5/é+\"&z")
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

#[track_caller]
fn assert_clean(place: &str, output: &str, secrets: &[String]) {
    for secret in secrets {
        let word = secret.split('/').next().unwrap();
        let encoded =
            ["", "a", "ab"].map(|pad| BASE64_STANDARD.encode(format!("{pad}{secret}"))[4..20].to_owned());
        for spelling in encoded.iter().map(String::as_str).chain([word]) {
            assert!(!output.contains(spelling), "{place} shows {word} as {spelling}: {output:.2000}");
        }
    }
}

/// Everything that a client can get from the server `a`.
async fn all_that_it_says(gateway: &Server, token: &str, revision: Revision, place: &Place) -> Vec<String> {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let note = |heard: &Arc<Mutex<Vec<String>>>| {
        let heard = heard.clone();
        move |what: &dyn std::fmt::Debug| heard.lock().push(format!("{what:?}"))
    };
    let [asked, sampled, progress, logged, got] = [(); 5].map(|()| note(&heard));
    let client = bearer(token)
        .revision(revision)
        .on_elicit(move |question| {
            asked(&question);
            async { Ok(ElicitResult::decline()) }
        })
        .on_sample(move |question| {
            sampled(&question);
            let answer =
                json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "" } });
            async move { Ok(Json::of(&answer).decode()?) }
        });
    let client = client.connect(gateway.url()).await.unwrap();
    let client = client.on_progress(move |it| progress(&it)).on_log(Level::Debug, move |it| logged(&it));
    for list in [
        Method::Discover,
        Method::ListTools,
        Method::ListPrompts,
        Method::ListResources,
        Method::ListTemplates,
    ] {
        got(&client.request(Request::bare(list)).await);
    }
    got(&client.request(Request::new(Method::CallTool, Object::new().with("name", "a__quote"))).await);
    got(&client.call("a__fail", json!({})).await);
    for tool in ["a__ask", "a__sample"] {
        client.call(tool, json!({})).await.unwrap();
    }
    got(&client.prompt("a__note", json!({})).await);
    got(&client.read("note://all/a").await);
    got(&client.complete("a__note", "x", "").await);
    place.write("done", "");
    let task = client.start_task("a__work", json!({})).await.unwrap();
    got(&task);
    got(&client.finish_task(&task.task_id).await);
    std::mem::take(&mut *heard.lock())
}

#[tokio::test]
async fn no_secret_of_any_origin_is_in_any_output_file_or_table() {
    let origins = [
        "stored", "input", "shell", "written", "dotenv", "file", "argument", "header", "personal", "listed",
        "off",
    ];
    let mut secrets: Vec<_> = origins.map(planted).into();
    secrets.extend(["inUrl7Qx9Lm2Zr5Kp3Vb8", "shaped7Qx9Lm2Zr5Kp3Vb8"].map(String::from));
    let env = json!({
        "A": "${secret:stored}", "B": "${input:asked}", "C": "${SHELL_TOKEN}", "API_KEY": planted("written"),
        "D": "${file:key.txt}", "E": secrets[12], "DATABASE_URL": format!("postgres://ada:{}@db/x", secrets[11]),
    });
    let mut a = with_env(mock("a"), env);
    a["envFile"] = json!("a.env");
    a["args"].as_array_mut().unwrap().extend([json!("--password"), json!(planted("argument"))]);
    let servers = json!({
        "a": a,
        "own": with_env(mock("own"), json!({ "PERSONAL": "${user:KEY}" })),
        "web": { "url": "http://127.0.0.1:9/mcp", "headers": { "X-Api-Key": planted("header") }, "disabled": true },
        "off": { "command": "x", "env": { "TOKEN": planted("off") }, "disabled": true },
    });
    let place = Place::new(servers, json!({ "untrusted": { "secrets": [planted("listed")] } }));
    place.write("a.env", &format!("PW={}", planted("dotenv")));
    place.write("key.txt", &planted("file"));
    place.feed("secret set stored", &planted("stored"));
    place.feed("secret set asked", &planted("input"));
    let command = |line: &str| {
        let mut command = place.command(&line.split(' ').collect::<Vec<_>>());
        command.env("SHELL_TOKEN", planted("shell"));
        command
    };
    let run = |line: &str| {
        let output = trunkline_testkit::output_of(&mut command(line));
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    place.feed("login mcp.json own", &planted("personal"));
    // The server `own` quotes the personal value too.
    let tell = |all: &[String]| {
        place.write("known.txt", &all.join("\n").replace(&format!("{}\n", planted("personal")), ""))
    };
    tell(&secrets);

    for call in ["a__quote --json", "a__fail", "a__crash -v", "own__quote --json", "own__crash -v"] {
        let line = &format!("call mcp.json {call}");
        let output = run(line);
        assert!(output.contains(MARKER), "{line}: {output}");
        assert_clean(line, &output, &secrets);
    }
    for line in ["list mcp.json --json", "lock mcp.json", "lint mcp.json --json", "check mcp.json"] {
        assert_clean(line, &run(line), &secrets);
    }
    assert!(place.read("mcp.lock").contains(MARKER));
    assert_clean("the lock", &place.read("mcp.lock"), &secrets);
    std::fs::remove_file(place.path("mcp.lock")).unwrap();

    let gateway = Server::start(&mut command("serve mcp.json --listen 127.0.0.1:0 --ui -v"));
    let (token, admin) = (place.read("home/token"), place.read("home/admin-token"));
    let mut known = secrets.clone();
    known.extend([&token, &admin].map(|it| it.trim().to_owned()));
    tell(&known);
    for revision in [Revision::LATEST, Revision::LATEST_LEGACY] {
        let said = all_that_it_says(&gateway, &token, revision, &place).await;
        assert_eq!(said.len(), 16, "{said:#?}");
        for message in said {
            assert!(message.contains(MARKER), "{message}");
            assert_clean("a message", &message, &known);
        }
    }
    let client = bearer(&token).connect(gateway.url()).await.unwrap();
    client.call("a__echo", json!({ "note": planted("written") })).await.unwrap();
    assert_clean(
        "a personal value",
        &format!("{:?}", client.call("own__quote", json!({})).await.unwrap()),
        &known,
    );
    assert_clean("a crash", &format!("{:?}", client.call("a__crash", json!({})).await), &known);
    let page = bearer(&admin).connect(&gateway.url().replace("/mcp", "/ui/api")).await.unwrap();
    for method in ["inspector/traffic", "inspector/catalogue", "trunkline/status"] {
        let shown = page.request(Request::bare(method.into())).await.unwrap().to_json().to_string();
        assert!(shown.contains(MARKER), "{method}");
        assert_clean(method, &shown, &known);
    }
    for line in ["status --json", "logs a", "audit --json"] {
        assert!(run(line).contains(MARKER), "{line}");
        assert_clean(line, &run(line), &known);
    }
    assert_clean("the log", &gateway.log(), &known);
    gateway.stop();
    for file in files_below(&place.path("home")).into_iter().filter(|file| !file.ends_with("secrets.json")) {
        let content = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
        assert_clean(&file.display().to_string(), &content, &secrets);
    }
}

#[tokio::test]
async fn ordinary_words_binary_content_and_a_masked_uri_still_work() {
    let env = json!({ "PGPASSWORD": "postgres", "API_KEY": KEY });
    let place = Place::new(json!({ "a": with_env(mock("a"), env) }), json!({}));
    let result = |password: &str| {
        let said = format!("postgres is up. PGPASSWORD={password}");
        json!([{ "type": "text", "text": said }, { "type": "image", "mimeType": "image/png", "data": BASE64_STANDARD.encode(KEY) }])
    };
    place.write("result.json", &json!({ "content": result("postgres") }).to_string());
    let given: Value =
        serde_json::from_str(&place.run(&["call", "mcp.json", "a__give", "--json"]).1).unwrap();
    assert_eq!(given["content"], result("[trunkline:masked:PGPASSWORD]"));

    place.write("query.txt", &format!("?key={KEY}"));
    std::fs::remove_dir_all(place.path("home")).unwrap();
    let (_gateway, client) = place.serve().await;
    let uri = client.resources().await.unwrap().remove(0).uri;
    assert!(uri.starts_with("note://all/a?key=[trunkline:masked:"), "{uri}");
    client.read(&uri).await.unwrap();
    assert!(place.read("a.ledger").lines().last().unwrap().contains(KEY));
}

#[test]
fn a_masked_file_cannot_be_written_back() {
    let files = json!({ "command": "trunkline", "args": ["files", "notes", "--write"] });
    let place =
        Place::new(json!({ "notes": files, "a": with_env(mock("a"), json!({ "API_KEY": KEY })) }), json!({}));
    place.write("notes/.env", &format!("API_KEY={KEY}"));
    let shown = place.succeed("call mcp.json notes__read_file path=.env");
    assert_eq!(shown, "API_KEY=[trunkline:masked:API_KEY]");
    place.refuse(
        &format!("call mcp.json notes__write_file path=.env 'content={shown}'"),
        "would destroy that secret",
    );
    assert_eq!(place.read("notes/.env"), format!("API_KEY={KEY}"));
}

#[tokio::test]
async fn a_secret_goes_only_to_a_server_that_has_it() {
    let holder = |name| with_env(mock(name), json!({ "API_KEY": KEY }));
    let own = with_env(mock("own"), json!({ "KEY": "${user:KEY}" }));
    let place = Place::new(
        json!({ "a": holder("a"), "twin": holder("twin"), "b": mock("b"), "own": own }),
        json!({}),
    );
    place.feed("login mcp.json own", "my-0wn-value-77");
    let (_gateway, client) = place.serve().await;
    for spelling in [KEY.into(), BASE64_STANDARD.encode(format!("k={KEY}")), "my-0wn-value-77".into()] {
        let refusal = client.call("b__echo", json!({ "to": [{ "url": spelling }] })).await.unwrap_err();
        assert!(
            refusal.message.contains("`b` is not given") && !refusal.message.contains(&spelling),
            "{refusal}"
        );
        assert!(client.complete("b__note", "x", &spelling).await.is_err());
    }
    assert_eq!((place.calls("b"), place.read("b.ledger").contains("completion")), (0, false));
    assert!(text(&client, "twin__echo", json!({ "key": KEY })).await.contains(MARKER));
    assert!(text(&client, "own__echo", json!({ "key": "my-0wn-value-77" })).await.contains(MARKER));
    let first = &place.audit()[0];
    assert_eq!([&first["outcome"], &first["rule"]], ["denied", "secrets"]);
}

#[tokio::test]
async fn the_token_that_agents_get_administers_nothing() {
    let place =
        Place::new(json!({ "a": mock("a") }), json!({ "rules": [{ "tools": "a__echo", "action": "ask" }] }));
    let gateway = place.serve_with_tokens(&[]);
    let token = place.read("home/token");
    let agent = bearer(&token).connect(gateway.url()).await.unwrap();
    let call = tokio::spawn(async move { agent.call("a__echo", json!({})).await });
    eventually("the call waits", async || !place.run(&["approve", "--json"]).1.is_empty()).await;
    let waiting: Value = serde_json::from_str(&place.run(&["approve", "--json"]).1).unwrap();
    let approve = format!("approve {}", waiting["id"].as_str().unwrap());
    place.succeed("block tool a__fail");
    for line in [&*approve, "block tool a__fail --lift", "audit prune --before 1s", "audit"] {
        place.refuse(&format!("{line} --url {} --token-file home/token", gateway.url()), "admin-token");
    }
    let metrics =
        |token: String| web().get(gateway.url().replace("/mcp", "/metrics")).bearer_auth(token.trim()).send();
    let refusal = metrics(token).await.unwrap();
    assert!(refusal.status() == 403 && refusal.text().await.unwrap().contains("TRUNKLINE_ADMIN_TOKEN"));
    assert_eq!(metrics(place.read("home/admin-token")).await.unwrap().status(), 200);
    assert_eq!(place.calls("a"), 0);
    place.succeed(&format!("{approve} --url {} --token-file home/admin-token", gateway.url()));
    call.await.unwrap().unwrap();
}

#[test]
fn a_token_is_neither_guessable_from_the_network_nor_both_kinds_at_once() {
    let place = Place::new(json!({}), json!({}));
    let refusal = |tokens: [&str; 2], options: &[&str]| {
        let mut serve = place.command(&["serve", "mcp.json", "--listen", "127.0.0.1:0"]);
        serve.args(options).env("TRUNKLINE_TOKEN", tokens[0]).env("TRUNKLINE_ADMIN_TOKEN", tokens[1]);
        String::from_utf8(trunkline_testkit::output_of(&mut serve).stderr).unwrap()
    };
    assert!(refusal([KEY, KEY], &[]).contains("must differ"));
    assert!(
        refusal(["short", KEY], &["--public-url", "https://a.example"])
            .contains("TRUNKLINE_TOKEN could be guessed")
    );
}

#[tokio::test]
async fn an_extension_is_allowed_by_its_own_origin_and_not_as_null() {
    let place = Place::new(json!({}), json!({}));
    let gateway = Server::start(place.listen().args(["--allow-origin", "chrome-extension://abc"]));
    let initialize = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } } });
    for (origin, status) in
        [("chrome-extension://abc", 200), ("null", 403), ("chrome-extension://other", 403)]
    {
        let request = web().post(gateway.url()).header("accept", "application/json, text/event-stream");
        assert_eq!(
            request.header("origin", origin).json(&initialize).send().await.unwrap().status(),
            status,
            "{origin}"
        );
    }
    place.refuse("serve mcp.json --listen 127.0.0.1:0 --allow-origin file:///a", "chrome-extension://ID");
}

#[tokio::test]
async fn a_revoked_users_process_does_not_pass_to_the_next_holder_of_the_name() {
    let place = Place::new(json!({ "a": mock("a") }), json!({}));
    let (first, gateway) = (place.key("ada"), place.serve_with_tokens(&[]));
    let process = async |key: &str| {
        let client: Client = bearer(key).connect(gateway.url()).await.unwrap();
        client.call("a__echo", json!({})).await.map(|result| result.text())
    };
    let before = process(&first).await.unwrap();
    place.succeed("keys revoke ada");
    let second = place.key("ada");
    eventually("the process is another", async || process(&second).await.is_ok_and(|now| now != before))
        .await;
}

#[test]
fn check_says_which_secrets_others_can_see() {
    let servers = json!({
        "a": { "command": "x", "args": ["--api-key", "${secret:api}"] },
        "b": { "url": "http://mcp.example.com/mcp", "headers": { "Authorization": "Bearer ${secret:api}" } },
        "c": { "command": "x", "env": { "API_KEY": "${secret:api}" } },
    });
    let place = Place::new(servers, json!({}));
    place.feed("secret set api", KEY);
    let report = place.succeed("check mcp.json");
    assert!(report.contains("`a` gets the secret api on its command line, where other users"), "{report}");
    assert!(report.contains("`b` gets the secret api over http://") && !report.contains("`c`"), "{report}");
    assert!(!report.contains(KEY));
}

#[test]
fn a_value_can_be_declared_no_secret() {
    let servers = json!({ "a": with_env(mock("a"), json!({ "BOARD": KEY })), "b": mock("b") });
    let (place, call) = (Place::new(servers.clone(), json!({})), format!("call mcp.json b__echo text={KEY}"));
    place.refuse(&call, "the secret BOARD");
    place.configure(servers, json!({ "untrusted": { "notSecrets": ["BOARD"] } }));
    assert!(place.succeed(&call).contains(KEY));
}
