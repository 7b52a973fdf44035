//! Our SQL and values, in PostgreSQL's terms.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::Value;

/// PostgreSQL's text cannot hold NUL. This noncharacter and `0` stand for one, and it is itself doubled.
const ESCAPE: char = '\u{ffff}';

type BoxError = Box<dyn Error + Sync + Send>;

/// `?1` becomes `$1`, except in a string.
pub fn statement(sql: &str) -> String {
    let part = |(at, part): (usize, &str)| if at % 2 == 0 { part.replace('?', "$") } else { part.into() };
    sql.split('\'').enumerate().map(part).collect::<Vec<_>>().join("'")
}

/// Leaves out the two ways to tell SQLite how to lay out a table.
pub fn script(sql: &str) -> String {
    sql.replace("INTEGER PRIMARY KEY", "BIGINT PRIMARY KEY").replace(" WITHOUT ROWID", "")
}

fn escaped(text: &str) -> Cow<'_, str> {
    if !text.contains('\0') && !text.contains("\u{ffff}") {
        return text.into();
    }
    text.replace(ESCAPE, "\u{ffff}\u{ffff}").replace('\0', "\u{ffff}0").into()
}

pub fn unescaped(mut text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once(ESCAPE) {
        plain.push_str(before);
        plain.push(if after.starts_with('0') { '\0' } else { ESCAPE });
        text = after.strip_prefix(['0', ESCAPE]).unwrap_or(after);
    }
    plain + text
}

/// As in SQLite, a parameter has the type of its value. That of `NULL` is left to the server.
pub fn type_of(value: &Value<'_>) -> Type {
    match value {
        Value::Null => Type::UNKNOWN,
        Value::Integer(_) => Type::INT8,
        Value::Text(_) => Type::TEXT,
        Value::Bytes(_) => Type::BYTEA,
    }
}

pub struct Parameter<'a>(pub &'a Value<'a>);

/// The driver logs parameters.
impl fmt::Debug for Parameter<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("..")
    }
}

impl ToSql for Parameter<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        match self.0 {
            Value::Null => Ok(IsNull::Yes),
            Value::Integer(number) => number.to_sql(kind, out),
            Value::Text(text) => escaped(text).to_sql(kind, out),
            Value::Bytes(bytes) => bytes.to_sql(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

pub struct Cell(pub Value<'static>);

impl<'a> FromSql<'a> for Cell {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Result<Self, BoxError> {
        Ok(Self(match *kind {
            Type::INT8 => i64::from_sql(kind, raw)?.into(),
            Type::INT4 => i32::from_sql(kind, raw)?.into(),
            Type::BOOL => bool::from_sql(kind, raw)?.into(),
            Type::TEXT | Type::NAME | Type::VARCHAR => unescaped(str::from_utf8(raw)?).into(),
            Type::BYTEA => raw.to_vec().into(),
            Type::VOID => Value::Null,
            _ => return Err(format!("cast {kind} to BIGINT, TEXT or BYTEA").into()),
        }))
    }

    fn from_sql_null(_: &Type) -> Result<Self, BoxError> {
        Ok(Self(Value::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

#[test]
fn a_question_mark_in_a_string_is_no_parameter() {
    assert_eq!(statement("SELECT ?1, 'it''s ?2', ?3"), "SELECT $1, 'it''s ?2', $3");
}
