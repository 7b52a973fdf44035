use std::io::{Read, Write};
use std::net::TcpListener;

use trunkline::prelude::*;
use trunkline_servers::MAX_RESULT_BYTES;
use trunkline_servers::openapi::{Options, load};
use trunkline_testkit::Server;

use crate::{changing_tools, data, python_app, refused, text};

async fn connect(shop: &Server, options: Options) -> Client {
    let api = load(&format!("http://{}/openapi.json", shop.address()), options).await.unwrap();
    assert!(api.skipped.is_empty(), "{:?}", api.skipped);
    Client::new(api.server)
}

fn writing() -> Options {
    Options { write: true, ..Options::default() }
}

#[tokio::test]
async fn fastapi_receives_parameters_and_each_kind_of_body() {
    let shop = python_app("shop");
    let client = connect(&shop, writing()).await;
    assert_eq!(changing_tools(&client).await, ["put_item", "delete_item", "order", "upload"]);
    let name = json!({ "name": "a b?#%é" });
    let item = json!({ "serial": 9_007_199_254_740_993_u64, "price": 2.5, "parts": [{ "serial": 1, "price": 0.5, "parts": [] }] });
    text(&client, "put_item", json!({ "name": name["name"], "body": item })).await;
    assert_eq!(data(&client, "get_item", name.clone()).await, item);
    assert_eq!(text(&client, "delete_item", name.clone()).await, "HTTP 204 No Content");
    refused(&client, "get_item", name, "HTTP 404 Not Found\n{\"detail\":\"no item a b?#%é\"}").await;
    let deep = json!({ "serial": 1, "price": 1, "parts": [{ "serial": 1, "price": 0 }] });
    refused(&client, "put_item", json!({ "name": "x", "body": deep }), "body/parts/0/price").await;

    let search = json!({ "words": ["a&b=c", "d+e"], "x_trace": "t 1", "basket": "7" });
    assert_eq!(data(&client, "search", search).await, json!([["a&b=c", "d+e"], "t 1", "7"]));
    assert_eq!(
        data(&client, "order", json!({ "body": { "note": "a&b +", "sizes": [1, 2] } })).await,
        json!(["a&b +", [1, 2]])
    );
    let photos =
        json!([{ "name": "a\".png", "base64": "AP8=", "media_type": "image/png" }, { "text": "hi" }]);
    let received =
        json!(["é", ["a%22.png", "image/png", "00ff"], ["file", "application/octet-stream", "6869"]]);
    assert_eq!(
        data(&client, "upload", json!({ "body": { "caption": "é", "photos": photos } })).await,
        received
    );

    assert_eq!(client.call("logo", ()).await.unwrap().content, [Content::image(b"\x89PNG\0", "image/png")]);
    let long = text(&client, "catalogue", json!({})).await;
    assert!(long.len() < MAX_RESULT_BYTES + 100 && long.contains("é\n[Cut at"));
}

#[tokio::test]
async fn an_argument_stays_in_its_place_and_a_request_at_its_origin() {
    let shop = python_app("shop");
    let client = connect(&shop, Options::default()).await;
    assert!(changing_tools(&client).await.is_empty());
    for name in ["..", ".", "", "x/cost", "../keys", "x\\cost"] {
        refused(&client, "get_item", json!({ "name": name }), "`name`").await;
    }
    refused(&client, "get_item", json!({ "name": "%2e%2e" }), "no item %2e%2e").await;
    refused(&client, "search", json!({ "words": ["a"], "x_trace": "a\r\nX-Key: b" }), "control").await;
    refused(&client, "search", json!({ "words": ["a"], "wrods": 1 }), "wrods").await;
    assert_eq!(
        data(&client, "search", json!({ "words": ["a"], "basket": "1; basket=2" })).await[2],
        "1%3B%20basket%3D2"
    );

    assert_eq!(data(&client, "moved", json!({ "to": "/search?words=a" })).await[0][0], "a");
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    other.set_nonblocking(true).unwrap();
    refused(
        &client,
        "moved",
        json!({ "to": format!("http://{}/", other.local_addr().unwrap()) }),
        "HTTP 307",
    )
    .await;
    assert!(other.accept().is_err());

    let tagged = connect(&shop, Options { tags: vec!["items".into()], ..Options::default() }).await;
    assert_eq!(tagged.tools().await.unwrap().iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["get_item"]);
}

#[tokio::test]
async fn credentials_come_from_the_environment_and_are_never_shown() {
    let shop = python_app("shop");
    refused(&connect(&shop, Options::default()).await, "keys", json!({}), "OPENAPI_SHOP_KEY").await;
    let env = [("OPENAPI_SHOP_KEY", "open-sesame"), ("OPENAPI_TOKEN", "ada:a&b=c d")];
    let env = env.map(|(name, value)| (name.into(), value.into())).into();
    let client = connect(&shop, Options { env, ..Options::default() }).await;
    assert_eq!(data(&client, "keys", json!({})).await, json!([true, "[trunkline:masked:OPENAPI_SHOP_KEY]"]));
    assert_eq!(data(&client, "ticket", json!({})).await, true);
    assert_eq!(data(&client, "me", json!({})).await, "ada");
    shop.stop();
    let failure = client.call("ticket", ()).await.unwrap();
    assert!(failure.is_error && !failure.text().contains("key="), "{}", failure.text());
}

#[tokio::test]
async fn a_schema_as_deep_as_is_allowed_can_be_written_in_yaml() {
    let schema = format!("{}{{type: string}}{}", "{properties: {a: ".repeat(47), "}}".repeat(47));
    let body = format!("requestBody: {{content: {{application/json: {{schema: {schema}}}}}}}");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("openapi: 3.1.0\npaths: {{/a: {{post: {{{body}}}}}}}")).unwrap();
    let options = Options { base_url: Some("http://127.0.0.1:1".into()), ..writing() };
    let api = load(file.path().to_str().unwrap(), options).await.unwrap();
    assert_eq!(Client::new(api.server).tools().await.unwrap().len(), 1);
}

#[tokio::test]
async fn an_older_description_in_yaml_is_converted_and_what_cannot_be_is_named() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/apps/quirks.yaml");
    assert!(load(file, writing()).await.err().unwrap().to_string().contains("--base-url"));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let base_url = Some(format!("http://{}/v1/", listener.local_addr().unwrap()));
    let api = load(file, Options { base_url, ..writing() }).await.unwrap();
    let skipped: Vec<_> = api.skipped.iter().map(|skipped| &skipped.name).collect();
    assert_eq!(skipped, ["GET /elsewhere", "GET /holes/{id}", "GET /loop"]);

    let (client, tool) = (Client::new(api.server), "files_update_http_file");
    refused(&client, tool, json!({ "path": "a", "body": { "size": 0 } }), "body/size").await;
    refused(&client, tool, json!({ "path": "a", "host": "other" }), "host").await;
    refused(&client, tool, json!({ "path": "a/../b", "body": { "size": 1, "country": null } }), "`path`")
        .await;
    refused(&client, tool, json!({ "path": "a", "filter": { "path": 1 } }), "cannot set").await;
    let received = std::thread::spawn(move || {
        let (mut stream, mut request) = (listener.accept().unwrap().0, Vec::new());
        while !request.ends_with(b"ada") {
            request.push(0);
            stream.read_exact(std::slice::from_mut(request.last_mut().unwrap())).unwrap();
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nlink: <next>\r\n\r\n").unwrap();
        String::from_utf8(request).unwrap()
    });
    let body = json!({ "size": 1, "country": "NO", "owner": { "names": ["ada"] } });
    let arguments = json!({ "path": "a/b c", "filter": { "k": 1 }, "path_2": [1], "body": body });
    assert_eq!(text(&client, tool, arguments).await, "HTTP 200 OK\nlink: <next>");
    let request = received.join().unwrap();
    assert!(request.starts_with("POST /v1/files/a/b%20c?k=1&path=%5B1%5D HTTP/1.1\r\n"), "{request}");
    assert!(request.ends_with("\r\n\r\nsize=1&country=NO&owner%5Bnames%5D%5B0%5D=ada"), "{request}");
}
