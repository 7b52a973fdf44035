use trunkline::types::{Content, Filter};
use trunkline::{Method, Object, RawJson, Request};

use super::*;

async fn read(client: &Client, uri: &str) -> String {
    let contents = client.read(uri).await.unwrap().contents.remove(0);
    assert_eq!(contents.uri, uri);
    contents.text.unwrap()
}

#[tokio::test]
async fn every_page_of_every_server_comes_on_one_page_under_stable_names() {
    let many: Vec<_> = (0..200).map(|n| format!("t{n}")).collect();
    let broken = json!([7, { "description": "nameless" }, { "name": "t0" }, { "name": "no.schema" }]);
    let servers = json!({ "a": mock(json!({ "tools": many, "definitions": broken })), "b c": mock(json!({ "name": "b", "tools": ["t0"] })) });
    let place = Place::new(servers, json!({}));
    let (_gateway, client) = place.serve().await;
    let page = client.request(Request::bare(Method::ListTools)).await.unwrap();
    assert_eq!((page.get_items("tools").count(), page.get("nextCursor")), (202, None));
    let tools = client.tools().await.unwrap();
    assert_eq!((&*tools[200].name, &tools[200].input_schema), ("a__no_schema", &json!({ "type": "object" })));
    assert_eq!(text(&client, "b_c__t0", json!({})).await, "b");
    let instructions = client.discover().await.unwrap().get_str("instructions").unwrap().into_owned();
    assert!(instructions.contains("Ask mock.") && instructions.contains("Ask b."), "{instructions}");
}

#[tokio::test]
async fn unknown_fields_and_long_numbers_cross_unchanged() {
    let place = Place::new(json!({ "a": mock(json!({})) }), json!({}));
    let (_gateway, client) = place.serve().await;
    let params =
        r#"{"name":"a__echo","arguments":{"n":123456789012345678901234567890},"odd":9007199254740993}"#;
    let request = Request::new(Method::CallTool, Object::parse(&RawJson::parse(params).unwrap()).unwrap());
    let result = client.request(request).await.unwrap();
    let seen = result.get("structuredContent").unwrap();
    assert_eq!(seen.at(&["arguments", "n"]).unwrap().text(), "123456789012345678901234567890");
    assert_eq!(seen.at(&["odd"]).unwrap().text(), "9007199254740993");
    assert_eq!((result.get("novel").unwrap().text(), result.get_object("_meta").has("x/y")), ("[1]", true));
}

#[tokio::test]
async fn a_uri_leads_to_the_server_that_listed_returned_or_has_a_template_for_it() {
    let server = |name| {
        mock(
            json!({ "name": name, "uris": ["doc://same", "ui://page"], "templates": ["row://{id}", format!("{name}://{{id}}")] }),
        )
    };
    let place = Place::new(json!({ "a": server("a"), "b": server("b") }), json!({}));
    let (_gateway, client) = place.serve().await;
    let uris: Vec<_> = client.resources().await.unwrap().into_iter().map(|resource| resource.uri).collect();
    assert_eq!(uris, ["doc://same", "ui://page", "trunkline://b/doc://same", "ui://b.trunkline/page"]);
    assert_eq!(client.templates().await.unwrap()[2].uri_template, "trunkline://b/row://{id}");
    for (uri, owner) in [
        ("doc://same", "a doc://same"),
        (&uris[2], "b doc://same"),
        (&uris[3], "b ui://page"),
        ("b://1", "b b://1"),
        ("trunkline://b/row://1", "b row://1"),
    ] {
        assert_eq!(read(&client, uri).await, owner);
    }
    assert!(client.read("new://1").await.unwrap_err().message.contains("not found"));
    for (tool, uri, owner) in
        [("b__link", "new://1", "b"), ("a__link", "new://1", "a"), ("b__link", "doc://same", "b")]
    {
        let result = client.call(tool, json!({ "uri": uri })).await.unwrap();
        let Content::ResourceLink(link) = &result.content[0] else { panic!("{result:?}") };
        assert_eq!(read(&client, &link.uri).await, format!("{owner} {uri}"));
    }
}

#[tokio::test]
async fn notices_reach_exactly_those_whose_profile_and_subscriptions_have_them() {
    let server = mock(json!({ "uris": ["doc://same"] }));
    let place = Place::new(json!({ "a": server, "b": server }), json!({ "profiles": { "only_a": ["a"] } }));
    let (gateway, client) = place.serve().await;
    let narrow = Client::connect(&format!("{}/only_a", gateway.url())).await.unwrap();
    assert!(names(&narrow).await.iter().all(|name| name.starts_with("a__")));
    assert!(narrow.call("b__pid", ()).await.unwrap_err().message.contains("unknown tool"));
    let listen = async |client: &Client, uri: &str| {
        client.listen(Filter { tools_list_changed: true, ..Filter::resources([uri]) }).await.unwrap()
    };
    let (mut all, mut some) =
        (listen(&client, "trunkline://b/doc://same").await, listen(&narrow, "doc://same").await);

    text(&client, "b__grow", json!({})).await;
    assert_eq!(all.next().await.unwrap().method, Method::ToolsChanged);
    assert!(names(&client).await.contains(&"b__grown".into()));
    text(&client, "b__update", json!({ "uri": "doc://same" })).await;
    assert_eq!(all.next().await.unwrap().params.get_str("uri").unwrap(), "trunkline://b/doc://same");
    text(&client, "a__update", json!({ "uri": "doc://same" })).await;
    assert_eq!(some.next().await.unwrap().params.get_str("uri").unwrap(), "doc://same");
}

#[tokio::test]
async fn curation_hides_renames_and_describes_and_no_server_takes_anothers_name() {
    let servers =
        json!({ "bare": mock(json!({ "name": "bare", "tools": ["a__pid", "own"] })), "a": mock(json!({})) });
    let curated = json!({ "include": ["e*", "pid"], "exclude": ["env"], "rename": { "echo": "repeat" }, "describe": { "echo": "Repeats." } });
    let place = Place::new(servers, json!({ "servers": { "a": curated, "bare": { "prefix": "" } } }));
    let (_gateway, client) = place.serve().await;
    assert_eq!(names(&client).await, ["bare__a__pid", "own", "a__repeat", "a__pid"]);
    assert_eq!(client.tools().await.unwrap()[2].description.as_deref(), Some("Repeats."));
    assert_eq!(text(&client, "a__echo", json!({})).await, "mock");
    assert!(
        client.call("a__env", json!({ "name": "PATH" })).await.unwrap_err().message.contains("unknown tool")
    );
}

#[tokio::test]
async fn search_stands_in_for_the_list_and_finds_only_what_may_be_called() {
    let tool = |name, about, read_only| {
        let schema = json!({ "type": "object", "properties": { "where": { "type": "object" } } });
        json!({ "name": name, "description": about, "inputSchema": schema, "annotations": { "readOnlyHint": read_only } })
    };
    let tools = [
        tool("forecast", "The weather to come", true),
        tool("seed_clouds", "Changes the weather", false),
        tool("secret_weather", "Weather", true),
    ];
    let settings = json!({ "search": true, "pinned": ["a__pid"], "rules": [{ "tools": "a__secret*", "action": "deny" }] });
    let place = Place::new(json!({ "a": mock(json!({ "definitions": tools })) }), settings);
    let (_gateway, client) = place.serve().await;
    assert_eq!(names(&client).await, ["search_tools", "call_tool", "call_read_tool", "a__pid"]);
    let found: Value = client
        .call("search_tools", json!({ "query": "weather forecast" }))
        .await
        .unwrap()
        .structured()
        .unwrap();
    let found: Vec<_> = found["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(found, ["a__forecast", "a__seed_clouds"]);

    let wrapped = |name| json!({ "name": name, "arguments": { "where": r#"{"city":"Lima"}"# } });
    let seen: Value =
        client.call("call_read_tool", wrapped("a__forecast")).await.unwrap().structured().unwrap();
    assert_eq!(seen["arguments"], json!({ "where": { "city": "Lima" } }));
    assert!(client.call("call_read_tool", wrapped("a__seed_clouds")).await.unwrap().is_error);
    assert!(!client.call("call_tool", wrapped("a__seed_clouds")).await.unwrap().is_error);
    assert!(
        client.call("call_tool", wrapped("a__secret_weather")).await.map_or(true, |result| result.is_error)
    );
}

#[tokio::test]
async fn a_long_result_is_cut_and_can_be_paged_back_whole() {
    let place = Place::new(json!({ "a": mock(json!({})) }), json!({ "maxResultBytes": 2000 }));
    let (_gateway, client) = place.serve().await;
    let whole: String = (0..500).map(|n| format!("line {n} \"é\"\n")).collect();
    let mut part = client.call("a__long", json!({ "lines": 500 })).await.unwrap();
    let Some(Content::ResourceLink(link)) = part.content.pop() else { panic!("{part:?}") };
    assert_eq!(read(&client, &link.uri).await, whole);
    let mut paged = String::new();
    loop {
        assert!(RawJson::of(&part).as_bytes().len() <= 2000);
        paged += part.content[0].as_text().unwrap();
        let Some(note) = part.content.get(1).and_then(Content::as_text) else { break };
        let next: Value =
            serde_json::from_str(&note[note.find('{').unwrap()..=note.find('}').unwrap()]).unwrap();
        part = client.call("read_result", next).await.unwrap();
    }
    assert_eq!(paged, whole);
    assert_eq!(text(&client, "a__long", json!({ "lines": 1 })).await, "line 0 \"é\"\n");
}

#[tokio::test]
async fn a_known_method_in_other_letters_is_not_passed_on_as_an_extension() {
    let place = Place::new(
        json!({ "a": mock(json!({})) }),
        json!({ "rules": [{ "tools": "a__pid", "action": "deny" }] }),
    );
    let (_gateway, client) = place.serve().await;
    let disguised = Request::new(Method::from("Tools/Call"), Object::new().with("name", "pid"));
    assert_eq!(client.request(disguised).await.unwrap_err().code, trunkline::code::METHOD_NOT_FOUND);
}
