//! The part of JSON Schema 2020-12 that ordinary Rust types and forms come to: types, choices, bounds,
//! properties and items.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;
use std::ops::ControlFlow::{self, Break, Continue};

use indexmap::IndexMap;
use serde_json::{Map, Number, Value};

/// Keywords that demand nothing of a value, as do those that begin with `x-`.
const ANNOTATIONS: &str = "title description default examples format deprecated readOnly writeOnly \
    contentEncoding contentMediaType enumNames $comment";
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];

#[derive(Default)]
pub(in crate::server) struct Schema(Vec<Rule>);

enum Rule {
    Never,
    Types(Vec<&'static str>),
    Choices(Vec<Value>),
    /// A limit, the orders against it that are refused, and the words for that.
    Bound(Number, &'static [Ordering], &'static str),
    Length(u64, Ordering),
    ItemCount(u64, Ordering),
    Required(Vec<String>),
    Properties {
        named: IndexMap<String, Schema>,
        others: Schema,
    },
    Items {
        leading: Vec<Schema>,
        others: Schema,
    },
    AllOf(Vec<Schema>),
    AnyOf(Vec<Schema>),
    OneOf(Vec<Schema>),
}

/// Where in the value a check is. It becomes text only for a fault.
enum Place<'a> {
    Root,
    Below(&'a Place<'a>, &'a dyn fmt::Display),
}

/// Takes each fault, and says whether to look for more.
type Report<'a> = &'a mut dyn FnMut(&Place, fmt::Arguments) -> ControlFlow<()>;

impl Schema {
    /// Fails with the first keyword that is not plain, or not well formed.
    pub fn read(schema: &Value) -> Result<Self, &str> {
        let keywords = match schema {
            Value::Bool(true) => return Ok(Self::default()),
            Value::Bool(false) => return Ok(Self(vec![Rule::Never])),
            other => other.as_object().ok_or("form")?,
        };
        let mut rules = Vec::new();
        for (keyword, value) in keywords {
            rules.extend(Rule::read(keyword, value, keywords)?);
        }
        Ok(Self(rules))
    }

    /// Up to `most` faults, each after the path to it.
    pub fn faults(&self, value: &Value, most: usize) -> Vec<(String, String)> {
        let mut faults = Vec::new();
        let _ = self.check(value, &Place::Root, &mut |place, fault| {
            faults.push((place.to_string(), fault.to_string()));
            if faults.len() < most { Continue(()) } else { Break(()) }
        });
        faults
    }

    fn check(&self, value: &Value, at: &Place, report: Report) -> ControlFlow<()> {
        self.0.iter().try_for_each(|rule| rule.check(value, at, report))
    }

    fn accepts(&self, value: &Value) -> bool {
        self.check(value, &Place::Root, &mut |_, _| Break(())).is_continue()
    }

    fn accepts_type_of(&self, value: &Value) -> bool {
        let refuses = |types: &[&str]| !types.iter().any(|name| has_type(value, name));
        !self.0.iter().any(|rule| matches!(rule, Rule::Types(types) if refuses(types)))
    }
}

impl Rule {
    fn read<'a>(
        keyword: &'a str,
        value: &'a Value,
        siblings: &'a Map<String, Value>,
    ) -> Result<Option<Self>, &'a str> {
        let list = || value.as_array().filter(|list| !list.is_empty()).ok_or(keyword);
        let schemas = || list()?.iter().map(Schema::read).collect::<Result<Vec<_>, _>>();
        let sibling = |name| siblings.get(name).map_or(Ok(Schema::default()), Schema::read);
        let number = || value.as_number().cloned().ok_or(keyword);
        let count = || value.as_u64().ok_or(keyword);
        let one_or_many = || value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let is_scalar = |value: &Value| !value.is_array() && !value.is_object();
        Ok(Some(match keyword {
            "type" if !one_or_many().is_empty() => {
                let known = |name: &Value| TYPES.into_iter().find(|known| name == known).ok_or(keyword);
                Self::Types(one_or_many().iter().map(known).collect::<Result<_, _>>()?)
            }
            "const" if is_scalar(value) => Self::Choices(vec![value.clone()]),
            "enum" if list()?.iter().all(is_scalar) => Self::Choices(list()?.clone()),
            "minimum" => Self::Bound(number()?, &[Less], "less than the minimum of"),
            "maximum" => Self::Bound(number()?, &[Greater], "greater than the maximum of"),
            "exclusiveMinimum" => Self::Bound(number()?, &[Less, Equal], "not greater than"),
            "exclusiveMaximum" => Self::Bound(number()?, &[Greater, Equal], "not less than"),
            "minLength" => Self::Length(count()?, Less),
            "maxLength" => Self::Length(count()?, Greater),
            "minItems" => Self::ItemCount(count()?, Less),
            "maxItems" => Self::ItemCount(count()?, Greater),
            "required" => Self::Required(serde::Deserialize::deserialize(value).map_err(|_| keyword)?),
            "properties" => Self::Properties {
                named: (value.as_object().ok_or(keyword)?.iter())
                    .map(|(name, schema)| Ok((name.clone(), Schema::read(schema)?)))
                    .collect::<Result<_, &str>>()?,
                others: sibling("additionalProperties")?,
            },
            "additionalProperties" if siblings.contains_key("properties") => return Ok(None),
            "additionalProperties" => Self::Properties { named: IndexMap::new(), others: sibling(keyword)? },
            "prefixItems" => Self::Items { leading: schemas()?, others: sibling("items")? },
            "items" if siblings.contains_key("prefixItems") => return Ok(None),
            "items" => Self::Items { leading: Vec::new(), others: sibling(keyword)? },
            "allOf" => Self::AllOf(schemas()?),
            "anyOf" => Self::AnyOf(schemas()?),
            "oneOf" => Self::OneOf(schemas()?),
            _ if keyword.starts_with("x-") || ANNOTATIONS.split(' ').any(|known| known == keyword) => {
                return Ok(None);
            }
            _ => return Err(keyword),
        }))
    }

    fn check(&self, value: &Value, at: &Place, report: Report) -> ControlFlow<()> {
        let word = |refused: &Ordering, less, greater| if refused.is_lt() { less } else { greater };
        match (self, value) {
            (Self::Never, _) => report(at, format_args!("this is not allowed here")),
            (Self::Types(types), _) if !types.iter().any(|name| has_type(value, name)) => {
                report(at, format_args!("value is not of type \"{}\"", types.join("\" or \"")))
            }
            (Self::Choices(choices), _) if !choices.iter().any(|choice| same(choice, value)) => {
                report(at, format_args!("value is not one of {}", Value::from(choices.as_slice())))
            }
            (Self::Bound(limit, refused, words), Value::Number(number))
                if compare(number, limit).is_some_and(|order| refused.contains(&order)) =>
            {
                report(at, format_args!("value is {words} {limit}"))
            }
            (Self::Length(limit, refused), Value::String(text))
                if (text.chars().count() as u64).cmp(limit) == *refused =>
            {
                let word = word(refused, "shorter", "longer");
                report(at, format_args!("value is {word} than {limit} characters"))
            }
            (Self::ItemCount(limit, refused), Value::Array(items))
                if (items.len() as u64).cmp(limit) == *refused =>
            {
                report(at, format_args!("value has {} than {limit} items", word(refused, "fewer", "more")))
            }
            (Self::Required(names), Value::Object(members)) => (names.iter())
                .filter(|name| !members.contains_key(*name))
                .try_for_each(|name| report(at, format_args!("{name:?} is a required property"))),
            (Self::Properties { named, others }, Value::Object(members)) => {
                members.iter().try_for_each(|(name, member)| {
                    named.get(name).unwrap_or(others).check(member, &Place::Below(at, name), report)
                })
            }
            (Self::Items { leading, others }, Value::Array(items)) => {
                items.iter().enumerate().try_for_each(|(index, item)| {
                    leading.get(index).unwrap_or(others).check(item, &Place::Below(at, &index), report)
                })
            }
            (Self::AllOf(schemas), _) => schemas.iter().try_for_each(|each| each.check(value, at, report)),
            (Self::AnyOf(schemas) | Self::OneOf(schemas), _) => {
                // Where the type leaves one candidate, as for an `Option`, its faults say what to fix.
                let candidates: Vec<_> = schemas.iter().filter(|each| each.accepts_type_of(value)).collect();
                if let [only] = candidates[..] {
                    return only.check(value, at, report);
                }
                let mut fitting = candidates.iter().filter(|each| each.accepts(value));
                if fitting.next().is_none() {
                    report(at, format_args!("value fits none of the schema's alternatives"))
                } else if matches!(self, Self::OneOf(_)) && fitting.next().is_some() {
                    report(at, format_args!("value fits more than one of the schema's alternatives"))
                } else {
                    Continue(())
                }
            }
            _ => Continue(()),
        }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Below(parent, step) => write!(f, "{parent}/{step}"),
        }
    }
}

fn has_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            name == "number" || name == "integer" && number.as_f64().is_some_and(|n| n.fract() == 0.0)
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => compare(left, right) == Some(Equal),
        _ => left == right,
    }
}

/// Whole numbers are compared as such, since a float cannot tell neighbours apart past 2^53.
fn compare(left: &Number, right: &Number) -> Option<Ordering> {
    let whole = |number: &Number| {
        let float = || number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e38);
        number.as_i128().or_else(|| Some(float()? as i128))
    };
    match (whole(left), whole(right)) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

#[cfg(test)]
mod tests;
