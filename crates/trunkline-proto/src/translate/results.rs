use serde_json::{Value, json};

use super::content::{block_down, may_be_too_new, text_block};
use crate::types::ResultType;
use crate::{Json, Method, Object, Revision, RpcError, code, keys};

/// Gives a legacy result what every modern one has.
pub fn result_up(method: &Method, mut result: Object) -> Object {
    result.set_default("resultType", Json::literal("\"complete\""));
    if method.is_cacheable() && ResultType::of(&result) == ResultType::Complete {
        result.uncached()
    } else {
        result
    }
}

/// Makes a complete result readable in a legacy revision.
pub fn result_down(method: &Method, mut result: Object, revision: Revision) -> Object {
    result.remove("resultType");
    if method.is_cacheable() {
        result.remove("ttlMs");
        result.remove("cacheScope");
    }
    if result.get("_meta").is_some() {
        result.edit("_meta", |meta| meta.remove(keys::SERVER_INFO));
    }
    let too_new =
        |result: &Object, key| result.get(key).is_some_and(|blocks| may_be_too_new(blocks, revision));
    match method {
        // A task that was just made is no result yet, and must not look like one.
        Method::CallTool if !result.has("task") => {
            structured_down(&mut result, revision);
            if too_new(&result, "content") {
                result.edit_each("content", |block| block_down(block, revision));
            }
        }
        Method::GetPrompt if too_new(&result, "messages") => {
            result.edit_each("messages", |message| {
                message.edit("content", |block| block_down(block, revision))
            });
        }
        Method::ListTools if result.get("tools").is_some_and(|tools| tools.mentions("\"outputSchema\"")) => {
            result.edit_each("tools", output_schema_down);
        }
        _ => {}
    }
    result
}

/// Legacy structured content is an object, and the first two revisions read only `content`.
fn structured_down(result: &mut Object, revision: Revision) {
    result.set_default("content", Json::literal("[]"));
    let Some(data) = result.get("structuredContent").cloned() else { return };
    if revision < Revision::V2025_06_18 && result.get_items("content").next().is_none() {
        result.set("content", Json::array([text_block(data.text()).to_json()]));
    }
    if !data.is_object() {
        result.set("structuredContent", Object::new().with("result", data));
    }
}

/// Keeps a tool's output schema true of what [`structured_down`] makes of its results.
fn output_schema_down(tool: &mut Object) {
    let Some(kind) = tool.get("outputSchema").map(|schema| schema.at(&["type"])) else { return };
    if kind.as_ref().and_then(Json::as_str).as_deref() == Some("object") {
        return;
    }
    let Some(mut schema) = tool.remove("outputSchema").map(|schema| schema.to_value()) else { return };
    // Where some results are objects and some are not, no legacy schema describes them all.
    if kind.is_some_and(|kind| !kind.mentions("object")) {
        let dialect = schema.as_object_mut().and_then(|root| root.shift_remove("$schema"));
        rebase_references(&mut schema);
        let wrapper = json!({ "type": "object", "properties": { "result": schema }, "required": ["result"] });
        tool.set("outputSchema", Object::of(&wrapper).with_some("$schema", dialect));
    }
}

fn rebase_references(schema: &mut Value) {
    match schema {
        // Below an `$id`, references are relative to that schema and move with it.
        Value::Object(members) if !members.get("$id").is_some_and(Value::is_string) => {
            for (key, value) in members {
                match value.as_str().and_then(|target| target.strip_prefix('#')) {
                    Some(pointer) if key == "$ref" && (pointer.is_empty() || pointer.starts_with('/')) => {
                        *value = format!("#/properties/result{pointer}").into();
                    }
                    _ => rebase_references(value),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(rebase_references),
        _ => {}
    }
}

/// Replaces the code that the modern revision retired. `uri` is the resource that was asked for, if any.
pub fn error_up(mut error: RpcError, uri: Option<&Json>) -> RpcError {
    if error.code == code::RESOURCE_NOT_FOUND {
        error.code = code::INVALID_PARAMS;
        error.data = error.data.or_else(|| Some(Object::new().with("uri", uri?.clone()).to_json()));
    }
    error
}

/// Gives a missing resource the code that legacy clients know it by.
pub fn error_down(method: &Method, mut error: RpcError) -> RpcError {
    let names_uri = || error.data.as_ref().is_some_and(|data| data.at(&["uri"]).is_some());
    if matches!(method, Method::ReadResource | Method::Subscribe)
        && error.code == code::INVALID_PARAMS
        && names_uri()
    {
        error.code = code::RESOURCE_NOT_FOUND;
    }
    error
}
