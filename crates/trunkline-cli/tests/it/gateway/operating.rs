use trunkline::types::Filter;
use trunkline::{Method, Object, Request};

use super::*;

async fn fetch(request: reqwest::RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

pub fn http() -> reqwest::Client {
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().build().unwrap()
}

#[tokio::test]
async fn strangers_and_oversized_requests_get_the_right_status() {
    let place = Place::new(json!({ "a": mock(json!({})) }), json!({ "limits": { "maxMessageBytes": 4096 } }));
    let gateway = Server::start(&mut place.command(&["serve", "mcp.json", "--listen", "127.0.0.1:0"]));
    let (token, base) = (place.read("home/token"), gateway.url().trim_end_matches("/mcp"));
    let opening = |extra: Value| json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": { "protocolVersion": "2025-11-25", "extra": extra } });
    let post = |body: Value| http().post(gateway.url()).json(&body);
    let good = || post(opening(json!(1))).bearer_auth(token.trim());
    let deep = (0..127).fold(json!(1), |inner, _| json!([inner]));
    let cases = [
        (good(), 200),
        (post(opening(json!(1))), 401),
        (post(opening(json!(1))).bearer_auth("guess"), 401),
        (good().header("origin", "https://elsewhere.example"), 403),
        (good().header("host", "elsewhere.example"), 403),
        (post(opening(json!("x".repeat(5000)))).bearer_auth(token.trim()), 413),
        (post(opening(deep)).bearer_auth(token.trim()), 400),
        (http().get(format!("{base}/sse")), 401),
        (http().get(format!("{base}/metrics")), 401),
        (http().post(format!("{base}/admin")), 401),
        (http().get(format!("{base}/healthz")), 200),
        (http().get(format!("{base}/readyz")), 200),
    ];
    for (index, (request, status)) in cases.into_iter().enumerate() {
        let (got, body) = fetch(request).await;
        assert_eq!(got, status, "case {index}: {body}");
    }
    assert!(!gateway.log().contains(token.trim()));
    for flags in [&["--no-auth"][..], &[]] {
        let (status, _, error) =
            place.run(&[&["serve", "mcp.json", "--listen", "0.0.0.0:0"], flags].concat());
        assert_eq!(status, 2, "{error}");
    }
}

#[tokio::test]
async fn a_call_in_progress_finishes_after_sigterm() {
    let place = Place::new(json!({ "a": mock(json!({})) }), json!({}));
    let (gateway, client) = place.serve().await;
    let _open_stream = client.listen(Filter::lists()).await.unwrap();
    let stop = async {
        eventually("the call has begun", async || place.run(&["audit", "--json"]).1.contains("a__sleep"))
            .await;
        tokio::task::spawn_blocking(move || gateway.stop()).await.unwrap()
    };
    let (result, status) = tokio::join!(text(&client, "a__sleep", json!({ "seconds": 3 })), stop);
    assert_eq!((&*result, status.code()), ("done", Some(0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reload_under_load_fails_no_call_and_a_broken_edit_changes_nothing() {
    let servers = |name: &str| json!({ "kept": mock(json!({})), "edited": mock(json!({ "name": name })) });
    let place = Place::new(servers("first"), json!({}));
    let (_gateway, client) = place.serve().await;
    let (kept, replaced) =
        (text(&client, "kept__pid", json!({})).await, text(&client, "edited__pid", json!({})).await);
    let mut notices = client.listen(Filter::lists()).await.unwrap();
    let caller = async || {
        while text(&client, "edited__echo", json!({})).await == "first" {
            assert_eq!(text(&client, "edited__sleep", json!({ "seconds": 0.05 })).await, "done");
        }
    };
    tokio::join!(futures_util::future::join_all((0..8).map(|_| caller())), async {
        place.configure(servers("second"), json!({}))
    });
    assert_eq!(notices.next().await.unwrap().method, Method::ToolsChanged);
    assert_eq!(text(&client, "kept__pid", json!({})).await, kept);
    eventually("the old copy has gone", async || !is_running(&replaced)).await;

    place.configure(servers("third"), json!({ "serach": true }));
    eventually("status shows the rejection", async || place.run(&["status"]).1.contains("serach")).await;
    assert_eq!(text(&client, "edited__echo", json!({})).await, "second");
}

#[tokio::test]
async fn status_logs_and_restart_reach_a_gateway_that_an_application_started() {
    let mut entry = mock(json!({}));
    entry["env"] = json!({ "API_KEY": "k-1234567890abcdef" });
    let place = Place::new(json!({ "a": entry }), json!({}));
    assert_eq!(place.run(&["status"]).0, 3);
    let application = Client::builder().env("TRUNKLINE_HOME", place.path("home").display().to_string());
    let client = application
        .connect(&format!("{TRUNKLINE} serve {}", place.path("mcp.json").display()))
        .await
        .unwrap();
    let first = text(&client, "a__pid", json!({})).await;
    let overlong = format!("{} k-1234567890abcdef {}", "x".repeat(4080), "y".repeat(9000));
    text(&client, "a__say", json!({ "text": overlong })).await;
    text(&client, "a__say", json!({ "text": "using k-1234567890abcdef \u{1b}[2J" })).await;

    let status: Value = serde_json::from_str(&place.run(&["status", "--json"]).1).unwrap();
    let server = &status["servers"][0];
    assert_eq!(
        (&server["state"], &server["revision"], &server["tools"]),
        (&json!("running"), &json!("2025-11-25"), &json!(11))
    );
    eventually("the line is logged", async || {
        place.run(&["logs", "a"]).1.contains("using [trunkline:masked:API_KEY] \\u001b[2J")
    })
    .await;
    let log = place.run(&["logs", "a"]).1;
    assert!(
        log.contains("server v1.2")
            && log.contains("x [trunkline:masked:API_KEY][…]\n")
            && !log.contains("yy"),
        "{log}"
    );
    assert_eq!(place.run(&["restart", "a"]).0, 0);
    assert_ne!(text(&client, "a__pid", json!({})).await, first);
    client.close().await;
}

#[tokio::test]
async fn applications_share_one_gateway_that_leaves_after_them() {
    let place = Place::new(
        json!({ "a": mock(json!({ "starts": "starts" })), "b": mock(json!({})) }),
        json!({ "profiles": { "small": ["a"] } }),
    );
    let application = async |flags: &str| {
        let builder = Client::builder().env("TRUNKLINE_HOME", place.path("home").display().to_string());
        builder
            .connect(&format!("{TRUNKLINE} serve {} --shared {flags}", place.path("mcp.json").display()))
            .await
            .unwrap()
    };
    let (whole, small) = tokio::join!(application(""), application("--profile small"));
    assert_eq!(names(&whole).await.len(), 2 * names(&small).await.len());
    let child = text(&whole, "a__pid", json!({})).await;
    whole.close().await;
    assert_eq!(text(&small, "a__pid", json!({})).await, child);
    assert_eq!(place.read("starts").trim(), child);
    small.close().await;
    eventually("the gateway and its child have gone", async || {
        !is_running(&child) && place.run(&["status"]).0 == 3
    })
    .await;
}

#[tokio::test]
async fn prometheus_reads_the_metrics() {
    let place =
        Place::new(json!({ "a \"b\"": mock(json!({})) }), json!({ "perUser": { "callsPerMinute": 2 } }));
    let (gateway, client) = place.serve().await;
    text(&client, "a_b__pid", json!({})).await;
    client.call("a_b__crash", ()).await.unwrap_err();
    client.call("a_b__pid", ()).await.unwrap_err();
    std::fs::write(
        place.path("metrics"),
        fetch(http().get(gateway.url().replace("/mcp", "/metrics"))).await.1,
    )
    .unwrap();
    let parse = "import sys; from prometheus_client.parser import text_string_to_metric_families as parse\n\
        for s in (s for family in parse(open(sys.argv[1]).read()) for s in family.samples):\n  \
        if s.name == 'trunkline_calls_total' and s.value: print(*s.labels.values(), s.value)";
    let counted =
        trunkline_testkit::stdout_of(peers::command("python").args(["-c", parse]).arg(place.path("metrics")));
    assert_eq!(
        counted.replace(".0", ""),
        "a \"b\" a_b__crash error 1\na \"b\" a_b__pid ok 1\na \"b\" a_b__pid limited 1\n"
    );
}

#[tokio::test]
async fn one_trace_runs_from_the_client_through_the_gateway_to_the_server() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/gateway");
    let receiver = Server::start(peers::command("python").arg(fixtures.join("tracing.py")).arg("receive"));
    let exporting = json!({ "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url() });
    let entry = json!({ "command": peers::program("python"), "args": [fixtures.join("tracing.py"), "serve"], "env": exporting });
    let place = Place::new(json!({ "a": entry }), json!({}));
    let gateway = Server::start(place.listen().env("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url()));
    let (trace, clients_span) = ("0af7651916cd43dd8448eb211c80319c", "00f067aa0ba902b7");
    let mut request = Request::new(Method::CallTool, Object::new().with("name", "a__work"));
    request.meta.set("traceparent", format!("00-{trace}-{clients_span}-01"));
    Client::connect(gateway.url()).await.unwrap().request(request).await.unwrap();
    gateway.stop();

    let child_of = |parent: &str| {
        receiver
            .log()
            .lines()
            .find_map(|line| Some(line.strip_prefix(&format!("{trace} {parent} "))?.to_owned()))
    };
    eventually("the gateway's span has come", async || child_of(clients_span).is_some()).await;
    let ours = child_of(clients_span).unwrap();
    assert_eq!(&ours[17..], "trunkline tools/call a__work");
    assert!(child_of(&ours[..16]).unwrap().ends_with("tools/call work"), "{}", receiver.log());
}

#[tokio::test]
async fn spans_follow_the_standard_variables_and_the_conventions_for_mcp() {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/gateway/tracing.py");
    let receiver = Server::start(peers::command("python").arg(script).arg("receive"));
    let place = Place::new(
        json!({ "a": mock(json!({})) }),
        json!({ "rules": [{ "tools": "a__pid", "action": "deny" }] }),
    );
    for (service, variable, value) in [
        ("disabled", "OTEL_SDK_DISABLED", "TRUE"),
        ("unexported", "OTEL_TRACES_EXPORTER", "none"),
        ("edge", "OTEL_TRACES_EXPORTER", "otlp"),
    ] {
        let mut serve = place.listen();
        serve.env("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url()).env(variable, value);
        let gateway = Server::start(serve.env("OTEL_RESOURCE_ATTRIBUTES", format!("service.name={service}")));
        Client::connect(gateway.url()).await.unwrap().call("a__pid", ()).await.unwrap_err();
        gateway.stop();
    }
    let wanted = "edge error.type=-31403 gen_ai.operation.name=execute_tool gen_ai.tool.name=a__pid \
        mcp.method.name=tools/call mcp.protocol.version=2026-07-28 rpc.response.status_code=-31403 trunkline.server=a";
    eventually("the span has come", async || receiver.log().contains(wanted)).await;
    assert_eq!(receiver.log().matches("mcp.method.name").count(), 1, "{}", receiver.log());
}
