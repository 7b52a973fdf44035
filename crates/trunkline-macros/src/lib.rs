//! Sugar over the builders of the `trunkline` crate, which documents and re-exports these attributes.

mod handler;
mod options;

use proc_macro::TokenStream;

use crate::options::Kind;

/// Turns a function into a tool. Its doc comments become descriptions, and its arguments a schema.
///
/// Flags: `read_only`, `destructive`, `additive`, `idempotent`, `closed_world`, `task`,
/// `task_required` and `asks_first`. Values: `name`, `title` and `icon`.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(Kind::Tool, options, function)
}

/// Turns a function into a resource, or into a template if its URI has `{variables}`.
///
/// The URI comes first. Values: `name`, `title`, `icon` and `mime_type`.
#[proc_macro_attribute]
pub fn resource(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(Kind::Resource, options, function)
}

/// Turns a function into a prompt.
///
/// Values: `name`, `title` and `icon`.
#[proc_macro_attribute]
pub fn prompt(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(Kind::Prompt, options, function)
}

fn expand(kind: Kind, options: TokenStream, function: TokenStream) -> TokenStream {
    let expanded = options::parse(kind, options.into())
        .and_then(|options| handler::expand(kind, options, syn::parse(function)?));
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}
