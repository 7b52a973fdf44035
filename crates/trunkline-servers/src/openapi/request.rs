//! From a tool's arguments to a request.

use std::sync::Arc;

use reqwest::header::{ACCEPT, COOKIE, HeaderValue};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use trunkline::types::ToolResult;
use trunkline::{Call, Cancel, Result};
use url::Url;

use super::auth::{Access, Auth};
use super::body::Body;
use super::parameter::{Location, Parameter};
use super::{response, style};
use crate::percent_encoded;

/// What all operations use.
pub struct Shared {
    pub http: reqwest::Client,
    pub auth: Auth,
}

/// An operation, ready to be called.
pub struct Endpoint {
    pub shared: Arc<Shared>,
    pub method: Method,
    pub base: Url,
    pub path: String,
    pub parameters: Vec<Parameter>,
    pub body: Option<Body>,
    pub accept: &'static str,
    pub access: Access,
}

impl Endpoint {
    pub fn is_credential(&self, location: Location, name: &str) -> bool {
        self.access
            .credentials
            .iter()
            .any(|one| one.location == location && one.name.eq_ignore_ascii_case(name))
    }

    /// Checks that the path is one, and that each of its variables is described.
    pub fn check_path(&self) -> Result<(), String> {
        let filled =
            self.at(Location::Path).fold(self.path.clone(), |path, one| path.replace(&place(one), ""));
        if !self.path.starts_with('/') || filled.contains(['{', '}', '?', '#']) {
            return Err("its path is not a plain one, or has a variable that is not described".into());
        }
        Ok(())
    }

    pub async fn call(&self, arguments: &Value, call: &Call) -> Result<ToolResult> {
        let mut request = self
            .with_headers(self.shared.http.request(self.method.clone(), self.url(arguments)?), arguments)?;
        if let Some(body) = &self.body
            && let Some(value) = arguments.get(&body.argument)
        {
            let raw = call.request().params.get_object("arguments").remove(&body.argument);
            request = body.attach(request, value, raw)?;
        }
        let exchange = async {
            let response = request.send().await.map_err(|error| {
                let may_have_run = !self.method.is_safe() && !error.is_connect() && !error.is_builder();
                let warning = if may_have_run { ". It may have taken effect" } else { "" };
                let setting = if error.is_timeout() { " (--timeout)" } else { "" };
                // The URL may hold a key.
                let (origin, cause) =
                    (self.base.origin().ascii_serialization(), trunkline::Error::from(error.without_url()));
                format!("The request to {origin} failed: {cause}{setting}{warning}.")
            })?;
            response::result(response, &self.access).await
        };
        call.get::<Cancel>()?.or(exchange).await?
    }

    fn at(&self, location: Location) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(move |parameter| parameter.location == location)
    }

    /// Only the path and query are ever set, so the host is the base's whatever the arguments.
    fn url(&self, arguments: &Value) -> Result<Url> {
        let mut path = self.path.clone();
        for parameter in self.at(Location::Path) {
            let value = parameter.value(arguments).unwrap_or_default();
            path = path.replace(&place(parameter), &parameter.in_path(&value)?);
        }
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        let query = style::join(&self.pairs(Location::Query, arguments)?, "&");
        let query: Vec<_> =
            self.base.query().into_iter().chain([&*query]).filter(|part| !part.is_empty()).collect();
        url.set_query(Some(&*query.join("&")).filter(|query| !query.is_empty()));
        Ok(url)
    }

    fn with_headers(&self, mut request: RequestBuilder, arguments: &Value) -> Result<RequestBuilder> {
        for parameter in self.at(Location::Header) {
            let Some(value) = parameter.value(arguments) else { continue };
            let written =
                HeaderValue::try_from(parameter.style.inline(&parameter.name, &value, str::to_owned));
            let refusal =
                |_| format!("`{}` is a header, and cannot hold a control character.", parameter.argument);
            request = request.header(&parameter.name, written.map_err(refusal)?);
        }
        for credential in self.access.credentials.iter().filter(|one| one.location == Location::Header) {
            request = request.header(&credential.name, &credential.value);
        }
        let cookies = self.pairs(Location::Cookie, arguments)?;
        if !cookies.is_empty() {
            request = request.header(COOKIE, style::join(&cookies, "; "));
        }
        Ok(request.header(ACCEPT, self.accept))
    }

    /// The query or the cookies, with the credentials that belong there.
    fn pairs(&self, location: Location, arguments: &Value) -> Result<Vec<(String, String)>> {
        let credentials = || self.access.credentials.iter().filter(|one| one.location == location);
        let mut pairs = Vec::new();
        for parameter in self.at(location) {
            let own = parameter.style.pairs(&parameter.name, &parameter.value(arguments).unwrap_or_default());
            // An exploded object chooses its own names.
            let others = self.at(location).map(|other| &other.name).chain(credentials().map(|one| &one.name));
            let mut others = others.filter(|name| **name != parameter.name);
            if let Some(taken) = others.find(|name| own.iter().any(|(key, _)| *key == percent_encoded(name)))
            {
                return Err(format!("`{}` cannot set `{taken}`.", parameter.argument).into());
            }
            pairs.extend(own);
        }
        // A server compares a cookie as it is, without decoding it.
        let escape = if location == Location::Query { percent_encoded } else { str::to_owned };
        pairs.extend(credentials().map(|one| (escape(&one.name), escape(&one.value))));
        Ok(pairs)
    }
}

fn place(parameter: &Parameter) -> String {
    format!("{{{}}}", parameter.name)
}
