//! Request bodies: JSON, forms, multipart, text and files.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::RequestBuilder;
use reqwest::header::CONTENT_TYPE;
use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};
use trunkline::{RawJson, Result};

use super::schema::Converter;
use super::style::{self, Style};
use super::{members, text};

/// In order of preference, where an operation takes several.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Format {
    Json,
    Form,
    Multipart,
    Text,
    File,
}

impl Format {
    fn of(media_type: &str, schema: &Value) -> Option<Self> {
        let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        Some(match &*essence {
            "application/x-www-form-urlencoded" => Self::Form,
            "multipart/form-data" => Self::Multipart,
            other if other.starts_with("multipart/") => return None,
            other if other.ends_with("/json") || other.ends_with("+json") => Self::Json,
            "*/*" if schema["type"] != "string" && !schema.is_null() => Self::Json,
            other if super::response::is_text(other) => Self::Text,
            _ => Self::File,
        })
    }
}

pub struct Body {
    /// Its name among the tool's arguments.
    pub argument: String,
    pub is_required: bool,
    format: Format,
    media_type: String,
    /// The styles of a form's fields, where the description gives them.
    styles: HashMap<String, Style>,
    /// The fields of a multipart body that are files.
    files: Vec<String>,
}

impl Body {
    /// The body and the schema of its argument. `None` if there is nothing to send.
    pub fn new<'a>(
        described: &'a Value,
        converter: &mut Converter<'a>,
    ) -> Result<Option<(Self, Value)>, String> {
        let Some((first, _)) = members(&described["content"]).next() else { return Ok(None) };
        let usable = members(&described["content"]).filter_map(|(media_type, media)| {
            Some((Format::of(media_type, &media["schema"])?, media_type, media))
        });
        let (format, media_type, media) =
            usable.min_by_key(|(format, ..)| *format).ok_or(format!("its body is `{first}`"))?;
        let mut files = Vec::new();
        let mut schema = match format {
            Format::Text => json!({ "type": "string" }),
            Format::File => file_schema(),
            _ => converter.convert(&media["schema"])?,
        };
        if schema["additionalProperties"] == false && schema["properties"] == json!({}) {
            return Ok(None);
        }
        if format == Format::Multipart {
            mark_files(&mut schema, &mut files);
        }
        let about = [&described["description"], &schema["description"]].map(text).join(" ");
        schema["description"] =
            format!("The request's body, sent as {media_type}. {}", about.trim()).trim().into();
        let styled =
            members(&media["encoding"]).filter(|(_, how)| how.get("style").or(how.get("explode")).is_some());
        let styles = styled.map(|(name, how)| Ok((name.clone(), Style::of(how, true)?)));
        let media_type = match (media_type.contains('*'), format) {
            (false, _) => media_type,
            (true, Format::Json) => "application/json",
            (true, Format::Text) => "text/plain",
            (true, _) => "application/octet-stream",
        };
        let body = Self {
            argument: "body".into(),
            is_required: described["required"] == true,
            format,
            media_type: media_type.into(),
            styles: styles.collect::<Result<_, String>>()?,
            files,
        };
        Ok(Some((body, schema)))
    }

    /// Adds `value` to the request. `raw` is the value as the client wrote it, with every digit.
    pub fn attach(
        &self,
        request: RequestBuilder,
        value: &Value,
        raw: Option<RawJson>,
    ) -> Result<RequestBuilder> {
        if matches!(self.format, Format::Form | Format::Multipart) && !value.is_object() {
            return Err(format!("`{}` must be an object of the form's fields.", self.argument).into());
        }
        let (mut media_type, bytes) = (
            &*self.media_type,
            match self.format {
                Format::Multipart => return Ok(request.multipart(self.multipart(value)?)),
                // The SDK unwraps an object that arrives as a string of JSON.
                Format::Json => match raw.filter(|raw| raw.is_string() == value.is_string()) {
                    Some(raw) => raw.as_bytes().to_vec(),
                    None => value.to_string().into(),
                },
                Format::Form => self.form(value)?.into(),
                Format::Text => style::plain(value).into(),
                Format::File => file_bytes(value)?,
            },
        );
        if self.format == Format::File {
            media_type = value["media_type"].as_str().unwrap_or(media_type);
        }
        Ok(request.header(CONTENT_TYPE, media_type).body(bytes))
    }

    fn form(&self, fields: &Value) -> Result<String> {
        let usual = Style::of(&Value::Null, true)?;
        let pairs = members(fields).flat_map(|(name, value)| match self.styles.get(name) {
            Some(style) => style.pairs(name, value),
            None if value.is_object() => usual.pairs(name, &value.to_string().into()),
            None => usual.pairs(name, value),
        });
        Ok(style::join(&pairs.collect::<Vec<_>>(), "&"))
    }

    fn multipart(&self, fields: &Value) -> Result<Form> {
        let mut form = Form::new().percent_encode_noop();
        for (name, value) in members(fields) {
            if let Some(style) = self.styles.get(name) {
                let encoded = style::join(&style.pairs(name, value), "&");
                for (name, value) in url::form_urlencoded::parse(encoded.as_bytes()).into_owned() {
                    form = form.text(quotable(&name), value);
                }
                continue;
            }
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            for value in values.iter().filter(|value| !value.is_null()) {
                let part = match value {
                    Value::Object(_) if self.files.contains(name) => Part::bytes(file_bytes(value)?)
                        .file_name(quotable(value["name"].as_str().unwrap_or("file")))
                        .mime_str(value["media_type"].as_str().unwrap_or("application/octet-stream"))?,
                    Value::Object(_) => Part::text(value.to_string()).mime_str("application/json")?,
                    _ => Part::text(style::plain(value)),
                };
                form = form.part(quotable(name), part);
            }
        }
        Ok(form)
    }
}

/// A name that cannot leave its quotes in a part's header, escaped as browsers do.
fn quotable(name: &str) -> String {
    name.replace('"', "%22").replace('\\', "%5C").replace('\r', "%0D").replace('\n', "%0A")
}

/// Has the binary fields of a multipart body take a file, and lists them.
fn mark_files(schema: &mut Value, files: &mut Vec<String>) {
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    files.extend(properties.filter_map(|(name, property)| take_file(property).then(|| name.clone())));
    choices(schema).for_each(|choice| mark_files(choice, files));
}

fn take_file(schema: &mut Value) -> bool {
    let is_raw = schema.get("contentMediaType").is_some() && schema.get("contentEncoding").is_none();
    if schema["format"] == "binary" || is_raw {
        let about = format!("A file. {}", text(&schema["description"]));
        *schema = file_schema();
        schema["description"] = about.trim().into();
        return true;
    }
    let in_items = schema.get_mut("items").is_some_and(take_file);
    choices(schema).map(take_file).fold(in_items, |found, here| found | here)
}

fn choices(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists = schema.as_object_mut().into_iter().flatten().filter(|(key, _)| key.ends_with("Of"));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

fn file_schema() -> Value {
    let field = |description| json!({ "type": "string", "description": description });
    let properties = json!({
        "name": field("The file's name."),
        "text": field("The contents, if they are text."),
        "base64": field("The contents in base64, if they are not text."),
        "media_type": field("The format, such as image/png."),
    });
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn file_bytes(file: &Value) -> Result<Vec<u8>> {
    match (file["text"].as_str(), file["base64"].as_str()) {
        (Some(text), None) => Ok(text.into()),
        (None, Some(encoded)) => {
            Ok(BASE64_STANDARD.decode(encoded).map_err(|error| format!("`base64`: {error}"))?)
        }
        _ => Err("A file needs its contents in either `text` or `base64`.".into()),
    }
}
