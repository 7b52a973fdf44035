//! Edits to TOML.

use serde_json::Value;
use toml_edit::visit_mut::{VisitMut, visit_table_mut};
use toml_edit::{Decor, DocumentMut, Item, Table};

pub(super) fn set(text: &str, keys: &[String], value: &Value) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let (last, parents) = keys.split_last()?;
    let mut parent = document.as_item_mut();
    for key in parents {
        let mut table = Table::new();
        table.set_implicit(true);
        let empty = if parent.is_table() { table.into() } else { toml_edit::InlineTable::new().into() };
        parent = parent.as_table_like_mut()?.entry(key).or_insert(empty);
    }
    let mut item = match convert(value)? {
        toml_edit::Value::InlineTable(members) if parent.is_table() => Item::Table(members.into_table()),
        other => Item::Value(other),
    };
    let slot = parent.as_table_like_mut()?.entry(last).or_insert(Item::None);
    match (&mut item, &*slot) {
        (Item::Table(new), Item::Table(old)) => {
            new.set_position(old.position());
            *new.decor_mut() = old.decor().clone();
        }
        (Item::Value(new), Item::Value(old)) => *new.decor_mut() = old.decor().clone(),
        _ => {}
    }
    *slot = item;
    Some(document.to_string())
}

/// TOML has no null: such a member is left out.
fn convert(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => {
            number.as_i64().map(Into::into).or_else(|| number.as_f64().map(Into::into))?
        }
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().filter_map(convert).collect(),
        Value::Object(members) => {
            members.iter().filter_map(|(key, value)| Some((key, convert(value)?))).collect()
        }
    })
}

pub(super) fn remove(text: &str, keys: &[String]) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let (last, parents) = keys.split_last()?;
    let parent =
        parents.iter().try_fold(document.as_item_mut(), |item, key| item.as_table_like_mut()?.get_mut(key));
    let Some(parent) = parent else { return Some(text.into()) };
    if let Some(list) = parent.as_array_mut() {
        list.remove(last.parse().ok().filter(|index| *index < list.len())?);
        return Some(document.to_string());
    }

    // The parser gives the comments above a key or a header to that item. They may be about the whole file.
    let mut comments =
        Comments { position: parent.as_table().and_then(Table::position), text: String::new() };
    let table = parent.as_table_like_mut()?;
    comments.text += table.key(last).map_or("", |key| prefix(key.leaf_decor()));
    if let Some(Item::Table(mut removed)) = table.remove(last) {
        comments.visit_table_mut(&mut removed);
    }
    if comments.text.contains('#') {
        let mut next = NextHeader { after: comments.position.unwrap_or(0), nearest: None, text: None };
        next.visit_document_mut(&mut document);
        next.text = Some(comments.text);
        next.visit_document_mut(&mut document);
        if let Some(text) = next.text {
            document.set_trailing(text + document.trailing().as_str().unwrap_or_default());
        }
    }
    Some(document.to_string())
}

fn prefix(decor: &Decor) -> &str {
    decor.prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default()
}

/// Collects the comments above the headers of a removed table.
struct Comments {
    position: Option<isize>,
    text: String,
}

impl VisitMut for Comments {
    fn visit_table_mut(&mut self, table: &mut Table) {
        if prefix(table.decor()).contains('#') {
            self.text += prefix(table.decor());
            self.position = table.position();
        }
        visit_table_mut(self, table);
    }
}

/// Finds the first header after a position, and on a second visit puts `text` above it.
struct NextHeader {
    after: isize,
    nearest: Option<isize>,
    text: Option<String>,
}

impl VisitMut for NextHeader {
    fn visit_table_mut(&mut self, table: &mut Table) {
        if let Some(position) = table.position().filter(|at| *at > self.after && !table.is_implicit()) {
            self.nearest = Some(self.nearest.map_or(position, |nearest| nearest.min(position)));
            if let Some(text) = self.text.take_if(|_| self.nearest == Some(position)) {
                let joined = text + prefix(table.decor());
                table.decor_mut().set_prefix(joined);
            }
        }
        visit_table_mut(self, table);
    }
}
