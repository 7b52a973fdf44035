//! A prompt with a choice, which clients can complete, and the code attached as a resource.

use schemars::JsonSchema;
use serde::Deserialize;
use trunkline::prelude::*;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Focus {
    Correctness,
    Security,
    Speed,
}

/// Reviews a piece of code.
#[prompt(title = "Review code")]
async fn code_review(
    /// The code to review.
    code: String,
    /// What to look at most closely.
    focus: Option<Focus>,
) -> Vec<PromptMessage> {
    let focus = format!("{:?}", focus.unwrap_or(Focus::Correctness)).to_lowercase();
    vec![
        PromptMessage::user(format!(
            "Review this code for {focus}. Name the worst fault first, with its fix."
        )),
        PromptMessage::user(Content::embedded(ResourceContents::text("review:code", code))),
    ]
}

#[tokio::main]
async fn main() -> Result<()> {
    Server::new("review").prompt(code_review).serve().await
}
