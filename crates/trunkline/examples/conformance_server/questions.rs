//! Elicitation, sampling and roots, alone, together and over several rounds.

use serde_json::Value;
use trunkline::Interrupt;
use trunkline::prelude::*;
use trunkline::types::Elicitation;

pub fn register(server: Server) -> Server {
    let tools = [
        test_sampling,
        test_elicitation,
        test_elicitation_sep1034_defaults,
        test_elicitation_sep1330_enums,
        test_input_required_result_elicitation,
        test_input_required_result_sampling,
        test_input_required_result_list_roots,
        test_input_required_result_request_state,
        test_input_required_result_multiple_inputs,
        test_input_required_result_multi_round,
        test_input_required_result_capabilities,
    ];
    tools
        .into_iter()
        .fold(server, Server::tool)
        .tool(test_input_required_result_sampling().name("test_missing_capability"))
        .tool(test_input_required_result_elicitation().name("test_streaming_elicitation"))
        .tool(test_input_required_result_request_state().name("test_input_required_result_tampered_state"))
        .prompt(test_input_required_result_prompt)
}

fn form(message: &str, properties: Value, required: &[&str]) -> Elicitation {
    let requested_schema = json!({ "type": "object", "properties": properties, "required": required });
    Elicitation::Form { message: message.into(), requested_schema }
}

/// Asks for one string, which is empty if the person declines.
pub fn ask_for(input: &mut Input, key: &str, message: &str, field: &str) -> Result<String, Interrupt> {
    let answer = input.elicit(key, &form(message, json!({ field: { "type": "string" } }), &[field]))?;
    Ok(answer.content.unwrap_or_default().get(field).and_then(Value::as_str).unwrap_or_default().into())
}

fn report(input: &mut Input, lead: &str, question: &Elicitation) -> Result<String> {
    let answer = json!(input.elicit("form", question)?);
    Ok(format!(
        "{lead}: action={}, content={}",
        answer["action"].as_str().unwrap_or_default(),
        answer["content"]
    ))
}

/// Asks the client's model.
#[tool(read_only)]
fn test_sampling(
    mut input: Input,
    /// What to ask.
    prompt: String,
) -> Result<String> {
    Ok(format!("LLM response: {}", input.sample("answer", &Sampling::new(prompt, 100))?.text()))
}

/// Asks the person for a name and an address.
#[tool(read_only)]
fn test_elicitation(
    mut input: Input,
    /// What to tell the person.
    message: String,
) -> Result<String> {
    let fields = json!({
        "username": { "type": "string", "description": "User's response" },
        "email": { "type": "string", "description": "User's email address" },
    });
    report(&mut input, "User response", &form(&message, fields, &["username", "email"]))
}

/// Shows a form in which each kind of field has a default.
#[tool(read_only)]
fn test_elicitation_sep1034_defaults(mut input: Input) -> Result<String> {
    let fields = json!({
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": { "type": "string", "enum": ["active", "inactive", "pending"], "default": "active" },
        "verified": { "type": "boolean", "default": true },
    });
    report(&mut input, "Elicitation completed", &form("Check these values.", fields, &[]))
}

/// Shows a form with each kind of choice.
#[tool(read_only)]
fn test_elicitation_sep1330_enums(mut input: Input) -> Result<String> {
    let plain = json!({ "type": "string", "enum": ["option1", "option2", "option3"] });
    let titled = |noun: &str| {
        let options = ["First", "Second", "Third"].iter().zip(1..);
        options
            .map(|(nth, n)| json!({ "const": format!("value{n}"), "title": format!("{nth} {noun}") }))
            .collect::<Value>()
    };
    let fields = json!({
        "untitledSingle": plain,
        "titledSingle": { "type": "string", "oneOf": titled("Option") },
        "legacyEnum": {
            "type": "string",
            "enum": ["opt1", "opt2", "opt3"],
            "enumNames": ["Option One", "Option Two", "Option Three"],
        },
        "untitledMulti": { "type": "array", "items": plain },
        "titledMulti": { "type": "array", "items": { "anyOf": titled("Choice") } },
    });
    report(&mut input, "Elicitation completed", &form("Choose.", fields, &[]))
}

/// Greets the person by name.
#[tool(read_only)]
fn test_input_required_result_elicitation(mut input: Input) -> Result<String> {
    Ok(format!("Hello, {}!", ask_for(&mut input, "user_name", "What is your name?", "name")?))
}

/// Asks the model for a capital.
#[tool(read_only)]
fn test_input_required_result_sampling(mut input: Input) -> Result<String> {
    Ok(input.sample("capital_question", &Sampling::new("What is the capital of France?", 100))?.text())
}

/// Names the client's roots.
#[tool(read_only)]
fn test_input_required_result_list_roots(mut input: Input) -> Result<String> {
    Ok(format!("Roots: {}", json!(input.roots("client_roots")?)))
}

/// Carries a value from one round to the next.
#[tool(read_only)]
async fn test_input_required_result_request_state(mut input: Input) -> Result<String> {
    let mut is_first_round = false;
    let remember = async {
        is_first_round = true;
        Ok(())
    };
    input.memo("seen", remember).await?;
    input.elicit("confirm", &form("Please confirm", json!({ "ok": { "type": "boolean" } }), &["ok"]))?;
    Ok(if is_first_round { "state-missing" } else { "state-ok" }.into())
}

/// Asks three questions in one round.
#[tool(read_only)]
fn test_input_required_result_multiple_inputs(mut input: Input) -> Result<String> {
    let name = ask_for(&mut input, "user_name", "What is your name?", "name");
    let greeting = input.sample("greeting", &Sampling::new("Generate a greeting", 50));
    let roots = input.roots("client_roots");
    Ok(format!("{} {}, with {} roots", greeting?.text(), name?, roots?.len()))
}

/// Asks two questions, one after the other.
#[tool(read_only)]
fn test_input_required_result_multi_round(mut input: Input) -> Result<String> {
    let name = ask_for(&mut input, "step1", "Step 1: What is your name?", "name")?;
    let color = ask_for(&mut input, "step2", "Step 2: What is your favorite color?", "color")?;
    Ok(format!("{name} likes {color}."))
}

/// Asks only what the client can answer.
#[tool(read_only)]
fn test_input_required_result_capabilities(mut input: Input) -> Result<String> {
    let can = input.capabilities().clone();
    let name =
        can.has(&["elicitation"]).then(|| ask_for(&mut input, "user_name", "What is your name?", "name"));
    let greeting =
        can.has(&["sampling"]).then(|| input.sample("greeting", &Sampling::new("Generate a greeting", 50)));
    Ok(format!("{:?} {:?}", greeting.transpose()?.map(|sampled| sampled.text()), name.transpose()?))
}

/// A prompt that asks for its context.
#[prompt]
fn test_input_required_result_prompt(mut input: Input) -> Result<String> {
    Ok(format!(
        "Context: {}",
        ask_for(&mut input, "user_context", "What context should the prompt use?", "context")?
    ))
}
