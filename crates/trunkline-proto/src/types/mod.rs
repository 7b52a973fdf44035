//! The protocol's data as Rust types, in the modern revision's shape.
//!
//! They are for code that makes or reads values. Code that only forwards them keeps them as [`Json`].
//!
//! [`Json`]: crate::Json

mod content;
mod definitions;
mod notices;
mod questions;
mod results;
mod task;

pub use content::*;
pub use definitions::*;
pub use notices::*;
pub use questions::*;
pub use results::*;
pub use task::*;

/// A `_meta` object, or the fields that a type does not know.
pub type Map = serde_json::Map<String, serde_json::Value>;

/// Real servers send `null` for a list that they mean to leave out.
fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Default + serde::Deserialize<'de>,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(deserializer)?.unwrap_or_default())
}

/// Declares a struct with camel-case keys. The fields after `optional` are left out when `None`.
macro_rules! wire_struct {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[$required_attribute:meta])* pub $required:ident: $required_type:ty,)*
        }
        optional {
            $($(#[$optional_attribute:meta])* pub $optional:ident: $optional_type:ty,)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $($(#[$required_attribute])* pub $required: $required_type,)*
            $(
                $(#[$optional_attribute])*
                #[serde(default, skip_serializing_if = "Option::is_none")]
                pub $optional: Option<$optional_type>,
            )*
        }
    };
}
use wire_struct;
