//! Parameters and rows.

use std::borrow::Cow;

use crate::{Error, Result};

/// A parameter, or a cell of a row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    /// `NULL`
    Null,
    /// `BIGINT`. A boolean is 0 or 1.
    Integer(i64),
    /// `TEXT`
    Text(Cow<'a, str>),
    /// `BYTEA`
    Bytes(Cow<'a, [u8]>),
}

/// A statement's parameters. They borrow what they are given by reference.
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::Value::from($value)),*] };
}

/// What a cell can be read as.
pub trait FromValue: Sized {
    /// The cell's value, if it has this type.
    fn from_value(value: &Value<'_>) -> Option<Self>;
}

/// One row of a query's result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row(pub(crate) Vec<Value<'static>>);

impl Row {
    /// The cell in `column`, counted from 0.
    pub fn get<T: FromValue>(&self, column: usize) -> Result<T> {
        self.0.get(column).and_then(T::from_value).ok_or_else(|| {
            Error::Database(format!("column {column} does not hold {}", std::any::type_name::<T>()))
        })
    }
}

impl Value<'_> {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Null | Self::Integer(_) => size_of::<i64>(),
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    pub(crate) fn to_static(&self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(number) => Value::Integer(*number),
            Self::Text(text) => text.to_string().into(),
            Self::Bytes(bytes) => bytes.to_vec().into(),
        }
    }
}

macro_rules! into_value {
    ($($variant:ident: $($kind:ty),*;)*) => {$($(
        impl<'a> From<$kind> for Value<'a> {
            fn from(value: $kind) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

into_value! {
    Integer: i64, i32, bool;
    Text: &'a str, &'a String, String;
    Bytes: &'a [u8], Vec<u8>;
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

macro_rules! from_value {
    ($($kind:ty: $variant:ident($cell:ident) => $read:expr,)*) => {$(
        impl FromValue for $kind {
            fn from_value(value: &Value<'_>) -> Option<Self> {
                if let Value::$variant($cell) = value { Some($read) } else { None }
            }
        }
    )*};
}

from_value! {
    i64: Integer(number) => *number,
    bool: Integer(number) => *number != 0,
    String: Text(text) => text.to_string(),
    Vec<u8>: Bytes(bytes) => bytes.to_vec(),
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        if *value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}
