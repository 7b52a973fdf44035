//! What handlers may return.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use trunkline_proto::types::{
    Content, PromptMessage, PromptResult, ResourceContents, ResourceResult, ToolResult,
};
use trunkline_proto::{Json as RawJson, Object, RpcError};

use super::schema;
use crate::{Error, Result};

/// Data as a result. A tool gets an output schema from `T`, and the data goes as text too.
#[derive(Clone, Debug)]
pub struct Json<T>(pub T);

/// What a tool may return.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return text, a number, `Content`, `ToolResult`, or `Json(value)` for data; or a `Result` of one"
)]
pub trait ToolOutput {
    /// The result of `tools/call`.
    fn into_tool_result(self) -> Result<Object>;

    /// The schema of its structured content.
    fn output_schema() -> Option<Value> {
        None
    }
}

/// What a resource may return. `None` means that there is no such resource.
#[diagnostic::on_unimplemented(
    message = "a resource cannot return `{Self}`",
    note = "return text, `Vec<u8>`, `ResourceContents`, or `Json(value)` for data; or an `Option` or `Result` of one"
)]
pub trait ResourceOutput {
    /// The result of reading `uri`.
    fn into_resource_result(self, uri: &str) -> Result<ResourceResult>;
}

/// What a prompt may return.
#[diagnostic::on_unimplemented(
    message = "a prompt cannot return `{Self}`",
    note = "return text, `PromptMessage`, `Vec<PromptMessage>` or `PromptResult`; or a `Result` of one"
)]
pub trait PromptOutput {
    /// The result of `prompts/get`.
    fn into_prompt_result(self) -> Result<PromptResult>;
}

macro_rules! outputs {
    ($output:ident::$method:ident $parameters:tt -> $result:ty { $($($kind:ty),+ => |$value:pat_param| $make:expr;)* }) => {
        $($(outputs!(@one $output $method $parameters $result, $kind, $value, $make);)+)*
    };
    (@one $output:ident $method:ident ($($name:ident: $of:ty)?) $result:ty, $kind:ty, $value:pat_param, $make:expr) => {
        impl $output for $kind {
            fn $method(self $(, $name: $of)?) -> Result<$result> {
                let $value = self;
                $(let _ = $name;)?
                Ok($make)
            }
        }
    };
}

outputs!(ToolOutput::into_tool_result() -> Object {
    String => |text| Object::tool_text(&text);
    &str => |text| Object::tool_text(text);
    bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f32, f64 => |value| Object::tool_text(&value.to_string());
    () => |()| Object::tool_text("Done.");
    Content => |block| Object::complete().with("content", RawJson::of(&[block]));
    Vec<Content> => |blocks| Object::complete().with("content", RawJson::of(&blocks));
    ToolResult => |result| Object::of(&result).with("resultType", "complete");
    Object => |result| result;
});

outputs!(ResourceOutput::into_resource_result(uri: &str) -> ResourceResult {
    String, &str => |text| ResourceContents::text(uri, text).into_resource_result(uri)?;
    Vec<u8>, &[u8] => |bytes| ResourceContents::blob(uri, bytes).into_resource_result(uri)?;
    ResourceContents => |contents| vec![contents].into_resource_result(uri)?;
    Vec<ResourceContents> => |contents| ResourceResult { contents, ..ResourceResult::default() };
    ResourceResult => |result| result;
});

outputs!(PromptOutput::into_prompt_result() -> PromptResult {
    String, &str, Content => |content| PromptMessage::user(content).into_prompt_result()?;
    PromptMessage => |message| vec![message].into_prompt_result()?;
    Vec<PromptMessage> => |messages| PromptResult { messages, ..PromptResult::default() };
    PromptResult => |result| result;
});

impl<T: Serialize + JsonSchema> ToolOutput for Json<T> {
    fn into_tool_result(self) -> Result<Object> {
        let data = RawJson::encode(&self.0)?;
        Ok(Object::tool_text(data.text()).with("structuredContent", data))
    }

    fn output_schema() -> Option<Value> {
        Some(schema::written_by::<T>())
    }
}

impl<T: Serialize> ResourceOutput for Json<T> {
    fn into_resource_result(self, uri: &str) -> Result<ResourceResult> {
        ResourceContents::text(uri, serde_json::to_string(&self.0)?)
            .with_mime_type("application/json")
            .into_resource_result(uri)
    }
}

impl<T: ResourceOutput> ResourceOutput for Option<T> {
    fn into_resource_result(self, uri: &str) -> Result<ResourceResult> {
        self.ok_or_else(|| RpcError::resource_not_found(uri))?.into_resource_result(uri)
    }
}

impl<T: ToolOutput, E: Into<Error>> ToolOutput for Result<T, E> {
    fn into_tool_result(self) -> Result<Object> {
        self.map_err(Into::into)?.into_tool_result()
    }

    fn output_schema() -> Option<Value> {
        T::output_schema()
    }
}

impl<T: ResourceOutput, E: Into<Error>> ResourceOutput for Result<T, E> {
    fn into_resource_result(self, uri: &str) -> Result<ResourceResult> {
        self.map_err(Into::into)?.into_resource_result(uri)
    }
}

impl<T: PromptOutput, E: Into<Error>> PromptOutput for Result<T, E> {
    fn into_prompt_result(self) -> Result<PromptResult> {
        self.map_err(Into::into)?.into_prompt_result()
    }
}
