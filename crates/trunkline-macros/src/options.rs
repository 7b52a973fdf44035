//! What stands in the attribute's brackets. Each option is the builder method of the same name.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, LitStr, Meta, Token};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tool,
    Resource,
    Prompt,
}

pub struct Options {
    pub uri: Option<LitStr>,
    pub builder_calls: Vec<TokenStream>,
}

const TOOL_FLAGS: &[&str] = &[
    "read_only",
    "destructive",
    "additive",
    "idempotent",
    "closed_world",
    "task",
    "task_required",
    "asks_first",
];
const EFFECTS: [&str; 3] = ["read_only", "destructive", "additive"];

pub fn parse(kind: Kind, tokens: TokenStream) -> syn::Result<Options> {
    let (flags, values): (&[&str], &[&str]) = match kind {
        Kind::Tool => (TOOL_FLAGS, &["name", "title", "icon"]),
        Kind::Resource => (&[], &["name", "title", "icon", "mime_type"]),
        Kind::Prompt => (&[], &["name", "title", "icon"]),
    };
    let read = |input: ParseStream| {
        let no_uri = |error: Error| {
            Error::new(error.span(), "give the URI first, as in #[resource(\"notes://{name}\")]")
        };
        let uri = (kind == Kind::Resource).then(|| input.parse::<LitStr>().map_err(no_uri)).transpose()?;
        if uri.is_some() && !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
        Ok((uri, Punctuated::<Meta, Token![,]>::parse_terminated(input)?))
    };
    let (uri, options) = read.parse2(tokens)?;
    let is_one_of = |option: &Meta, names: &[&str]| names.iter().any(|name| option.path().is_ident(name));
    if let Some(second) = options.iter().filter(|option| is_one_of(option, &EFFECTS)).nth(1) {
        return Err(Error::new_spanned(
            second,
            "a tool is only one of `read_only`, `destructive` and `additive`",
        ));
    }
    let builder_calls = options.iter().map(|option| match option {
        Meta::Path(flag) if is_one_of(option, flags) => Ok(quote!(.#flag())),
        Meta::NameValue(syn::MetaNameValue { path, value, .. }) if is_one_of(option, values) => {
            Ok(quote!(.#path(#value)))
        }
        _ => {
            let known = flags
                .iter()
                .map(|flag| format!("`{flag}`"))
                .chain(values.iter().map(|key| format!("`{key} = \"...\"`")));
            Err(Error::new_spanned(
                option,
                format!("unknown option: use {}", known.collect::<Vec<_>>().join(", ")),
            ))
        }
    });
    Ok(Options { uri, builder_calls: builder_calls.collect::<syn::Result<_>>()? })
}
