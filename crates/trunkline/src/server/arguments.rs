//! Checking and decoding a call's arguments, with errors that tell a model what to fix.

use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde_json::Value;
use trunkline_proto::{Json, Object, arguments};

use super::validator::Validator;

/// What a schema can demand and a Rust type's own decoding does not.
const CONSTRAINTS: [&str; 9] = [
    "\"min",
    "\"max",
    "\"exclusiveM",
    "\"multipleOf\"",
    "\"pattern",
    "\"uniqueItems\"",
    "\"contains\"",
    "\"not\"",
    "\"if\"",
];

pub(super) struct Checker {
    pub schema: Value,
    /// Whether decoding alone could let through what the schema forbids.
    needs_validator: bool,
    validator: OnceLock<Result<Validator, String>>,
}

impl Checker {
    /// For a schema that was made from the type that will be decoded.
    pub fn of_type(schema: Value) -> Self {
        let text = Json::of(&schema);
        Self {
            needs_validator: CONSTRAINTS.iter().any(|keyword| text.mentions(keyword)),
            ..Self::of_schema(schema)
        }
    }

    pub fn of_schema(schema: Value) -> Self {
        Self { schema, needs_validator: true, validator: OnceLock::new() }
    }

    /// Finds a faulty schema before any call does.
    pub fn check(&self) -> Result<(), String> {
        if self.needs_validator { self.validator().map(drop) } else { Ok(()) }
    }

    fn validator(&self) -> Result<&Validator, String> {
        self.validator.get_or_init(|| Validator::new(&self.schema)).as_ref().map_err(Clone::clone)
    }

    pub fn validate(&self, value: &Value) -> Result<(), String> {
        self.validator()?.validate(value)
    }

    pub fn decode<A: DeserializeOwned>(&self, given: Option<&Json>) -> Result<A, String> {
        let none = Json::EMPTY_OBJECT;
        let given = given.filter(|given| !given.is_null()).unwrap_or(&none);
        self.decode_exactly(given).or_else(|fault| {
            let unquoted = arguments::unquote(&self.schema, given);
            let mended = with_plain_integers(unquoted.as_ref().unwrap_or(given));
            if mended == *given { Err(fault) } else { self.decode_exactly(&mended) }
        })
    }

    /// Decodes arguments that can only be strings on the wire: a prompt's, or a URI's variables.
    pub fn decode_texts<A: DeserializeOwned>(&self, given: Option<&Json>) -> Result<A, String> {
        let given = given.and_then(Json::to_object).unwrap_or_default();
        // A client with a form sends the fields that were left alone as empty strings.
        let filled = given.clone().into_iter().filter(|(_, value)| value.text() != "\"\"").collect();
        self.decode_as_typed(given).or_else(|fault| self.decode_as_typed(filled).map_err(|_| fault))
    }

    fn decode_as_typed<A: DeserializeOwned>(&self, texts: Object) -> Result<A, String> {
        let typed = texts.into_iter().map(|(name, value)| {
            let typed =
                value.as_str().map(|text| arguments::from_text(&self.schema, &name, &text)).transpose()?;
            Ok((name, typed.unwrap_or(value)))
        });
        self.decode_exactly(&typed.collect::<Result<Object, String>>()?.to_json())
    }

    fn decode_exactly<A: DeserializeOwned>(&self, given: &Json) -> Result<A, String> {
        if !given.is_object() {
            return Err("the arguments must be an object".into());
        }
        if self.needs_validator {
            self.validate(&given.decode().map_err(|fault| fault.to_string())?)?;
        }
        given.decode().map_err(|fault| {
            let place = serde_path_to_error::deserialize::<_, A>(&mut given.deserializer())
                .err()
                .map(|traced| traced.path().to_string());
            let fault = fault.to_string();
            let fault = fault.rsplit_once(" at line ").map_or(&*fault, |(cause, _)| cause);
            match place.filter(|place| place != ".") {
                Some(place) => format!("`{place}`: {fault}"),
                None => fault.into(),
            }
        })
    }
}

/// To JSON Schema `5.0` is an integer, and some models write them all so. To serde it is not.
fn with_plain_integers(json: &Json) -> Json {
    if !json.mentions(".0") {
        return json.clone();
    }
    match (json.to_object(), json.text().strip_suffix(".0")) {
        (Some(members), _) => members
            .into_iter()
            .map(|(key, value)| (key, with_plain_integers(&value)))
            .collect::<Object>()
            .to_json(),
        _ if json.is_array() => Json::array(json.items().map(|item| with_plain_integers(&item))),
        (_, whole) => whole.and_then(|whole| Json::parse(whole).ok()).unwrap_or_else(|| json.clone()),
    }
}
