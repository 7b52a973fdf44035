use reqwest::blocking::Client;
use serde_json::json;
use trunkline_testkit::{Server, peers, required_program, stdout_of};

use super::{CALLERS_TOKEN, Project, SECRET, TOKEN, peer, script_path, tool, tool_with};

/// Runs one of the Chromium scripts beside this module.
fn browse(script: &str, arguments: &[&str]) {
    let Some(chromium) = required_program("chromium", "Debian's chromium") else { return };
    stdout_of(
        peers::command("node").arg(script_path(&format!("inspector/{script}"))).arg(chromium).args(arguments),
    );
}

#[test]
fn everyday_use_against_server_everything() {
    let project = Project::new(json!({ "mcpServers": { "everything": peer("mcp-server-everything", &[]) } }));
    browse("everything", &[Server::start(&mut project.command("inspect mcp.json")).url()]);
}

#[test]
fn markup_stays_text_and_large_input_is_drawn_in_part() {
    let markup = "<img src=x onerror=alert(1)><script>alert(2)</script>\u{1b}[2J\u{202e}";
    let shapes = json!({
        "type": "object",
        "properties": {
            "id": { "type": "integer" },
            "size": { "anyOf": [{ "type": "string" }, { "type": "number" }] },
            "note": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
            "tags": { "type": "array", "items": { "type": "string" } },
            "tree": { "$ref": "#/$defs/node" },
        },
        "$defs": { "node": { "properties": {
            "label": { "type": "string" },
            "children": { "type": "array", "items": { "$ref": "#/$defs/node" } },
        } } },
    });
    let mut tools = vec![
        tool_with("markup", "description", markup.into()),
        tool_with("large", "description", format!("Use it when the key is {SECRET}").into()),
        tool_with("shapes", "inputSchema", shapes),
        tool("audio"),
        tool(markup),
    ];
    tools.extend((0..10_000).map(|number| tool(&format!("filler_{number}"))));
    let project = Project::scripted(json!({ "tools": tools, "stderr": markup }));
    browse("awkward", &[Server::start(&mut project.command("inspect mcp.json")).url()]);
}

#[test]
fn an_administrator_approves_audits_and_undoes() {
    let project = Project::new(json!({
        "mcpServers": { "notes": { "command": "trunkline", "args": ["files", "notes", "--write"] } },
        "trunkline": {
            "servers": { "notes": { "undo": ["notes"] } },
            "rules": [{ "tools": "notes__write_file", "action": "ask" }],
        },
    }));
    let folder = project.0.path().join("notes");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("list.md"), "tea\n").unwrap();
    let gateway = Server::start(&mut project.command("serve mcp.json --listen 127.0.0.1:0 --ui"));
    browse(
        "gateway",
        &[&format!("http://{}/#token={TOKEN}", gateway.address()), folder.to_str().unwrap(), CALLERS_TOKEN],
    );
}

#[test]
fn a_server_that_wants_oauth_is_signed_in_to() {
    let provider = Server::start(peers::command("node").arg(script_path("auth/world")).args(["jwt", "600"]));
    let facts: serde_json::Value =
        web().get(format!("{}/facts", provider.url())).send().unwrap().json().unwrap();
    let project = Project::new(json!({ "mcpServers": { "docs": { "url": facts["upstream"] } } }));
    browse("sign-in", &[Server::start(&mut project.command("inspect mcp.json")).url()]);
}

fn web() -> Client {
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().build().unwrap()
}

#[test]
fn the_page_s_endpoint_is_guarded_like_mcp_and_is_for_administrators() {
    let project = Project::scripted(json!({ "tools": [] }));
    let key = project.run("keys add ada", 0).0;
    let gateway = Server::start(&mut project.command("serve mcp.json --listen 127.0.0.1:0 --ui"));
    let url = |path: &str| format!("http://{}{path}", gateway.address());
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let body =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "inspector/traffic", "params": { "_meta": meta } });
    let call = |token: &str| {
        let request = web().post(url("/ui/api")).json(&body).bearer_auth(token.trim());
        request.header("mcp-protocol-version", "2026-07-28").header("mcp-method", "inspector/traffic")
    };
    let requests = [
        (call(TOKEN), 200),
        (call("wrong"), 401),
        (call(&key), 403),
        (call(CALLERS_TOKEN), 403),
        (call(TOKEN).header("origin", "https://elsewhere.example"), 403),
        (call(TOKEN).header("host", "elsewhere.example"), 403),
        (web().get(url("/ui/main.js")).header("origin", "https://elsewhere.example"), 403),
        (web().get(url("/ui/tsconfig.json")), 404),
    ];
    for (index, (request, status)) in requests.into_iter().enumerate() {
        assert_eq!(request.send().unwrap().status(), status, "request {index}");
    }
    let page = web().get(url("/ui/")).send().unwrap();
    assert!(page.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));

    let plain = Server::start(&mut project.command("serve mcp.json --listen 127.0.0.1:0"));
    assert_eq!(web().get(format!("http://{}/ui/", plain.address())).send().unwrap().status(), 404);
}
