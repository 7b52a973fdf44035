//! The servers, through the typed client, on real folders, databases and applications.

#[cfg(feature = "files")]
mod files;
mod modbus;
#[cfg(feature = "openapi")]
mod openapi;
#[cfg(all(feature = "sql", unix))]
mod postgres;
#[cfg(all(feature = "sql", unix))]
mod sql;

use std::time::Duration;

use serde_json::Value;
use trunkline::{Client, Notices};
use trunkline_testkit::{Server, free_port, peers};

/// The text of a call that succeeds.
async fn text(client: &Client, tool: &str, arguments: Value) -> String {
    let result = client.call(tool, &arguments).await.unwrap();
    assert!(!result.is_error, "{tool} {arguments}: {}", result.text());
    result.text()
}

async fn data(client: &Client, tool: &str, arguments: Value) -> Value {
    serde_json::from_str(&text(client, tool, arguments).await).unwrap()
}

/// Asserts that a call fails with `words` in its message.
async fn refused(client: &Client, tool: &str, arguments: Value, words: &str) {
    let result = client.call(tool, &arguments).await.unwrap();
    assert!(result.is_error && result.text().contains(words), "{tool} {arguments}: {}", result.text());
}

/// The names of the tools that are not marked read-only. It checks that all are described.
async fn changing_tools(client: &Client) -> Vec<String> {
    let tools = client.tools().await.unwrap();
    for tool in &tools {
        assert!(
            tool.description.as_ref().is_some_and(|text| text.contains("Use it") || text.contains("use it"))
        );
        let mut arguments = tool.input_schema["properties"].as_object().unwrap().values();
        assert!(arguments.all(|schema| schema["description"].is_string()), "{}", tool.input_schema);
    }
    let changing = tools.into_iter().filter(|tool| !tool.annotations.as_ref().unwrap().is_read_only());
    changing.map(|tool| tool.name).collect()
}

/// The URI of the next resource that is said to have changed.
async fn updated(notices: &mut Notices) -> String {
    let notice = tokio::time::timeout(Duration::from_secs(60), notices.next()).await.unwrap().unwrap();
    notice.params.get_str("uri").unwrap().into()
}

/// Starts one of the Python programs in `tests/apps`.
fn python_app(name: &str) -> Server {
    let (script, port) = (format!("{}/tests/apps/{name}.py", env!("CARGO_MANIFEST_DIR")), free_port());
    Server::start_on(peers::command("python").args([script, port.to_string()]), port)
}
