//! The client that the official conformance suite runs: `conformance_client URL`, with the scenario
//! in `MCP_CONFORMANCE_SCENARIO`.

mod auth;

use serde_json::Value;
use trunkline::prelude::*;
use trunkline::types::{ElicitResult, Sampled};

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::args().next_back().ok_or("give the server's URL")?;
    let setting = |name: &str| std::env::var(format!("MCP_CONFORMANCE_{name}")).ok();
    let scenario = setting("SCENARIO").ok_or("set MCP_CONFORMANCE_SCENARIO")?;
    let context: Value = serde_json::from_str(&setting("CONTEXT").unwrap_or("{}".into()))?;

    let mut builder = Client::builder()
        .on_elicit(|_| async { Ok(ElicitResult::accept(json!({}))) })
        .on_sample(|_| async { Ok(Sampled::new("none", "No model is attached.")) })
        .roots(Vec::new());
    if let Some(revision) = setting("PROTOCOL_VERSION") {
        builder = builder.revision(revision.parse()?);
    }
    if scenario.starts_with("auth/") {
        builder = builder.credentials(auth::credentials(&url, &scenario, &context)?);
    }
    let client = builder.connect(&url).await?;
    let outcome = run(&client, &scenario, &context).await;
    client.close().await;
    outcome
}

async fn run(client: &Client, scenario: &str, context: &Value) -> Result<()> {
    if scenario == "initialize" {
        return Ok(());
    }
    let tools = client.tools().await?;
    match (scenario, context["toolCalls"].as_array()) {
        ("json-schema-ref-no-deref" | "request-metadata", _) => {}
        ("json-schema-2020-12-preservation", _) => {
            let focal = tools
                .iter()
                .find(|tool| tool.name == "json_schema_2020_12_tool")
                .ok_or("the tool is not listed")?;
            client.call("json_schema_echo", json!({ "schema": focal.input_schema })).await?;
        }
        (_, Some(calls)) => {
            for call in calls {
                client.call(call["name"].as_str().unwrap_or_default(), &call["arguments"]).await?;
            }
        }
        _ => {
            for tool in &tools {
                client.call(&tool.name, sample_arguments(&tool.input_schema)).await?;
            }
        }
    }
    if scenario == "http-standard-headers" {
        for resource in client.resources().await? {
            client.read(&resource.uri).await?;
        }
        for prompt in client.prompts().await? {
            client.prompt(&prompt.name, ()).await?;
        }
    }
    Ok(())
}

fn sample_arguments(schema: &Value) -> Value {
    let sample = |property: &Value| if property["type"] == "string" { json!("text") } else { json!(2) };
    schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, property)| (name, sample(property)))
        .collect()
}
