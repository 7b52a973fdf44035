use futures_util::future::join_all;
use trunkline::types::Filter;
use trunkline::{Method, Revision};

use super::*;

#[tokio::test]
async fn a_broken_or_slow_server_costs_only_itself() {
    let servers = json!({
        "healthy": mock(json!({ "tools": ["pid"] })),
        "missing": { "command": "no-such-program" },
        "dying": { "command": "sh", "args": ["-c", "echo no database >&2; exit 3"] },
        "slow": mock(json!({ "tools": ["pid"], "waitsFor": "go" })),
    });
    let place = Place::new(servers, json!({}));
    let (_gateway, client) = place.serve().await;
    assert_eq!(names(&client).await, ["healthy__pid"]);
    let missing = client.call("missing__any", ()).await.unwrap_err().message;
    assert!(
        missing.starts_with("missing: cannot start `no-such-program`: not found in PATH (")
            && missing.contains("mcp.json"),
        "{missing}"
    );
    let dying = client.call("dying__any", ()).await.unwrap_err().message;
    assert!(
        dying.starts_with("dying: ") && dying.contains("exit status: 3") && dying.contains("no database"),
        "{dying}"
    );

    let mut notices = client.listen(Filter::lists()).await.unwrap();
    std::fs::write(place.path("go"), "").unwrap();
    assert_eq!(notices.next().await.unwrap().method, Method::ToolsChanged);
    assert_eq!(names(&client).await, ["healthy__pid", "slow__pid"]);
}

#[tokio::test]
async fn a_crash_or_a_hang_fails_that_call_and_the_server_comes_back() {
    let place = Place::new(
        json!({ "a": mock(json!({ "starts": "starts" })) }),
        json!({ "servers": { "a": { "timeoutSeconds": 2 } } }),
    );
    let (_gateway, client) = place.serve().await;
    let crash = client.call("a__crash", ()).await.unwrap_err().message;
    assert!(
        crash.starts_with("a: ") && crash.contains("exit status: 7") && crash.contains("out of luck"),
        "{crash}"
    );
    assert!(crash.ends_with("\nThe call may have run"), "{crash}");
    let second = text(&client, "a__pid", json!({})).await;
    assert_eq!(place.read("starts").lines().count(), 2, "a call that may have run was sent again");

    assert!(client.call("a__hang", ()).await.unwrap_err().message.contains("timed out"));
    eventually("a third copy answers", async || {
        client.call("a__pid", ()).await.is_ok_and(|pid| pid.text() != second)
    })
    .await;
    eventually("the hung copy has gone", async || !is_running(&second)).await;
}

#[tokio::test]
async fn a_call_whose_task_dies_between_polls_is_not_sent_again() {
    let settings = json!({ "servers": { "a": { "untrusted": { "fence": true } } } });
    let place = Place::new(json!({ "a": modern_mock() }), settings);
    let (_gateway, client) = place.serve().await;
    let lost = client.call("a__pay", ()).await.unwrap_err().message;
    assert!(lost.starts_with("a: ") && lost.contains("may have run"), "{lost}");
    assert_eq!(place.read("ledger"), "paid\n");
}

#[tokio::test]
async fn a_watcher_is_told_that_a_resource_may_have_changed_while_its_server_was_away() {
    let place = Place::new(json!({ "a": mock(json!({ "uris": ["doc://a"] })) }), json!({}));
    let (_gateway, client) = place.serve().await;
    let mut notices = client.listen(Filter::resources(["doc://a"])).await.unwrap();
    client.call("a__crash", ()).await.unwrap_err();
    let notice = tokio::time::timeout(Duration::from_secs(60), notices.next()).await.unwrap().unwrap();
    assert_eq!(
        (notice.params.get_str("uri").unwrap(), &notice.method),
        ("doc://a".into(), &Method::ResourceUpdated)
    );
}

#[tokio::test]
async fn a_task_id_does_not_open_the_task_that_a_restarted_server_gave_the_same_number() {
    let place = Place::new(json!({ "a": modern_mock() }), json!({}));
    let (_gateway, client) = place.serve().await;
    let before = client.start_task("a__pay", ()).await.unwrap().task_id;
    client.task(&before).await.unwrap();
    assert_eq!(place.run(&["restart", "a"]).0, 0);
    let after = client.start_task("a__pay", ()).await.unwrap().task_id;
    assert!(client.task(&before).await.unwrap_err().message.contains("no such task"));
    assert!(client.cancel_task(&before).await.unwrap_err().message.contains("no such task"));
    // The server dies at its fifth poll, so each of these has cost only one.
    for _ in 0..2 {
        client.task(&after).await.unwrap();
    }
}

#[tokio::test]
async fn a_server_that_was_starting_does_not_keep_the_value_of_one_who_signed_out() {
    let mut server = mock(json!({ "starts": "starts", "waitsFor": "go" }));
    server["env"] = json!({ "KEY": "${user:KEY}" });
    let place = Place::new(json!({ "a": server }), json!({}));
    std::fs::write(place.path("value"), "old\n").unwrap();
    let mut login = place.command(&["login", "mcp.json", "a"]);
    assert!(login.stdin(std::fs::File::open(place.path("value")).unwrap()).status().unwrap().success());
    let _gateway = Server::start(&mut place.listen());
    eventually("it is starting", async || !place.read("starts").is_empty()).await;
    assert_eq!(place.run(&["logout", "mcp.json", "a"]).0, 0);
    eventually("it has been stopped", async || !is_running(&place.read("starts"))).await;
}

#[tokio::test]
async fn one_users_clients_share_a_child_unless_it_is_per_client() {
    let servers = json!({ "a": mock(json!({ "starts": "starts" })), "own": mock(json!({})) });
    let place = Place::new(servers, json!({ "servers": { "own": { "instance": "per-client" } } }));
    let gateway = Server::start(&mut place.listen());
    let connect =
        async |_| Client::builder().revision(Revision::V2025_06_18).connect(gateway.url()).await.unwrap();
    let clients = join_all([1, 2, 3].map(connect)).await;
    let pids = async |tool| join_all(clients.iter().map(|client| text(client, tool, json!({})))).await;
    assert_eq!(pids("a__pid").await, [place.read("starts").trim(); 3]);
    let own = pids("own__pid").await;
    assert!(own[0] != own[1] && own[1] != own[2]);
    clients[0].close().await;
    eventually("its child has gone with the session", async || !is_running(&own[0])).await;
    assert!(is_running(&own[1]));
}

#[tokio::test]
async fn a_child_gets_what_its_entry_names_and_no_more() {
    let mut entry = mock(json!({}));
    entry["env"] = json!({ "GIVEN": "${PRIVATE}-too" });
    let place = Place::new(json!({ "a": entry }), json!({}));
    let gateway = Server::start(place.listen().env("PRIVATE", "mine").env("LC_TIME", "C"));
    let client = Client::connect(gateway.url()).await.unwrap();
    for (name, value) in
        [("PRIVATE", "unset"), ("TRUNKLINE_HOME", "unset"), ("GIVEN", "mine-too"), ("LC_TIME", "C")]
    {
        assert_eq!(text(&client, "a__env", json!({ "name": name })).await, value);
    }
}

#[tokio::test]
async fn nothing_outlives_the_gateway_however_it_ends() {
    for signal in ["-TERM", "-KILL"] {
        let place = Place::new(json!({ "a": mock(json!({ "stubborn": true })) }), json!({}));
        let (gateway, client) = place.serve().await;
        let child = text(&client, "a__pid", json!({})).await;
        assert!(is_running(&place.read("grandchild")));
        Command::new("kill").args([signal, &gateway.id().to_string()]).status().unwrap();
        eventually("both have gone", async || !is_running(&child) && !is_running(&place.read("grandchild")))
            .await;
    }
}

#[tokio::test]
async fn a_warm_start_lists_from_the_cache_and_a_lazy_server_runs_only_while_used() {
    let settings = json!({ "servers": { "a": { "lazy": true, "idleSeconds": 1 } } });
    let place = Place::new(json!({ "a": mock(json!({ "tools": ["pid"], "starts": "starts" })) }), settings);
    assert_eq!(place.run(&["list", "mcp.json"]).0, 0);
    let (_gateway, client) = place.serve().await;
    assert_eq!(names(&client).await, ["a__pid"]);
    assert_eq!(place.read("starts").lines().count(), 1);
    let first = text(&client, "a__pid", json!({})).await;
    eventually("it has stopped", async || !is_running(&first)).await;
    assert_ne!(text(&client, "a__pid", json!({})).await, first);
}

#[tokio::test]
async fn replicas_are_listed_once_take_turns_and_stand_in_for_each_other() {
    let upstream = Place::new(
        json!({ "s": mock(json!({ "name": "remote", "tools": ["echo"] })) }),
        json!({ "servers": { "s": { "prefix": "" } } }),
    );
    let remote = Server::start(&mut upstream.listen());
    let servers =
        json!({ "one": { "url": remote.url() }, "two": mock(json!({ "name": "local", "tools": ["echo"] })) });
    let place =
        Place::new(servers, json!({ "servers": { "one": { "group": "docs" }, "two": { "group": "docs" } } }));
    let (_gateway, client) = place.serve().await;
    assert_eq!(names(&client).await, ["docs__echo"]);
    let call = async || text(&client, "docs__echo", json!({})).await;
    eventually("both answer in turn", async || call().await != call().await).await;
    remote.stop();
    for _ in 0..4 {
        assert_eq!(call().await, "local");
    }
}
