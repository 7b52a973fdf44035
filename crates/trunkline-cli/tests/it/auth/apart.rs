//! Bob holds the id of something of Ada's, and gets nothing. The server is the reference one, on stdio.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use trunkline::types::Filter;
use trunkline::{Client, Method};
use trunkline_testkit::{Server, peers};

use super::{Site, browse, connect, next, url_in};

struct Team {
    gateway: Server,
    site: Site,
    ada_key: String,
    bob_key: String,
    ada: Client,
    bob: Client,
}

impl Team {
    async fn start(more_env: &[(&str, &str)], settings: Value) -> Self {
        let more = more_env.iter().map(|(name, value)| (*name, value.to_string()));
        let env: Value = peers::environment().into_iter().chain(more).collect();
        let server = json!({ "command": peers::program("mcp-server-everything"), "env": env });
        let site = Site::new(json!({ "mcpServers": { "s": server }, "trunkline": settings }));
        let [ada_key, bob_key] = ["ada", "bob"].map(|name| site.run(&["keys", "add", name]));
        let gateway = site.serve("127.0.0.1:0");
        let (ada, bob) =
            (connect(&gateway, &ada_key).await.unwrap(), connect(&gateway, &bob_key).await.unwrap());
        Self { gateway, site, ada_key, bob_key, ada, bob }
    }

    /// The whole response to one request, head and body.
    async fn send(&self, verb: &str, key: &str, headers: &str, body: Value) -> String {
        let (host, body) = (self.gateway.address(), body.to_string());
        let request = format!(
            "{verb} /mcp HTTP/1.0\r\nHost: {host}\r\nAuthorization: Bearer {key}\r\nContent-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let (mut stream, mut response) = (tokio::net::TcpStream::connect(host).await.unwrap(), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut response).await.unwrap();
        response
    }
}

fn message(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

fn between<'a>(text: &'a str, start: &str, end: char) -> &'a str {
    text.split_once(start).unwrap_or_else(|| panic!("no {start} in {text}")).1.split(end).next().unwrap()
}

#[tokio::test]
async fn sessions() {
    let team = Team::start(&[], json!({})).await;
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } });
    let opened = team.send("POST", &team.ada_key, "", message("initialize", hello)).await;
    let session = format!("Mcp-Session-Id: {}\r\n", between(&opened, "mcp-session-id: ", '\r'));
    let status = async |verb, key| {
        between(&team.send(verb, key, &session, message("ping", json!({}))).await, " ", ' ').to_owned()
    };
    for verb in ["POST", "GET", "DELETE"] {
        assert_eq!(status(verb, &team.bob_key).await, "404", "{verb}");
    }
    assert_eq!(status("POST", &team.ada_key).await, "200");
}

#[tokio::test]
async fn tasks() {
    let team = Team::start(&[], json!({})).await;
    let id =
        team.ada.start_task("s__simulate-research-query", json!({ "topic": "owls" })).await.unwrap().task_id;
    assert!(team.bob.task(&id).await.unwrap_err().message.contains("no such task"));
    assert!(team.bob.cancel_task(&id).await.unwrap_err().message.contains("no such task"));
    assert!(team.ada.finish_task(&id).await.unwrap().text().contains("owls"));
}

#[tokio::test]
async fn parked_calls() {
    const TOOL: &str = "s__trigger-elicitation-request";
    let team = Team::start(&[], json!({})).await;
    let headers =
        format!("Mcp-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: {TOOL}\r\n");
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": {} },
    });
    let mut params = json!({ "name": TOOL, "arguments": {}, "_meta": meta });
    let asked = team.send("POST", &team.ada_key, &headers, message("tools/call", params.clone())).await;
    params["requestState"] = between(&asked, "\"requestState\":\"", '"').into();
    let answer = |name: &str| {
        let mut params = params.clone();
        params["inputResponses"][between(&asked, "\"inputRequests\":{\"", '"')] =
            json!({ "action": "accept", "content": { "name": name } });
        message("tools/call", params)
    };
    let refused = team.send("POST", &team.bob_key, &headers, answer("Bob")).await;
    assert!(refused.contains("another user"), "{refused}");
    let finished = team.send("POST", &team.ada_key, &headers, answer("Ada")).await;
    assert!(finished.contains("Name: Ada"), "{finished}");
}

#[tokio::test]
async fn large_results() {
    let team = Team::start(&[], json!({ "maxResultBytes": 2000 })).await;
    let cut = team.ada.call("s__echo", json!({ "message": "private ".repeat(1000) })).await.unwrap().text();
    let id = between(&cut, "\"id\":\"", '"');
    let (page, uri) = (json!({ "id": id, "offset": 0 }), format!("trunkline-result://{id}"));
    assert!(team.bob.call("read_result", &page).await.unwrap().text().starts_with("No such result"));
    assert!(team.bob.read(&uri).await.is_err());
    assert!(team.ada.call("read_result", &page).await.unwrap().text().contains("private"));
    team.ada.read(&uri).await.unwrap();
}

#[tokio::test]
async fn children_lists_and_notices() {
    let team = Team::start(&[], json!({})).await;
    let uris = async |client: &Client| -> Vec<String> {
        client.resources().await.unwrap().into_iter().map(|resource| resource.uri).collect()
    };
    for client in [&team.ada, &team.bob] {
        client.call("s__echo", json!({ "message": "start my copy" })).await.unwrap();
    }
    let before = uris(&team.bob).await;
    assert_eq!(uris(&team.ada).await, before);
    let filter = Filter { resources_list_changed: true, ..Filter::default() };
    let mut ada_hears = team.ada.listen(filter.clone()).await.unwrap();
    let mut bob_hears = team.bob.listen(filter).await.unwrap();

    // The server keeps the file in its own memory, lists it, and says that its list has changed.
    let kept = team
        .ada
        .call("s__gzip-file-as-resource", json!({ "name": "diary", "data": "data:,private" }))
        .await
        .unwrap();
    assert!(!kept.is_error, "{kept:?}");
    assert_eq!(next(&mut ada_hears).await.unwrap().method, Method::ResourcesChanged);
    let diary = uris(&team.ada).await.into_iter().find(|uri| uri.contains("diary")).unwrap();
    team.ada.read(&diary).await.unwrap();
    assert_eq!(uris(&team.bob).await, before);
    assert!(team.bob.read(&diary).await.is_err());

    // Ending Bob's stream shows all that was ever sent on it.
    team.site.run(&["keys", "revoke", "bob"]);
    assert!(next(&mut bob_hears).await.is_none());
    let carol = connect(&team.gateway, &team.site.run(&["keys", "add", "carol"])).await.unwrap();
    assert_eq!(uris(&carol).await, before);
}

#[tokio::test]
async fn entered_values() {
    let team =
        Team::start(&[("OWN_KEY", "${user:OWN_KEY}")], json!({ "untrusted": { "maskSecrets": false } }))
            .await;
    let users = [(&team.ada, &team.ada_key, "adas-own-value"), (&team.bob, &team.bob_key, "bobs-own-value")];
    for (client, key, value) in users {
        let refusal = client.call("s__sign_in", ()).await.unwrap().text();
        assert_eq!(browse(url_in(&refusal), json!({ "key": key, "value.OWN_KEY": value }), "").0, 200);
    }
    for (client, key, value) in users {
        let environment = client.call("s__get-env", ()).await.unwrap().text();
        assert!(
            environment.contains(value) && environment.matches("-own-value").count() == 1,
            "{environment}"
        );
        assert!(!environment.contains(key));
    }
    let secrets: Vec<_> =
        users.iter().flat_map(|(_, key, value)| [key.to_string(), value.to_string()]).collect();
    team.site.assert_keeps(&secrets, &team.gateway.log());
}
