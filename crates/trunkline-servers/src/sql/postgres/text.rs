//! Values in PostgreSQL's text form, which every type has and which loses nothing.

use bytes::BytesMut;
use serde_json::Value;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use trunkline::RawJson;

use crate::sql::rows;

/// A parameter that the database reads as whatever type the statement needs.
#[derive(Debug)]
pub struct Parameter<'a>(pub &'a RawJson);

impl ToSql for Parameter<'_> {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Send + Sync>> {
        if self.0.is_null() {
            return Ok(IsNull::Yes);
        }
        out.extend_from_slice(self.0.as_str().unwrap_or(self.0.text().into()).as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

pub fn value(kind: &Type, text: Option<&str>) -> Value {
    let Some(text) = text else { return Value::Null };
    let typed = match *kind {
        Type::BOOL => Some((text == "t").into()),
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => text.parse().ok().map(rows::integer),
        Type::FLOAT4 | Type::FLOAT8 => text.parse().ok().map(rows::float),
        _ => None,
    };
    typed.unwrap_or_else(|| text.into())
}

/// The fields of a record, such as `(1,"a ""b""",)`. One that is empty and has no quotes is NULL.
pub fn fields(record: &str) -> Vec<Option<String>> {
    let inner = record.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(record);
    let (mut fields, mut field, mut quoted) = (Vec::new(), None::<String>, false);
    let mut characters = inner.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            ',' if !quoted => fields.push(field.take()),
            '"' | '\\' if quoted && characters.next_if_eq(&character).is_some() => {
                field.get_or_insert_default().push(character);
            }
            '"' => (quoted, field) = (!quoted, Some(field.unwrap_or_default())),
            _ => field.get_or_insert_default().push(character),
        }
    }
    fields.push(field);
    fields
}
