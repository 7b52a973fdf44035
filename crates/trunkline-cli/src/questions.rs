//! A server's questions, put to the person at the terminal.

use serde_json::{Map, Value, json};
use trunkline_gateway::printable;
use trunkline_proto::arguments;
use trunkline_proto::types::{Action, ElicitResult, Elicitation};

/// Asks on standard error, and reads the answers from standard input. At its end the question is cancelled.
pub async fn elicit(question: Elicitation) -> trunkline::Result<ElicitResult> {
    // Questions of one round arrive together, and the terminal takes one at a time.
    static TERMINAL: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let asking = tokio::task::spawn_blocking(move || {
        let _turn = TERMINAL.lock();
        ask(&question, read).unwrap_or(ElicitResult { action: Action::Cancel, content: None })
    });
    Ok(asking.await?)
}

/// Asks on standard error. `read` shows a label and gives the answer, or `None` to cancel.
pub fn ask(question: &Elicitation, read: impl Fn(&str) -> Option<String>) -> Option<ElicitResult> {
    let (message, schema) = match question {
        Elicitation::Form { message, requested_schema } => (message.clone(), requested_schema),
        Elicitation::Url { message, url } => (
            format!("{message}\nOpen this page, and answer when you have finished there:\n  {url}"),
            &Value::Null,
        ),
    };
    eprintln!("{}", printable(&message));
    let (mut values, fields) = (Map::new(), schema["properties"].as_object().cloned().unwrap_or_default());
    if fields.is_empty() && !as_boolean(&read("Go on? [y/N]")?).unwrap_or(false) {
        return Some(ElicitResult::decline());
    }
    for (name, field) in &fields {
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let value = loop {
            let typed = read(&label(name, field))?;
            // Enter alone never agrees to anything.
            let may_skip = field["type"] != "boolean" && (!is_required || field.get("default").is_some());
            match if typed.is_empty() && may_skip { Ok(None) } else { parse(schema, name, &typed).map(Some) }
            {
                Ok(value) => break value,
                Err(fault) => eprintln!("{}", printable(&fault)),
            }
        };
        values.extend(value.map(|value| (name.clone(), value)));
    }
    Some(ElicitResult::accept(if schema.is_null() { Value::Null } else { values.into() }))
}

fn read(prompt: &str) -> Option<String> {
    eprint!("{}: ", printable(prompt));
    Some(std::io::stdin().lines().next()?.ok()?.trim().to_owned())
}

fn label(name: &str, field: &Value) -> String {
    let about = field["description"].as_str().map(|text| format!(" ({text})")).unwrap_or_default();
    let hint = match (field["type"].as_str(), choices(field), field.get("default")) {
        (Some("boolean"), ..) => " [y/n]".into(),
        (kind, choices, _) if !choices.is_empty() => {
            format!(" [{}]", choices.join(if kind == Some("array") { ", " } else { " | " }))
        }
        (.., Some(default)) => format!(" [{default}]"),
        _ => String::new(),
    };
    format!("  {}{about}{hint}", field["title"].as_str().unwrap_or(name))
}

fn choices(field: &Value) -> Vec<&str> {
    let field = field.get("items").unwrap_or(field);
    let options = ["enum", "oneOf", "anyOf"].into_iter().filter_map(|key| field[key].as_array()).flatten();
    options.filter_map(|option| option.as_str().or(option["const"].as_str())).collect()
}

fn as_boolean(typed: &str) -> Option<bool> {
    let is_one_of = |words: [&str; 3]| words.iter().any(|word| typed.eq_ignore_ascii_case(word));
    is_one_of(["y", "yes", "true"]).then_some(true).or(is_one_of(["n", "no", "false"]).then_some(false))
}

fn parse(schema: &Value, name: &str, typed: &str) -> Result<Value, String> {
    let (field, choices) = (&schema["properties"][name], choices(&schema["properties"][name]));
    let choose = |word: &str| match choices.is_empty() || choices.contains(&word) {
        true => Ok(json!(word)),
        false => Err(format!("Choose from: {}", choices.join(", "))),
    };
    match field["type"].as_str() {
        _ if typed.is_empty() => Err("This needs an answer.".into()),
        Some("boolean") => as_boolean(typed).map(Value::from).ok_or("Answer y or n.".into()),
        Some("array") => typed.split(',').map(|word| choose(word.trim())).collect(),
        Some("string") => choose(typed),
        _ => arguments::from_text(schema, name, typed).map(|value| value.to_value()),
    }
}
