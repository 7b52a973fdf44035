use serde_json::{Value, json};
use trunkline::types::Filter;
use trunkline_testkit::output_of;

use super::{Site, connect, next};

fn site() -> Site {
    Site::new(json!({ "mcpServers": { "notes": { "command": "trunkline", "args": ["files", "."] } } }))
}

#[test]
fn keys_are_listed_without_their_secrets_and_wrong_usage_is_status_2() {
    let site = site();
    let key =
        site.run(&["keys", "add", "ada", "--group", "dev,ops", "--expires", "90d", "--config", "mcp.json"]);
    assert!(key.starts_with("tlk_") && key.lines().count() == 1);
    let listed: Value = serde_json::from_str(&site.run(&["keys", "list", "--json"])).unwrap();
    assert_eq!(listed[0]["groups"], json!(["dev", "ops"]));
    let days =
        (listed[0]["expiresMs"].as_f64().unwrap() - listed[0]["createdMs"].as_f64().unwrap()) / 86_400e3;
    assert_eq!(days.round(), 90.0);
    site.assert_keeps(&[key], &site.run(&["keys", "list"]));

    let wrong: [&[&str]; 5] = [
        &["keys", "add", "ada"],
        &["keys", "add", "local"],
        &["keys", "add", "bob", "--expires", "soon"],
        &["keys", "revoke", "bob"],
        &["login", "mcp.json", "notes"],
    ];
    for arguments in wrong {
        assert_eq!(output_of(&mut site.trunkline(arguments)).status.code(), Some(2), "{arguments:?}");
    }
}

#[tokio::test]
async fn revoking_a_key_ends_its_open_stream() {
    let site = site();
    let gateway = site.serve("127.0.0.1:0");
    let key = site.run(&["keys", "add", "ada"]);
    let client = connect(&gateway, &key).await.unwrap();
    let mut notices = client.listen(Filter { tools_list_changed: true, ..Filter::default() }).await.unwrap();
    site.run(&["keys", "revoke", "ada"]);
    while next(&mut notices).await.is_some() {}
    let refusal = client.tools().await.unwrap_err();
    assert!(refusal.message.contains("revoked"), "{refusal}");
    site.assert_keeps(&[key], &(gateway.log() + &refusal.message));
}
