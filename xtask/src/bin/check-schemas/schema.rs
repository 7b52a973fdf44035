//! One published `schema.json`: a table of named definitions.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value, json};

/// The definitions of one revision or extension.
pub struct Schema {
    document: Value,
    /// `definitions` in draft 7, and `$defs` since.
    table: &'static str,
}

impl Schema {
    pub fn read(path: &Path) -> Result<Self> {
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self::new(serde_json::from_str(&text)?))
    }

    pub fn new(document: Value) -> Self {
        let table = if document.get("$defs").is_some() { "$defs" } else { "definitions" };
        Self { document, table }
    }

    pub fn defines(&self, name: &str) -> bool {
        self.document[self.table].get(name).is_some()
    }

    /// The name of the request or notification whose method is `method`.
    pub fn message_named(&self, method: &str) -> Option<&str> {
        let has_method = |part: &Value| part["properties"]["method"]["const"] == method;
        let definitions = self.document[self.table].as_object().into_iter().flat_map(Map::iter);
        definitions
            // A union with one member is published as a copy of that member.
            .filter(|(name, _)| !name.starts_with("Client") && !name.starts_with("Server"))
            .find(|(_, found)| {
                has_method(found) || found["allOf"].as_array().is_some_and(|all| all.iter().any(has_method))
            })
            .map(|(name, _)| name.as_str())
    }

    /// Fails, saying where and why, unless `value` fits the definition `name`.
    pub fn check(&self, name: &str, value: &Value) -> Result<()> {
        if !self.defines(name) {
            bail!("this revision has no {name}");
        }
        let mut document = self.document.clone();
        document["allOf"] = json!([{ "$ref": format!("#/{}/{name}", self.table) }]);
        let validator = jsonschema::options().should_validate_formats(true).build(&document)?;
        match validator.validate(value) {
            Ok(()) => Ok(()),
            Err(error) => bail!("not a {name}: at `{}`: {error}", error.instance_path()),
        }
    }
}
