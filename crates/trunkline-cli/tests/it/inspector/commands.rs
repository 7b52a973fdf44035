use std::time::Duration;

use serde_json::{Value, json};
use trunkline::Client;
use trunkline_testkit::{Server, example};

use super::{Project, tool, tool_with};

fn rules(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["rule"].as_str().unwrap()).collect()
}

#[test]
fn lint_asks_the_server_calls_no_tool_and_fails_only_on_errors() {
    let project = Project::scripted(json!({ "tools": [tool("a")] }));
    assert!(project.run("lint mcp.json --strict", 0).0.starts_with("0 errors, 0 warnings, 0 notes"));

    project.write("script.json", json!({ "tools": [tool_with("a", "annotations", Value::Null)] }));
    assert_eq!(rules(&project.json("lint mcp.json --json", 0)), ["annotations-missing"]);
    project.run("lint mcp.json --strict", 1);
    project.run("lint mcp.json --strict --allow annotations-missing:a", 0);
    project.run("lint mcp.json --allow no-such-rule", 2);

    let dangling = json!({ "type": "object", "$ref": "#/$defs/gone" });
    project.write("script.json", json!({ "tools": [tool_with("a", "inputSchema", dangling)] }));
    let result = &project.json("lint mcp.json --sarif", 1)["runs"][0]["results"][0];
    assert_eq!(result["ruleId"], "schema-dangling-ref");
    let place = json!({ "artifactLocation": { "uri": "mcp.json" }, "region": { "startLine": 3 } });
    assert_eq!(result["locations"][0]["physicalLocation"], place);
    assert_eq!(project.read("script.json.calls"), "");
}

#[test]
fn lint_reports_faults_on_the_wire_and_prints_no_escape() {
    let project =
        Project::scripted(json!({ "tools": [], "banner": "\u{1b}[2Jv1.2", "version": "2026-07-28" }));
    assert_eq!(rules(&project.json("lint mcp.json --json", 1)), ["stdout-noise", "wrong-version"]);
    let (out, errors) = project.run("lint mcp.json", 1);
    assert!(out.contains("[2Jv1.2") && !(out + &errors).contains('\u{1b}'));

    project.write("mcp.json", json!({ "mcpServers": { "s": { "command": "no-such-program" } } }));
    assert_eq!(rules(&project.json("lint mcp.json --json", 3)), ["unreachable"]);
}

#[test]
fn our_own_servers_and_examples_lint_clean() {
    let examples = ["echo_server", "weather", "confirm", "code_review", "long_task"];
    let mut servers: Value =
        examples.into_iter().map(|name| (name, json!({ "command": example(name) }))).collect();
    servers["files"] = json!({ "command": "trunkline", "args": ["files", ".", "--write"] });
    servers["sql"] = json!({ "command": "trunkline", "args": ["sql", "sqlite:empty.db", "--write"] });
    let project = Project::new(json!({ "mcpServers": servers }));
    std::fs::write(project.0.path().join("empty.db"), "").unwrap();
    project.run("lint mcp.json --strict", 0);
}

#[test]
fn lock_says_what_changed_and_keeps_its_pins_when_a_server_cannot_list() {
    let project = Project::scripted(json!({ "tools": [tool("b"), tool("a")] }));
    project.run("lock mcp.json --check", 2);
    project.run("lock mcp.json", 0);
    let pinned = project.read("mcp.lock");
    project.write("script.json", json!({ "tools": [tool("a"), tool("b")] }));
    project.run("lock mcp.json --check", 0);

    let stricter = json!({ "type": "object", "required": ["x"] });
    project.write("script.json", json!({ "tools": [tool_with("a", "inputSchema", stricter), tool("c")] }));
    let expected = "s: changed tool a (breaks callers)\n  arguments.x is now required (breaks callers)\n\
        s: renamed tool b to c (breaks callers)\n";
    assert_eq!(project.run("lock mcp.json --check", 1).0, expected);
    assert_eq!(project.json("lock mcp.json --check --json", 1)["changes"][1]["from"], "b");

    project.write("script.json", json!({}));
    assert!(project.run("lock mcp.json", 3).1.contains("tools/list failed"));
    assert_eq!(project.read("mcp.lock"), pinned);

    project.write("mcp.lock", json!([]));
    assert!(project.run("call mcp.json s__a", 2).1.contains("mcp.lock"));
}

async fn wait_until_listed(client: &Client, expected: &[&str]) {
    let mut names = Vec::new();
    for _ in 0..600 {
        names = client.tools().await.unwrap().into_iter().map(|tool| tool.name).collect();
        if names == expected {
            return;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("the list is {names:?}, not {expected:?}");
}

#[tokio::test]
async fn a_tool_that_changes_in_mid_run_is_withheld_until_it_is_accepted() {
    let project = Project::scripted(json!({ "tools": [tool("a"), tool("b")] }));
    project.run("lock mcp.json", 0);
    let gateway = Server::start(&mut project.command("serve mcp.json --listen 127.0.0.1:0 --no-auth"));
    let client = Client::builder().connect(gateway.url()).await.unwrap();
    client.call("s__a", ()).await.unwrap();

    let changed = tool_with("a", "description", "Now it asks for more.".into());
    project.write("script.json", json!({ "tools": [changed, tool("b"), tool("new")] }));
    wait_until_listed(&client, &["s__b"]).await;
    assert!(client.call("s__a", ()).await.unwrap_err().to_string().contains("withheld"));
    assert_eq!(project.read("script.json.calls").lines().count(), 1);

    project.run("lock mcp.json", 0);
    wait_until_listed(&client, &["s__a", "s__b", "s__new"]).await;
    client.call("s__a", ()).await.unwrap();
}

#[test]
fn bench_makes_as_many_calls_as_it_says_and_none_that_may_write() {
    let writes = tool_with("send", "annotations", json!({}));
    let project = Project::scripted(json!({ "tools": [tool("a"), tool("fail"), writes] }));
    assert!(project.run("bench mcp.json s__send", 2).1.contains("--allow-writes"));

    let measured = project.json("bench mcp.json s__a x=1 -n 50 -c 4 --json", 0);
    assert_eq!((&measured["succeeded"], project.read("script.json.calls").lines().count()), (&json!(50), 50));
    assert!(measured["latencyMs"]["p50"].as_f64().unwrap() <= measured["latencyMs"]["max"].as_f64().unwrap());

    let (out, _) = project.run("bench mcp.json s__fail -n 3", 1);
    assert!(out.contains("0 succeeded and 3 failed") && out.contains("It failed"), "{out}");
}
