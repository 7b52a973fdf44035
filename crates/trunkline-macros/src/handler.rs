//! Rewrites `fn name(arguments) -> Output` as `fn name() -> Definition`, with the original inside.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, FnArg, Ident, ItemFn, Lit, LitStr, Pat, Type};

use crate::options::{Kind, Options};

/// Types that come from the call, and not from its arguments.
const EXTRACTORS: [&str; 8] = ["State", "Input", "Progress", "Cancel", "User", "Log", "Context", "Server"];

enum Parameter {
    Argument { name: Ident, kind: Type, attributes: Vec<Attribute> },
    Extractor(Type),
}

pub fn expand(kind: Kind, options: Options, mut function: ItemFn) -> syn::Result<TokenStream> {
    if !function.sig.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &function.sig.generics,
            "a handler cannot be generic: its types make its schema",
        ));
    }
    let parameters = function.sig.inputs.iter_mut().map(parameter).collect::<syn::Result<Vec<_>>>()?;
    if let Some(uri) = &options.uri {
        check_variables(uri, &parameters)?;
    }
    let (name, visibility) =
        (function.sig.ident.clone(), std::mem::replace(&mut function.vis, syn::Visibility::Inherited));
    let docs: Vec<_> = function.attrs.extract_if(.., |attribute| attribute.path().is_ident("doc")).collect();
    let (label, description) = (name.unraw().to_string(), description(&docs));
    let (call, arguments) =
        (Ident::new("call", Span::mixed_site()), Ident::new("arguments", Span::mixed_site()));
    function.sig.ident = format_ident!("__handler");

    let (mut fields, mut values, mut needs) = (Vec::new(), Vec::new(), Vec::new());
    for parameter in &parameters {
        match parameter {
            Parameter::Argument { name, kind, attributes } => {
                fields.push(quote!(#(#attributes)* #name: #kind));
                values.push(quote!(#arguments.#name));
            }
            Parameter::Extractor(kind) => {
                values
                    .push(quote_spanned!(kind.span()=> <#kind as ::trunkline::FromCall>::from_call(&#call)?));
                needs.push(quote_spanned!(kind.span()=> .needs::<#kind>()));
            }
        }
    }
    let definition = match kind {
        Kind::Tool => quote!(::trunkline::ToolDef),
        Kind::Resource => quote!(::trunkline::ResourceDef),
        Kind::Prompt => quote!(::trunkline::PromptDef),
    };
    let (uri, builder_calls) = (options.uri.iter(), options.builder_calls);
    let wait = function.sig.asyncness.map(|_| quote!(.await));
    let handler = quote_spanned! {function.sig.output.span()=>
        #definition::new(#(#uri,)* #label, |#arguments: __Arguments, #call: ::trunkline::Call| async move {
            let _ = (&#arguments, &#call);
            ::core::result::Result::Ok::<_, ::trunkline::Error>(__handler(#(#values),*)#wait)
        })
    };
    Ok(quote! {
        #(#docs)*
        #visibility fn #name() -> #definition {
            #[derive(::trunkline::serde::Deserialize, ::trunkline::schemars::JsonSchema)]
            #[serde(crate = "::trunkline::serde", expecting = "an object of arguments")]
            #[schemars(crate = "::trunkline::schemars")]
            struct __Arguments { #(#fields,)* }

            #[allow(clippy::too_many_arguments)]
            #function

            #handler.description(#description) #(#builder_calls)* #(#needs)*
        }
    })
}

/// Takes the attributes off a parameter: they belong to its field.
fn parameter(input: &mut FnArg) -> syn::Result<Parameter> {
    let FnArg::Typed(typed) = input else {
        return Err(Error::new_spanned(
            input,
            "a handler is a free function: take `State<T>` in place of `self`",
        ));
    };
    let mut attributes = std::mem::take(&mut typed.attrs);
    let mut take_mark =
        |mark: &str| attributes.extract_if(.., |attribute| attribute.path().is_ident(mark)).count() > 0;
    let (is_argument, is_extractor) = (take_mark("argument"), take_mark("from_call"));
    let kind = (*typed.ty).clone();
    let is_known = |path: &syn::Path| {
        path.segments.last().is_some_and(|last| EXTRACTORS.iter().any(|name| last.ident == name))
    };
    match (&kind, &*typed.pat) {
        (Type::Reference(_) | Type::ImplTrait(_), _) => Err(Error::new_spanned(
            kind,
            "a handler owns its arguments: use a type such as `String` or `Vec<T>`",
        )),
        _ if is_extractor => Ok(Parameter::Extractor(kind)),
        (Type::Path(path), _) if !is_argument && is_known(&path.path) => Ok(Parameter::Extractor(kind)),
        (_, Pat::Ident(binding)) => Ok(Parameter::Argument { name: binding.ident.clone(), kind, attributes }),
        (_, pattern) => {
            Err(Error::new_spanned(pattern, "an argument needs a plain name, which the client will see"))
        }
    }
}

fn check_variables(uri: &LitStr, parameters: &[Parameter]) -> syn::Result<()> {
    let text = uri.value();
    let expressions = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let variables: Vec<_> = expressions
        .flat_map(|list| list.split(','))
        .filter_map(|one| one.split(|c| !is_name(c)).find(|word| !word.is_empty()))
        .collect();
    for parameter in parameters {
        if let Parameter::Argument { name, .. } = parameter
            && !variables.iter().any(|variable| name.unraw() == variable)
        {
            return Err(Error::new_spanned(
                name,
                format!("the URI has no `{{{}}}` to fill this argument", name.unraw()),
            ));
        }
    }
    Ok(())
}

fn description(docs: &[Attribute]) -> String {
    let lines = docs.iter().filter_map(|doc| match &doc.meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    });
    let lines: Vec<_> =
        lines.map(|line| line.strip_prefix(' ').unwrap_or(&line).trim_end().to_owned()).collect();
    lines.join("\n").trim().to_owned()
}
