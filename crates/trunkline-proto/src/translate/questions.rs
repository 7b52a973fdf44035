use serde_json::{Value, json};

use super::content::text_block;
use crate::{Json, Method, Object, Request, Revision, RpcError, keys};

/// A legacy server's request to its client, as a modern question.
///
/// It keeps its `elicitationId`, by which a legacy client learns that the visit is complete.
pub fn question_up(mut question: Request) -> Request {
    question.params.remove("task");
    question.meta.remove(keys::PROGRESS_TOKEN);
    question.meta.remove(keys::RELATED_TASK);
    question
}

/// A modern question as a request that a legacy client reads. `id` is unique within the session.
pub fn question_down(mut question: Request, revision: Revision, id: &str) -> Result<Request, RpcError> {
    let params = &mut question.params;
    match question.method {
        Method::Elicit if params.get_str("mode").as_deref() == Some("url") => {
            params.set_default("elicitationId", id.into())
        }
        Method::Elicit if revision < Revision::V2025_11_25 => {
            params.remove("mode");
            let mut schema = params.get_object("requestedSchema");
            let fields =
                schema.get_object("properties").into_iter().map(|(name, field)| (name, field_down(field)));
            schema.set("properties", fields.collect::<Object>());
            params.set("requestedSchema", schema);
        }
        Method::Sample if revision < Revision::V2025_11_25 => {
            let mut messages = Vec::new();
            for message in params.get_items("messages").filter_map(|message| message.to_object()) {
                for block in blocks(&message) {
                    check_sampled_block(&block, revision)?;
                    messages.push(message.clone().with("content", block).to_json());
                }
            }
            params.set("messages", Json::array(messages));
        }
        _ => {}
    }
    Ok(question)
}

/// Undoes for an answer what [`question_down`] did to its `question`.
pub fn answer_up(question: &Request, mut answer: Object) -> Object {
    answer.edit("_meta", |meta| meta.remove(keys::RELATED_TASK));
    if question.method == Method::Elicit && answer.has("content") {
        let fields = question.params.get_object("requestedSchema").get_object("properties");
        let values = answer.get_object("content").into_iter().map(|(name, value)| {
            let is_list = fields.get_object(&name).get_str("type").as_deref() == Some("array");
            let typed = value.as_str().filter(|_| is_list).map(|text| {
                Json::of(&text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect::<Vec<_>>())
            });
            (name, typed.unwrap_or(value))
        });
        answer.set("content", values.collect::<Object>());
    }
    answer
}

/// A client's answer as a legacy server reads it.
pub fn answer_down(method: &Method, mut answer: Object, revision: Revision) -> Result<Object, RpcError> {
    answer.remove("resultType");
    if *method == Method::Sample && revision < Revision::V2025_11_25 {
        let blocks = blocks(&answer);
        let texts: Option<Vec<_>> = blocks.iter().map(|block| block.at(&["text"])).collect();
        let only = match (blocks.as_slice(), texts) {
            ([only], _) => only.clone(),
            (_, Some(texts)) => {
                text_block(&texts.iter().filter_map(Json::as_str).collect::<Vec<_>>().join("\n")).to_json()
            }
            _ => return Err(unreadable("an answer of several kinds of content", revision)),
        };
        check_sampled_block(&only, revision)?;
        answer.set("content", only);
    }
    Ok(answer)
}

fn blocks(message: &Object) -> Vec<Json> {
    match message.get("content") {
        Some(content) if content.is_array() => content.items().collect(),
        content => content.cloned().into_iter().collect(),
    }
}

fn check_sampled_block(block: &Json, revision: Revision) -> Result<(), RpcError> {
    match block.at(&["type"]).as_ref().and_then(Json::as_str).as_deref() {
        Some("audio") if revision < Revision::V2025_03_26 => Err(unreadable("audio", revision)),
        Some("tool_use" | "tool_result") => Err(unreadable("tool use", revision)),
        _ => Ok(()),
    }
}

fn unreadable(what: &str, revision: Revision) -> RpcError {
    RpcError::invalid_params(format_args!("sampling with {what} cannot be expressed in revision {revision}"))
}

/// 2025-06-18 has only single choices, with their titles in `enumNames`.
fn field_down(field: Json) -> Json {
    let Value::Object(mut schema) = field.to_value() else { return field };
    let column = |options: &Value, key: &str| -> Vec<Value> {
        options
            .as_array()
            .into_iter()
            .flatten()
            .map(|option| option.get(key).unwrap_or(&option["const"]).clone())
            .collect()
    };
    let joined = |values: &[Value]| values.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ");
    if let Some(options) = schema.shift_remove("oneOf") {
        schema.insert("enum".into(), column(&options, "const").into());
        schema.insert("enumNames".into(), column(&options, "title").into());
    } else if let Some(items) = schema.shift_remove("items") {
        let choices = items["enum"].as_array().cloned().unwrap_or_else(|| column(&items["anyOf"], "const"));
        let about = schema.get("description").and_then(Value::as_str).unwrap_or_default();
        let about = format!("{about} Any of these, separated by commas: {}", joined(&choices));
        let default = schema.get("default").and_then(Value::as_array).map(|values| joined(values));
        schema.retain(|key, _| key == "title");
        schema.extend([("type".into(), json!("string")), ("description".into(), about.trim().into())]);
        schema.extend(default.map(|default| ("default".into(), default.into())));
    } else {
        return field;
    }
    Json::of(&schema)
}
