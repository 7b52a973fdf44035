use serde_json::{Value, json};
use trunkline_proto::Revision::{V2024_11_05, V2025_03_26, V2025_06_18, V2025_11_25};
use trunkline_proto::translate::*;
use trunkline_proto::types::Task;
use trunkline_proto::{Capabilities, Method, Request, RpcError, code, keys};

use crate::support::{object, tree};

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

#[test]
fn legacy_results_gain_what_modern_ones_have() {
    for (method, legacy, modern) in [
        (Method::CallTool, json!({ "x": 1 }), json!({ "x": 1, "resultType": "complete" })),
        (
            Method::ListTools,
            json!({}),
            json!({ "resultType": "complete", "ttlMs": 0, "cacheScope": "private" }),
        ),
        (
            Method::ReadResource,
            json!({ "ttlMs": 5 }),
            json!({ "resultType": "complete", "ttlMs": 5, "cacheScope": "private" }),
        ),
    ] {
        assert_eq!(tree(result_up(&method, object(legacy))), modern);
    }
}

#[test]
fn tool_results_become_what_each_revision_reads() {
    let link = json!({ "type": "resource_link", "uri": "x:1", "name": "one" });
    let audio = json!({ "type": "audio", "data": "AA==", "mimeType": "audio/wav" });
    let embedded = json!({ "type": "resource", "resource": { "uri": "audio:inline", "mimeType": "audio/wav", "blob": "AA==" } });
    let (both, link_text) = (json!({ "content": [link, audio] }), text("Resource \"one\": x:1"));
    let signed = json!({ "resultType": "complete", "content": [], "new": 1, "_meta": { keys::SERVER_INFO: {}, "k": 1 } });
    for (revision, modern, legacy) in [
        (V2025_11_25, signed, json!({ "content": [], "new": 1, "_meta": { "k": 1 } })),
        (V2025_06_18, both.clone(), both.clone()),
        (V2025_03_26, both.clone(), json!({ "content": [link_text, audio] })),
        (V2024_11_05, both, json!({ "content": [link_text, embedded] })),
        (
            V2025_06_18,
            json!({ "structuredContent": [1] }),
            json!({ "content": [], "structuredContent": { "result": [1] } }),
        ),
        (
            V2025_03_26,
            json!({ "structuredContent": {} }),
            json!({ "content": [text("{}")], "structuredContent": {} }),
        ),
        (V2025_11_25, json!({ "task": { "taskId": "t" } }), json!({ "task": { "taskId": "t" } })),
    ] {
        assert_eq!(tree(result_down(&Method::CallTool, object(modern), revision)), legacy, "{revision}");
    }
    let prompt = |content| json!({ "messages": [{ "role": "user", "content": content }] });
    assert_eq!(tree(result_down(&Method::GetPrompt, object(prompt(link)), V2025_03_26)), prompt(link_text));
}

#[test]
fn an_output_schema_stays_true_of_the_wrapped_results() {
    let list = |to: &str| json!({ "type": "array", "items": { "$ref": to }, "$defs": { "n": {} } });
    let wrapped = json!({ "type": "object", "properties": { "result": list("#/properties/result/$defs/n") }, "required": ["result"] });
    let draft_07 =
        json!({ "$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "definitions": {} });
    for (modern, legacy) in
        [(list("#/$defs/n"), wrapped), (draft_07.clone(), draft_07), (json!({ "anyOf": [] }), Value::Null)]
    {
        let listed = object(json!({ "tools": [{ "name": "t", "outputSchema": modern }] }));
        assert_eq!(
            tree(result_down(&Method::ListTools, listed, V2025_11_25))["tools"][0]["outputSchema"],
            legacy
        );
    }
}

#[test]
fn a_missing_resource_has_each_eras_code() {
    let modern = error_up(RpcError::new(code::RESOURCE_NOT_FOUND, "gone"), Some(&"x:1".into()));
    assert_eq!(
        tree(modern.to_object()),
        json!({ "code": -32602, "message": "gone", "data": { "uri": "x:1" } })
    );
    assert_eq!(error_down(&Method::ReadResource, modern).code, code::RESOURCE_NOT_FOUND);
    assert_eq!(
        error_down(&Method::ReadResource, RpcError::invalid_params("no uri")).code,
        code::INVALID_PARAMS
    );
}

#[test]
fn a_client_is_credited_only_with_what_its_revision_has() {
    let all = json!({ "sampling": { "tools": {} }, "elicitation": { "form": {}, "url": {} }, "roots": {} });
    let declared = Capabilities::from(object(all.clone()));
    for (revision, meant) in [
        (V2025_11_25, all),
        (V2025_06_18, json!({ "sampling": {}, "elicitation": {}, "roots": {} })),
        (V2025_03_26, json!({ "sampling": {}, "roots": {} })),
    ] {
        assert_eq!(client_capabilities_up(&declared, revision).as_json().to_value(), meant);
        assert_eq!(tree(client_capabilities_down(&declared.with_tasks(true), revision)), meant);
    }
}

#[test]
fn a_question_needs_its_own_capability() {
    let (form, url) = ((Method::Elicit, json!({})), (Method::Elicit, json!({ "mode": "url" })));
    let with_tools = (Method::Sample, json!({ "tools": [{}] }));
    for (declared, (method, params), allowed) in [
        (json!({ "elicitation": {} }), form.clone(), true),
        (json!({ "elicitation": {} }), url.clone(), false),
        (json!({ "elicitation": { "url": {} } }), url, true),
        (json!({ "elicitation": { "url": {} } }), form.clone(), false),
        (json!({ "elicitation": null }), form, false),
        (json!({ "sampling": {} }), with_tools.clone(), false),
        (json!({ "sampling": { "tools": {} } }), with_tools, true),
    ] {
        let checked =
            Capabilities::from(object(declared.clone())).check(&Request::new(method, object(params)));
        assert_eq!(checked.is_ok(), allowed, "{declared}");
    }
}

#[test]
fn the_handshake_survives_the_way_up_and_down() {
    let tasks = json!({ "list": {}, "cancel": {}, "requests": { "tools": { "call": {} } } });
    let legacy = json!({
        "protocolVersion": "2025-11-25", "capabilities": { "tools": {}, "tasks": tasks },
        "serverInfo": { "name": "s", "version": "1" }, "instructions": "Be brief.",
    });
    let modern = discovery_up(object(legacy.clone()), V2025_11_25);
    assert_eq!(
        tree(modern.clone())["capabilities"],
        json!({ "tools": {}, "extensions": { keys::TASKS: {} } })
    );
    assert_eq!(tree(discovery_down(modern.clone(), V2025_11_25)), legacy);
    assert_eq!(tree(discovery_down(modern, V2025_06_18))["capabilities"], json!({ "tools": {} }));
}

#[test]
fn newer_choices_are_asked_and_answered_in_older_terms() {
    let fields = json!({
        "one": { "type": "string", "oneOf": [{ "const": "a", "title": "A" }] },
        "many": { "type": "array", "items": { "type": "string", "enum": ["x", "y"] } },
    });
    let question = Request::new(
        Method::Elicit,
        object(json!({ "mode": "form", "requestedSchema": { "properties": fields } })),
    );
    let older = json!({
        "one": { "type": "string", "enum": ["a"], "enumNames": ["A"] },
        "many": { "type": "string", "description": "Any of these, separated by commas: x, y" },
    });
    let sent = question_down(question.clone(), V2025_06_18, "id").unwrap();
    assert_eq!(tree(sent.params), json!({ "requestedSchema": { "properties": older } }));
    let answer = answer_up(&question, object(json!({ "content": { "one": "a", "many": "x, y" } })));
    assert_eq!(tree(answer), json!({ "content": { "one": "a", "many": ["x", "y"] } }));
}

#[test]
fn a_visit_has_its_servers_id_or_else_ours() {
    for (params, meant) in
        [(json!({ "mode": "url" }), "ours"), (json!({ "mode": "url", "elicitationId": "its" }), "its")]
    {
        let sent =
            question_down(question_up(Request::new(Method::Elicit, object(params))), V2025_11_25, "ours");
        assert_eq!(tree(sent.unwrap().params)["elicitationId"], meant);
    }
}

#[test]
fn older_sampling_has_one_block_to_a_message() {
    let said = |content: Value| json!({ "role": "user", "content": content });
    let ask = |content| {
        let question = Request::new(Method::Sample, object(json!({ "messages": [said(content)] })));
        question_down(question, V2025_06_18, "id").map(|sent| tree(sent.params))
    };
    let answer = |content| answer_down(&Method::Sample, object(said(content)), V2025_06_18).map(tree);
    let (two, tool_use) = (json!([text("a"), text("b")]), json!([{ "type": "tool_use" }]));
    assert_eq!(ask(two.clone()), Ok(json!({ "messages": [said(text("a")), said(text("b"))] })));
    assert_eq!(answer(two), Ok(said(text("a\nb"))));
    for refusal in [ask(tool_use.clone()), answer(tool_use)] {
        assert!(refusal.unwrap_err().message.contains("tool use cannot be expressed in revision 2025-06-18"));
    }
}

#[test]
fn a_tools_error_fails_a_legacy_task() {
    let legacy = |status| json!({ "taskId": "t", "status": status, "createdAt": "c", "lastUpdatedAt": "u", "ttl": 9, "pollInterval": 3 });
    let mut task: Task = task_up(object(legacy("completed"))).decode().unwrap();
    assert_eq!((task.ttl_ms, task.poll_interval_ms), (Some(9), Some(3)));
    task.result = Some(object(json!({ "isError": true })));
    assert_eq!(tree(task_down(&task)), legacy("failed"));
}
