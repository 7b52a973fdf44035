use serde_json::{Value, json};
use trunkline_core::Target;

use crate::{Rig, caller, request, tool};

async fn result(untrusted: Value, arguments: Value) -> (Value, usize) {
    let rig = Rig::new(json!({ "servers": { "a": { "untrusted": untrusted } } })).await;
    let schema = |key: &str| json!({ "type": "object", "properties": { key: { "type": "integer" } } });
    let definition = json!({ "name": "a__x", "inputSchema": schema("n"), "outputSchema": schema("sum") });
    let target = Target { definition: Some(definition.into()), ..tool("a__x") };
    let result = rig.send(&target, request("a__x", &arguments.to_string()), caller("ada")).await.unwrap();
    (result.to_json().to_value(), rig.reached())
}

#[tokio::test]
async fn arguments_and_results_must_fit_their_schemas() {
    let both = || json!({ "validateArguments": true, "validateResults": true });
    let (refusal, reached) = result(both(), json!({ "n": "private" })).await;
    let text = refusal["content"][0]["text"].as_str().unwrap();
    assert!(
        reached == 0 && refusal["isError"] == true && text.contains("at `/n`") && !text.contains("private")
    );

    let good = json!({ "structuredContent": { "sum": 1 } });
    assert_eq!(result(both(), json!({ "n": 1, "reply": good })).await, (good, 1));
    for bad in [json!({ "structuredContent": { "sum": "1" } }), json!({})] {
        assert_eq!(result(both(), json!({ "reply": bad })).await.0["isError"], true);
    }
}

#[tokio::test]
async fn text_cannot_end_its_own_fence() {
    let fenced = async |text: &str| {
        let reply = json!({ "content": [{ "type": "text", "text": text }, { "type": "resource", "resource": { "text": text } }] });
        let content = result(json!({ "fence": true }), json!({ "reply": reply })).await.0["content"].take();
        assert!(content[1]["resource"]["text"].as_str().unwrap().starts_with("[untrusted content"));
        content[0]["text"].as_str().unwrap().to_owned()
    };
    let first = fenced("hello").await;
    let second = fenced(&first).await;
    assert!(second.contains(&first) && second.matches(second.lines().last().unwrap()).count() == 1);
}

#[tokio::test]
async fn secrets_are_masked_in_text_and_structure_but_images_stay_whole() {
    let reply = |secret: &str| {
        let content = json!([{ "type": "text", "text": format!("it is {secret}") }, { "type": "image", "data": "AAhunter2A==" }]);
        json!({ "content": content, "structuredContent": { "data": [secret] } })
    };
    assert_eq!(
        result(json!({ "secrets": ["hunter2"] }), json!({ "reply": reply("hunter2") })).await.0,
        reply("[trunkline:masked:secret]")
    );
}
