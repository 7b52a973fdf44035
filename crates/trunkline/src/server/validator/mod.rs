//! Checking a value against a schema.
//!
//! A whole JSON Schema library would add half again to the crates of a stdio server, so it is optional. The
//! schemas of ordinary types never need it, and are checked the same way with it and without.

mod plain;

use serde_json::Value;

const MAX_FAULTS_NAMED: usize = 5;

pub(super) enum Validator {
    Plain(plain::Schema),
    #[cfg(feature = "json-schema")]
    Full(Box<jsonschema::Validator>),
}

impl Validator {
    #[cfg(feature = "json-schema")]
    pub fn new(schema: &Value) -> Result<Self, String> {
        plain::Schema::read(schema).map(Self::Plain).or_else(|_| match jsonschema::validator_for(schema) {
            Ok(full) => Ok(Self::Full(Box::new(full))),
            Err(error) => Err(format!("the schema is not valid: {error}")),
        })
    }

    #[cfg(not(feature = "json-schema"))]
    pub fn new(schema: &Value) -> Result<Self, String> {
        plain::Schema::read(schema).map(Self::Plain).map_err(|keyword| {
            format!("checking the schema's `{keyword}` needs the feature `json-schema` of trunkline")
        })
    }

    /// Names the first few faults. It quotes no value, since one may be long or secret.
    pub fn validate(&self, value: &Value) -> Result<(), String> {
        let faults: Vec<(String, String)> = match self {
            Self::Plain(schema) => schema.faults(value, MAX_FAULTS_NAMED),
            #[cfg(feature = "json-schema")]
            Self::Full(schema) => (schema.iter_errors(value).take(MAX_FAULTS_NAMED))
                .map(|fault| (fault.instance_path().to_string(), fault.masked().to_string()))
                .collect(),
        };
        let placed = faults.into_iter().map(|(path, fault)| match path.strip_prefix('/') {
            Some(path) => format!("`{path}`: {fault}"),
            None => fault,
        });
        let faults: Vec<_> = placed.collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    }
}
