//! From functions to schemas, arguments, results and lists.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use trunkline::prelude::*;
use trunkline::types::{Filter, Resource};
use trunkline::{
    BoxFuture, Context, Layer, Limits, Method, Next, Object, Reply, Request, RpcError, Target, ToolDef, code,
};

use crate::server::fixture;
use crate::way::{eventually, refused, said};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Order {
    Up,
    Down,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Range {
    from: i64,
}

/// Finds things.
///
/// Not for counting.
#[tool]
fn find(
    /// What to look for.
    #[schemars(length(max = 5))]
    query: String,
    r#type: Option<String>,
    limit: Option<u64>,
    order: Option<Order>,
    range: Option<Range>,
) -> String {
    format!("{query} {type:?} {limit:?} {order:?} {:?}", range.map(|range| range.from))
}

#[tokio::test]
async fn types_and_doc_comments_make_a_plain_schema() {
    let listed = Client::new(Server::new("s").tool(find)).tools().await.unwrap();
    let properties = json!({
        "query": { "type": "string", "description": "What to look for.", "maxLength": 5 },
        "type": { "type": "string" },
        "limit": { "type": "integer", "minimum": 0 },
        "order": { "type": "string", "enum": ["up", "down"] },
        "range": { "type": "object", "properties": { "from": { "type": "integer" } }, "required": ["from"] },
    });
    let schema = json!({ "type": "object", "properties": properties, "required": ["query"] });
    assert_eq!(
        json!(listed),
        json!([{ "name": "find", "description": "Finds things.\n\nNot for counting.", "inputSchema": schema }])
    );
}

#[tokio::test]
async fn arguments_are_taken_as_models_send_them() {
    let client = Client::new(Server::new("s").tool(find));
    for (arguments, meant) in [
        (json!({ "query": "q" }), "q None None None None"),
        (
            json!({ "query": "q", "type": null, "limit": null, "order": null, "range": null }),
            "q None None None None",
        ),
        (
            json!({ "query": "q", "limit": 9_007_199_254_740_993_u64, "order": "up" }),
            "q None Some(9007199254740993) Some(Up) None",
        ),
        (json!({ "query": "{}", "range": "{\"from\":-1}" }), "{} None None None Some(-1)"),
        (json!({ "query": "1.0", "limit": 5.0, "range": { "from": 2.0 } }), "1.0 None Some(5) None Some(2)"),
    ] {
        assert_eq!(said(&client, "find", arguments).await, meant);
    }
}

#[tokio::test]
async fn wrong_arguments_are_a_tool_error_that_says_what_to_fix() {
    let client = Client::new(fixture().tool(find));
    for (tool, arguments, meant) in [
        ("find", json!({}), "\"query\" is a required property"),
        ("find", json!({ "query": "secret" }), "`query`: value is longer than 5 characters"),
        ("find", json!({ "query": "q", "limit": -1 }), "`limit`: value is less than the minimum of 0"),
        (
            "find",
            json!({ "query": "q", "range": { "from": 1.5 } }),
            "`range/from`: value is not of type \"integer\"",
        ),
        ("echo", json!({}), "missing field `message`"),
        ("echo", json!({ "message": 7 }), "`message`: invalid type: integer `7`, expected a string"),
        ("echo", json!(["a"]), "the arguments must be an object"),
    ] {
        let result = client.call(tool, arguments).await.unwrap();
        assert_eq!((result.is_error, result.text()), (true, format!("Invalid arguments: {meant}")));
    }
}

#[tool]
fn fail(how: String) -> Result<()> {
    match &*how {
        "protocol" => Err(RpcError::denied("not you").into()),
        _ => Ok(anyhow::Context::context(how.parse::<u8>().map(drop), "bad port")?),
    }
}

#[tokio::test]
async fn an_error_reaches_the_model_with_its_causes_unless_it_is_of_the_protocol() {
    let client = Client::new(Server::new("s").tool(fail));
    assert_eq!(
        client.call("fail", json!({ "how": "x" })).await.unwrap().text(),
        "bad port: invalid digit found in string"
    );
    assert_eq!(client.call("fail", json!({ "how": "protocol" })).await.unwrap_err().code, code::DENIED);
}

#[tool]
fn needy(_name: State<String>) {}

#[test]
fn wiring_mistakes_fail_at_start_up() {
    let faulty = ToolDef::with_schema("faulty", json!({ "type": "thing" }), |_, _| async {});
    for (tool, meant) in
        [(needy(), "give one to `Server::state`"), (faulty, "`faulty` cannot run: the schema is not valid")]
    {
        let error = Server::new("s").tool(tool).into_host().err().unwrap();
        assert!(error.to_string().contains(meant), "{error}");
    }
}

#[tokio::test]
async fn capabilities_follow_from_what_is_registered() {
    let discovery = Client::new(Server::new("s").tool(find)).discover().await.unwrap();
    assert_eq!(
        discovery.get("capabilities").unwrap().to_value(),
        json!({ "tools": { "listChanged": true }, "logging": {} })
    );
}

#[tokio::test]
async fn one_page_holds_hundreds_and_smaller_pages_are_all_reached() {
    let server =
        (0..200).fold(Server::new("s"), |server, number| server.tool(find().name(format!("t{number}"))));
    let first = Client::new(server.clone()).request(Request::bare(Method::ListTools)).await.unwrap();
    assert_eq!((first.get_items("tools").count(), first.has("nextCursor")), (200, false));

    let paged = Client::new(server.limits(Limits { page_size: 7, ..Limits::default() }));
    assert!(
        paged
            .tools()
            .await
            .unwrap()
            .iter()
            .map(|tool| tool.name.clone())
            .eq((0..200).map(|number| format!("t{number}")))
    );
    let stray = paged.request(Request::new(Method::ListTools, Object::new().with("cursor", "stray"))).await;
    assert_eq!(stray.unwrap_err().code, code::INVALID_PARAMS);
}

#[tokio::test]
async fn a_listener_is_told_only_of_the_lists_that_it_named() {
    let server = fixture();
    let client = Client::new(server.clone());
    let mut notices =
        client.listen(Filter { prompts_list_changed: true, ..Filter::default() }).await.unwrap();
    assert!(
        server.remove_tool("echo") && server.remove_resource("blob://logo") && server.remove_prompt("brew")
    );
    assert_eq!(notices.next().await.unwrap().method, Method::PromptsChanged);
    assert_eq!(refused(&client, "echo", json!({})).await, "unknown tool: echo");
}

#[resource("page://{number}{?zoom}")]
fn page(number: u32, zoom: Option<f64>) -> String {
    format!("{number} {zoom:?}")
}

#[tokio::test]
async fn a_template_types_its_variables_and_lists_what_fits_it() {
    let first = async |_| Ok(vec![Resource { uri: "page://1".into(), ..Resource::default() }]);
    let client = Client::new(Server::new("s").resource(page().list(first)));
    assert_eq!(client.resources().await.unwrap()[0].uri, "page://1");
    assert_eq!(
        client.read("page://7?zoom=1.5").await.unwrap().contents[0].text.as_deref(),
        Some("7 Some(1.5)")
    );
    assert!(
        client.read("page://seven").await.unwrap_err().message.contains("`number` must be of type integer")
    );
}

#[tokio::test]
async fn a_watcher_lives_as_long_as_its_subscription() {
    let watchers = Arc::new(());
    let counted = Arc::downgrade(&watchers);
    let watched =
        page().watch(move |uri, _| if uri == "page://1" { Ok(counted.upgrade()) } else { Err("no".into()) });
    let notices = Client::new(Server::new("s").resource(watched))
        .listen(Filter::resources(["page://1", "page://2"]))
        .await
        .unwrap();
    assert_eq!((&notices.agreed, Arc::strong_count(&watchers)), (&Filter::resources(["page://1"]), 2));
    drop(notices);
    eventually(async || Arc::strong_count(&watchers) == 1).await;
}

#[tokio::test]
async fn notices_are_a_stream() {
    use futures_util::StreamExt;
    let server = fixture();
    let notices = Client::new(server.clone()).listen(Filter::lists()).await.unwrap();
    server.add_tool(ToolDef::new("new", |_: serde_json::Value, _| async {}));
    let methods: Vec<_> = notices.map(|notice| notice.method.to_string()).take(1).collect().await;
    assert_eq!(methods, ["notifications/tools/list_changed"]);
}

struct GuestsOnlyRead;

impl Layer for GuestsOnlyRead {
    fn call<'a>(&'a self, request: Request, cx: Context, next: Next<'a>) -> BoxFuture<'a, Reply> {
        match self.offers(&cx.user, next.target) {
            true => next.call(request, cx),
            false => Box::pin(async { Err(RpcError::denied("guests only read")) }),
        }
    }

    fn offers(&self, user: &User, target: &Target) -> bool {
        user.name != "guest" || target.annotations.is_read_only()
    }
}

#[tokio::test]
async fn a_layer_hides_and_refuses_by_user() {
    let guest = Client::builder().user(User::named("guest")).attach(fixture().layer(GuestsOnlyRead));
    assert_eq!(guest.tools().await.unwrap().len(), 1);
    assert_eq!(refused(&guest, "primes", json!({})).await, "guests only read");
    assert_eq!(guest.read("blob://logo").await.unwrap_err().code, code::DENIED);
    assert!(guest.complete("brew", "tea", "").await.is_err());
    assert_eq!(guest.listen(Filter::resources(["blob://logo"])).await.unwrap().agreed, Filter::default());
}

#[tokio::test]
async fn a_tool_that_is_added_to_a_clone_is_not_served_by_the_original() {
    let base = Server::new("s").tool(ToolDef::new("read", |_: serde_json::Value, _| async {}));
    let purge = ToolDef::new("purge", |_: serde_json::Value, _| async {});
    let guarded = Client::new(base.clone().tool(purge).layer(GuestsOnlyRead));
    assert_eq!(guarded.tools().await.unwrap().len(), 2);
    let open = Client::new(base);
    assert_eq!(open.tools().await.unwrap().len(), 1);
    assert!(open.call("purge", json!({})).await.is_err());
}

#[tokio::test]
async fn a_prompts_optional_argument_may_be_left_empty() {
    let prompt = Client::new(fixture()).prompt("brew", json!({ "tea": "green", "cups": "" })).await.unwrap();
    assert_eq!(prompt.messages, [PromptMessage::user("Brew 1 of Green.")]);
}

#[tokio::test]
async fn a_tool_that_takes_anything_still_takes_an_object() {
    let any = ToolDef::new("any", |_: serde_json::Value, _| async {});
    let listed = Client::new(Server::new("s").tool(any)).tools().await.unwrap();
    assert_eq!(listed[0].input_schema, json!({ "type": "object", "properties": {} }));
}
