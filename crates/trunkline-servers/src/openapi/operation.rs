//! From an operation in the description to a tool.

use std::collections::HashSet;
use std::sync::Arc;

use reqwest::Method;
use serde_json::{Map, Value, json};
use trunkline::ToolDef;

use super::body::Body;
use super::document::Document;
use super::parameter::{Location, Parameter};
use super::request::{Endpoint, Shared};
use super::schema::Converter;
use super::{Skipped, items, members, shortened, text, unique};

const METHODS: [&str; 8] = ["get", "head", "options", "post", "put", "patch", "delete", "trace"];
const MAX_DESCRIPTION: usize = 1000;

/// An operation, where it stands in the description.
pub struct Source<'a> {
    /// The tool's name.
    pub name: String,
    pub method: Method,
    path: &'a str,
    path_item: &'a Value,
    operation: &'a Value,
}

pub fn find_all(document: &Document) -> (Vec<Source<'_>>, Vec<Skipped>) {
    let (mut sources, mut skipped) = (Vec::new(), Vec::new());
    for (path, item) in members(&document.root["paths"]).filter(|(path, _)| !path.starts_with("x-")) {
        let path_item = match document.resolve(item) {
            Ok(item) => item,
            Err(reason) => {
                skipped.push(Skipped { name: path.clone(), reason });
                continue;
            }
        };
        for (method, operation) in members(path_item).filter(|(key, _)| METHODS.contains(&key.as_str())) {
            let name =
                operation["operationId"].as_str().map_or_else(|| format!("{method} {path}"), Into::into);
            let method = method.to_ascii_uppercase().parse().expect("it is one of METHODS");
            sources.push(Source { name, method, path, path_item, operation });
        }
    }
    (sources, skipped)
}

impl std::fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

impl<'a> Source<'a> {
    pub fn tags(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        items(&self.operation["tags"]).map(text)
    }

    pub fn tool(
        &self,
        document: &'a Document,
        base: Option<&str>,
        shared: &Arc<Shared>,
    ) -> Result<ToolDef, String> {
        if self.method == Method::TRACE {
            return Err("TRACE would echo the credentials".into());
        }
        let servers = [self.operation, self.path_item, &document.root].map(|level| &level["servers"][0]);
        let server = servers.into_iter().find(|server| !server.is_null()).unwrap_or(&Value::Null);
        let mut endpoint = Endpoint {
            shared: shared.clone(),
            method: self.method.clone(),
            base: document.base_url(base, server)?,
            path: self.path.into(),
            parameters: Vec::new(),
            body: None,
            accept: self.accept(document),
            access: shared.auth.access(document, self.operation),
        };
        let schema = self.add_arguments(document, &mut endpoint)?;
        endpoint.check_path()?;
        let endpoint = Arc::new(endpoint);
        let mut tool = ToolDef::with_schema(&self.name, schema, move |arguments, call| {
            let endpoint = endpoint.clone();
            async move { endpoint.call(&arguments, &call).await }
        });
        tool.listed.title =
            Some(text(&self.operation["summary"]).into()).filter(|title: &String| !title.is_empty());
        let tool = tool.description(self.description());
        Ok(match self.method {
            _ if self.method.is_safe() => tool.read_only(),
            Method::PUT | Method::DELETE => tool.destructive().idempotent(),
            // Nothing says whether a POST only adds.
            _ => tool.destructive(),
        })
    }

    /// Gives the endpoint its parameters and body, and returns the schema of the tool's arguments.
    fn add_arguments(&self, document: &'a Document, endpoint: &mut Endpoint) -> Result<Value, String> {
        let mut converter = Converter::new(document);
        let (mut properties, mut required, mut names) = (Map::new(), Vec::new(), HashSet::new());
        let mut add = |argument: &mut String, schema: Value, is_required: bool| {
            *argument = unique(argument, &mut names);
            properties.insert(argument.clone(), schema);
            required.extend(is_required.then(|| argument.clone()));
        };
        for described in self.parameters(document)? {
            let parameter =
                Parameter::new(described)?.filter(|one| !endpoint.is_credential(one.location, &one.name));
            let Some(mut parameter) = parameter else { continue };
            let schema = parameter.schema(described, &mut converter)?;
            add(
                &mut parameter.argument,
                schema,
                described["required"] == true || parameter.location == Location::Path,
            );
            endpoint.parameters.push(parameter);
        }
        if let Some((mut body, schema)) =
            Body::new(document.resolve(&self.operation["requestBody"])?, &mut converter)?
        {
            add(&mut body.argument, schema, body.is_required);
            endpoint.body = Some(body);
        }
        // A mistyped filter must not be dropped without a word.
        converter.finish(
            json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false }),
        )
    }

    /// The path's parameters and the operation's own, which replace those of the same name and place.
    fn parameters(&self, document: &'a Document) -> Result<Vec<&'a Value>, String> {
        let mut all: Vec<&Value> = Vec::new();
        for listed in items(&self.path_item["parameters"]).chain(items(&self.operation["parameters"])) {
            let described = document.resolve(listed)?;
            all.retain(|earlier| {
                (&earlier["name"], &earlier["in"]) != (&described["name"], &described["in"])
            });
            all.push(described);
        }
        Ok(all)
    }

    /// Asks for JSON where the operation has it.
    fn accept(&self, document: &Document) -> &'static str {
        let mut responses =
            members(&self.operation["responses"]).filter(|(status, _)| status.starts_with('2'));
        let has_json = |response| {
            document.resolve(response).is_ok_and(|one| one["content"].get("application/json").is_some())
        };
        if responses.any(|(_, response)| has_json(response)) { "application/json" } else { "*/*" }
    }

    fn description(&self) -> String {
        let field = |name| {
            [self.operation, self.path_item]
                .map(|level| text(&level[name]))
                .into_iter()
                .find(|text| !text.is_empty())
        };
        let written =
            [field("summary"), field("description")].into_iter().flatten().collect::<Vec<_>>().join("\n");
        let deprecated = if self.operation["deprecated"] == true { " It is deprecated." } else { "" };
        format!("{}\nUse it to call {self}.{deprecated}", shortened(&written, MAX_DESCRIPTION)).trim().into()
    }
}
