use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Content, Map, Role, Tool, wire_struct};

/// A question for the person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "mode", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Elicitation {
    /// Visit a page, for anything that must not pass through the client, such as a password.
    Url {
        /// Why.
        message: String,
        /// The page.
        url: String,
    },
    /// Fill in a form.
    #[serde(untagged)]
    Form {
        /// Why.
        message: String,
        /// The form: an object schema whose properties are strings, numbers, booleans or choices.
        requested_schema: Value,
    },
}

/// What the person did with a question.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Answered it.
    Accept,
    /// Refused it.
    Decline,
    /// Dismissed it.
    #[default]
    Cancel,
}

wire_struct! {
    /// The person's answer.
    pub struct ElicitResult {
        /// What they did.
        pub action: Action,
    }
    optional {
        /// The form's values, if they accepted a form.
        pub content: Map,
    }
}

impl ElicitResult {
    /// The person filled in the form with this object, or agreed to visit the page if it is `null`.
    pub fn accept(content: Value) -> Self {
        Self { action: Action::Accept, content: content.as_object().cloned() }
    }

    /// The person refused.
    pub fn decline() -> Self {
        Self { action: Action::Decline, content: None }
    }
}

wire_struct! {
    /// A question for the client's model.
    pub struct Sampling {
        /// The conversation so far.
        pub messages: Vec<SamplingMessage>,
        /// The longest answer wanted.
        pub max_tokens: u64,
    }
    optional {
        /// Instructions for the model.
        pub system_prompt: String,
        /// Hints on which model to choose.
        pub model_preferences: Value,
        /// How freely to sample.
        pub temperature: f64,
        /// Text at which to stop.
        pub stop_sequences: Vec<String>,
        /// Tools that the model may call.
        pub tools: Vec<Tool>,
        /// Whether it must: `{"mode": "auto" | "required" | "none"}`.
        pub tool_choice: Value,
        /// Settings for the model's provider.
        pub metadata: Map,
    }
}

impl Sampling {
    /// One message from the person.
    pub fn new(prompt: impl Into<Content>, max_tokens: u64) -> Self {
        let message = SamplingMessage { role: Role::User, content: vec![prompt.into()] };
        Self { messages: vec![message], max_tokens, ..Self::default() }
    }
}

wire_struct! {
    /// One message of a sampled conversation.
    pub struct SamplingMessage {
        /// Who says it.
        pub role: Role,
        /// What is said.
        #[serde(serialize_with = "write_blocks", deserialize_with = "read_blocks")]
        pub content: Vec<Content>,
    }
    optional {}
}

wire_struct! {
    /// The model's answer.
    pub struct Sampled {
        /// Who says it.
        pub role: Role,
        /// What is said.
        #[serde(serialize_with = "write_blocks", deserialize_with = "read_blocks")]
        pub content: Vec<Content>,
        /// The model's name.
        pub model: String,
    }
    optional {
        /// Why it stopped, such as `endTurn`, `maxTokens` or `toolUse`.
        pub stop_reason: String,
    }
}

impl Sampled {
    /// A finished answer from `model`.
    pub fn new(model: impl Into<String>, content: impl Into<Content>) -> Self {
        let stop_reason = Some("endTurn".into());
        Self { role: Role::Assistant, content: vec![content.into()], model: model.into(), stop_reason }
    }

    /// The text blocks, joined.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Content::as_text).collect()
    }
}

/// A lone block is written bare, which every revision reads.
fn write_blocks<S: Serializer>(blocks: &[Content], serializer: S) -> Result<S::Ok, S::Error> {
    match blocks {
        [only] => only.serialize(serializer),
        several => several.serialize(serializer),
    }
}

fn read_blocks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Content>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Blocks {
        Several(Vec<Content>),
        One(Box<Content>),
    }
    Ok(match Blocks::deserialize(deserializer)? {
        Blocks::Several(blocks) => blocks,
        Blocks::One(block) => vec![*block],
    })
}

wire_struct! {
    /// A folder that the client is working in.
    pub struct Root {
        /// A `file://` URI.
        pub uri: String,
    }
    optional {
        /// Its name for people.
        pub name: String,
    }
}
