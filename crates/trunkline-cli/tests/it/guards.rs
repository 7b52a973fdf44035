//! The guards, through a listening gateway and the commands that govern it.
#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::{Value, json};
use trunkline_testkit::{Server, output_of, peers, stdout_of};

const TRUNKLINE: &str = env!("CARGO_BIN_EXE_trunkline");
const TOKEN: &str = "the-gateways-own-token-0123456789";
const WRITE: &str = "notes__write_file";

/// A config, its folder `notes`, and a state folder.
struct Office(tempfile::TempDir);

impl Office {
    fn new(settings: Value) -> Self {
        Self::with(json!({ "command": "trunkline", "args": ["files", "notes", "--write"] }), settings)
    }

    fn with(server: Value, settings: Value) -> Self {
        let office = Self(tempfile::tempdir().unwrap());
        fs::create_dir(office.path("notes")).unwrap();
        let config = json!({ "mcpServers": { "notes": server }, "trunkline": settings });
        fs::write(office.path("mcp.json"), config.to_string()).unwrap();
        office
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn notes(&self) -> BTreeSet<String> {
        let entries = self.path("notes").read_dir().unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.0)
            .env("TRUNKLINE_HOME", self.path("state"))
            .env("TRUNKLINE_TOKEN", TOKEN)
            .env("TRUNKLINE_ADMIN_TOKEN", "the-administrators-token");
        command
    }

    fn trunkline(&self, line: &str) -> Command {
        let mut command = self.command(TRUNKLINE);
        command.args(line.split(' '));
        command
    }

    fn run(&self, line: &str) -> String {
        stdout_of(&mut self.trunkline(line))
    }

    fn lines(&self, line: &str) -> Vec<Value> {
        self.run(line).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Past a limit on the size of files, its writes fail as on a full disk, and no signal ends it.
    fn serve(&self) -> Server {
        let script = "trap '' XFSZ; exec \"$0\" serve mcp.json --listen 127.0.0.1:0";
        Server::start(self.command("sh").args(["-c", script, TRUNKLINE]))
    }
}

/// A modern client's call. It gives `null` if the gateway has gone.
fn call_with(gateway: &Server, token: &str, capabilities: Value, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    });
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string();
    let (address, name, length) = (gateway.address(), params["name"].as_str().unwrap(), body.len());
    let request = format!(
        "POST /mcp HTTP/1.0\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}\r\n\
         Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n\
         MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: {name}\r\n\r\n{body}"
    );
    let mut response = String::new();
    let _ = TcpStream::connect(address).and_then(|mut stream| {
        stream.write_all(request.as_bytes())?;
        stream.read_to_string(&mut response)
    });
    let last = response.trim_end().lines().last().unwrap_or_default();
    serde_json::from_str(last.trim_start_matches("data:")).unwrap_or_default()
}

fn call(gateway: &Server, name: &str, arguments: Value) -> Value {
    call_with(gateway, TOKEN, json!({}), json!({ "name": name, "arguments": arguments }))
}

fn note(path: &str) -> Value {
    json!({ "path": path, "content": "text" })
}

fn succeeded(reply: &Value) -> bool {
    reply["result"]["resultType"] == "complete" && reply["result"]["isError"] != true
}

#[track_caller]
fn assert_refused(reply: &Value, why: &str) {
    assert!(!succeeded(reply) && reply.to_string().contains(why), "wanted `{why}`: {reply}");
}

fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let attempt = |_| {
        probe().or_else(|| {
            std::thread::sleep(Duration::from_millis(2));
            None
        })
    };
    (0..20_000).find_map(attempt).expect("it happens in the end")
}

fn pid(server: &Server) -> Pid {
    Pid::from_raw(server.id() as i32).unwrap()
}

#[test]
fn a_denied_call_reaches_its_server_by_no_route() {
    let office = Office::new(json!({
        "search": true,
        "servers": { "notes": { "rename": { "write_file": "save" } } },
        "rules": [{ "tools": WRITE, "action": "deny" }],
    }));
    let gateway = office.serve();
    for name in [WRITE, "notes__save"] {
        assert_refused(&call(&gateway, name, note("a")), "denied by rule rules[0]");
        for arguments in [note("a"), note("a").to_string().into()] {
            assert_refused(
                &call(&gateway, "call_tool", json!({ "name": name, "arguments": arguments })),
                "denied",
            );
        }
    }
    let found = call(&gateway, "search_tools", json!({ "query": "write save file" })).to_string();
    assert!(found.contains("notes__read_file") && !found.contains("\"notes__save\""), "{found}");
    assert!(!output_of(&mut office.trunkline("call mcp.json notes__save path=a content=b")).status.success());
    assert!(office.notes().is_empty());
    assert_eq!(office.lines("audit --json --outcome denied --tool notes__save").len(), 7);

    let tested = output_of(&mut office.trunkline("rules test mcp.json notes__save path=a"));
    assert_eq!((tested.status.code(), &tested.stdout[..]), (Some(1), &b"deny: by rules[0]\n"[..]));
}

#[test]
fn an_approval_is_good_for_one_call_of_one_user_once() {
    let office = Office::new(json!({ "rules": [{ "readOnly": false, "action": "ask" }] }));
    let (ada, gateway) = (office.run("keys add ada"), office.serve());
    let send =
        |token: &str, params: Value| call_with(&gateway, token.trim(), json!({ "elicitation": {} }), params);
    let asked = send(&ada, json!({ "name": WRITE, "arguments": note("a") }))["result"].take();
    let answers = json!({ "trunkline.approval": { "action": "accept", "content": { "approve": true } } });
    let retry = |token, path| {
        let state = &asked["requestState"];
        send(
            token,
            json!({ "name": WRITE, "arguments": note(path), "requestState": state, "inputResponses": answers }),
        )
    };
    assert_refused(&retry(&ada, "b"), "foreign");
    assert_refused(&retry(TOKEN, "a"), "foreign");
    assert!(office.notes().is_empty());
    assert!(succeeded(&retry(&ada, "a")));
    assert_refused(&retry(&ada, "a"), "has been used");
}

#[test]
fn administrators_approve_and_block_on_the_store_or_at_the_url() {
    let office = Office::new(json!({ "rules": [{ "readOnly": false, "action": "ask" }] }));
    let gateway = office.serve();
    for (place, file) in [("--config mcp.json".to_owned(), "a"), (format!("--url {}", gateway.url()), "b")] {
        let answered_by = |answer: &dyn Fn(&str) -> String| {
            std::thread::scope(|scope| {
                let reply = scope.spawn(|| call(&gateway, WRITE, note(file)));
                let waiting = eventually(|| office.lines(&format!("approve --json {place}")).pop());
                assert_eq!(waiting["arguments"], note(file));
                office.run(&format!("{} {place}", answer(waiting["id"].as_str().unwrap())));
                reply.join().unwrap()
            })
        };
        assert_refused(&answered_by(&|id| format!("approve {id} --deny")), "declined");
        assert!(!office.notes().contains(file));
        assert!(succeeded(&answered_by(&|id| format!("approve {id}"))));
        assert_refused(&answered_by(&|_| "block server notes".into()), "blocked");
        office.run(&format!("block server notes --lift {place}"));
        eventually(|| succeeded(&call(&gateway, "notes__read_file", json!({ "path": file }))).then_some(()));
        assert!(
            office
                .run(&format!("audit --tool {WRITE} --outcome ok -n 1 {place}"))
                .contains("approved by local")
        );
    }
    let mut as_user = office.trunkline(&format!("audit --url {}", gateway.url()));
    assert!(
        !output_of(as_user.env("TRUNKLINE_ADMIN_TOKEN", office.run("keys add ada").trim())).status.success()
    );
}

#[test]
fn every_call_that_reached_the_server_is_in_the_log_after_a_kill() {
    let office = Office::new(json!({}));
    let gateway = office.serve();
    std::thread::scope(|scope| {
        for caller in 0..16 {
            let gateway = &gateway;
            scope.spawn(move || {
                (0..).find(|n| call(gateway, WRITE, note(&format!("{caller}-{n}"))).is_null())
            });
        }
        eventually(|| (office.notes().len() > 200).then_some(()));
        kill_process(pid(&gateway), Signal::KILL).unwrap();
    });
    let log = office.lines("audit --json");
    let logged: BTreeSet<_> =
        log.iter().map(|call| call["arguments"]["path"].as_str().unwrap().to_owned()).collect();
    assert!(office.notes().iter().all(|file| file.starts_with('.') || logged.contains(file)));
    assert!(office.run("audit verify").starts_with(&format!("The chain holds: {} calls", log.len())));
}

#[test]
fn a_full_disk_refuses_calls_and_recovers() {
    let office = Office::new(json!({}));
    let gateway = office.serve();
    assert!(succeeded(&call(&gateway, WRITE, note("before"))));
    let limit =
        |bytes| prlimit(Some(pid(&gateway)), Resource::Fsize, Rlimit { current: bytes, maximum: None });
    limit(Some(office.path("state/store.db-wal").metadata().unwrap().len())).unwrap();
    assert_refused(&call(&gateway, WRITE, note("refused")), "cannot be recorded");
    limit(None).unwrap();
    assert!(succeeded(&call(&gateway, WRITE, note("after"))));
    gateway.stop();
    let outcomes: Vec<_> = office.lines("audit --json").iter().map(|call| call["outcome"].clone()).collect();
    assert_eq!((office.notes(), outcomes), (["after".into(), "before".into()].into(), vec![json!("ok"); 2]));
    office.run("audit verify");
}

fn confined() -> Value {
    json!({ "servers": { "notes": { "sandbox": { "write": ["notes"] }, "undo": ["notes"] } } })
}

#[test]
fn the_built_in_files_server_runs_confined() {
    let office = Office::new(confined());
    office.run("call mcp.json notes__write_file path=a content=b");
    let id = office.lines("audit --json")[0]["id"].take();
    assert!(office.run(&format!("undo {} --yes", id.as_str().unwrap())).contains("\n-b\n"));
    assert!(office.notes().is_empty());
}

#[test]
fn the_public_filesystem_server_is_confined_and_undone() {
    let path = peers::environment().into_iter().find(|(name, _)| *name == "PATH").unwrap().1;
    let server = json!({ "command": peers::program("mcp-server-filesystem"), "args": ["/", "notes"], "env": { "PATH": path } });
    let office = Office::with(server, confined());
    let original = b"one\r\ntwo\r\n";
    fs::write(office.path("notes/a"), original).unwrap();
    fs::set_permissions(office.path("notes/a"), fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(office.path("notes/many")).unwrap();
    (0..300).for_each(|n| fs::write(office.path(&format!("notes/many/{n}")), [0xff, n as u8]).unwrap());

    let gateway = office.serve();
    let at = |name| office.path(name);
    for outside in ["mcp.json", "state/secret"] {
        assert_refused(&call(&gateway, "notes__read_text_file", json!({ "path": at(outside) })), "EACCES");
        assert_refused(&call(&gateway, WRITE, json!({ "path": at(outside), "content": "x" })), "EACCES");
    }
    for (name, arguments) in [
        (
            "notes__edit_file",
            json!({ "path": at("notes/a"), "edits": [{ "oldText": "two", "newText": "2" }] }),
        ),
        (WRITE, json!({ "path": at("notes/a"), "content": "all new" })),
        ("notes__move_file", json!({ "source": at("notes/many"), "destination": at("notes/moved") })),
    ] {
        assert!(succeeded(&call(&gateway, name, arguments)), "{name}");
    }
    let calls =
        eventually(|| Some(office.lines("audit --json --outcome ok")).filter(|calls| calls.len() == 3));
    let undo = |call: usize| office.trunkline(&format!("undo {} --yes", calls[call]["id"].as_str().unwrap()));
    assert!(String::from_utf8_lossy(&output_of(&mut undo(0)).stderr).contains("later changes"));

    let mut killed = undo(2).stdout(Stdio::null()).spawn().unwrap();
    eventually(|| office.path("notes/many/0").exists().then_some(()));
    killed.kill().unwrap();
    killed.wait().unwrap();
    (0..3).rev().for_each(|call| drop(stdout_of(&mut undo(call))));

    assert_eq!(office.notes(), ["a".into(), "many".into()].into());
    assert_eq!(fs::read(at("notes/a")).unwrap(), original);
    assert_eq!(at("notes/a").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(at("notes/many").read_dir().unwrap().count(), 300);
    assert!((0..300).all(|n| fs::read(office.path(&format!("notes/many/{n}"))).unwrap() == [0xff, n as u8]));
}
