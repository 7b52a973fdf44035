//! What a server or a call has on one node is there from every node.

use std::process::Command;

use trunkline::types::Filter;
use trunkline_testkit::stdout_of;

use super::*;
use crate::gateway::names;

#[tokio::test]
async fn a_user_has_one_child_in_the_fleet_and_a_new_one_when_its_node_dies() {
    let Some(site) = site(json!({ "m": mock(json!({})) }), json!({})) else { return };
    let ([a, b, c], ada, bob) = (nodes(&site), key(&site, "ada"), key(&site, "bob"));
    let pid = async |node, token| text(&client(node, token).await, "m__pid", json!({})).await;
    let first = pid(&a, &ada).await;
    assert_eq!([pid(&b, &ada).await, pid(&c, &ada).await], [&*first; 2]);
    assert_ne!(pid(&b, &bob).await, first);

    let (caller, (begun, mut has_begun)) = (client(&b, &ada).await, tokio::sync::mpsc::unbounded_channel());
    let sleeping = tokio::spawn(async move {
        let calling = caller.call("m__sleep", json!({ "seconds": 50 }));
        // Calls keep their order on the way to the child.
        let after = async { begun.send(text(&caller, "m__pid", json!({})).await) };
        tokio::join!(calling, after).0
    });
    has_begun.recv().await;
    signal(&a, Signal::KILL);
    let lost = sleeping.await.unwrap().unwrap_err().message;
    assert_eq!(lost, "m: the node that ran it is gone: the call may have run");

    let second = pid(&c, &ada).await;
    assert_ne!(second, first);
    assert_eq!(pid(&b, &ada).await, second);
}

#[tokio::test]
async fn a_paused_node_loses_its_place_and_comes_back_holding_nothing() {
    // With no key to check and no row to write, nothing else sends the call to the database first.
    let settings = json!({ "audit": { "enabled": false } });
    let Some(site) = site(json!({ "m": mock(json!({ "uris": ["note://1"] })) }), settings) else { return };
    let [a] = nodes(&site);
    let through_a = client(&a, FLEET_TOKEN).await;
    let first = text(&through_a, "m__pid", json!({})).await;
    let mut notices = through_a.listen(Filter::resources(["note://1".to_owned()])).await.unwrap();
    signal(&a, Signal::STOP);
    let b = Server::start(&mut site.node("node1", 0, 0));
    let second = text(&client(&b, FLEET_TOKEN).await, "m__pid", json!({})).await;
    assert_ne!(second, first);
    assert_eq!(as_it_resumes(&a, text(&through_a, "m__pid", json!({}))).await, second);
    eventually("the subscription follows the new child", async || {
        text(&through_a, "m__update", json!({ "uri": "note://1" })).await;
        tokio::time::timeout(Duration::from_millis(50), notices.next())
            .await
            .is_ok_and(|heard| heard.is_some())
    })
    .await;
}

#[tokio::test]
async fn a_change_reaches_listeners_on_nodes_that_the_user_never_called_through() {
    let Some(site) = site(json!({ "m": mock(json!({})) }), json!({})) else { return };
    let ([a, b], ada, bob) = (nodes(&site), key(&site, "ada"), key(&site, "bob"));
    let (caller, listener) = (client(&a, &ada).await, client(&b, &ada).await);
    assert!(!names(&listener).await.contains(&"m__grown".into()));
    let mut notices = listener.listen(Filter::lists()).await.unwrap();
    text(&caller, "m__grow", json!({})).await;
    while !names(&listener).await.contains(&"m__grown".into()) {
        tokio::time::timeout(Duration::from_secs(60), notices.next()).await.unwrap().unwrap();
    }

    let late = Server::start(&mut site.node("late", 0, 0));
    let through_late = client(&late, &ada).await;
    eventually("a new node lists it", async || names(&through_late).await.contains(&"m__grown".into())).await;
    assert!(!names(&client(&late, &bob).await).await.contains(&"m__grown".into()), "it is ada's alone");
}

#[tokio::test]
async fn a_parked_call_resumes_through_any_node_once_and_ends_with_its_own() {
    let Some(site) = site(json!({ "f": legacy_fixture() }), json!({})) else { return };
    let ([a, b, c], ada) = (nodes(&site), Raw::new(&key(&site, "ada")));
    let call = json!({ "name": "f__sample", "arguments": { "prompt": "hi" } });
    let retry = answered(call.clone(), &ada.call(&a, call.clone()).await, sampled("first"));
    assert_eq!(ada.call(&b, retry.clone()).await["result"]["content"][0]["text"], "first");
    let again = ada.call(&c, retry).await;
    assert!(again["error"]["message"].as_str().unwrap().contains("has been used"), "{again}");

    let retry = answered(call.clone(), &ada.call(&b, call).await, sampled("second"));
    signal(&a, Signal::KILL);
    let refused = ada.call(&c, retry).await;
    assert!(refused["error"]["message"].as_str().unwrap().contains("its call has ended"), "{refused}");
}

#[tokio::test]
async fn an_approval_is_asked_on_one_node_and_spent_once_on_any() {
    let rules = json!({ "rules": [{ "tools": "m__pid", "action": "ask" }] });
    let Some(site) = site(json!({ "m": mock(json!({})) }), rules) else { return };
    let ([a, b], raw, call) = (nodes(&site), Raw::new(FLEET_TOKEN), json!({ "name": "m__pid" }));
    let yes = json!({ "action": "accept", "content": { "approve": true } });
    let retry = answered(call.clone(), &raw.call(&a, call).await, yes);
    let replies = tokio::join!(raw.call(&a, retry.clone()), raw.call(&b, retry));
    assert_eq!([replies.0, replies.1].iter().filter(|reply| reply.get("result").is_some()).count(), 1);
}

#[tokio::test]
async fn a_cut_result_and_a_returned_uri_outlive_the_node_that_gave_them() {
    let servers = json!({ "m": mock(json!({ "name": "m" })), "n": mock(json!({ "name": "n" })) });
    let Some(site) = site(servers, json!({ "maxResultBytes": 100_000 })) else { return };
    let ([a, b], ada) = (nodes(&site), key(&site, "ada"));
    let (first, second) = (client(&a, &ada).await, client(&b, &ada).await);
    let cut = first.call("m__long", json!({ "lines": 30_000 })).await.unwrap();
    first.call("n__link", json!({ "uri": "made://1" })).await.unwrap();
    let rival = second.call("m__link", json!({ "uri": "made://1" })).await.unwrap();
    assert_eq!(json!(rival.content[0])["uri"], "trunkline://m/made://1");
    a.stop();

    assert_eq!(json!(second.read("made://1").await.unwrap().contents[0])["text"], "n made://1");
    let (mut page, mut whole) = (cut, String::new());
    while let Some(note) = page.content.get(1).and_then(|note| note.as_text()) {
        whole += page.content[0].as_text().unwrap();
        let arguments: Value = serde_json::from_str(&note[note.find('{').unwrap()..note.len() - 2]).unwrap();
        page = second.call("read_result", arguments).await.unwrap();
    }
    assert!(whole + &page.text() == (0..30_000).map(|n| format!("line {n} \"é\"\n")).collect::<String>());
}

#[tokio::test]
async fn undo_is_recorded_on_the_node_that_has_the_folder() {
    let servers = json!({ "notes": { "command": "trunkline", "args": ["files", "notes", "--write"] } });
    let Some(site) = site(servers, json!({ "servers": { "notes": { "undo": ["notes"] } } })) else { return };
    let note = site.folder.path().join("notes/a.md");
    std::fs::create_dir(note.parent().unwrap()).unwrap();
    let ([a, b], ada) = (nodes(&site), key(&site, "ada"));
    text(&client(&a, &ada).await, "notes__write_file", json!({ "path": "a.md", "content": "kept" })).await;
    text(&client(&b, &ada).await, "notes__write_file", json!({ "path": "a.md", "content": "oops" })).await;

    let run = |node, arguments: &[&str]| {
        trunkline_testkit::output_of(site.command(node).args(arguments).args(["--config", "mcp.json"]))
    };
    let last: Value = serde_json::from_slice(&run("node1", &["audit", "--json", "-n1"]).stdout).unwrap();
    let undo = ["undo", last["id"].as_str().unwrap(), "--yes"];
    assert!(!run("node1", &undo).status.success());
    assert_eq!(std::fs::read_to_string(&note).unwrap(), "oops");
    assert!(run("node0", &undo).status.success());
    assert_eq!(std::fs::read_to_string(&note).unwrap(), "kept");
}

#[tokio::test]
async fn a_restart_on_one_node_reaches_the_child_on_another() {
    let Some(site) = site(json!({ "m": mock(json!({})) }), json!({})) else { return };
    let ([a, _b], ada) = (nodes(&site), key(&site, "ada"));
    let caller = client(&a, &ada).await;
    let first = text(&caller, "m__pid", json!({})).await;
    stdout_of(site.command("node1").args(["restart", "m"]));
    eventually("the child is new", async || {
        caller.call("m__pid", json!({})).await.is_ok_and(|pid| pid.text() != first)
    })
    .await;
}

#[tokio::test]
async fn a_call_waits_for_a_child_that_ends_as_its_node_begins_to_borrow_it() {
    let Some(site) = site(json!({ "m": mock(json!({})) }), json!({})) else { return };
    let ([a, b], ada) = (nodes(&site), key(&site, "ada"));
    // Each node has then made its own first list.
    for node in [&a, &b] {
        text(&client(node, FLEET_TOKEN).await, "m__pid", json!({})).await;
    }
    let first = text(&client(&a, &ada).await, "m__pid", json!({})).await;
    std::fs::write(site.folder.path().join("crash-once"), "").unwrap();
    assert_ne!(text(&client(&b, &ada).await, "m__pid", json!({})).await, first);
}

#[tokio::test]
async fn a_block_set_on_one_node_stops_completions_and_tasks_on_another() {
    let Some(site) = site(json!({ "f": { "command": example("fixture") } }), json!({})) else { return };
    let [_a, b] = nodes(&site);
    let caller = client(&b, FLEET_TOKEN).await;
    let task = caller.start_task("f__only_a_job", json!({ "fail": false })).await.unwrap();
    caller.complete("f__brew", "tea", "g").await.unwrap();
    stdout_of(site.command("node0").args(["block", "server", "f", "--config", "mcp.json"]));
    eventually("it is blocked", async || caller.complete("f__brew", "tea", "g").await.is_err()).await;
    assert!(caller.task(&task.task_id).await.unwrap_err().message.contains("blocked"));
}

#[tokio::test]
async fn a_fleet_starts_again_from_a_dump_and_leaves_the_old_one_alone() {
    let program = |name| trunkline_testkit::required_program(name, "postgresql-client").map(Command::new);
    let (Some(mut dump), Some(mut restore)) = (program("pg_dump"), program("pg_restore")) else { return };
    let Some(mut database) = Postgres::start() else { return };
    let config =
        json!({ "mcpServers": { "m": mock(json!({})) }, "trunkline": { "store": "${DATABASE_URL}" } });
    let before = Site::new(TRUNKLINE, &config.to_string(), database.url());
    let ([a], ada, file) = (nodes(&before), key(&before, "ada"), before.folder.path().join("dump"));
    let old_child = text(&client(&a, &ada).await, "m__pid", json!({})).await;
    stdout_of(dump.args(["--format=custom", "--dbname", &database.url(), "--file"]).arg(&file));
    restore.arg("--no-owner").arg(&file);

    for is_old_database_away in [false, true] {
        if is_old_database_away {
            assert_eq!(text(&client(&a, &ada).await, "m__pid", json!({})).await, old_child);
            database.stop();
        }
        let new = Postgres::shared().unwrap().new_database();
        // The last `--dbname` counts.
        stdout_of(restore.args(["--dbname", &new]));
        let after = Site::new(TRUNKLINE, &config.to_string(), new);
        let [b] = nodes(&after);
        assert_ne!(text(&client(&b, &ada).await, "m__pid", json!({})).await, old_child);
        b.stop();
        let verified = stdout_of(after.command("node0").args(["audit", "verify", "--config", "mcp.json"]));
        assert!(verified.contains(" 2 calls"), "{verified}");
    }
}
