//! Each kind of content, from tools, resources and prompts.

use base64::prelude::{BASE64_STANDARD, Engine};
use trunkline::prelude::*;

pub fn register(server: Server) -> Server {
    let tools = [
        test_simple_text,
        test_image_content,
        test_audio_content,
        test_embedded_resource,
        test_multiple_content_types,
        test_error_handling,
    ];
    let resources = [static_text, static_binary, watched, template];
    let prompts = [
        test_simple_prompt,
        test_prompt_with_arguments,
        test_prompt_with_embedded_resource,
        test_prompt_with_image,
    ];
    let server = tools.into_iter().fold(server, Server::tool);
    let server = resources.into_iter().fold(server, Server::resource);
    prompts.into_iter().fold(server, Server::prompt)
}

fn pixel() -> Vec<u8> {
    BASE64_STANDARD
        .decode(
            "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC",
        )
        .expect("it is Base64")
}

/// Returns one fixed sentence. Use it to test the plainest call there is.
#[tool(read_only)]
fn test_simple_text() -> &'static str {
    "This is a simple text response for testing."
}

/// Returns an image of one pixel.
#[tool(read_only)]
fn test_image_content() -> Content {
    Content::image(pixel(), "image/png")
}

/// Returns a moment of silence.
#[tool(read_only)]
fn test_audio_content() -> Result<Content> {
    Ok(Content::audio(
        BASE64_STANDARD.decode("UklGRigAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQQAAACAgICA")?,
        "audio/wav",
    ))
}

/// Returns a short text document inside its result. Use it to test how a client shows one.
#[tool(read_only)]
fn test_embedded_resource() -> Content {
    Content::embedded(
        ResourceContents::text("test://embedded-resource", "This is an embedded resource content.")
            .with_mime_type("text/plain"),
    )
}

/// Returns text, an image and a resource.
#[tool(read_only)]
fn test_multiple_content_types() -> Vec<Content> {
    let data = ResourceContents::text("test://mixed-content-resource", r#"{"test":"data","value":123}"#);
    vec![
        "Multiple content types test:".into(),
        Content::image(pixel(), "image/png"),
        Content::embedded(data.with_mime_type("application/json")),
    ]
}

/// Always fails, with `isError` set. Use it to test how a client reports that.
#[tool(read_only)]
fn test_error_handling() -> Result<()> {
    Err("This tool intentionally returns an error for testing".into())
}

/// Fixed text.
#[resource("test://static-text", mime_type = "text/plain")]
fn static_text() -> &'static str {
    "This is the content of the static text resource."
}

/// An image of one pixel.
#[resource("test://static-binary", mime_type = "image/png")]
fn static_binary() -> Vec<u8> {
    pixel()
}

/// Text to subscribe to.
#[resource("test://watched-resource", mime_type = "text/plain")]
fn watched() -> &'static str {
    "Watched."
}

/// Data for any id.
#[resource("test://template/{id}/data", mime_type = "application/json")]
fn template(id: String) -> Json<serde_json::Value> {
    Json(json!({ "id": id, "templateTest": true, "data": format!("Data for ID: {id}") }))
}

/// A prompt without arguments.
#[prompt]
fn test_simple_prompt() -> &'static str {
    "This is a simple prompt for testing."
}

/// A prompt with two arguments.
#[prompt]
fn test_prompt_with_arguments(
    /// The first.
    arg1: String,
    /// The second.
    arg2: String,
) -> String {
    format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
}

/// A prompt that embeds a resource.
#[prompt]
fn test_prompt_with_embedded_resource(
    /// The URI to give the resource.
    #[serde(rename = "resourceUri")]
    uri: String,
) -> Vec<PromptMessage> {
    let resource =
        ResourceContents::text(uri, "Embedded resource content for testing.").with_mime_type("text/plain");
    vec![
        PromptMessage::user(Content::embedded(resource)),
        PromptMessage::user("Please process the embedded resource above."),
    ]
}

/// A prompt with an image.
#[prompt]
fn test_prompt_with_image() -> Vec<PromptMessage> {
    vec![
        PromptMessage::user(Content::image(pixel(), "image/png")),
        PromptMessage::user("Please analyze the image above."),
    ]
}
