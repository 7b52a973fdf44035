//! Edits to JSON with comments.

use std::ops::Range;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, parse_to_ast};
use serde_json::Value;

use crate::document::json_options;

pub(super) fn set(text: &str, keys: &[String], value: &Value) -> Option<String> {
    let root = CstRootNode::parse(text, &json_options()).ok()?;
    let (last, parents) = keys.split_last()?;
    let object =
        parents.iter().fold(root.object_value_or_create()?, |object, key| object.object_value_or_set(key));
    match object.get(last) {
        Some(member) => member.set_value(input(value)),
        None => drop(object.append(last, input(value))),
    }
    Some(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(k, v)| (k.clone(), input(v))).collect())
        }
    }
}

/// Cuts out a member or item and one comma. The library's own removal would take comments beside it too.
pub(super) fn remove(text: &str, keys: &[String]) -> Option<String> {
    let parsed =
        parse_to_ast(text, &CollectOptions { tokens: true, ..Default::default() }, &json_options()).ok()?;
    let Some(span) = parsed.value.as_ref().and_then(|root| locate(root, keys)) else {
        return Some(text.into());
    };
    let mut tokens = parsed.tokens?;
    tokens.retain(|token| !matches!(token.token, Token::CommentLine(_) | Token::CommentBlock(_)));
    let next = tokens.iter().find(|token| token.start() >= span.end);
    let previous = tokens.iter().rfind(|token| token.end() <= span.start);
    let comma = next.into_iter().chain(previous).find(|token| token.token == Token::Comma);

    let mut cuts = vec![span];
    cuts.extend(comma.map(|comma| comma.start()..comma.end()));
    cuts.sort_by_key(|cut| std::cmp::Reverse(cut.start));
    let mut text = text.to_owned();
    for cut in cuts {
        let line_start = text[..cut.start].rfind('\n').map_or(0, |end| end + 1);
        let line_end = text[cut.end..].find('\n').map_or(text.len(), |end| cut.end + end + 1);
        let (before, after) = (&text[line_start..cut.start], &text[cut.end..line_end]);
        let range = match (before.trim().is_empty(), after.trim().is_empty()) {
            (true, true) => line_start..line_end,
            (true, false) => cut.start..line_end - after.trim_start().len(),
            (false, _) => cut,
        };
        text.replace_range(range, "");
    }
    Some(text)
}

fn locate(root: &ast::Value, keys: &[String]) -> Option<Range<usize>> {
    let found = keys.iter().try_fold((root, root.range()), |(value, _), key| match value {
        ast::Value::Object(object) => object.get(key).map(|member| (&member.value, member.range())),
        ast::Value::Array(list) => {
            list.elements.get(key.parse::<usize>().ok()?).map(|item| (item, item.range()))
        }
        _ => None,
    });
    found.map(|(_, range)| range.start..range.end)
}
