//! Schemas from types, in the plain form that real clients and model APIs accept.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// The exact schema of what `T` reads.
pub(super) fn accepted_by<T: JsonSchema>() -> Schema {
    generate::<T>(SchemaSettings::draft2020_12().for_deserialize())
}

/// The schema of what `T` writes.
pub(super) fn written_by<T: JsonSchema>() -> Value {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_serialize());
    RecursiveTransform(split_types).transform(&mut schema);
    schema.to_value()
}

/// An exact schema as it is shown to clients. An optional field takes `null` too, but does not say so.
pub(super) fn advertised(mut schema: Schema) -> Value {
    RecursiveTransform(hide_optional_nulls).transform(&mut schema);
    RecursiveTransform(split_types).transform(&mut schema);
    schema.remove("description");
    schema.ensure_object().entry("type").or_insert(json!("object"));
    schema.ensure_object().entry("properties").or_insert(json!({}));
    schema.to_value()
}

/// The schema of a form that fills a `T`. A form has its own way to write a choice.
pub(super) fn form<T: JsonSchema>() -> Value {
    let mut schema = advertised(accepted_by::<T>());
    for field in schema["properties"].as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
        if let Some(options) = field.get("items").and_then(titled_options) {
            field["items"] = json!({ "anyOf": options });
        } else if let Some(options) = titled_options(field) {
            (field["type"], field["oneOf"]) = (json!("string"), options);
        }
    }
    schema
}

/// The options of an enum with doc comments, which become their titles.
fn titled_options(schema: &Value) -> Option<Value> {
    let options = schema.get("oneOf")?.as_array()?.iter().flat_map(|group| {
        let values = group["enum"].as_array().into_iter().flatten().chain(group.get("const"));
        values.map(|value| json!({ "const": value, "title": group.get("description").unwrap_or(value) }))
    });
    Some(options.collect())
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Schema {
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    let mut schema = settings
        .with_transform(RecursiveTransform(drop_rust_formats))
        .into_generator()
        .into_root_schema_for::<T>();
    schema.ensure_object().shift_remove("title");
    schema
}

fn drop_rust_formats(schema: &mut Schema) {
    let is_numeric =
        |format: &str| ["int", "uint", "float", "double"].iter().any(|prefix| format.starts_with(prefix));
    if schema.get("format").and_then(Value::as_str).is_some_and(is_numeric) {
        schema.ensure_object().shift_remove("format");
    }
}

fn hide_optional_nulls(schema: &mut Schema) {
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    for (_, property) in properties.filter(|(name, _)| !required.contains(&json!(name))) {
        let Some(property) = property.as_object_mut() else { continue };
        property.retain(|key, value| key != "default" || !value.is_null());
        for (key, null) in
            [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({ "type": "null" }))]
        {
            let Some(choices) = property.get_mut(key).and_then(Value::as_array_mut) else { continue };
            choices.retain(|choice| *choice != null);
            match (key, choices.clone().as_slice()) {
                ("type", [only]) => property[key] = only.clone(),
                ("anyOf", [Value::Object(only)]) => {
                    property.shift_remove(key);
                    only.iter().for_each(|(key, value)| _ = property.entry(key).or_insert(value.clone()));
                }
                _ => {}
            }
        }
    }
}

/// Some clients refuse a list of types, and `true` where a schema should be.
fn split_types(schema: &mut Schema) {
    if let Some(types) =
        schema.get("type").and_then(Value::as_array).filter(|_| schema.get("anyOf").is_none())
    {
        let choices: Vec<_> = types.iter().map(|kind| json!({ "type": kind })).collect();
        schema.ensure_object().shift_remove("type");
        schema.insert("anyOf".into(), choices.into());
    }
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    properties.filter(|(_, property)| **property == true).for_each(|(_, property)| *property = json!({}));
}
