use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Map, Resource, wire_struct};
use crate::{Json, JsonError};

/// Who says something in a conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The person.
    #[default]
    User,
    /// The model.
    Assistant,
}

/// One block of a result, a prompt or a sampled message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text(Text),
    /// An image.
    Image(Media),
    /// A sound.
    Audio(Media),
    /// A resource that the client can read later.
    ResourceLink(Resource),
    /// A resource, with its contents.
    Resource(Embedded),
    /// In sampling: the model calls a tool.
    ToolUse(ToolUse),
    /// In sampling: what that tool returned.
    ToolResult(ToolOutcome),
    /// A block of a kind that we do not know.
    #[serde(untagged)]
    Unknown(Value),
}

impl Content {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(Text { text: text.into(), ..Text::default() })
    }

    /// An image from its bytes.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::Image(Media::new(bytes.as_ref(), mime_type.into()))
    }

    /// A sound from its bytes.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::Audio(Media::new(bytes.as_ref(), mime_type.into()))
    }

    /// A link to a resource.
    pub fn link(uri: impl Into<String>, name: impl Into<String>) -> Self {
        Self::ResourceLink(Resource { uri: uri.into(), name: name.into(), ..Resource::default() })
    }

    /// A resource with its contents.
    pub fn embedded(resource: ResourceContents) -> Self {
        Self::Resource(Embedded { resource, ..Embedded::default() })
    }

    /// The text of a text block or of an embedded text resource.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(block) => Some(&block.text),
            Self::Resource(block) => block.resource.text.as_deref(),
            _ => None,
        }
    }

    /// The block's text as UTF-8, or its binary data decoded. A link has neither.
    pub fn to_bytes(&self) -> Option<Result<Vec<u8>, base64::DecodeError>> {
        match self {
            Self::Text(block) => Some(Ok(block.text.clone().into_bytes())),
            Self::Image(media) | Self::Audio(media) => Some(BASE64_STANDARD.decode(&media.data)),
            Self::Resource(block) => Some(block.resource.to_bytes()),
            _ => None,
        }
    }
}

/// Reads a list of blocks, or `null`.
///
/// serde copies a tagged value twice before it decodes it. The kinds that can be long need no copy if `type`
/// is their first member, as it is from every SDK.
pub(super) fn decode_blocks(blocks: &Json) -> Result<Vec<Content>, JsonError> {
    match blocks.decode::<Vec<TypeFirst>>() {
        Ok(blocks) => Ok(blocks.into_iter().map(|TypeFirst(block)| block).collect()),
        Err(_) => blocks.decode().map(Option::unwrap_or_default),
    }
}

struct TypeFirst(Content);

impl<'de> Deserialize<'de> for TypeFirst {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(TypeFirstVisitor).map(Self)
    }
}

struct TypeFirstVisitor;

impl<'de> Visitor<'de> for TypeFirstVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a block")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let (first, rest) = (map.next_entry()?, MapAccessDeserializer::new(map));
        match first {
            Some(("type", "text")) => Text::deserialize(rest).map(Content::Text),
            Some(("type", "image")) => Media::deserialize(rest).map(Content::Image),
            Some(("type", "audio")) => Media::deserialize(rest).map(Content::Audio),
            Some(("type", "resource")) => Embedded::deserialize(rest).map(Content::Resource),
            _ => Err(A::Error::missing_field("type")),
        }
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

wire_struct! {
    /// Hints on how to use a block or a resource.
    pub struct Annotations {}
    optional {
        /// Whom it is meant for.
        pub audience: Vec<Role>,
        /// From 0, optional, to 1, required.
        pub priority: f64,
        /// When it last changed, in ISO 8601.
        pub last_modified: String,
    }
}

wire_struct! {
    /// A block of text.
    pub struct Text {
        /// The text.
        pub text: String,
    }
    optional {
        /// Hints on its use.
        pub annotations: Annotations,
        /// Metadata.
        #[serde(rename = "_meta")]
        pub meta: Map,
    }
}

wire_struct! {
    /// An image or a sound.
    pub struct Media {
        /// The bytes, in Base64.
        pub data: String,
        /// Their format.
        pub mime_type: String,
    }
    optional {
        /// Hints on its use.
        pub annotations: Annotations,
        /// Metadata.
        #[serde(rename = "_meta")]
        pub meta: Map,
    }
}

impl Media {
    fn new(bytes: &[u8], mime_type: String) -> Self {
        Self { data: BASE64_STANDARD.encode(bytes), mime_type, ..Self::default() }
    }
}

wire_struct! {
    /// A resource inside a result or a prompt.
    pub struct Embedded {
        /// Its contents.
        pub resource: ResourceContents,
    }
    optional {
        /// Hints on its use.
        pub annotations: Annotations,
        /// Metadata.
        #[serde(rename = "_meta")]
        pub meta: Map,
    }
}

wire_struct! {
    /// What a resource holds: either `text` or `blob`.
    pub struct ResourceContents {
        /// The resource's address.
        pub uri: String,
    }
    optional {
        /// Its format.
        pub mime_type: String,
        /// Its text.
        pub text: String,
        /// Its bytes, in Base64.
        pub blob: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        pub meta: Map,
    }
}

impl ResourceContents {
    /// Text contents.
    pub fn text(uri: impl Into<String>, text: impl Into<String>) -> Self {
        Self { uri: uri.into(), text: Some(text.into()), ..Self::default() }
    }

    /// Binary contents.
    pub fn blob(uri: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self { uri: uri.into(), blob: Some(BASE64_STANDARD.encode(bytes)), ..Self::default() }
    }

    /// These contents with their format named.
    #[must_use]
    pub fn with_mime_type(self, mime_type: impl Into<String>) -> Self {
        Self { mime_type: Some(mime_type.into()), ..self }
    }

    /// The text as UTF-8, or the blob decoded.
    pub fn to_bytes(&self) -> Result<Vec<u8>, base64::DecodeError> {
        match &self.text {
            Some(text) => Ok(text.clone().into_bytes()),
            None => BASE64_STANDARD.decode(self.blob.as_deref().unwrap_or_default()),
        }
    }
}

wire_struct! {
    /// A model's call of a tool, in sampling.
    pub struct ToolUse {
        /// What the outcome will refer to.
        pub id: String,
        /// The tool.
        pub name: String,
        /// Its arguments.
        pub input: Map,
    }
    optional {
        /// Metadata, which a provider may need back.
        #[serde(rename = "_meta")]
        pub meta: Map,
    }
}

wire_struct! {
    /// What a tool returned to a model, in sampling.
    pub struct ToolOutcome {
        /// The call's id.
        pub tool_use_id: String,
        /// The result.
        pub content: Vec<Content>,
    }
    optional {
        /// The result as data.
        pub structured_content: Value,
        /// Whether the tool failed.
        pub is_error: bool,
    }
}
